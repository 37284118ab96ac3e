//! The subcommands that change a run, and take more than its name.

use anyhow::Result;
use tower_replay::Value;

use super::list::parse_json;
use super::target::Target;
use crate::output;

#[derive(Debug, clap::Args)]
pub(crate) struct Signal {
    #[command(flatten)]
    target: Target,
    /// The signal's name
    name: String,
    /// Its payload
    #[arg(value_name = "JSON", default_value = "null", value_parser = parse_json, allow_negative_numbers = true)]
    payload: Value,
    /// Send nothing if the run has had this signal with this key
    #[arg(long, value_name = "KEY")]
    once: Option<String>,
}

impl Signal {
    pub(super) async fn run(self) -> Result<()> {
        Ok(self.target.open().await?.signal_value(&self.name, self.once.as_deref(), &self.payload).await?)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Resume {
    #[command(flatten)]
    target: Target,
    /// First give the command at this path an output
    #[arg(long, value_name = "PATH", requires = "output")]
    step: Option<String>,
    /// That output
    #[arg(long, value_name = "JSON", value_parser = parse_json, requires = "step", allow_negative_numbers = true)]
    output: Option<Value>,
    /// First drop the oldest signal of this name that the run has not received
    #[arg(long, value_name = "NAME", conflicts_with = "step")]
    drop_signal: Option<String>,
}

impl Resume {
    pub(super) async fn run(self) -> Result<()> {
        let run = self.target.open().await?;
        match (self.step.zip(self.output), self.drop_signal) {
            (Some((path, output)), _) => Ok(run.resume_with_value(&path, &output).await?),
            (None, Some(name)) => Ok(run.drop_signal(&name).await?),
            (None, None) => Ok(run.resume().await?),
        }
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Fork {
    #[command(flatten)]
    target: Target,
    /// The path of the first step to make anew, as `show` prints it
    #[arg(long, value_name = "PATH")]
    step: String,
    /// The fork's key
    #[arg(long, value_name = "KEY")]
    new_key: String,
}

impl Fork {
    pub(super) async fn run(self) -> Result<()> {
        let fork = self.target.open().await?.fork(&self.step, &self.new_key).await?;
        Ok(output::print(|out| writeln!(out, "{}", fork.id()))?)
    }
}
