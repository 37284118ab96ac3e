//! A progress bar that the pipeline's reports drive.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use indicatif::{ProgressBar, ProgressStyle};
use tower_replay::hook::{Hook, RunInfo, StageReport, StepInfo, Summary};

pub(crate) struct Progress {
    bar: ProgressBar,
    saved: AtomicUsize,
}

impl Progress {
    pub(crate) fn new(products: u32) -> Self {
        let style =
            ProgressStyle::with_template("{bar:40} {pos}/{len} looked up, {msg}").expect("the template is valid");
        Self { bar: ProgressBar::new(products.into()).with_style(style).with_message("0 saved"), saved: 0.into() }
    }
}

impl Hook for Progress {
    fn stage_ended(&self, stage: &StepInfo, report: &StageReport<'_>) {
        match &*stage.name {
            "specs" => self.bar.inc(report.items_out as u64),
            "save" => {
                let saved = self.saved.fetch_add(report.items_out, Relaxed) + report.items_out;
                self.bar.set_message(format!("{saved} saved, the last batch in {:.0?}", report.duration));
            }
            _ => {}
        }
    }

    fn run_ended(&self, _: &RunInfo, _: &Summary<'_>) {
        self.bar.abandon();
    }
}
