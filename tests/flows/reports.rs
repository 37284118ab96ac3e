//! What a person reads when a replay fails, and when it is narrated.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_replay::run::RunId;
use tower_replay::{Fault, Replay, Run, command};

use crate::support::{Job, job, record, replay};

#[derive(Serialize, Deserialize)]
struct Cart {
    id: u64,
    cents: u64,
}

async fn fetch_cart(id: u64) -> Result<Cart, Fault> {
    command("fetch_cart")
        .arg("id", &id)
        .run(|| async {
            tokio::task::yield_now().await;
            Ok(Cart { id, cents: 1200 })
        })
        .await
}

async fn make(name: &'static str, cents: u64) -> Result<(), Fault> {
    command(name)
        .arg("cents", &cents)
        .run(|| async {
            tokio::task::yield_now().await;
            Ok(())
        })
        .await
}

/// Fetches a cart, makes these commands with its price, and gives `receipt`.
fn checkout(commands: &'static [(&'static str, u64)], receipt: &'static str) -> impl Job<serde_json::Value> {
    job! {
        let cart = fetch_cart(1).await?;
        for (name, discount) in commands {
            make(name, cart.cents - discount).await?;
        }
        serde_json::json!({ "cart": cart.id, "status": receipt })
    }
}

const RECORDED: &[(&str, u64)] = &[("charge", 0), ("save_order", 0)];

fn recording() -> Run {
    let mut run = record(checkout(RECORDED, "paid"));
    (run.id, run.source, run.build) = (RunId(0xabc), Some("tests/runs/checkout.json".into()), Some("1.4.0".to_owned()));
    run
}

/// The report, without the line and column of this file.
fn report<T: Serialize + Send + std::fmt::Debug + 'static>(job: impl Job<T>) -> String {
    let report = format!("{:?}", replay(&recording(), job).unwrap_err());
    let line =
        |line: &str| line.split_once(".rs:").map_or_else(|| line.to_owned(), |(file, _)| format!("{file}.rs:LINE"));
    report.lines().map(line).collect::<Vec<_>>().join("\n")
}

#[test]
fn changed_argument() {
    insta::assert_snapshot!(report(checkout(&[("charge", 200), ("save_order", 200)], "paid")));
}

#[test]
fn extra_command() {
    insta::assert_snapshot!(report(checkout(&[("charge", 0), ("send_receipt", 0), ("save_order", 0)], "paid")));
}

#[test]
fn missing_command() {
    insta::assert_snapshot!(report(checkout(&[("save_order", 0)], "paid")));
}

#[test]
fn swapped_commands() {
    insta::assert_snapshot!(report(checkout(&[("save_order", 0), ("charge", 0)], "paid")));
}

#[test]
fn flow_that_ends_early_with_the_same_result() {
    insta::assert_snapshot!(report(checkout(&[], "paid")));
}

#[test]
fn changed_result() {
    insta::assert_snapshot!(report(checkout(RECORDED, "pending")));
}

#[test]
fn unwrapped_network_use() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let report = report(job!((fetch_cart(1).await?.id, tokio::net::TcpStream::connect(address).await.is_ok())));
    insta::assert_snapshot!(report.replace(&address.port().to_string(), "PORT"));
}

#[test]
fn type_with_a_new_required_field() {
    #[derive(Serialize, Deserialize)]
    struct Cart {
        id: u64,
        currency: String,
    }
    let fetch = || command("fetch_cart").arg("id", &1).run_infallible(std::future::pending::<Cart>);
    insta::assert_snapshot!(report(job!(fetch().await.id)));
}

#[test]
fn narration() {
    let mut run = recording();
    for (step, number) in run.steps.iter_mut().zip(1..) {
        (step.begin.at, step.end.at) = (Duration::from_millis(10 * number), Duration::from_millis(11 * number));
    }
    run.duration = Duration::from_millis(40);
    let job = checkout(RECORDED, "paid");
    insta::assert_snapshot!(Replay::of(&run).build("1.5.0").job(move |()| job()).unwrap());
}

#[test]
fn another_build_is_named_as_a_cause_and_the_same_one_is_not() {
    let report = |build| {
        let job = checkout(&[], "paid");
        Replay::of(&recording()).build(build).job(move |()| job()).unwrap_err().to_string()
    };
    assert!(report("1.5.0").contains("The recording is of build 1.4.0, and this is build 1.5.0."));
    assert!(!report("1.4.0").contains("build"));
}

#[test]
fn recorded_text_cannot_drive_the_terminal() {
    let run =
        record(|| async { command("a\x1b[2J").run(|| async { Err::<(), _>(Fault::new("b\x1b]0;x\x07")) }).await });
    for text in [run.to_string(), replay(&run, job!()).unwrap_err().to_string()] {
        assert!(text.contains(r"a\u{1b}[2J") && !text.contains(['\x1b', '\x07']), "{text}");
    }
}
