use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use crate::flags::Format;
use crate::output::{self, BOLD, RED, plural};
use crate::source::{self, Source};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Counts {
    spans: usize,
    traces: usize,
    runs: usize,
    broken: usize,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        let (mut runs, mut damaged) = (0, Vec::new());
        let contents = source::scan(self.source.loader()?.count_spans(true), |run| match run {
            Ok(_) => runs += 1,
            Err(error) => damaged.push(error),
        })?;
        damaged.iter().for_each(output::error);
        if runs == 0 && damaged.is_empty() {
            output::error("the input holds no run");
        }

        let counts = Counts { spans: contents.spans, traces: contents.traces, runs, broken: damaged.len() };
        let (spans, traces) = (plural(counts.spans, "span"), plural(counts.traces, "trace"));
        let (whole, broken) = (plural(runs, "whole run"), counts.broken);
        let style = if broken > 0 { RED.bold() } else { BOLD };
        self.format.print(
            || &counts,
            |out| writeln!(out, "{style}{whole}, {broken} damaged{style:#}, among {spans} of {traces}"),
        )?;
        Ok(super::exit_code(runs > 0 && damaged.is_empty()))
    }
}
