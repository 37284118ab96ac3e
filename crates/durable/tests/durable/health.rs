//! Metrics, and events that are set aside.

use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData};
use opentelemetry_sdk::metrics::{InMemoryMetricExporter, SdkMeterProvider};
use tower_replay_durable::{Durable, ErrorKind, Event, Flow, Status, emit};

use crate::support::{Backend, MILLI, World, brisk, mortal, reaches, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(an_event_that_keeps_failing_is_set_aside_and_sent_again);

const JOB: Flow<String, ()> = Flow::new("job");

fn deliver(world: &World) -> impl Fn(Event) -> futures_util::future::BoxFuture<'static, Result<(), String>> + use<> {
    let world = world.clone();
    move |event| {
        let call = world.call(&event.name);
        Box::pin(async { call.await.map(drop).map_err(|error| format!("{error}\0")) })
    }
}

async fn an_event_that_keeps_failing_is_set_aside_and_sent_again(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let worker = mortal(&durable).delivery_tries(2).deliver(deliver(&world));
    let _worker = worker.flow(JOB, |name| async move { emit(&name, &()) }).start();
    for name in ["broken a", "broken b", "fine"] {
        reaches(&durable.start(JOB, name, &name.to_owned()).await.unwrap(), Status::Completed).await;
    }
    until(async || matches!(durable.health().await, Ok(health) if (health.set_aside, health.undelivered) == (2, 0)))
        .await;
    let aside = durable.events_set_aside(None).await.unwrap();
    assert_eq!((&*aside[0].event.name, aside[0].failures), ("broken a", 2));
    assert!(aside[0].error.starts_with("broken a"));
    assert_eq!(durable.events_set_aside(Some(&aside[0])).await.unwrap(), aside[1..]);

    world.mend("broken a");
    let before = world.names().len();
    durable.resend_event(&aside[0].event.id).await.unwrap();
    durable.discard_event(&aside[1].event.id).await.unwrap();
    until(async || matches!(durable.health().await, Ok(health) if (health.set_aside, health.undelivered) == (0, 0)))
        .await;
    assert_eq!(world.names()[before..].last().unwrap(), "broken a");
    assert_eq!(durable.resend_event(&aside[1].event.id).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test(start_paused = true)]
async fn gauges_follow_the_journal_and_stop_when_it_is_down() {
    let exporter = InMemoryMetricExporter::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let gauges = async || {
        tokio::time::sleep(Duration::from_secs(5)).await;
        exporter.reset();
        provider.force_flush().unwrap();
        let (collected, mut gauges) = (exporter.get_finished_metrics().unwrap(), BTreeMap::new());
        for metric in collected.iter().flat_map(|all| all.scope_metrics()).flat_map(|scope| scope.metrics()) {
            let AggregatedMetrics::F64(MetricData::Gauge(gauge)) = metric.data() else { continue };
            for point in gauge.data_points() {
                let by: String = point.attributes().map(|it| format!(" {}", it.value)).collect();
                gauges.insert(
                    format!("{}{by}", metric.name().trim_start_matches("replay.durable.")),
                    point.value().round(),
                );
            }
        }
        gauges
    };
    let journal = Tampered::new(&Backend::Memory.journal().await, Mode::Sound);
    let (durable, flow) = (Durable::shared(journal.clone()), |name: String| async move { emit(&name, &()) });
    let _worker = brisk(&durable).metrics(&provider.meter("shop"), 100 * MILLI).flow(JOB, flow).start();
    durable.start(JOB, "1", &"paid".to_owned()).await.unwrap();
    durable.start(JOB.on_queue("idle"), "2", &"paid".to_owned()).await.unwrap();
    let mut first = gauges().await;
    assert_eq!(first["runs job parked"], 0.0);
    first.retain(|_, value| *value > 0.0);
    let expected = [
        ("events undelivered", 1.0),
        ("oldest_due_run.age idle", 5.0),
        ("oldest_undelivered_event.age", 5.0),
        ("runs job completed", 1.0),
        ("runs job queued", 1.0),
    ];
    assert_eq!(first, expected.map(|(name, value)| (name.to_owned(), value)).into());

    let _other = brisk(&durable).queue("idle").flow(JOB, flow).start();
    let second = gauges().await;
    assert_eq!(
        [second["oldest_due_run.age idle"], second["runs job queued"], second["runs job completed"]],
        [0.0, 0.0, 2.0]
    );
    journal.seen.lock().mode = Mode::Down;
    assert_eq!(gauges().await, BTreeMap::new());
}
