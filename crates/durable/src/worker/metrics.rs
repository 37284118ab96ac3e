//! Reports a journal's health as OpenTelemetry gauges.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::builder::WorkerBuilder;
use crate::journal::{Health, Status};
use crate::retry::once;

/// The last count, or `None` if that failed: old figures would hide the trouble.
type Latest = Mutex<Option<Health>>;

impl WorkerBuilder {
    /// Counts the journal's [health](crate::Durable::health) once in each `interval`, and reports it on `meter` while
    /// the worker is up. The figures are the whole journal's, so do not add up those of several workers.
    ///
    /// `docs/durable_operations.md` lists the gauges, under "Health".
    ///
    /// # Panics
    ///
    /// If `interval` is zero.
    #[track_caller]
    pub fn metrics(mut self, meter: &Meter, interval: Duration) -> Self {
        assert!(!interval.is_zero(), "the interval of a worker's metrics must not be zero");
        let (journal, latest) = (self.setup.journal.clone(), Arc::new(Latest::default()));
        observe(meter, &Arc::downgrade(&latest));
        let count = move || async move {
            loop {
                let counted = once(journal.health()).await;
                let mut health = counted.inspect_err(|error| tracing::warn!(%error, "cannot count runs")).ok();
                // A backend shows a gauge's last value until it gets another, so one that has emptied goes on as 0.
                if let (Some(health), Some(before)) = (&mut health, latest.lock().take()) {
                    before.oldest_due.into_keys().for_each(|queue| _ = health.oldest_due.entry(queue).or_default());
                    before.runs.into_keys().for_each(|runs| _ = health.runs.entry(runs).or_default());
                }
                *latest.lock() = health;
                sleep(interval).await;
            }
        };
        self.intake.chores.push(Box::new(move || Box::pin(count())));
        self
    }
}

fn observe(meter: &Meter, latest: &Weak<Latest>) {
    let gauge = |name: &'static str,
                 unit: &'static str,
                 description: &'static str,
                 report: fn(&Health, &dyn AsyncInstrument<f64>)| {
        let latest = latest.clone();
        let callback = move |to: &dyn AsyncInstrument<f64>| {
            latest.upgrade().iter().for_each(|latest| latest.lock().iter().for_each(|health| report(health, to)));
        };
        meter.f64_observable_gauge(name).with_unit(unit).with_description(description).with_callback(callback).build();
    };
    gauge("replay.durable.runs", "{run}", "Runs in the journal", |health, to| {
        for flow in BTreeSet::from_iter(health.runs.keys().map(|(flow, _)| flow)) {
            for status in Status::ALL {
                let runs = health.runs.get(&(flow.clone(), status)).copied().unwrap_or_default();
                to.observe(
                    runs as f64,
                    &[KeyValue::new("flow", flow.clone()), KeyValue::new("status", status.as_str())],
                );
            }
        }
    });
    gauge("replay.durable.oldest_due_run.age", "s", "How long a run has waited for a worker", |health, to| {
        for (queue, age) in &health.oldest_due {
            to.observe(age.as_secs_f64(), &[KeyValue::new("queue", queue.clone())]);
        }
    });
    gauge("replay.durable.events", "{event}", "Events in the outbox", |health, to| {
        for (status, events) in [("undelivered", health.undelivered), ("set_aside", health.set_aside)] {
            to.observe(events as f64, &[KeyValue::new("status", status)]);
        }
    });
    gauge(
        "replay.durable.oldest_undelivered_event.age",
        "s",
        "How long an event has waited for delivery",
        |health, to| {
            to.observe(health.oldest_undelivered.as_secs_f64(), &[]);
        },
    );
}
