use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, Meter};

use super::stats::Stats;

/// Reports the stats on `meter` whenever it is collected, for as long as `stats` gives any.
pub(super) fn observe(meter: &Meter, stats: impl Fn() -> Option<Stats> + Clone + Send + Sync + 'static) {
    let callback = |report: fn(&Stats, &dyn AsyncInstrument<u64>)| {
        let stats = stats.clone();
        move |instrument: &dyn AsyncInstrument<u64>| {
            if let Some(stats) = stats() {
                report(&stats, instrument);
            }
        }
    };
    let counter = |name: &'static str, description: &'static str, report| {
        let counter = meter.u64_observable_counter(name).with_description(description).with_unit("{run}");
        counter.with_callback(callback(report)).build();
    };
    let gauge = |name: &'static str, description: &'static str, unit: &'static str, report| {
        let gauge = meter.u64_observable_gauge(name).with_description(description).with_unit(unit);
        gauge.with_callback(callback(report)).build();
    };

    counter("replay.runs.started", "Runs that have begun", |stats, to| to.observe(stats.started, &[]));
    counter("replay.runs.exported", "Runs that the destination took", |stats, to| to.observe(stats.exported, &[]));
    counter("replay.runs.unsampled", "Runs neither sampled nor kept", |stats, to| to.observe(stats.unsampled, &[]));
    counter("replay.runs.dropped", "Runs that were lost", |stats, to| {
        for (reason, runs) in stats.dropped.by_reason() {
            to.observe(runs, &[KeyValue::new("reason", reason)]);
        }
    });
    counter("replay.runs.failures_lost", "Dropped runs that went wrong", |stats, to| {
        to.observe(stats.failures_lost, &[])
    });
    gauge("replay.runs.in_flight", "Runs that have not ended", "{run}", |stats, to| to.observe(stats.in_flight, &[]));
    gauge("replay.runs.queued", "Runs that wait for export", "{run}", |stats, to| to.observe(stats.queued, &[]));
    gauge("replay.memory.usage", "Memory that runs hold", "By", |stats, to| to.observe(stats.memory_bytes, &[]));
}
