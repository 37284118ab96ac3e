//! Spans in OTLP's two encodings, written straight from a run's values.
//!
//! Going through `SpanData` and the generated messages would cost two allocations for every key and every value. The
//! tests hold what is written here equal to what those would give.

pub(crate) mod json;
pub(crate) mod protobuf;

use opentelemetry::trace::Status;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;

use super::span::Head;

/// OTLP's flags for a span that is sampled, and whose parent is known to be local.
const LOCAL: u32 = 0x101;
const REMOTE: u32 = LOCAL | 0x200;
const STATUS_ERROR: u8 = 2;

impl Head<'_> {
    fn flags(&self) -> u32 {
        if self.is_parent_remote { REMOTE } else { LOCAL }
    }

    fn kind_number(&self) -> u8 {
        SpanKind::from(self.kind.clone()) as u8
    }

    fn error(&self) -> Option<&str> {
        if let Status::Error { description } = &self.status { Some(description) } else { None }
    }
}

fn message_of(resource: &opentelemetry_sdk::Resource) -> Resource {
    Resource { attributes: ResourceAttributesWithSchema::from(resource).attributes.0, ..Resource::default() }
}
