use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use tower_replay::run::printable;
use tower_replay::{Redaction, Run};

use crate::flags::Which;
use crate::source::Source;
use crate::{files, output};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    which: Which,
    /// A new file to write, or - for standard output. Without it, a file that holds only the run is changed in place
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Redact by the default rules. The next two options add to them
    #[arg(long)]
    redact: bool,
    /// Redact every field, argument, header and parameter with these words in its name
    #[arg(long, value_name = "NAME")]
    redact_name: Vec<String>,
    /// Redact whatever matches this regular expression
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
    #[command(flatten)]
    source: Source,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let redaction = self.redaction()?;
        let mut run = self.which.choose(self.source.loader()?.accept_edits(true))?;
        if let Some(redaction) = redaction {
            let known = run.omitted.len();
            redaction.apply(&mut run);
            for omission in run.omitted.iter().skip(known) {
                output::warning(format_args!("left out the {}: {}", omission.place, omission.reason));
            }
        }

        let text = run.to_json();
        let path = match &self.out {
            Some(path) if path.as_os_str() == "-" => {
                output::print_bytes(text.as_bytes())?;
                return Ok(ExitCode::SUCCESS);
            }
            Some(path) => files::create(path, &text).map(|()| path)?,
            None => self.own_file(&run).and_then(|path| files::replace(path, &text).map(|()| path))?,
        };
        output::print(|out| writeln!(out, "{}", printable(&path.to_string_lossy())))?;
        Ok(ExitCode::SUCCESS)
    }

    fn redaction(&self) -> Result<Option<Redaction>> {
        if !self.redact && self.redact_name.is_empty() && self.redact_pattern.is_empty() {
            return Ok(None);
        }
        // Redaction blanks a body that it cannot read. If the recording has one, it was kept on purpose for the replay.
        let mut redaction = Redaction::new().keep_bodies_of_type("*");
        for name in &self.redact_name {
            redaction = redaction.secret_name(name);
        }
        for pattern in &self.redact_pattern {
            redaction = redaction.secret_pattern(pattern).context("--redact-pattern")?;
        }
        Ok(Some(redaction))
    }

    /// The source's file, if it holds nothing but this run, so that overwriting it loses nothing.
    fn own_file(&self, run: &Run) -> Result<&PathBuf> {
        if let [path] = &self.source.paths[..]
            && path.is_file()
        {
            let contents = self.source.loader()?.count_spans(true).for_each(drop)?;
            let startup = run.startup.as_ref().and_then(|startup| startup.run.as_deref());
            let spans: usize = [run].into_iter().chain(startup).map(|run| run.steps.len() + 1).sum();
            if contents.spans == spans && contents.skipped == 0 {
                return Ok(path);
            }
        }
        bail!("the input is not one file that holds only this run, so it is left alone. Name a new file with --out");
    }
}
