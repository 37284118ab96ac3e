//! A small shop with a bug: the promo `FREE100` makes the total zero, the gateway refuses a zero charge, and the shop
//! answers 502.
//!
//! With no arguments this records that failure, and replays it with the database and the gateway gone.
//!
//! | Route | Takes |
//! | --- | --- |
//! | `POST /checkout` | `{"cart_id": 1, "promo": null, "email": "…", "card_number": "…"}` |
//! | `POST /login` | `{"email": "customer@example.com", "password": "open sesame 42"}` |
//! | `GET /orders` | `Authorization: Bearer` with the token from `/login` |

mod demo;
mod serve;
mod shop;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tower_replay::Replay;

use self::shop::{Shop, routes};

/// A shop that records its requests. With no command, shows a failure being recorded, replayed and fixed.
#[derive(Parser)]
struct Options {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Serve until SIGINT or SIGTERM
    Serve {
        /// The port on 127.0.0.1; 0 picks a free one
        #[arg(long, default_value_t = 3000)]
        port: u16,
        /// Write runs to this file, not to the endpoint in OTEL_EXPORTER_OTLP_ENDPOINT
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Replay every run in a file strictly
    Replay { file: PathBuf },
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Options::parse().action {
        None => demo::run().await,
        Some(Action::Serve { port, out }) => serve::run(port, out).await,
        Some(Action::Replay { file }) => Replay::all(file, |replay| replay.service(|| routes(Shop::offline())))
            .map(|runs| println!("all runs match: {runs}"))
            .map_err(Into::into),
    };
    if let Err(error) = result {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
