use tower_replay::run::Output;
use tower_replay::{Fault, Limits, Redaction, command};

use crate::support::{Gate, builder, fail, failures, get, read, replay_all, settled, stalled, succeed, until, whole};

const BUDGET: usize = 1 << 20;

#[tokio::test]
async fn within_the_budget_nothing_is_dropped() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..25 {
        succeed(&recorder, 20_000).await;
    }
    gate.open();
    recorder.shutdown().await.unwrap();
    assert_eq!((gate.runs().len(), settled(&recorder, 26).memory_bytes), (26, 0));
}

#[tokio::test]
async fn past_the_budget_successes_make_way_and_every_failure_arrives_whole() {
    let (recorder, gate) = stalled(BUDGET).await;
    for number in 1..=400 {
        if number % 20 == 0 {
            fail(&recorder, 20_000).await
        } else {
            succeed(&recorder, 20_000).await
        }
        assert!(recorder.stats().memory_bytes <= BUDGET as u64);
    }
    gate.open();
    recorder.shutdown().await.expect("only successes were lost");
    let dropped = recorder.stats().dropped;
    assert!(dropped.evicted > 300 && dropped.evicted == dropped.total(), "{dropped}");

    let (runs, stats) = (gate.runs(), settled(&recorder, 401));
    assert_eq!((failures(&runs), runs.len() as u64, stats.memory_bytes), (20, stats.exported, 0));
    replay_all(&runs);
}

#[tokio::test]
async fn a_large_failure_finds_room_in_a_queue_full_of_small_successes() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..500 {
        succeed(&recorder, 10).await;
    }
    assert!(recorder.stats().dropped.evicted > 0);
    recorder.run("read", (4, 60_000, true), read).await.unwrap_err();
    gate.open();
    recorder.shutdown().await.unwrap();
    assert_eq!(failures(&gate.runs()), 1);
    replay_all(&gate.runs());
}

#[tokio::test]
async fn a_value_that_cannot_fit_evicts_nothing() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..10 {
        succeed(&recorder, 10).await;
    }
    fail(&recorder, 1_000_000).await;
    gate.open();
    recorder.shutdown().await.unwrap();
    let omitted: Vec<_> = gate.runs().into_iter().flat_map(|run| run.omitted).collect();
    assert!(omitted.iter().any(|omission| omission.reason.contains("the limit over all runs")), "{omitted:?}");
    assert_eq!(settled(&recorder, 12).dropped.total(), 0);
}

#[tokio::test]
async fn a_queue_full_of_failures_keeps_the_first_and_counts_the_rest() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..500 {
        fail(&recorder, 10).await;
    }
    let full = recorder.stats();
    assert!(
        full.dropped.memory > 0
            && full.dropped.memory == full.failures_lost
            && full.dropped.memory == full.dropped.total(),
        "{full:?}"
    );
    assert!(full.memory_bytes <= BUDGET as u64);

    gate.open();
    recorder.flush().await.unwrap_err();
    fail(&recorder, 10).await;
    recorder.flush().await.unwrap();
    assert_eq!(failures(&gate.runs()) as u64, 501 - full.dropped.memory);
    settled(&recorder, 502);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn counts_add_up_when_threads_race_for_the_budget() {
    let (recorder, gate) = stalled(BUDGET).await;
    let tasks = (0..4).map(|_| {
        let (recorder, gate) = (recorder.clone(), gate.clone());
        tokio::spawn(async move {
            for number in 0..1000 {
                if number % 50 == 0 {
                    fail(&recorder, 10).await
                } else {
                    succeed(&recorder, 10).await
                }
                if number == 500 {
                    gate.open();
                }
            }
        })
    });
    futures_util::future::try_join_all(tasks).await.unwrap();
    recorder.shutdown().await.unwrap();
    let (runs, stats) = (gate.runs(), settled(&recorder, 4001));
    assert_eq!((failures(&runs), runs.len() as u64, stats.memory_bytes), (80, stats.exported, 0));
}

#[tokio::test]
async fn large_failures_are_cut_down_before_any_is_lost() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..30 {
        fail(&recorder, 60_000).await;
    }
    gate.open();
    recorder.shutdown().await.unwrap();
    let runs = gate.runs();
    let torn = Output::Fault(Fault::new("the last page is torn"));
    let cut_down = Output::Fault(Fault::new("the message is left out with the run's values"));
    assert_eq!(runs.iter().filter(|run| run.output == torn || run.output == cut_down).count(), 30);
    assert!(runs.iter().all(|run| (run.output == cut_down) == run.steps.is_empty()));
    assert!((5..15).contains(&whole(&runs, "read")), "{}", whole(&runs, "read"));
    assert_eq!(settled(&recorder, 31).memory_bytes, 0);
}

#[tokio::test]
async fn huge_failures_leave_room_for_small_ones_on_another_route() {
    let gate = Gate::default();
    let recorder = builder(&[]).limits(Limits::new().total_bytes(4 * BUDGET)).exporter(gate.clone()).unwrap();
    for _ in 0..10 {
        recorder.run("huge", (3000, 10, true), read).await.unwrap_err();
        until(|| gate.is_holding()).await;
    }
    for _ in 0..5 {
        fail(&recorder, 10).await;
    }
    gate.open();
    recorder.shutdown().await.unwrap();
    let runs = gate.runs();
    assert_eq!((failures(&runs), whole(&runs, "read"), settled(&recorder, 15).memory_bytes), (15, 5, 0));
}

/// Loads an address beside `count` short texts, each of which redaction must lay out.
async fn list((count, fails): (usize, bool)) -> Result<(), Fault> {
    command("list").run_sync_infallible(|| ("ada@engine.example".to_owned(), vec![String::new(); count]));
    if fails { Err(Fault::new("no row for ada@engine.example")) } else { Ok(()) }
}

#[tokio::test]
async fn a_run_that_the_budget_cannot_redact_leaves_as_a_stub_or_is_counted() {
    let recorder = builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    for input in [(50_000, true), (50_000, false), (5000, true)] {
        _ = recorder.run("list", input, list).await;
        _ = recorder.flush().await;
    }
    let (runs, stats) = (recorder.runs().await.unwrap(), settled(&recorder, 3));
    assert_eq!(runs.iter().map(|run| run.steps.len()).collect::<Vec<_>>(), [0, 1]);
    assert!(runs[0].omitted.iter().any(|omission| omission.reason.contains("no room to queue or to redact it")));
    assert!(runs.iter().all(|run| !run.to_json().contains("engine")));
    assert_eq!((stats.dropped.evicted, stats.failures_lost, stats.memory_bytes), (1, 0, 0));
}

#[tokio::test]
async fn queued_successes_give_their_memory_to_the_redaction_of_a_failure() {
    let (recorder, gate) = stalled(BUDGET).await;
    for _ in 0..40 {
        succeed(&recorder, 20_000).await;
    }
    recorder.run("list", (15_000, true), list).await.unwrap_err();
    let evicted = recorder.stats().dropped.evicted;
    gate.open();
    recorder.shutdown().await.unwrap();
    assert!(settled(&recorder, 42).dropped.evicted > evicted);
    assert_eq!((whole(&gate.runs(), "list"), recorder.stats().memory_bytes), (1, 0));
}

#[tokio::test]
async fn idle_runs_give_their_memory_to_the_redaction_of_a_failure() {
    let recorder = builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    let stream = async || axum::body::Body::from_stream(futures_util::stream::pending::<Result<String, Fault>>());
    let app = axum::Router::new().route("/", axum::routing::get(stream)).layer(recorder.layer());
    let mut streams = Vec::new();
    while recorder.stats().memory_bytes < BUDGET as u64 / 100 * 84 {
        streams.push(get(&app, "/").await);
    }
    recorder.run("list", (5000, true), list).await.unwrap_err();
    _ = recorder.flush().await;
    drop(streams);
    assert_eq!(whole(&recorder.runs().await.unwrap(), "list"), 1);
}

#[tokio::test]
async fn a_success_leaves_half_of_the_budget_to_failures() {
    let recorder = builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    for fails in [false, true] {
        _ = recorder.run("list", (15_000, fails), list).await;
        _ = recorder.flush().await;
    }
    let runs = recorder.runs().await.unwrap();
    assert_eq!((runs.len(), failures(&runs), whole(&runs, "list")), (1, 1, 1));
}

#[tokio::test]
async fn a_failure_of_another_driver_is_cut_down_where_it_does_not_fit() {
    let source = builder(&[]).redaction(Redaction::off()).in_memory();
    for count in [50_000, 320_000] {
        source.run("list", (count, true), list).await.unwrap_err();
    }
    let recorder = builder(&[]).limits(Limits::new().total_bytes(BUDGET)).in_memory();
    for run in source.runs().await.unwrap() {
        recorder.submit(run, true);
        recorder.flush().await.unwrap();
    }
    let runs = recorder.runs().await.unwrap();
    assert_eq!((failures(&runs), whole(&runs, "list"), settled(&recorder, 2).memory_bytes), (2, 0, 0));
    assert!(runs.iter().all(|run| !run.to_json().contains("engine")));
}

#[tokio::test]
async fn a_start_up_holds_its_part_of_the_budget_until_shutdown() {
    let recorder = builder(&[]).in_memory();
    recorder.startup(read((1, 100_000, false))).await.unwrap();
    recorder.flush().await.unwrap();
    assert!(recorder.stats().memory_bytes >= 100_000);
    recorder.shutdown().await.unwrap();
    assert_eq!(recorder.stats().memory_bytes, 0);
}

#[tokio::test]
async fn small_failures_outlast_the_large_ones_of_their_route() {
    let (recorder, gate) = stalled(BUDGET).await;
    for bytes in [60_000; 11].into_iter().chain([10; 30]) {
        fail(&recorder, bytes).await;
    }
    gate.open();
    recorder.shutdown().await.unwrap();
    assert_eq!(failures(&gate.runs()), 41);
}
