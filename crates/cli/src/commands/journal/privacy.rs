//! A journal holds real values, so what comes out of it is redacted first.

use std::time::SystemTime;

use anyhow::{Context, Result};
use tower_replay::run::{Answer, Input, Moment, RunId, Step, StepKind, TraceId};
use tower_replay::{Redaction, Run, Value};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Redaction")]
pub(super) struct Privacy {
    /// Give real values, secrets included
    #[arg(long, conflicts_with_all = ["redact_name", "redact_pattern"])]
    pub(super) reveal: bool,
    /// Also redact every field and argument with these words in its name
    #[arg(long, value_name = "NAME")]
    redact_name: Vec<String>,
    /// Also redact whatever matches this regular expression
    #[arg(long, value_name = "REGEX")]
    redact_pattern: Vec<String>,
}

impl Privacy {
    /// Redacts a run, and in the same pass some texts that may quote its secrets.
    pub(super) fn redact(&self, run: &mut Run, mut texts: Vec<&mut String>) -> Result<()> {
        if self.reveal {
            return Ok(());
        }
        let mut redaction = self.redact_name.iter().fold(Redaction::new(), |rules, name| rules.secret_name(name));
        for pattern in &self.redact_pattern {
            redaction = redaction.secret_pattern(pattern).context("--redact-pattern")?;
        }
        let own = run.steps.len();
        for text in &texts {
            let mut step = Step::new(1, StepKind::Command, "text", Moment::default());
            step.answer = Answer::Output(Value::of(text)?);
            run.steps.push(step);
        }
        redaction.apply(run);
        for (text, step) in texts.iter_mut().zip(run.steps.split_off(own)) {
            let redacted = if let Answer::Output(value) = step.answer { value.to().ok() } else { None };
            **text = redacted.unwrap_or_else(|| "(withheld)".to_owned());
        }
        Ok(())
    }

    /// Redacts texts whose runs are not at hand.
    pub(super) fn redact_alone(&self, texts: Vec<&mut String>) -> Result<()> {
        let input = Input::Value(Value::from_encoded("null"));
        self.redact(&mut Run::new(TraceId(1), RunId(1), "texts", SystemTime::UNIX_EPOCH, input), texts)
    }
}
