//! An HTTP client that counts the spans in each OTLP request, and sends nothing.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};
use tower_replay::{Recorder, RecorderBuilder};

/// The spans that have arrived in this process.
pub(crate) static SPANS: AtomicU64 = AtomicU64::new(0);
/// Their size as protobuf.
pub(crate) static BYTES: AtomicU64 = AtomicU64::new(0);
/// Their attributes, for as long as `COUNTS_ATTRIBUTES` is set. That takes time, so it is only for a warm-up.
pub(crate) static ATTRIBUTES: AtomicU64 = AtomicU64::new(0);
pub(crate) static COUNTS_ATTRIBUTES: AtomicBool = AtomicBool::new(false);

/// Nothing connects to it.
const ENDPOINT: &str = "http://127.0.0.1:1";

/// opentelemetry-otlp's exporter on the sink.
pub(crate) fn exporter() -> SpanExporter {
    let builder = SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
    builder.with_endpoint(ENDPOINT).with_http_client(Sink).build().unwrap()
}

/// A builder whose `from_env` exports to the sink.
pub(crate) fn recorder() -> RecorderBuilder {
    let variables = |name: &str| (name == "OTEL_EXPORTER_OTLP_ENDPOINT").then(|| ENDPOINT.to_owned());
    Recorder::builder().variables(variables).http_client(Sink)
}

#[derive(Debug)]
struct Sink;

#[async_trait::async_trait]
impl HttpClient for Sink {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        receive(request.body());
        BYTES.fetch_add(request.body().len() as u64, Relaxed);
        Ok(http::Response::default())
    }
}

/// Counts what is in an `ExportTraceServiceRequest`.
pub(crate) fn receive(message: &[u8]) {
    // The field numbers of `resource_spans`, `scope_spans`, `spans` and `attributes`.
    SPANS.fetch_add(count(message, &[1, 2, 2]), Relaxed);
    if COUNTS_ATTRIBUTES.load(Relaxed) {
        ATTRIBUTES.fetch_add(count(message, &[1, 2, 2, 9]), Relaxed);
    }
}

/// Counts the messages at the end of a path of field numbers.
fn count(mut message: &[u8], path: &[u32]) -> u64 {
    let Some((&wanted, rest)) = path.split_first() else { return 1 };
    let mut found = 0;
    while message.has_remaining() {
        let (field, wire_type) = decode_key(&mut message).unwrap();
        if field == wanted {
            let length = decode_varint(&mut message).unwrap() as usize;
            found += count(&message[..length], rest);
            message.advance(length);
        } else {
            skip_field(wire_type, field, &mut message, DecodeContext::default()).unwrap();
        }
    }
    found
}
