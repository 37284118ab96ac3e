//! The JSON of Jaeger's `/api/traces` and of its UI's downloads.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;

use super::lenient::{Kept, Relevant, Scalar};
use crate::import::LoadError;
use crate::import::collect::Collector;
use crate::spans::{self, FieldKey, Origin};

/// The tag that Jaeger keeps a span's `tracestate` in.
const TRACE_STATE: &str = "w3c.tracestate";

pub(super) type Processes<'a> = Option<HashMap<String, Process<'a>>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Process<'a> {
    service_name: Scalar<'a>,
    tags: Kept<Tag<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct Span<'a> {
    #[serde(rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
    #[serde(rename = "parentSpanID")]
    parent_span_id: Scalar<'a>,
    operation_name: Scalar<'a>,
    references: Kept<Reference<'a>>,
    start_time: Scalar<'a>,
    tags: Kept<Tag<'a>>,
    #[serde(rename = "processID")]
    process_id: Scalar<'a>,
    process: Option<Process<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Reference<'a> {
    #[serde(rename = "refType")]
    kind: Scalar<'a>,
    #[serde(rename = "traceID")]
    trace_id: Scalar<'a>,
    #[serde(rename = "spanID")]
    span_id: Scalar<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Tag<'a> {
    key: Scalar<'a>,
    value: Scalar<'a>,
}

impl Relevant for Span<'_> {
    fn is_relevant(&self) -> bool {
        self.trace_id.is_present() && self.span_id.is_present()
    }
}

impl Relevant for Reference<'_> {
    fn is_relevant(&self) -> bool {
        self.kind.text() == "CHILD_OF"
    }
}

impl Relevant for Tag<'_> {
    fn is_relevant(&self) -> bool {
        let key = self.key.text();
        FieldKey::of(&key).is_some() || key == TRACE_STATE || key == Origin::BUILD
    }
}

pub(super) fn collect(
    spans: Kept<Span<'_>>,
    processes: Processes<'_>,
    collector: &mut Collector<'_>,
) -> Result<(), LoadError> {
    let origins = processes.into_iter().flatten().map(|(id, process)| (id, process.origin())).collect();
    spans.0.into_iter().filter_map(|span| span.read(&origins)).try_for_each(|span| collector.add(span))
}

impl Process<'_> {
    fn origin(&self) -> Arc<Origin> {
        let service = self.service_name.is_present().then(|| self.service_name.text().into_owned());
        Arc::new(Origin { service, build: find(&self.tags, Origin::BUILD) })
    }
}

impl Span<'_> {
    fn read(self, origins: &HashMap<String, Arc<Origin>>) -> Option<spans::Span> {
        let trace_id = self.trace_id.trace_id()?;
        let parent = self.references.0.iter().find(|reference| reference.trace_id.trace_id() == Some(trace_id));
        let origin = origins.get(&*self.process_id.text()).cloned();
        let tags = self.tags.0.iter();
        Some(spans::Span {
            trace_id,
            id: self.span_id.span_id()?,
            parent: parent.map_or(self.parent_span_id, |reference| reference.span_id).span_id().unwrap_or(0),
            name: self.operation_name.text().into_owned(),
            start_micros: self.start_time.number(),
            trace_state: find(&self.tags, TRACE_STATE).unwrap_or_default(),
            attributes: tags
                .filter_map(|tag| Some((FieldKey::of(&tag.key.text())?, tag.value.text().into())))
                .collect(),
            origin: origin.or_else(|| self.process.as_ref().map(Process::origin)).unwrap_or_default(),
        })
    }
}

fn find(tags: &Kept<Tag<'_>>, key: &str) -> Option<String> {
    tags.0.iter().find(|tag| tag.key.text() == key).map(|tag| tag.value.text().into_owned())
}
