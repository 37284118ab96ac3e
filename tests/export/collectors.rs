//! The files in `collector-config/`, on a real Collector in front of a real Jaeger.

use std::time::Duration;

use opentelemetry::context::FutureExt;
use tower_replay::{Limits, Runs};

use crate::servers::{Server, config};
use crate::shop::{Shop, ask, replayed_statuses, search};
use crate::support::{GRPC, HTTP, JSON, fail, failures, otlp, parent, read, replay_all, settled, succeed};

fn in_front_of(jaeger: &Server, file: &str) -> Server {
    let endpoint = jaeger.otlp_grpc().to_string();
    Server::collector(
        &config(file),
        &[("JAEGER_ENDPOINT", &endpoint), ("DECISION_WAIT", "1s"), ("SAMPLE_PERCENT", "0")],
    )
}

async fn send_orders(collector: &Server, orders: &[bool]) {
    let recorder = otlp(HTTP, collector.otlp_http(), &[]).service_name("shop").from_env().unwrap();
    let shop = Shop::serve(&recorder).await;
    for fails in orders {
        shop.order(*fails).await;
    }
    recorder.shutdown().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn runs_replay_from_jaeger_and_from_the_collectors_files() {
    let jaeger = Server::jaeger();
    let collector = in_front_of(&jaeger, "jaeger-and-files.yaml");
    send_orders(&collector, &[false, true]).await;
    let from_files = Runs::load(collector.directory().join("runs")).unwrap().all().unwrap();
    assert_eq!(replayed_statuses(&from_files), [200, 500]);
    assert_eq!(replayed_statuses(&search(&jaeger, "failure", 1).await), [500]);
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn tail_sampling_keeps_every_failure_whole_and_drops_the_rest() {
    let jaeger = Server::jaeger();
    let collector = in_front_of(&jaeger, "tail-sampling.yaml");
    send_orders(&collector, &[false, false, true, false, true, true]).await;
    assert_eq!(replayed_statuses(&search(&jaeger, "failure", 3).await), [500; 3]);
    assert_eq!(search(&jaeger, "ok", 0).await.len(), 0);
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn tail_sampling_passes_on_a_failure_larger_than_a_grpc_message() {
    let jaeger = Server::jaeger();
    let endpoint = jaeger.otlp_grpc().to_string();
    let variables = [("JAEGER_ENDPOINT", &*endpoint), ("DECISION_WAIT", "15s")];
    let collector = Server::collector(&config("tail-sampling.yaml"), &variables);
    let recorder = otlp(GRPC, collector.otlp_grpc(), &[]).service_name("shop").from_env().unwrap();
    recorder.run("read", (6, 900_000, true), read).await.unwrap_err();
    recorder.shutdown().await.unwrap();
    replay_all(&search(&jaeger, "failure", 1).await);
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn tail_sampling_keeps_a_late_failure_in_a_trace_that_it_has_refused() {
    let jaeger = Server::jaeger();
    let collector = in_front_of(&jaeger, "tail-sampling.yaml");
    let recorder = otlp(HTTP, collector.otlp_http(), &[]).service_name("shop").from_env().unwrap();
    succeed(&recorder, 10).with_context(parent(7, true)).await;
    // Traces are judged in order. Once the success in this later one is through, the first has been refused.
    succeed(&recorder, 10).with_context(parent(8, true)).await;
    fail(&recorder, 10).with_context(parent(8, true)).await;
    assert_eq!(search(&jaeger, "ok", 1).await[0].trace_id.0, 8);

    fail(&recorder, 10).with_context(parent(7, true)).await;
    let runs = search(&jaeger, "failure", 3).await;
    assert_eq!((runs.len(), failures(&runs)), (3, 2));
    replay_all(&runs);
    let trace: serde_json::Value = serde_json::from_slice(&ask(&jaeger, "/api/traces/0000000000000008").await).unwrap();
    assert_eq!(trace["data"][0]["spans"].as_array().unwrap().len(), 4, "a span came by both ways");
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn a_collector_takes_json() {
    let jaeger = Server::jaeger();
    let collector = in_front_of(&jaeger, "jaeger-and-files.yaml");
    let recorder = otlp(JSON, collector.otlp_http(), &[]).service_name("shop").from_env().unwrap();
    fail(&recorder, 10_000).await;
    recorder.shutdown().await.unwrap();
    replay_all(&search(&jaeger, "failure", 1).await);
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn the_first_tier_holds_runs_on_disk_through_a_crash_of_both_tiers() {
    let jaeger = Server::jaeger();
    let mut second = in_front_of(&jaeger, "tail-sampling.yaml");
    let port = second.otlp_grpc().port().to_string();
    let samplers = [("SAMPLERS_HOST", "127.0.0.1"), ("SAMPLERS_PORT", &port)];
    let mut first = Server::collector(&config("load-balancer.yaml"), &samplers);
    second.kill();
    send_orders(&first, &[true, false, true]).await;
    first.kill();
    second.start();
    first.start();
    assert_eq!(replayed_statuses(&search(&jaeger, "failure", 2).await), [500; 2]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs Jaeger and a Collector, and takes over 30 s"]
async fn no_failure_is_lost_when_the_collector_is_killed_for_30_seconds_under_load() {
    const ROUNDS: u64 = 360;
    let jaeger = Server::jaeger();
    let mut collector = in_front_of(&jaeger, "jaeger-and-files.yaml");
    // Each budget holds all of the failures, and too few of the successes.
    let recorders = [(HTTP, collector.otlp_http()), (GRPC, collector.otlp_grpc())].map(|(protocol, address)| {
        otlp(protocol, address, &[]).service_name("shop").limits(Limits::new().total_bytes(8 << 20)).from_env().unwrap()
    });
    let shops = [Shop::serve(&recorders[0]).await, Shop::serve(&recorders[1]).await];

    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    for round in 0..ROUNDS {
        ticks.tick().await;
        match round {
            30 => collector.kill(),
            330 => tokio::task::block_in_place(|| collector.start()),
            _ => {}
        }
        for shop in &shops {
            for number in 0..10 {
                shop.order(number == 0).await;
            }
        }
    }

    let mut exported = 0;
    for recorder in &recorders {
        recorder.shutdown().await.unwrap();
        let dropped = recorder.stats().dropped;
        assert!(dropped.evicted > 0 && dropped.evicted == dropped.total(), "{dropped}");
        exported += settled(recorder, ROUNDS * 10).exported;
    }
    let runs = Runs::load(collector.directory().join("runs")).unwrap().all().unwrap();
    assert_eq!((runs.len() as u64, failures(&runs) as u64), (exported, 2 * ROUNDS));
    let in_jaeger = search(&jaeger, "failure", 2 * ROUNDS as usize).await;
    assert_eq!(replayed_statuses(&in_jaeger), [500; 2 * ROUNDS as usize]);
}

#[tokio::test]
#[ignore = "needs Jaeger and a Collector"]
async fn tail_sampling_keeps_the_startup_that_a_failure_names() {
    let jaeger = Server::jaeger();
    let collector = in_front_of(&jaeger, "tail-sampling.yaml");
    let recorder = otlp(HTTP, collector.otlp_http(), &[]).service_name("shop").from_env().unwrap();
    recorder.startup(async { tower_replay::capture("region", || 7) }).await;
    fail(&recorder, 10).await;
    let named = search(&jaeger, "failure", 1).await.remove(0).startup.unwrap();
    let [startup] = &search(&jaeger, "ok", 1).await[..] else { panic!("only the start-up succeeded") };
    assert_eq!((startup.trace_id, startup.id, startup.steps.len()), (named.trace_id, named.id, 1));
}
