//! A start-up is there to be found for every run that names it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use tower_replay::import::Loader;
use tower_replay::run::TraceId;
use tower_replay::{Fault, Recorder, Redaction, Replay, Run, Runs, Sampler};

use crate::startup::{app, visit};

fn trace(spans: &[SpanData], id: TraceId) -> Vec<SpanData> {
    spans.iter().filter(|span| span.span_context.trace_id() == id.0.into()).cloned().collect()
}

/// Replays `run` with nothing but the trace that it names.
fn replay_with_named_trace(run: &Run, spans: &[SpanData]) {
    let startup = Runs::from_spans(&trace(spans, run.startup.as_ref().unwrap().trace_id)).only().unwrap();
    Replay::of(run).startup(&startup).try_service(|| app("test")).unwrap();
}

#[tokio::test]
async fn it_passes_the_head_sampler_and_is_marked_for_the_tail_sampler() {
    let recorder = Recorder::builder().sampler(Sampler::off()).in_memory();
    visit(&recorder, &recorder.startup(app("live")).await.unwrap()).await;
    let spans = recorder.spans().await;
    assert!(Runs::from_spans(&spans).only().unwrap().is_startup());
    assert!(spans.iter().all(|span| span.attributes.iter().any(|it| it.key.as_str() == "replay.kept")));
}

#[tokio::test]
async fn a_later_run_brings_a_copy_of_its_own_time() {
    let recorder = Recorder::in_memory();
    visit(&recorder, &recorder.startup(app("live")).await.unwrap()).await;
    let first = recorder.runs().await.unwrap().remove(1);
    for minutes in [5, 60 * 24 * 30, 60 * 24 * 30 + 5] {
        let mut later = first.clone();
        later.trace_id = TraceId(minutes.into());
        later.started += Duration::from_secs(60 * minutes);
        later.startup.as_mut().unwrap().run = None;
        recorder.submit(later, true);
    }
    let spans = recorder.spans().await;
    let runs = Runs::from_spans(&spans).all().unwrap();
    let [_startup, _, soon, late, later] = &runs[..] else { panic!("copies count as one run: {runs:?}") };
    let named = |run: &Run| run.startup.as_ref().unwrap().trace_id;
    assert!(named(soon) == named(&first) && named(late) != named(&first) && named(later) == named(late));

    let copy = trace(&spans, named(late));
    assert!(copy.iter().all(|span| span.start_time >= late.started));
    assert!(copy.iter().all(|span| span.attributes.iter().any(|it| it.key.as_str() == "replay.kept")));
    replay_with_named_trace(later, &spans);
    assert_eq!(recorder.stats().exported, 5);
}

#[tokio::test]
async fn much_traffic_brings_a_copy_too() {
    let recorder = Recorder::builder().redaction(Redaction::off()).in_memory();
    recorder.startup(async {}).await;
    for _ in 0..30 {
        recorder.run("upload", "ab ".repeat(150_000), async |_| Ok::<_, Fault>(())).await.unwrap();
        recorder.flush().await.unwrap();
    }
    let runs = recorder.runs().await.unwrap();
    let traces: HashSet<_> = runs.iter().filter_map(|run| Some(run.startup.as_ref()?.trace_id)).collect();
    assert_eq!(traces.len(), 2);
}

#[derive(Clone, Debug, Default)]
struct LateCollector {
    is_up: Arc<AtomicBool>,
    spans: Arc<Mutex<Vec<SpanData>>>,
}

impl SpanExporter for LateCollector {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        if !self.is_up.load(SeqCst) {
            return Err(OTelSdkError::InternalFailure("not up yet".to_owned()));
        }
        self.spans.lock().unwrap().extend(batch);
        Ok(())
    }
}

#[tokio::test]
async fn one_that_was_lost_is_sent_again() {
    let collector = LateCollector::default();
    let recorder = Recorder::builder().exporter(collector.clone()).unwrap();
    let service = recorder.startup(app("live")).await.unwrap();
    recorder.flush().await.unwrap_err();
    collector.is_up.store(true, SeqCst);
    visit(&recorder, &service).await;
    recorder.flush().await.unwrap();
    let spans = collector.spans.lock().unwrap();
    replay_with_named_trace(&Runs::from_spans(&spans).only().unwrap(), &spans);
}

#[tokio::test]
async fn it_is_saved_and_loaded_with_the_run() {
    let folder = tempfile::tempdir().unwrap();
    let (export, saved) = (folder.path().join("runs.jsonl"), folder.path().join("run.json"));
    let recorder = Recorder::to_file(&export).unwrap();
    let service = recorder.startup(app("live")).await.unwrap();
    for _ in 0..2 {
        recorder.flush().await.unwrap();
        visit(&recorder, &service).await;
    }
    recorder.shutdown().await.unwrap();

    let id = Runs::load(&export).unwrap().iter().last().unwrap().id;
    Run::find(&export, id).unwrap().save(&saved).unwrap();
    let run = Run::load(&saved).unwrap();
    Replay::of(&run).try_service(|| app("test")).unwrap();

    // The name of the start-up is under the checksum.
    let named = run.startup.as_ref().unwrap();
    let edited = run.to_json().replace(&format!("-{}", named.id), "-0000000000000001");
    assert_eq!(Loader::new().reader(edited.as_bytes()).load().unwrap().damaged().len(), 1);
}
