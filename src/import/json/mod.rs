//! One JSON document of any export.

mod jaeger;
mod lenient;
mod otlp;

use serde::Deserialize;
use serde::de::IgnoredAny;

use self::lenient::{Kept, Relevant, Scalar};
use super::LoadError;
use super::collect::Collector;
use super::error::excerpt;

/// The outermost object of every kind of export. Real files mix the members of several kinds, so one type has them all.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"), expecting = "an export of traces")]
struct Document<'a> {
    #[serde(alias = "batches", alias = "resource_spans")]
    resource_spans: Option<Kept<otlp::ResourceSpans<'a>>>,
    /// Around OTLP, from Jaeger's API v3 and Tempo's API v2.
    #[serde(alias = "trace")]
    result: Option<Box<Document<'a>>>,
    /// Jaeger's list of traces.
    data: Option<Kept<Document<'a>>>,
    /// A bare Jaeger trace.
    spans: Option<Kept<jaeger::Span<'a>>>,
    processes: jaeger::Processes<'a>,
    errors: Kept<Failure<'a>>,
    error: Option<Failure<'a>>,
    #[serde(alias = "resourceMetrics", alias = "resourceProfiles")]
    resource_logs: Option<IgnoredAny>,
}

/// An error in a reply from Jaeger.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Failure<'a> {
    #[serde(alias = "msg")]
    message: Scalar<'a>,
}

impl Relevant for Failure<'_> {
    fn is_relevant(&self) -> bool {
        self.message.is_present()
    }
}

impl Relevant for Document<'_> {
    fn is_relevant(&self) -> bool {
        self.resource_spans.as_ref().is_some_and(Kept::is_relevant)
            || self.spans.as_ref().is_some_and(Kept::is_relevant)
            || self.data.as_ref().is_some_and(Kept::is_relevant)
            || self.result.as_deref().is_some_and(Self::is_relevant)
    }
}

pub(super) fn read(text: &[u8], collector: &mut Collector<'_>) -> Result<(), LoadError> {
    // A backend may cut one value in the middle of a character. The other spans of the document must still be read.
    let text = String::from_utf8_lossy(text);
    let document = if text.starts_with('[') {
        let list = serde_json::from_str::<Kept<_>>(&text);
        list.map(|list| Document { data: list.is_relevant().then_some(list), ..Document::default() })
    } else {
        serde_json::from_str(&text)
    };
    let document = document.map_err(|error| {
        let what = if error.is_data() { "JSON, but no export of traces" } else { "not valid JSON" };
        LoadError::not_an_export(format!("it is {what} ({})", excerpt(&error.to_string())))
    })?;

    if let Some(failure) = document.error.iter().chain(&document.errors.0).next().filter(|_| !document.is_relevant()) {
        let message = excerpt(&failure.message.text());
        return Err(LoadError::not_an_export(format!("it is an error reply from Jaeger, not a trace: {message}")));
    }
    if !document.is_export() {
        return Err(LoadError::not_an_export(
            "it is JSON, but no export of traces: it has no `resourceSpans`, `batches`, `data` or `spans`",
        ));
    }
    document.collect(collector)
}

impl Document<'_> {
    fn is_export(&self) -> bool {
        self.resource_spans.is_some()
            || self.result.is_some()
            || self.data.is_some()
            || self.spans.is_some()
            || self.resource_logs.is_some()
    }

    fn collect(self, collector: &mut Collector<'_>) -> Result<(), LoadError> {
        for resource in self.resource_spans.unwrap_or_default().0 {
            resource.collect(collector)?;
        }
        jaeger::collect(self.spans.unwrap_or_default(), self.processes, collector)?;
        let mut inner = self.data.unwrap_or_default().0.into_iter().chain(self.result.map(|result| *result));
        inner.try_for_each(|document| document.collect(collector))
    }
}
