//! Money transfers that survive a crash.
//!
//! With no flags it is a short demo, which kills a worker and lets another finish. With them it starts or resumes
//! transfers, and may be killed at any time and run again, or run several times at once.
//!
//! ```text
//! cargo run -p tower-replay-durable --example transfer -- --journal sqlite://runs.db --effects effects.txt --runs 100
//! ```

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use futures_util::{StreamExt, TryStreamExt, stream};
use tower::BoxError;
use tower_replay::{command, idempotency_key};
use tower_replay_durable::{Durable, Flow};

const TRANSFER: Flow<u32, ()> = Flow::new("transfer");

async fn transfer(bank: Bank, run: u32) -> io::Result<()> {
    command("debit").arg("run", &run).run(|| bank.call(run, "debit", Duration::ZERO)).await?;
    command("wait").arg("run", &run).run(|| bank.call(run, "wait", Duration::from_millis(20))).await?;
    command("credit").arg("run", &run).run(|| bank.call(run, "credit", Duration::ZERO)).await
}

/// Stands for the other side, which would use each call's key to tell a repeat from a new call.
#[derive(Clone)]
struct Bank(Arc<File>);

impl Bank {
    async fn call(&self, run: u32, name: &str, takes: Duration) -> io::Result<()> {
        (&*self.0).write_all(format!("{run} {name} {}\n", idempotency_key()).as_bytes())?;
        if !takes.is_zero() {
            tokio::time::sleep(takes).await;
        }
        Ok(())
    }
}

/// Starts or resumes transfers, and exits when all are complete. With no flags, shows a crash and a resume.
#[derive(Parser)]
struct Flags {
    /// `sqlite://PATH` or `postgres://USER:PASSWORD@HOST/DATABASE`
    #[arg(long, value_name = "URL", requires = "effects")]
    journal: Option<String>,
    /// The file that each real call appends `RUN COMMAND IDEMPOTENCY_KEY` to
    #[arg(long, value_name = "FILE", requires = "journal")]
    effects: Option<PathBuf>,
    /// How many transfers there are
    #[arg(long, value_name = "N", default_value_t = 3)]
    runs: u32,
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Flags::parse() {
        Flags { journal: Some(journal), effects: Some(effects), runs } => work(&journal, &effects, runs).await,
        Flags { runs, .. } => demo(runs).await,
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn work(journal: &str, effects: &Path, runs: u32) -> Result<(), BoxError> {
    let file = OpenOptions::new().create(true).append(true).open(effects);
    let bank = Bank(Arc::new(file.map_err(|error| format!("cannot open {effects:?}: {error}"))?));
    let durable = Durable::open(journal).await?;
    let worker =
        durable.worker().lease(Duration::from_secs(3)).flow(TRANSFER, move |run| transfer(bank.clone(), run)).start();

    let starts = stream::iter(0..runs).map(|run| durable.start(TRANSFER, &format!("transfer {run}"), &run));
    for run in starts.buffered(8).try_collect::<Vec<_>>().await? {
        run.ending().await?.into_result()?;
    }
    worker.shutdown().await;
    println!("{runs} transfers are complete");
    Ok(())
}

async fn demo(runs: u32) -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    let (journal, effects) = (format!("sqlite://{}/runs.db", folder.path().display()), folder.path().join("effects"));
    let calls = || std::fs::read_to_string(&effects).unwrap_or_default();

    let mut worker = std::process::Command::new(std::env::current_exe()?);
    let mut worker =
        worker.args(["--journal", &journal, "--runs", &runs.to_string(), "--effects"]).arg(&effects).spawn()?;
    while !calls().contains("wait") && worker.try_wait()?.is_none() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    worker.kill()?;
    worker.wait()?;
    let before = calls();
    println!("A worker made these calls, and was then killed:\n{before}\nAnother waits for its leases to run out...");

    work(&journal, &effects, runs).await?;
    println!("\nIt made these calls. One that was in flight came again, with the same key:");
    print!("{}", &calls()[before.len()..]);
    Ok(())
}
