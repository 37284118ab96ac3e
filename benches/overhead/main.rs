//! What recording costs a request, beside the same spans from other tracers. `docs/performance.md` has the method.

mod collector;
mod peers;
mod report;
#[path = "../support/sink.rs"]
mod sink;
#[path = "../support/stats.rs"]
mod stats;
mod system;
mod turns;
mod workload;

use std::process::ExitCode;

use clap::Parser;

use self::workload::{CASES, Workload};

const SYSTEMS: &[&str] = &[
    "floor",
    "tower-replay",
    "tracing-opentelemetry",
    "tracing-opentelemetry-lean",
    "opentelemetry-sdk",
    "opentelemetry-sdk-values-only",
    "fastrace",
    "tower-replay-unsampled",
    "tower-replay-outside-a-run",
    "uninstrumented",
];

/// The systems of each case.
const PEERS: &[(&str, &[&str])] = &[("5x250B", SYSTEMS), ("50x250B", SYSTEMS), ("5x16KB", SYSTEMS)];

/// The same for `--paths`.
const PATHS: &[(&str, &[&str])] = &[
    ("5x250B", &["uninstrumented", "http", "http-gzip", "grpc", "grpc-gzip", "file", "exporter", "calls-over-http"]),
    ("5x16KB", &["uninstrumented", "http", "http-gzip", "grpc", "grpc-gzip", "file", "exporter", "calls-over-http"]),
    ("5x16KB-personal", &["uninstrumented", "tower-replay", "opentelemetry-sdk"]),
    ("0.9MB", &["uninstrumented", "one-validation", "tower-replay", "http"]),
    ("0.9MB-email", &["uninstrumented", "one-validation", "tower-replay", "http"]),
];

#[derive(Parser)]
struct Options {
    /// Print one line of JSON for each case and system
    #[arg(long)]
    json: bool,
    /// Take 7 samples of each, not 41
    #[arg(long)]
    quick: bool,
    /// Time the other destinations, outgoing calls, personal data and large bodies
    #[arg(long)]
    paths: bool,
    /// Only this case
    #[arg(long)]
    case: Option<String>,
    /// Send a bearer token and a session cookie with each request, for redaction to replace. This is the default
    #[arg(long, overrides_with = "no_secrets")]
    secrets: bool,
    /// Send neither
    #[arg(long)]
    no_secrets: bool,
    /// Be this one system in `--case`, and take a sample for each line on standard input
    #[arg(long, requires = "case")]
    system: Option<String>,
    /// Where that system sends, if it uses a socket
    #[arg(long, hide = true, default_value = "http://127.0.0.1:1")]
    collector: String,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let case = |name: &str| CASES.into_iter().find(|case| case.name == name).expect("there is no such case");
    if let (Some(system), Some(name)) = (&options.system, &options.case) {
        be(system, &Workload::new(case(name), !options.no_secrets), &options.collector);
        return ExitCode::SUCCESS;
    }
    let (plan, collector) = (if options.paths { PATHS } else { PEERS }, collector::start());
    if let Some(only) = options.case.as_deref().filter(|only| plan.iter().all(|(name, _)| name != only)) {
        let names: Vec<_> = plan.iter().map(|(name, _)| *name).collect();
        eprintln!("there is no case {only:?} among {names:?}");
        return ExitCode::FAILURE;
    }
    let arguments = ["--collector", &collector, if options.no_secrets { "--no-secrets" } else { "--secrets" }];
    for &(name, systems) in plan.iter().filter(|(name, _)| options.case.as_deref().is_none_or(|only| only == *name)) {
        match turns::measure(case(name), systems, &arguments, if options.quick { 7 } else { 41 }) {
            Ok(rows) if options.json => report::json(name, &rows),
            Ok(rows) => report::table(name, &rows),
            Err(why) => {
                eprintln!("void: {why}");
                return ExitCode::FAILURE;
            }
        }
    }
    ExitCode::SUCCESS
}

fn be(system: &str, workload: &Workload, collector: &str) {
    // With a second core, what the peers cost differs by half from one run to the next. Later threads inherit this.
    let core = core_affinity::get_core_ids().and_then(|mut cores| cores.pop());
    if !core.is_some_and(core_affinity::set_for_current) {
        eprintln!("{system} could not be pinned to one core");
    }
    // A second thread alone makes the allocator take locks, and every system that exports has one.
    std::thread::spawn(|| std::iter::repeat_with(std::thread::park).count());
    tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .build()
        .unwrap()
        .block_on(system::run(system, workload, collector));
}
