//! One run as a file to commit.

use std::fmt::{self, Write as _};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use opentelemetry::trace::{SpanId, SpanKind, Status};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::trace::SpanData;
use serde_json::json;

use crate::run::Run;
use crate::spans::{Origin, Writer};

impl Run {
    /// Writes [`to_json`](Self::to_json) to a file, in place of any that is there.
    pub fn save(&self, path: impl AsRef<Path>) -> io::Result<()> {
        fs::write(path, self.to_json())
    }

    /// The spans of this run and of the [start-up](Self::startup) that was loaded with it, as one OTLP/JSON document
    /// with a line for each attribute.
    ///
    /// The same run gives the same text, whichever export it came from. Values are not cut into pieces. The checksum
    /// is made anew, so saving a run that was loaded with edits accepts them for good.
    pub fn to_json(&self) -> String {
        let startup = self.startup.as_ref().and_then(|startup| startup.run.as_deref());
        let spans: Vec<_> = [self].into_iter().chain(startup).flat_map(Self::to_spans).collect();
        let resource = [(Origin::SERVICE, &self.service), (Origin::BUILD, &self.build)];
        let resource = resource.into_iter().filter_map(|(key, value)| Some(KeyValue::new(key, value.clone()?)));
        let mut text = String::new();
        write_document(&mut text, &resource.collect::<Vec<_>>(), &spans).expect("a string takes any text");
        text
    }

    /// Its own span, and then those of its steps.
    fn to_spans(&self) -> Vec<SpanData> {
        let mut run = self.clone();
        run.started = SystemTime::UNIX_EPOCH + whole_micros(since_epoch(run.started));
        run.duration = whole_micros(run.duration);
        for moment in run.steps.iter_mut().flat_map(|step| [&mut step.begin, &mut step.end]) {
            moment.at = whole_micros(moment.at);
        }
        let mut spans = Vec::new();
        Writer::new(usize::MAX).write(run, &mut spans);
        spans.rotate_right(1);
        spans
    }
}

fn write_document(out: &mut String, resource: &[KeyValue], spans: &[SpanData]) -> fmt::Result {
    out.push_str("{\"resourceSpans\": [{\n  \"resource\": {\"attributes\": [");
    write_attributes(out, resource, "  ")?;
    let scope = json!(spans[0].instrumentation_scope.name());
    writeln!(out, "]}},\n  \"scopeSpans\": [{{\"scope\": {{\"name\": {scope}}}, \"spans\": [")?;
    for (index, span) in spans.iter().enumerate() {
        write_span(out, span)?;
        out.push_str(if index + 1 < spans.len() { ",\n" } else { "\n" });
    }
    out.write_str("  ]}]\n}]}\n")
}

fn write_span(out: &mut String, span: &SpanData) -> fmt::Result {
    let context = &span.span_context;
    out.push_str("    {\n");
    let mut member = |name: &str, value: serde_json::Value| writeln!(out, "      \"{name}\": {value},");
    member("name", json!(span.name))?;
    member("traceId", json!(context.trace_id().to_string()))?;
    member("spanId", json!(context.span_id().to_string()))?;
    if span.parent_span_id != SpanId::INVALID {
        member("parentSpanId", json!(span.parent_span_id.to_string()))?;
    }
    let trace_state = context.trace_state().header();
    if !trace_state.is_empty() {
        member("traceState", json!(trace_state))?;
    }
    member("kind", json!(if span.span_kind == SpanKind::Server { 2 } else { 1 }))?;
    member("startTimeUnixNano", json!(since_epoch(span.start_time).as_nanos().to_string()))?;
    member("endTimeUnixNano", json!(since_epoch(span.end_time).as_nanos().to_string()))?;
    if let Status::Error { description } = &span.status {
        member("status", json!({ "code": 2, "message": description }))?;
    }
    if let Some(link) = span.links.first().map(|link| &link.span_context) {
        member("links", json!([{ "spanId": link.span_id().to_string(), "traceId": link.trace_id().to_string() }]))?;
    }
    out.push_str("      \"attributes\": [");
    write_attributes(out, &span.attributes, "      ")?;
    out.write_str("]\n    }")
}

fn write_attributes(out: &mut String, attributes: &[KeyValue], indent: &str) -> fmt::Result {
    for (index, KeyValue { key, value, .. }) in attributes.iter().enumerate() {
        let kind = if matches!(value, Value::I64(_)) { "intValue" } else { "stringValue" };
        let (comma, key, value) = (if index == 0 { "" } else { "," }, json!(key.as_str()), json!(value.as_str()));
        write!(out, "{comma}\n{indent}  {{\"key\": {key}, \"value\": {{\"{kind}\": {value}}}}}")?;
    }
    write!(out, "\n{indent}")
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

fn whole_micros(time: Duration) -> Duration {
    Duration::new(time.as_secs(), time.subsec_micros() * 1000)
}
