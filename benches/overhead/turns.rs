//! Has the systems take turns, and checks that each exported all that it should.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;

use crate::sink;
use crate::stats::median;
use crate::system::Sample;
use crate::workload::Case;

/// The systems whose spans are not counted. A file's are checked by its recorder's flush.
const SILENT: [&str; 6] =
    ["floor", "uninstrumented", "one-validation", "file", "tower-replay-unsampled", "tower-replay-outside-a-run"];

/// The peers that must carry the attributes that we do. We add what was redacted, and the pieces of long values.
pub(crate) const MATCHING: [&str; 3] = ["opentelemetry-sdk", "fastrace", "tracing-opentelemetry-lean"];

/// A system has a process of its own, so that it has the global subscriber, the allocator and the CPU clock to itself.
struct Process {
    child: Child,
    samples: BufReader<ChildStdout>,
}

impl Process {
    fn start(system: &str, case: Case, arguments: &[&str]) -> Self {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--system", system, "--case", case.name]).args(arguments).env_clear();
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { samples: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn sample(&mut self, case: Case) -> Sample {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
        let mut line = String::new();
        self.samples.read_line(&mut line).unwrap();
        let mut sample: Sample = serde_json::from_str(&line).expect("the system's process has failed");
        // What went over a socket has arrived in this process.
        sample.spans += sink::SPANS.swap(0, Relaxed) as f64 / case.requests as f64;
        sample.bytes += sink::BYTES.swap(0, Relaxed) as f64 / case.requests as f64;
        sample
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its standard input, which ends it.
        _ = self.child.wait();
    }
}

/// The medians of each system over so many `rounds`, or why they are void.
pub(crate) fn measure<'a>(
    case: Case,
    systems: &[&'a str],
    arguments: &[&str],
    rounds: usize,
) -> Result<Vec<(&'a str, Sample)>, String> {
    let mut processes: Vec<_> = systems.iter().map(|system| Process::start(system, case, arguments)).collect();
    let mut samples = vec![Vec::new(); systems.len()];
    // Round 0 warms up, and each round starts with another system.
    for round in 0..=rounds {
        for turn in (round..).take(systems.len()).map(|turn| turn % systems.len()) {
            let (system, sample) = (systems[turn], processes[turn].sample(case));
            let expected = if SILENT.contains(&system) { 0.0 } else { case.commands as f64 + 1.0 };
            if sample.spans != expected {
                return Err(format!(
                    "{system} exported {} spans a request in {}, not {expected}",
                    sample.spans, case.name
                ));
            }
            samples[turn].push(sample);
        }
    }
    // Five on the span of each step, and the rest on that of the request.
    let expected = 5.0 * case.commands as f64 + 14.0;
    let redacted = if arguments.contains(&"--secrets") { 1.0 } else { 0.0 };
    for (system, samples) in systems.iter().zip(&samples) {
        let carried = samples[0].attributes;
        if MATCHING.contains(system) && carried != expected
            || *system == "tower-replay" && carried < expected + redacted
        {
            return Err(format!("{system} exported {carried} attributes a request in {}, not {expected}", case.name));
        }
    }
    let medians = samples.iter().map(|samples| {
        let of = |field: fn(&Sample) -> f64| median(samples[1..].iter().map(field));
        Sample { request_us: of(|sample| sample.request_us), total_us: of(|sample| sample.total_us), ..samples[0] }
    });
    Ok(systems.iter().copied().zip(medians).collect())
}
