//! OTLP/JSON, and the variants of it that Tempo and Jaeger's API v3 write.

use std::sync::Arc;

use serde::Deserialize;

use super::lenient::{Kept, Relevant, Scalar};
use crate::import::LoadError;
use crate::import::collect::Collector;
use crate::spans::{self, FieldKey, Origin};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub(super) struct ResourceSpans<'a> {
    resource: Option<Resource<'a>>,
    #[serde(alias = "scope_spans")]
    scope_spans: Kept<ScopeSpans<'a>>,
    instrumentation_library_spans: Kept<ScopeSpans<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Resource<'a> {
    attributes: Kept<Attribute<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct ScopeSpans<'a> {
    spans: Kept<Span<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Span<'a> {
    #[serde(alias = "trace_id")]
    trace_id: Scalar<'a>,
    #[serde(alias = "span_id")]
    span_id: Scalar<'a>,
    #[serde(alias = "parent_span_id")]
    parent_span_id: Scalar<'a>,
    #[serde(alias = "trace_state")]
    trace_state: Scalar<'a>,
    name: Scalar<'a>,
    #[serde(alias = "start_time_unix_nano")]
    start_time_unix_nano: Scalar<'a>,
    attributes: Kept<Attribute<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Attribute<'a> {
    key: Scalar<'a>,
    value: Option<AnyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct AnyValue<'a> {
    #[serde(rename = "stringValue", alias = "string_value")]
    string: Scalar<'a>,
    #[serde(rename = "intValue", alias = "int_value", alias = "doubleValue")]
    number: Scalar<'a>,
}

impl Relevant for ResourceSpans<'_> {
    fn is_relevant(&self) -> bool {
        self.scope_spans.is_relevant() || self.instrumentation_library_spans.is_relevant()
    }
}

impl Relevant for ScopeSpans<'_> {
    fn is_relevant(&self) -> bool {
        self.spans.is_relevant()
    }
}

impl Relevant for Span<'_> {
    fn is_relevant(&self) -> bool {
        self.trace_id.is_present() && self.span_id.is_present()
    }
}

impl Relevant for Attribute<'_> {
    fn is_relevant(&self) -> bool {
        let key = self.key.text();
        FieldKey::of(&key).is_some() || key == Origin::SERVICE || key == Origin::BUILD
    }
}

impl ResourceSpans<'_> {
    pub(super) fn collect(self, collector: &mut Collector<'_>) -> Result<(), LoadError> {
        let attributes = self.resource.unwrap_or_default().attributes.0;
        let find = |key| attributes.iter().find(|attribute| attribute.key.text() == key).map(Attribute::text);
        let origin = Arc::new(Origin { service: find(Origin::SERVICE), build: find(Origin::BUILD) });
        let scopes = self.scope_spans.0.into_iter().chain(self.instrumentation_library_spans.0);
        let mut spans = scopes.flat_map(|scope| scope.spans.0).filter_map(|span| span.read(&origin));
        spans.try_for_each(|span| collector.add(span))
    }
}

impl Span<'_> {
    fn read(self, origin: &Arc<Origin>) -> Option<spans::Span> {
        let attributes = self.attributes.0.iter();
        Some(spans::Span {
            trace_id: self.trace_id.trace_id()?,
            id: self.span_id.span_id()?,
            parent: self.parent_span_id.span_id().unwrap_or(0),
            name: self.name.text().into_owned(),
            start_micros: self.start_time_unix_nano.number() / 1000,
            trace_state: self.trace_state.text().into_owned(),
            attributes: attributes.filter_map(|pair| Some((FieldKey::of(&pair.key.text())?, pair.text()))).collect(),
            origin: origin.clone(),
        })
    }
}

impl Attribute<'_> {
    fn text(&self) -> String {
        let scalar =
            self.value.as_ref().map(|value| if value.string.is_present() { value.string } else { value.number });
        scalar.unwrap_or_default().text().into_owned()
    }
}
