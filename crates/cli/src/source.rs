//! Where runs are read from, and how one of them is chosen.

use std::fmt;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use tower_replay::import::{Contents, Loader, list_runs};
use tower_replay::run::RunId;
use tower_replay::{LoadError, Run};

use crate::output;

/// How many runs an error lists.
const LISTED: usize = 10;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Source {
    /// Exports or saved runs: files, folders, or - for standard input [default: -]
    #[arg(value_name = "SOURCE")]
    pub(crate) paths: Vec<PathBuf>,
    /// The most that one JSON document, line or message may take
    #[arg(long, value_name = "MIB", default_value_t = 256, help_heading = "Limits")]
    max_message_mib: usize,
    /// The most that one run may take
    #[arg(long, value_name = "MIB", default_value_t = 128, help_heading = "Limits")]
    max_run_mib: usize,
}

impl Source {
    /// Other paths, under the same limits.
    pub(crate) fn with_paths(&self, paths: Vec<PathBuf>) -> Self {
        Self { paths, ..*self }
    }

    pub(crate) fn loader(&self) -> Result<Loader<'static>> {
        let mut loader = Loader::new()
            .max_message_bytes(self.max_message_mib.saturating_mul(1 << 20))
            .max_run_bytes(self.max_run_mib.saturating_mul(1 << 20))
            .on_progress(progress_bar());
        if self.paths.is_empty() {
            ensure!(!io::stdin().is_terminal(), "name a file or a folder to read, or pipe an export in");
            return Ok(loader.reader(io::stdin()));
        }
        for path in &self.paths {
            loader = if path.as_os_str() == "-" { loader.reader(io::stdin()) } else { loader.path(path) };
        }
        Ok(loader)
    }
}

/// Draws the progress of a read on a terminal, once it has taken long enough to notice.
fn progress_bar() -> impl FnMut(u64, Option<u64>) {
    let bar = ProgressBar::hidden().with_finish(ProgressFinish::AndClear);
    let mut shown = false;
    move |done, total| {
        bar.set_position(done);
        if !shown && bar.elapsed() > Duration::from_millis(300) {
            shown = true;
            let template = if total.is_some() { "{wide_bar} {bytes} of {total_bytes}" } else { "{spinner} {bytes}" };
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            bar.set_length(total.unwrap_or(0));
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

/// Hands every run to `visit`, then says what was passed over.
pub(crate) fn scan(loader: Loader<'_>, visit: impl FnMut(Result<Run, LoadError>)) -> Result<Contents> {
    let contents = loader.for_each(visit)?;
    contents.warnings.iter().for_each(|warning| output::warning(format_args!("passed over {warning}")));
    if contents.skipped > contents.warnings.len() {
        output::warning(format_args!("passed over {} more", contents.skipped - contents.warnings.len()));
    }
    Ok(contents)
}

/// The id of a run or a trace, or the first digits of one.
#[derive(Clone, Debug)]
pub(crate) struct Id(String);

impl Id {
    pub(crate) fn parse(text: &str) -> Result<Self, &'static str> {
        let valid = (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        valid.then(|| Self(text.to_ascii_lowercase())).ok_or("expected hex digits, as `tower-replay list` shows them")
    }

    pub(crate) fn matches(&self, run: &Result<Run, LoadError>) -> bool {
        let (id, trace_id) = match run {
            Ok(run) => (Some(run.id), Some(run.trace_id)),
            Err(error) => (error.run_id(), error.trace_id()),
        };
        id.is_some_and(|id| id.to_string().starts_with(&self.0))
            || self.0.len() > 16 && trace_id.is_some_and(|id| id.to_string().starts_with(&self.0))
    }

    fn whole(&self) -> Option<RunId> {
        self.0.parse().ok().filter(|_| self.0.len() == 16)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The one run that has this id, or the only one there is.
pub(crate) fn choose(loader: Loader<'_>, id: Option<&Id>) -> Result<Run> {
    if let Some(id) = id.and_then(Id::whole) {
        return Ok(loader.find(id)?);
    }
    let (mut runs, count) = matching(loader, id.map_or(&[], std::slice::from_ref))?;
    let which = id.map(|id| format!(" whose id starts with {id}")).unwrap_or_default();
    match count {
        0 => Err(NotThere(format!("the input holds no run{which}")).into()),
        1 => Ok(runs.remove(0)?),
        _ => Err(several(&runs, count, &format!("{which}. Choose one with --run ID")).into()),
    }
}

/// The first few runs that have one of these ids, or any id if there are none, and how many there are in all.
///
/// A start-up counts only if it is asked for, or is all that there is.
pub(crate) fn matching(loader: Loader<'_>, ids: &[Id]) -> Result<(Vec<Result<Run, LoadError>>, usize)> {
    let (mut runs, mut startups, mut count) = (Vec::new(), Vec::new(), 0);
    let contents = scan(loader, |run| {
        if ids.is_empty() && run.as_ref().is_ok_and(Run::is_startup) {
            startups.push(run);
        } else if ids.is_empty() || ids.iter().any(|id| id.matches(&run)) {
            count += 1;
            runs.extend((count <= LISTED).then_some(run));
        }
    })?;
    if count == 0 {
        (count, runs) = (startups.len(), startups);
    }
    runs.iter_mut().flatten().for_each(|run| contents.attach_startup(run));
    Ok((runs, count))
}

pub(crate) fn several(runs: &[Result<Run, LoadError>], count: usize, advice: &str) -> NotThere {
    let list = list_runs(runs.iter().map(Result::as_ref), count);
    NotThere(format!("the input holds {}{advice}{list}", output::plural(count, "run")))
}

/// The input was read, but does not hold the runs that were asked for.
#[derive(Debug)]
pub(crate) struct NotThere(pub(crate) String);

impl fmt::Display for NotThere {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NotThere {}
