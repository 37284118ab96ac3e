//! The user's own exporter, redaction function and meter.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tower_replay::{Limits, Redaction, Sampler};

use crate::support::{Gate, builder, fail, settled, succeed};

/// Calls a function with the number of each batch.
#[derive(Debug)]
struct Scripted(fn(usize) -> OTelSdkResult, AtomicUsize);

impl SpanExporter for Scripted {
    async fn export(&self, _: Vec<SpanData>) -> OTelSdkResult {
        tokio::time::sleep(Duration::from_millis(1)).await;
        self.0(self.1.fetch_add(1, Relaxed))
    }
}

#[tokio::test]
async fn an_exporter_that_panics_or_fails_loses_only_that_batch() {
    let script = |batch| match batch {
        0 => panic!("a bug"),
        1 => Err(OTelSdkError::InternalFailure("no quota".to_owned())),
        _ => Ok(()),
    };
    let recorder = builder(&[]).exporter(Scripted(script, 0.into())).unwrap();
    for cause in ["the exporter panicked", "no quota"] {
        fail(&recorder, 10).await;
        let error = recorder.flush().await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    fail(&recorder, 10).await;
    recorder.flush().await.unwrap();
    let stats = settled(&recorder, 3);
    assert_eq!((stats.dropped.panic, stats.dropped.undelivered, stats.exported, stats.memory_bytes), (1, 1, 1, 0));
}

#[tokio::test]
async fn an_exporter_may_block_on_a_runtime_of_its_own() {
    let script = |_| tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async { Ok(()) });
    let recorder = builder(&[]).exporter(Scripted(script, 0.into())).unwrap();
    succeed(&recorder, 10).await;
    recorder.shutdown().await.unwrap();
    assert_eq!(settled(&recorder, 1).exported, 1);
}

#[tokio::test]
async fn an_exporter_that_never_finishes_is_given_up_on() {
    let recorder = builder(&[]).retry_for(Duration::from_millis(50)).exporter(Gate::default()).unwrap();
    fail(&recorder, 10).await;
    assert_eq!(recorder.shutdown().await.unwrap_err().dropped().undelivered, 1);
}

#[tokio::test]
async fn a_panic_in_the_users_redaction_does_not_stop_export() {
    let recorder = builder(&[]).redaction(Redaction::new().decide(|_| panic!("a bug"))).in_memory();
    succeed(&recorder, 10).await;
    succeed(&recorder, 10).await;
    assert_eq!(recorder.runs().await.unwrap().len(), 2);
}

#[tokio::test]
async fn stats_are_reported_as_metrics() {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let recorder = builder(&[]).sampler(Sampler::off()).limits(Limits::new().kept_per_second(0));
    let recorder = recorder.meter(provider.meter("shop")).in_memory();
    succeed(&recorder, 10).await;
    succeed(&recorder, 10).await;
    fail(&recorder, 10).await;
    provider.force_flush().unwrap();

    let mut counts = BTreeMap::new();
    let collected = exporter.get_finished_metrics().unwrap();
    for metric in collected[0].scope_metrics().flat_map(|scope| scope.metrics()) {
        let AggregatedMetrics::U64(MetricData::Sum(sum)) = metric.data() else { continue };
        for point in sum.data_points().filter(|point| point.value() > 0) {
            let reason: String = point.attributes().map(|it| format!(" {}={}", it.key, it.value)).collect();
            counts.insert(format!("{}{reason}", metric.name()), point.value());
        }
    }
    let expected = [
        ("replay.runs.dropped reason=keep_rate", 1),
        ("replay.runs.failures_lost", 1),
        ("replay.runs.started", 3),
        ("replay.runs.unsampled", 2),
    ];
    assert_eq!(counts, expected.map(|(name, count)| (name.to_owned(), count)).into());
}
