//! A journal holds real values, so what comes out of it is redacted first.

use anyhow::{Context, Result};
use tower_replay::run::{Answer, Moment, Step, StepKind};
use tower_replay::{Redaction, Run, Value};

/// What stands for a text that could not be redacted.
pub(super) const WITHHELD: &str = "(withheld)";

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
    /// The rules to redact by, unless real values were asked for.
    pub(super) fn rules(&self) -> Result<Option<Redaction>> {
        let mut rules = self.redact_name.iter().fold(Redaction::new(), |rules, name| rules.secret_name(name));
        for pattern in &self.redact_pattern {
            rules = rules.secret_pattern(pattern).context("--redact-pattern")?;
        }
        Ok((!self.reveal).then_some(rules))
    }
}

/// Redacts a run, and in the same pass some texts that may quote its secrets.
pub(super) fn redact(rules: &Redaction, run: &mut Run, mut texts: Vec<&mut String>) -> Result<()> {
    let own = run.steps.len();
    for text in &texts {
        let mut step = Step::new(1, StepKind::Command, "text", Moment::default());
        step.answer = Answer::Output(Value::of(text)?);
        run.steps.push(step);
    }
    rules.apply(run);
    for (text, step) in texts.iter_mut().zip(run.steps.split_off(own)) {
        let redacted = if let Answer::Output(value) = step.answer { value.to().ok() } else { None };
        **text = redacted.unwrap_or_else(|| WITHHELD.to_owned());
    }
    Ok(())
}
