//! Which journal, and which run in it.

use std::fmt;

use anyhow::Result;
use tower_replay::run::RunId;
use tower_replay_durable::journal::SqlJournal;
use tower_replay_durable::{Durable, Handle, Query};

#[derive(Debug, clap::Args)]
pub(crate) struct Journal {
    /// sqlite://PATH or postgres://USER@HOST/DATABASE. A password may come from PGPASSWORD
    #[arg(value_name = "JOURNAL")]
    url: String,
}

impl Journal {
    pub(super) async fn open(&self) -> Result<Durable> {
        Ok(Durable::new(SqlJournal::open_existing(&self.url).await?))
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Target {
    #[command(flatten)]
    journal: Journal,
    /// The run's id
    #[arg(long, value_name = "ID", required_unless_present = "key", conflicts_with_all = ["flow", "key"])]
    run: Option<RunId>,
    /// The run's flow, to find it by its key
    #[arg(long, value_name = "NAME", requires = "key")]
    flow: Option<String>,
    /// The run's key
    #[arg(long, requires = "flow")]
    key: Option<String>,
}

impl Target {
    /// The handle never reads the run's output, so its type does not matter.
    pub(super) async fn open(&self) -> Result<Handle<()>> {
        let durable = self.journal.open().await?;
        let id = match self.flow.as_ref().zip(self.key.as_ref()) {
            Some((flow, key)) => durable.list(&Query::new().key(flow, key)).await?.first().map(|row| row.id),
            None => self.run,
        };
        Ok(durable.handle(id.ok_or(NoRun)?))
    }
}

#[derive(Debug)]
pub(super) struct NoRun;

impl fmt::Display for NoRun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("that flow has no run with that key")
    }
}

impl std::error::Error for NoRun {}
