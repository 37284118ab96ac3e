//! Puts a recorder under load, prints what it measured, and fails if a promise is broken. Linux only.
//!
//! ```text
//! cargo run --release --example load -- steady
//! cargo run --release --example load -- stalled
//! cargo run --release --example load -- uploads
//! cargo run --release --example load -- respawn
//! cargo run --release --example load -- private emails
//! .ci/with-servers cargo run --release --example load -- outage
//! .ci/with-servers cargo run --release --example load -- storm
//! ```

mod measure;
mod private;
mod scenarios;
#[path = "../../tests/servers/mod.rs"]
mod servers;
mod service;
mod storm;

use clap::{Parser, Subcommand};

/// Puts a recorder under load, and fails if its memory or its counts are not as promised.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    scenario: Scenario,
    /// The recorder's memory budget, in MiB
    #[arg(long, global = true, default_value_t = 128)]
    budget: u16,
}

#[derive(Subcommand)]
enum Scenario {
    /// The collector keeps up: memory must stay flat
    Steady {
        /// The number of requests
        #[arg(long, default_value_t = 1_000_000)]
        runs: u64,
    },
    /// The collector never answers: memory must stay within the budget plus 10%
    Stalled {
        /// The number of requests, of which one in a thousand fails
        #[arg(long, default_value_t = 1_000_000)]
        runs: u64,
    },
    /// Large uploads arrive together while the collector never answers: the same bound
    Uploads {
        /// The number of uploads, all in flight at once
        #[arg(long, default_value_t = 200)]
        uploads: u64,
        /// The size of each
        #[arg(long, default_value_t = 100)]
        megabytes: u64,
    },
    /// Tasks respawn themselves, ever deeper: the same bound
    Respawn {
        /// How deep each goes
        #[arg(long, default_value_t = 24_000)]
        depth: u32,
    },
    /// Large failures that are hard to redact arrive during an outage: the same bound, and none is lost
    Private {
        /// What each is full of
        kind: private::Kind,
        /// The number of failures
        #[arg(long, default_value_t = 40)]
        runs: u64,
        /// The budget cannot hold the redaction of even one, so all may arrive as stubs
        #[arg(long)]
        too_large: bool,
    },
    /// Everything that can cost a failure, at once and through real Collectors: every failed request must arrive
    Storm {
        /// How long it lasts
        #[arg(long, default_value_t = 60)]
        seconds: u64,
    },
    /// The part of `storm` that dies of a panic
    #[command(hide = true)]
    Abort { collector: std::net::SocketAddr },
    /// A real Collector is killed and restarted: every failed run must arrive, and the counts must add up
    Outage {
        /// Requests a second, of which one in a hundred fails
        #[arg(long, default_value_t = 1_000)]
        rate: u64,
        /// How long the Collector stays down
        #[arg(long, default_value_t = 30)]
        seconds: u64,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let Arguments { scenario, budget } = Arguments::parse();
    let budget = usize::from(budget) << 20;
    match scenario {
        Scenario::Steady { runs } => scenarios::steady(budget, runs).await,
        Scenario::Stalled { runs } => scenarios::stalled(budget, runs).await,
        Scenario::Uploads { uploads, megabytes } => scenarios::uploads(budget, uploads, megabytes).await,
        Scenario::Respawn { depth } => scenarios::respawn(budget, depth).await,
        Scenario::Private { kind, runs, too_large } => private::run(budget, kind, runs, too_large).await,
        Scenario::Storm { seconds } => storm::run(budget, seconds).await,
        Scenario::Abort { collector } => storm::abort(collector).await,
        Scenario::Outage { rate, seconds } => scenarios::outage(budget, rate, seconds).await,
    }
}
