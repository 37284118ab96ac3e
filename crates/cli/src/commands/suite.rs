use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tower_replay::run::TraceId;
use tower_replay::{LoadError, Run};

use crate::backend::{Backend, Search};
use crate::files;
use crate::flags::{Edits, Filter, Format};
use crate::output::{self, plural};
use crate::project::{self, Project, parse_expression};
use crate::source::{self, NotThere, Source};
use crate::suite::{Folder, Selection, Update, test_source, write_table};

/// How many damaged runs get a warning of their own.
const WARNINGS: usize = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = "A SOURCE may also be a trace's id, or a link to it. Without any, the last day is searched.

Examples:
  tower-replay suite traces.jsonl --service 'shop::routes(shop::Shop::offline())'
  tower-replay suite --jaeger http://localhost:16686 --recorded-by shop --since 7d
  tower-replay suite traces.jsonl --out recordings")]
pub(crate) struct Args {
    /// Rust that builds the service, such as 'shop::routes(shop::Shop::offline())'. Needed until the test exists
    #[arg(long, value_name = "EXPR", value_parser = parse_expression)]
    service: Option<String>,
    /// A job's name and its async function, such as 'ship=shop::ship'. Repeat it for several
    #[arg(long = "job", value_name = "NAME=EXPR", value_parser = parse_expression)]
    jobs: Vec<String>,
    #[command(flatten)]
    project: Project,
    /// Only save the runs, in this folder, and write no test
    #[arg(short, long, value_name = "FOLDER", conflicts_with_all = ["service", "jobs", "project"])]
    out: Option<PathBuf>,
    /// Keep up to this many runs of each path, chosen to be unlike one another
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    each: u8,
    /// Replace the recordings that, in the last test run, needed a new recording
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    edits: Edits,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    backend: Backend,
    /// Was recorded by the service with this name. A search needs it
    #[arg(long, value_name = "NAME", help_heading = "Filters")]
    recorded_by: Option<String>,
    #[command(flatten, next_help_heading = "Filters")]
    filter: Filter,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (root, tests) = match &self.out {
            Some(out) => (out.clone(), None),
            None => self.project.tests().map(|tests| (tests.join("suite"), Some(tests)))?,
        };
        let new_test = tests.as_ref().map(|tests| tests.join("suite.rs")).filter(|test| !test.exists());
        ensure!(
            new_test.is_none() || self.service.is_some() || !self.jobs.is_empty(),
            "give the Rust that builds the service with --service EXPR, or only save the runs with --out FOLDER"
        );
        if let Ok(root) = root.canonicalize() {
            let is_inside = |source: &&PathBuf| source.canonicalize().is_ok_and(|source| source.starts_with(&root));
            if let Some(source) = self.source.paths.iter().find(is_inside) {
                bail!("{} is in the suite's folder, so all its runs would count as the suite", source.display());
            }
        }
        let incidents = tests.as_ref().map(|tests| tests.join("runs"));
        let mut folder = Folder::open(root, incidents.as_deref(), self.replace)?;
        if let Some(flaw) = folder.flaws.first() {
            bail!(NotThere(format!("the suite is damaged: {flaw}\nRestore that file, or delete it with its pins")));
        }
        // Adding the new paths now would leave none to replace the old ones with later.
        ensure!(
            !self.replace || !folder.outdated().is_empty(),
            NotThere(
                "no recording is known to be outdated. Run the tests first, with `CI` unset, or leave out --replace"
                    .to_owned()
            )
        );
        let selection = self.select(&folder)?;
        if tests.is_some() && selection.services.len() > 1 {
            let names = Vec::from_iter(selection.services.iter().take(10).map(String::as_str)).join(", ");
            bail!(NotThere(format!("the runs are of several services: {names}. Choose one with --recorded-by NAME")));
        }

        folder.leave_to_incidents()?;
        let update = folder.update(&selection)?;
        // The test is written before the table, at which a reader such as `head` may end the program.
        let written = new_test.map(|test| {
            files::create(&test, &test_source(&folder, self.service.as_deref(), &self.jobs)?).map(|()| test)
        });
        let rows = folder.rows(&selection);
        self.format.print(|| &rows, |out| write_table(out, &rows))?;
        self.report(&folder, &update);
        if let Some(test) = written.transpose()? {
            output::note(format_args!("wrote {}", test.display()));
            project::note_how_to_run("suite");
        }
        if tests.is_some() && rows.iter().any(|row| !row.new.is_empty()) {
            output::note(
                "pin the new recordings, with the code that was recorded: TOWER_REPLAY=pin cargo test --test suite",
            );
        }
        Ok(ExitCode::SUCCESS)
    }

    fn report(&self, folder: &Folder, update: &Update) {
        update.replaced.iter().for_each(|file| output::note(format_args!("replaced {}", file.display())));
        if update.left_to_incidents > 0 {
            let paths = plural(update.left_to_incidents, "failing path");
            output::note(format_args!("left out {paths} that an incident in tests/runs covers"));
        }
        let outdated = folder.outdated();
        let count = plural(outdated.len(), "outdated recording");
        if !outdated.is_empty() && self.replace {
            let files = String::from_iter(outdated.iter().map(|file| format!("\n  {}", file.display())));
            output::warning(format_args!(
                "the source has nothing to replace {count} with. Record more, or delete those whose path is gone:{files}"
            ));
        } else if !outdated.is_empty() {
            output::note(format_args!(
                "add --replace to replace {count}. Until then, their routes get no new path ({} waiting)",
                update.held_back
            ));
        }
    }

    fn select(&self, folder: &Folder) -> Result<Selection> {
        let (mut selection, mut damaged, mut admitted) = (Selection::new(self.each.into())?, 0, 0);
        self.read(&mut |run| match run {
            Ok(run) if run.is_startup() => selection.add_startup(&run),
            Ok(run) if self.filter.admits(&run, self.recorded_by.as_deref()) => {
                admitted += 1;
                folder.offer(run, &mut selection)
            }
            Ok(_) => Ok(()),
            Err(error) => {
                damaged += 1;
                (damaged <= WARNINGS).then(|| output::warning(error));
                Ok(())
            }
        })?;
        if damaged > WARNINGS {
            output::warning(format_args!("passed over {} in all", plural(damaged, "damaged run")));
        }
        if selection.unusable > 0 {
            let runs = plural(selection.unusable, "run");
            output::warning(format_args!("passed over {runs} whose recording leaves out the input or an answer"));
        }
        ensure!(admitted > 0, NotThere("the source has no whole run that matches".to_owned()));
        Ok(selection)
    }

    fn read(&self, visit: &mut dyn FnMut(Result<Run, LoadError>) -> Result<()>) -> Result<()> {
        if self.source.paths.is_empty() && (self.backend.is_named() || self.recorded_by.is_some()) {
            let Some(service) = &self.recorded_by else {
                bail!("a search needs the service's name: add --recorded-by NAME")
            };
            let defaults = (Duration::from_secs(24 * 3600), 10_000);
            let search = Search { service, flow: None, scope: &self.filter.scope, defaults };
            return self.backend.search(&search, self.edits, visit);
        }
        let traces = Vec::from_iter(self.source.paths.iter().filter_map(|path| as_trace(path)));
        traces.iter().try_for_each(|trace| self.backend.trace(trace, self.edits, visit))?;
        let files = Vec::from_iter(self.source.paths.iter().filter(|path| as_trace(path).is_none()).cloned());
        if files.is_empty() && !traces.is_empty() {
            return Ok(());
        }
        let mut visited = Ok(());
        source::scan(self.edits.loader(&self.source.with_paths(files))?, |run| {
            if visited.is_ok() {
                visited = visit(run);
            }
        })?;
        visited
    }
}

/// The source as a link or as a trace's id, if it is one. A short word of hex digits is more likely a mistyped file.
fn as_trace(path: &Path) -> Option<&str> {
    let is_id = |text: &str| text.len() >= 16 && text.parse::<TraceId>().is_ok() && !path.exists();
    path.to_str().filter(|text| text.starts_with("http://") || text.starts_with("https://") || is_id(text))
}
