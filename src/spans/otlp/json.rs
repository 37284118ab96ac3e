//! OTLP/JSON, with one `TracesData` on a line. What has its default is left out.

use std::io::{self, Write};

use opentelemetry_proto::tonic::common::v1::AnyValue;
use serde_json::json;

use super::{LOCAL, STATUS_ERROR, message_of};
use crate::spans::span::{Attribute, Content, Head, SCOPE, as_text};

/// What goes around the spans of each line.
pub(crate) struct Envelope(String);

impl Envelope {
    pub(crate) fn new(resource: &opentelemetry_sdk::Resource) -> Self {
        let (resource, scope) = (json!(message_of(resource)), json!({ "name": SCOPE }));
        Self(format!(r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"scope":{scope},"spans":["#))
    }

    /// The line for these [spans](write), with its line break.
    pub(crate) fn line(&self, spans: &[&[u8]]) -> Vec<u8> {
        const END: &[u8] = b"]}]}]}\n";
        let mut line = Vec::with_capacity(self.0.len() + spans.iter().map(|it| it.len()).sum::<usize>() + END.len());
        line.extend_from_slice(self.0.as_bytes());
        spans.iter().for_each(|spans| line.extend_from_slice(spans));
        line.pop_if(|last| *last == b',');
        line.extend_from_slice(END);
        line
    }
}

/// Appends a span, and a comma.
pub(crate) fn write(head: &Head<'_>, attributes: &[Attribute<'_>], out: &mut Vec<u8>) {
    write_to(head, attributes, out).expect("a vector has room for anything");
}

fn write_to(head: &Head<'_>, attributes: &[Attribute<'_>], out: &mut Vec<u8>) -> io::Result<()> {
    write!(out, r#"{{"traceId":"{}","spanId":"{:016x}""#, head.trace.id, head.id)?;
    if !head.trace.state_header.is_empty() {
        put(out, r#","traceState":"#, &head.trace.state_header)?;
    }
    if head.parent != 0 {
        write!(out, r#","parentSpanId":"{:016x}""#, head.parent)?;
    }
    put(out, r#","name":"#, &head.name)?;
    write!(out, r#","flags":{},"kind":{}"#, head.flags(), head.kind_number())?;
    write!(out, r#","startTimeUnixNano":"{}","endTimeUnixNano":"{}""#, head.start, head.end)?;
    out.extend_from_slice(br#","attributes":["#);
    for &Attribute { key, content } in attributes {
        put(out, r#"{"key":"#, key.as_str())?;
        match content {
            Content::Text(text) => put(out, r#","value":{"stringValue":"#, as_text(text)).map(|()| out.push(b'}'))?,
            Content::Other(other) => put(out, r#","value":"#, &AnyValue::from(other.clone()))?,
        }
        out.extend_from_slice(b"},");
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
    if let Some((trace_id, id)) = head.link {
        write!(out, r#","links":[{{"traceId":"{trace_id}","spanId":"{id}","flags":{LOCAL}}}]"#)?;
    }
    if let Some(message) = head.error() {
        put(out, r#","status":"#, &json!({ "code": STATUS_ERROR, "message": message }))?;
    }
    out.write_all(b"},")
}

fn put(out: &mut Vec<u8>, before: &str, value: &(impl serde::Serialize + ?Sized)) -> io::Result<()> {
    out.extend_from_slice(before.as_bytes());
    Ok(serde_json::to_writer(out, value)?)
}
