use std::sync::{Arc, Barrier};
use std::time::Duration;

use futures_util::FutureExt;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tower_replay::{Fault, Limits, command};

use crate::peer::Peer;
use crate::support::{GRPC, Gate, HTTP, builder, fail, failures, otlp, settled, succeed, until};

const BRIEFLY: Duration = Duration::from_millis(300);

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn dropping_the_recorder_right_after_a_run_exports_it() {
    for protocol in [HTTP, GRPC] {
        let peer = Peer::start([]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        fail(&recorder, 10).await;
        drop(recorder);
        assert_eq!(peer.runs().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn shutdown_waits_for_a_run_in_flight_even_on_a_paused_clock() {
    let recorder = builder(&[]).in_memory();
    let slow = |()| command("wait").run(|| tokio::time::sleep(Duration::from_secs(60)).map(Ok::<_, Fault>));
    let (result, shutdown) = tokio::join!(biased; recorder.run("slow", (), slow), recorder.shutdown());
    result.unwrap();
    shutdown.unwrap();
    assert_eq!(recorder.runs().await.unwrap().len(), 1);
}

#[test]
fn flush_and_shutdown_need_no_tokio() {
    let recorder = builder(&[]).in_memory();
    futures_executor::block_on(async {
        succeed(&recorder, 10).await;
        recorder.flush().await.unwrap();
        assert_eq!(recorder.stats().exported, 1);
        recorder.shutdown().await.unwrap();
        recorder.shutdown().await.unwrap();
    });
}

#[tokio::test]
async fn a_run_that_outlasts_shutdown_is_exported_as_far_as_it_got() {
    let recorder = builder(&[]).shutdown_timeout(BRIEFLY).in_memory();
    let hangs = |()| command("wait").run(std::future::pending::<Result<(), Fault>>);
    let mut endless = Box::pin(recorder.run("endless", (), hangs));
    assert!(endless.as_mut().now_or_never().is_none());
    recorder.shutdown().await.unwrap();
    drop(endless);
    assert_eq!(settled(&recorder, 1).exported, 1);
    let run = &recorder.runs().await.unwrap()[0];
    assert_eq!(run.omitted[0].reason, "the recorder was shut down; still going: `wait`");
}

#[tokio::test]
async fn shutdown_does_not_fail_over_successes_that_did_not_get_out() {
    let peer = Peer::down();
    let recorder = otlp(HTTP, peer.address, &[]).shutdown_timeout(BRIEFLY).from_env().unwrap();
    succeed(&recorder, 10).await;
    recorder.shutdown().await.unwrap();
    assert_eq!(settled(&recorder, 1).dropped.shutdown, 1);
}

#[tokio::test(start_paused = true)]
async fn with_the_collector_down_flush_keeps_runs_and_shutdown_reports_them_lost() {
    let peer = Peer::down();
    let recorder = otlp(HTTP, peer.address, &[]).shutdown_timeout(BRIEFLY).from_env().unwrap();
    fail(&recorder, 10).await;
    assert!(recorder.flush().await.unwrap_err().is_timeout());
    fail(&recorder, 10).await;
    assert_eq!(recorder.stats().queued, 2);
    let error = recorder.shutdown().await.unwrap_err();
    assert!(error.is_timeout() && error.dropped().shutdown == 2, "{error}");
    settled(&recorder, 2);
}

#[tokio::test]
async fn shutdown_returns_although_the_exporter_blocks_its_thread() {
    #[derive(Debug)]
    struct Stuck(Arc<Barrier>);
    impl SpanExporter for Stuck {
        async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
            self.0.wait();
            self.0.wait();
            Ok(())
        }
    }
    let barrier = Arc::new(Barrier::new(2));
    let recorder = builder(&[]).shutdown_timeout(BRIEFLY).exporter(Stuck(barrier.clone())).unwrap();
    fail(&recorder, 10).await;
    barrier.wait();
    assert_eq!(recorder.shutdown().await.unwrap_err().dropped().shutdown, 1);
    barrier.wait();
    until(|| recorder.stats().memory_bytes == 0).await;
    assert_eq!(settled(&recorder, 1).exported, 0);
}

#[tokio::test]
async fn shutdown_sends_the_failures_of_a_long_backlog_first() {
    let gate = Gate::default();
    let recorder = builder(&[]).limits(Limits::new().total_bytes(4 << 20)).exporter(gate.clone()).unwrap();
    succeed(&recorder, 10).await;
    until(|| gate.is_holding()).await;
    for _ in 0..100 {
        succeed(&recorder, 10).await;
    }
    fail(&recorder, 10).await;
    let open_once_closed = async {
        while recorder.stats().dropped.shutdown == 0 {
            tokio::time::sleep(Duration::from_millis(20)).await;
            succeed(&recorder, 10).await;
        }
        gate.open();
    };
    _ = tokio::join!(recorder.shutdown(), open_once_closed);
    assert_eq!(failures(&tower_replay::Runs::from_spans(&gate.spans()[2..4]).all().unwrap()), 1);
}
