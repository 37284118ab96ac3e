//! What recording costs a request, beside the same spans from other tracers. `docs/performance.md` has the method.

mod peers;
#[path = "../support/sink.rs"]
mod sink;
#[path = "../support/stats.rs"]
mod stats;
mod system;
mod workload;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, ExitCode, Stdio};

use clap::Parser;

use self::stats::median;
use self::system::{SYSTEMS, Sample};
use self::workload::CASES;

#[derive(Parser)]
struct Options {
    /// Print one line of JSON for each case and system
    #[arg(long)]
    json: bool,
    /// Take 7 samples of each, not 41
    #[arg(long)]
    quick: bool,
    /// Send a bearer token and a session cookie with each request, for redaction to replace
    #[arg(long)]
    secrets: bool,
    /// Be this one system
    #[arg(long, hide = true)]
    system: Option<String>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

/// A system has a process of its own, so that it has the global subscriber, the allocator and the CPU clock to itself.
struct Process {
    child: Child,
    samples: BufReader<ChildStdout>,
}

impl Process {
    fn start(system: &str, secrets: bool) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--system", system]).args(secrets.then_some("--secrets")).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { samples: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn sample(&mut self, case: usize) -> Sample {
        writeln!(self.child.stdin.as_mut().unwrap(), "{case}").unwrap();
        let mut line = String::new();
        self.samples.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the system's process has failed")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        _ = self.child.wait();
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(system) = &options.system {
        tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(system::run(system, options.secrets));
        return ExitCode::SUCCESS;
    }
    for (index, case) in CASES.iter().enumerate() {
        let mut processes = SYSTEMS.map(|(system, _)| Process::start(system, options.secrets));
        let mut samples = SYSTEMS.map(|_| Vec::new());
        // Round 0 warms up, and each round starts with another system.
        for round in 0..=if options.quick { 7 } else { 41 } {
            for turn in (round..).take(SYSTEMS.len()).map(|turn| turn % SYSTEMS.len()) {
                let ((system, exports), sample) = (SYSTEMS[turn], processes[turn].sample(index));
                let expected = if exports { case.commands as f64 + 1.0 } else { 0.0 };
                if sample.spans != expected {
                    eprintln!(
                        "void: {system} exported {} spans a request in {}, not {expected}",
                        sample.spans, case.name
                    );
                    return ExitCode::FAILURE;
                }
                samples[turn].extend((round > 0).then_some(sample));
            }
        }
        let medians = samples.map(|samples| {
            let of = |field: fn(&Sample) -> f64| median(samples.iter().map(field));
            Sample {
                request_us: of(|sample| sample.request_us),
                total_us: of(|sample| sample.total_us),
                exporter_us: of(|sample| sample.exporter_us),
                ..samples[0]
            }
        });
        if options.json { print_json(case.name, &medians) } else { print_table(case.name, &medians) }
    }
    ExitCode::SUCCESS
}

fn print_json(case: &str, medians: &[Sample]) {
    for ((system, _), Sample { request_us, total_us, .. }) in SYSTEMS.iter().zip(medians) {
        println!(r#"{{"case":"{case}","system":"{system}","request_us":{request_us:.3},"total_us":{total_us:.3}}}"#);
    }
}

fn print_table(case: &str, medians: &[Sample]) {
    let (floor, ours) = (medians[0], medians[1]);
    println!("{case:29} CPU µs a request                    overhead ÷ ours");
    println!(
        "{:29} {:>8} {:>8} {:>9} {:>7}  {:>8} {:>6}",
        "", "thread", "process", "exporter", "bytes", "thread", "process"
    );
    for ((system, exports), sample) in SYSTEMS.iter().zip(medians) {
        print!("{system:29} {:8.2} {:8.2}", sample.request_us, sample.total_us);
        if *exports {
            let times = |field: fn(&Sample) -> f64| match field(&ours) - field(&floor) {
                ours if ours > 0.0 => format!("{:.2}", (field(sample) - field(&floor)) / ours),
                _ => "∞".to_owned(),
            };
            let (thread, process) = (times(|sample| sample.request_us), times(|sample| sample.total_us));
            print!(" {:9.2} {:7.0}  {thread:>8} {process:>6}", sample.exporter_us, sample.bytes);
        }
        println!();
    }
    println!();
}
