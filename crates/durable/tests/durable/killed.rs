//! The transfer example, killed again and again.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::{Child, Command};

use crate::support::{Backend, soon, until};

const RUNS: usize = 1500;
const KILLS: usize = 6;

/// `cargo test` builds the examples beside the tests, unless it is asked for one test alone.
fn example() -> PathBuf {
    let tests = std::env::current_exe().unwrap();
    let path = tests.parent().unwrap().with_file_name("examples").join("transfer");
    assert!(path.exists(), "build the example first: cargo build -p tower-replay-durable --example transfer");
    path
}

fn transfer(url: &str, effects: &Path) -> Child {
    let mut command = Command::new(example());
    command.args(["--journal", url, "--runs", &RUNS.to_string(), "--effects"]).arg(effects);
    command.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap()
}

async fn survives_sigkill(backend: Backend, workers: usize) {
    let (url, folder) = (backend.url().await, tempfile::tempdir().unwrap());
    let effects = folder.path().join("effects");
    let lines = || std::fs::read_to_string(&effects).unwrap_or_default();
    let mut children: Vec<_> = (0..workers).map(|_| transfer(&url, &effects)).collect();
    let mut interrupted = 0;
    for kill in 0..KILLS {
        until(async || lines().lines().count() >= (kill + 1) * 2 * RUNS / KILLS).await;
        tokio::time::sleep(Duration::from_millis(fastrand::u64(0..10))).await;
        let child = &mut children[kill % workers];
        interrupted += usize::from(child.try_wait().unwrap().is_none());
        child.kill().await.unwrap();
        *child = transfer(&url, &effects);
    }
    for mut child in children {
        assert!(child.wait().await.unwrap().success());
    }
    assert!(interrupted > KILLS / 2);

    let (text, mut runs) = (lines(), BTreeMap::<usize, Vec<_>>::new());
    for line in text.lines() {
        let [run, command, key] = line.split(' ').collect::<Vec<_>>()[..] else { panic!("a torn line: {line:?}") };
        runs.entry(run.parse().unwrap()).or_default().push((command, key));
    }
    assert!(runs.keys().copied().eq(0..RUNS));
    for (run, mut calls) in runs {
        // Only the command in flight may repeat, and with the same key.
        calls.dedup();
        assert_eq!(calls.iter().map(|call| call.0).collect::<Vec<_>>(), ["debit", "wait", "credit"], "run {run}");
    }
    assert!(transfer(&url, &effects).wait().await.unwrap().success());
    assert_eq!(lines(), text, "runs that are complete do nothing more");
}

#[tokio::test]
#[ignore = "needs the transfer example built, and waits for leases to run out"]
async fn transfers_survive_sigkill_on_sqlite() {
    soon(survives_sigkill(Backend::sqlite(), 1)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES, and the transfer example built"]
async fn transfers_survive_sigkill_with_two_workers_on_postgres() {
    soon(survives_sigkill(Backend::Postgres, 2)).await;
}

#[tokio::test]
#[ignore = "needs the transfer example built"]
async fn the_demo_crashes_and_resumes() {
    let output = soon(Command::new(example()).kill_on_drop(true).output()).await.unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("killed") && text.contains("complete"), "{output:?}");
}
