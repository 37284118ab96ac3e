//! A background job: a worker totals each tenant's sales from a file. The tenant is context, not a parameter.

use std::io;
use std::path::PathBuf;

use anyhow::ensure;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tower_replay::run::Outcome;
use tower_replay::{ContextValue, Recorder, Replay, command, context, with_context};

#[derive(Clone, Serialize, Deserialize)]
struct Tenant(String);

impl ContextValue for Tenant {
    const NAME: &str = "tenant";
}

#[derive(Serialize, Deserialize)]
struct CloseMonth {
    month: String,
}

#[derive(Clone)]
struct Books(PathBuf);

impl Books {
    #[command]
    async fn read_file(&self, name: &str) -> io::Result<String> {
        tokio::fs::read_to_string(self.0.join(name)).await
    }

    #[command]
    async fn write_file(&self, name: &str, text: &str) -> io::Result<()> {
        tokio::fs::write(self.0.join(name), text).await
    }
}

async fn close_month(books: Books, job: CloseMonth) -> io::Result<u64> {
    let Tenant(tenant) = context().ok_or_else(|| io::Error::other("the job has no tenant"))?;
    let sales = books.read_file(&format!("{tenant}-{}.sales", job.month)).await?;
    let total = sales.lines().map(str::parse::<u64>).sum::<Result<u64, _>>().map_err(io::Error::other)?;
    books.write_file(&format!("{tenant}-{}.total", job.month), &total.to_string()).await?;
    Ok(total)
}

/// Each job is one run. Its input and its context are recorded, and the books are not.
async fn work(mut queue: mpsc::Receiver<(Tenant, CloseMonth)>, books: Books, recorder: Recorder) {
    while let Some((tenant, job)) = queue.recv().await {
        let run = recorder.run("close_month", job, |job| close_month(books.clone(), job));
        if let Err(error) = with_context(tenant, run).await {
            println!("a job failed: {error}\n");
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (folder, recorder) = (tempfile::tempdir()?, Recorder::in_memory());
    let books = Books(folder.path().to_owned());
    books.write_file("acme-may.sales", "3400\n800\n").await?;
    books.write_file("globex-may.sales", "1200\n12.50\n").await?;

    let (queue, jobs) = mpsc::channel(8);
    let worker = tokio::spawn(work(jobs, books.clone(), recorder.clone()));
    for tenant in ["acme", "globex"] {
        queue.send((Tenant(tenant.to_owned()), CloseMonth { month: "may".to_owned() })).await?;
    }
    drop(queue);
    worker.await?;
    folder.close()?;

    // Nothing here sets a tenant, and the files are gone.
    let runs = recorder.runs().await?;
    let flow = move |job| close_month(books.clone(), job);
    let acme = Replay::of(&runs[0]).narrate().job(flow.clone())?;
    ensure!(matches!(acme.output(), Ok(4200)), "the total is wrong");
    let globex = Replay::of(&runs[1]).narrate().job(flow.clone())?;
    ensure!(globex.outcome() == Outcome::Failure && globex.commands() == ["read_file"], "the job did not fail again");

    let as_another = Replay::of(&runs[0]).context(Tenant("initech".to_owned())).job(flow);
    ensure!(as_another.is_err(), "reading another tenant's file is no divergence");
    Ok(())
}

#[test]
fn jobs_replay_with_their_context() -> anyhow::Result<()> {
    main()
}
