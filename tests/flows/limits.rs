//! On either side of each limit on a run, the flow is untouched; past it, the run says so and its replay fails.

use std::time::Duration;

use tower_replay::{DivergenceKind, Limits, Recorder, Replay, Run, command};

use crate::support::{Job, job, kind_of, record_with, replay, step};

fn record(limits: Limits, job: impl Job<usize>) -> Run {
    record_with(&Recorder::builder().limits(limits).in_memory(), job)
}

#[track_caller]
fn assert_limit<J: Job<usize>>(
    limits: Limits,
    job: impl Fn(usize) -> J,
    at_limit: usize,
    past_it: usize,
    reason: &str,
) {
    let whole = record(limits, job(at_limit));
    assert_eq!(whole.omitted, []);
    assert_eq!(replay(&whole, job(at_limit)).unwrap(), Ok(at_limit));

    let cut = record(limits, job(past_it));
    assert_eq!(cut.output.to_string(), past_it.to_string());
    assert!(cut.omitted[0].reason.contains(reason), "{:?}", cut.omitted);
    let error = replay(&cut, job(past_it)).unwrap_err();
    assert_eq!(error.divergence().unwrap().kind(), DivergenceKind::Omitted, "{error}");
    assert!(error.to_string().contains(reason), "{error}");
}

/// Makes a value that takes `bytes` when stored.
fn text(bytes: usize) -> String {
    " ".repeat(bytes - 2)
}

#[test]
fn an_output() {
    let job = |bytes| job!(command("read").run_infallible(|| async { text(bytes) }).await.len() + 2);
    assert_limit(Limits::new(), job, 1 << 20, (1 << 20) + 1, "1048576 bytes");
}

#[test]
fn an_argument() {
    let job = |bytes| job!(command("write").arg("text", &text(bytes)).run_infallible(|| async { bytes }).await);
    assert_limit(Limits::new().value_bytes(100), job, 100, 101, "100 bytes");
}

#[test]
fn an_error() {
    let job = |bytes| job!(command("read").run(|| async { Err::<(), _>(text(bytes)) }).await.unwrap_err().len() + 2);
    assert_limit(Limits::new().value_bytes(1000), job, 900, 1001, "1000 bytes");
}

#[test]
fn the_steps_of_a_run() {
    let job = |steps| {
        job! {
            for _ in 0..steps {
                step("tick", 0, Ok(0)).await?;
            }
            steps
        }
    };
    assert_limit(Limits::new().run_steps(10), job, 10, 11, "10 steps");
}

#[test]
fn the_bytes_of_a_run() {
    let job = |steps| {
        job! {
            for _ in 0..steps {
                command("read").run_infallible(|| async { text(5000) }).await;
            }
            steps
        }
    };
    assert_limit(Limits::new().run_bytes(50_100), job, 10, 11, "50100 bytes");
}

#[tokio::test(start_paused = true)]
async fn the_time_of_a_run() {
    let flow = |seconds| async move {
        tower_replay::sleep(Duration::from_secs(seconds)).await;
        step("after", 0, Ok(seconds)).await
    };
    let recorder = Recorder::in_memory();
    for seconds in [299, 301] {
        assert_eq!(recorder.run("job", seconds, flow).await, Ok(seconds));
    }
    let mut runs = recorder.runs().await.unwrap();
    runs.sort_by_key(|run| run.duration);
    Replay::of(&runs[0]).job(flow).unwrap();
    assert!(runs[1].omitted[0].reason.contains("300s"));
    assert_eq!(kind_of(Replay::of(&runs[1]).job(flow)), DivergenceKind::Omitted);
}

#[test]
fn a_test_can_supply_a_value_that_was_omitted() {
    let job = job!(command("read").run_infallible(|| async { text(200) }).await.len());
    let run = record(Limits::new().value_bytes(100), job);
    let replayed = Replay::of(&run).after_change().answer("read", "short").job(move |()| job()).unwrap();
    assert_eq!(replayed.into_output(), Ok(5));
}
