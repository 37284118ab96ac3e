//! Finds one run in a large export, beside parsing that export with opentelemetry-proto's serde types.
//!
//! `cargo bench --bench find -- --megabytes 1000`

use std::fs::{self, File};
use std::hint::black_box;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use opentelemetry_proto::tonic::trace::v1::TracesData;
use serde_json::json;
use tower_replay::import::Loader;
use tower_replay::run::{Answer, Input, Moment, RunId, Step, StepKind, TraceId};
use tower_replay::{Run, Value};

const RUNS_PER_LINE: u64 = 80;

#[derive(Parser)]
struct Options {
    /// The size of the export
    #[arg(long, default_value_t = 1000)]
    megabytes: u64,
    /// Each task has a process of its own, so that its peak memory is its own
    #[arg(long, hide = true, requires_all = ["export", "runs"])]
    task: Option<Task>,
    #[arg(long, hide = true)]
    export: Option<PathBuf>,
    #[arg(long, hide = true)]
    runs: Option<u64>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Task {
    Parse,
    Find,
    Verify,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let (Some(task), Some(export), Some(runs)) = (options.task, &options.export, options.runs) {
        return measure(task, export, runs);
    }
    let folder = tempfile::tempdir()?;
    let export = folder.path().join("traces.jsonl");
    let runs = write_export(&export, options.megabytes * 1_000_000)?;
    println!("{} MB of JSON lines, {runs} runs of 5 commands", export.metadata()?.len() / 1_000_000);
    for task in ["parse", "find", "verify"] {
        let mut child = Command::new(std::env::current_exe()?);
        child.args(["--task", task, "--runs", &runs.to_string(), "--export"]).arg(&export);
        ensure!(child.status()?.success(), "{task} failed");
    }
    Ok(())
}

fn measure(task: Task, export: &Path, runs: u64) -> Result<()> {
    let last = run(runs - 1)?;
    let start = Instant::now();
    let label = match task {
        Task::Parse => {
            let mut parsed = 0;
            for line in BufReader::with_capacity(1 << 18, File::open(export)?).lines() {
                let data = black_box(serde_json::from_str::<TracesData>(&line?)?);
                parsed += data.resource_spans[0].scope_spans[0].spans.len() as u64;
            }
            ensure!(parsed == 6 * runs, "parsed {parsed} spans");
            "parse with opentelemetry-proto"
        }
        Task::Find => {
            ensure!(Run::find(export, last.id)?.to_json() == last.to_json(), "found another run");
            "find the last run"
        }
        Task::Verify => {
            let mut whole = 0;
            Loader::new().path(export).for_each(|run| whole += u64::from(run.is_ok()))?;
            ensure!(whole == runs, "{whole} runs are whole");
            "load and verify every run"
        }
    };
    let peak = peak_megabytes().map_or("unknown".to_owned(), |megabytes| format!("{megabytes:.1} MB"));
    println!("{label:32}{:8.3} s   peak memory {peak}", start.elapsed().as_secs_f64());
    Ok(())
}

/// Only Linux tells it this way.
fn peak_megabytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

/// Gives the number of runs.
fn write_export(path: &Path, bytes: u64) -> Result<u64> {
    let mut file = BufWriter::new(File::create(path)?);
    let (mut runs, mut written) = (0, 0);
    while written < bytes.max(1) {
        let mut batch: TracesData = serde_json::from_str(&run(runs)?.to_json())?;
        for number in runs + 1..runs + RUNS_PER_LINE {
            let mut next: TracesData = serde_json::from_str(&run(number)?.to_json())?;
            batch.resource_spans[0].scope_spans[0].spans.append(&mut next.resource_spans[0].scope_spans[0].spans);
        }
        let line = serde_json::to_string(&batch)?;
        writeln!(file, "{line}")?;
        runs += RUNS_PER_LINE;
        written += line.len() as u64 + 1;
    }
    file.flush()?;
    Ok(runs)
}

fn run(number: u64) -> Result<Run> {
    let mut rng = fastrand::Rng::with_seed(number);
    let started = SystemTime::UNIX_EPOCH + Duration::from_millis(1_800_000_000_000 + number);
    let input = Input::Value(Value::of(&json!({ "order": number }))?);
    let mut run = Run::new(TraceId(rng.u128(1..)), RunId(rng.u64(1..)), "ship_order", started, input);
    for order in 0..5 {
        let mut step = Step::new(rng.u64(1..), StepKind::Command, "fetch_item", Moment { order, ..Moment::default() });
        let description: String = (0..200).map(|_| rng.alphanumeric()).collect();
        step.path = order.to_string().into();
        step.args = Some(Value::of(&json!({ "id": rng.u32(..) }))?);
        step.answer = Answer::Output(Value::of(&json!({ "id": rng.u32(..), "cents": 1999, "about": description }))?);
        run.steps.push(step);
    }
    Ok(run)
}
