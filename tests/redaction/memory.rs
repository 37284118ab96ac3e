//! Redaction stays within the recorder's memory, and leaks nothing where that runs out.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tower_replay::run::Output;
use tower_replay::{Fault, Limits, Recorder, Run, command};

use crate::support::*;

/// A run with a budget of 2 MiB, which has room for some hundreds of secrets.
async fn recorded(flow: impl FnOnce() -> Result<(), Fault>) -> Run {
    let recorder = Recorder::builder().limits(Limits::new().total_bytes(2 << 20).value_bytes(64 << 10)).in_memory();
    let _ = recorder.run("job", (), |()| async { flow() }).await;
    recorder.runs().await.unwrap().remove(0)
}

fn load(value: serde_json::Value) {
    command("load").run_sync_infallible(|| value);
}

#[tokio::test]
async fn secrets_past_the_limit_are_withheld_wherever_they_were_copied_to() {
    let run = recorded(|| {
        load(json!({ "pin": "first-k3j5h2" }));
        load((0..1000).map(|index| json!({ "secret": format!("{index:04}-k3j5h2g8") })).collect());
        load(json!({ "surname": "Zoltan Quux de Lindenweg" }));
        load(json!("no row for 0999%2DK3J5H2G8"));
        load(json!(BASE64_STANDARD.encode("0998-k3j5h2g8")));
        load(json!("Dear Quux,"));
        load(json!({ "total": 7 }));
        Err(Fault::new("connection refused"))
    })
    .await;
    assert!(!run.to_json().to_lowercase().contains("k3j5h2"));
    assert_eq!(text(&output(&run, 0)["pin"]).len(), 12);
    for step in 1..=5 {
        assert!(stored(&run, step).omission().is_some_and(|why| why.contains("total_bytes")), "step {step}");
    }
    assert_eq!(output(&run, 6), json!({ "total": 7 }));
    assert!(matches!(&run.output, Output::Fault(fault) if fault.message() == "connection refused"));
}

/// The limit counts 600 bytes and four times its length for each secret. An email is two, with its base64.
#[test]
fn a_secret_takes_no_more_memory_than_the_limit_counts_for_it() {
    for count in [1030, 1800] {
        let run = job((0..count).map(|index| format!("u{index:05}@ex.com")).collect::<Vec<_>>());
        let redaction = tower_replay::Redaction::new();
        let peak = allocation_counter::measure(|| drop(run.redacted_by(&redaction))).bytes_max;
        assert!(peak < count * (2 * 600 + 4 * (13 + 18)), "{} bytes for each", peak / count);
    }
}

#[tokio::test]
async fn a_compressed_value_that_is_too_large_to_read_is_withheld() {
    let packed = crate::uploads::pack("gzip", "ada@engine.example ".repeat(5000).as_bytes());
    let run = recorded(|| {
        load(json!({ "data": BASE64_STANDARD.encode(packed) }));
        Ok(())
    })
    .await;
    assert!(stored(&run, 0).omission().is_some_and(|why| why.contains("unpacks to more")));
}
