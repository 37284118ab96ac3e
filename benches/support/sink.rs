//! opentelemetry-otlp's exporter, on a client that counts the spans in each request and sends nothing.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use prost::encoding::{DecodeContext, decode_key, decode_varint, skip_field};

/// The spans that have arrived in this process.
pub(crate) static SPANS: AtomicU64 = AtomicU64::new(0);
/// Their size as protobuf.
pub(crate) static BYTES: AtomicU64 = AtomicU64::new(0);

pub(crate) fn exporter() -> SpanExporter {
    let builder = SpanExporter::builder().with_http().with_protocol(Protocol::HttpBinary);
    builder.with_endpoint("http://127.0.0.1:1/v1/traces").with_http_client(Sink).build().unwrap()
}

#[derive(Debug)]
struct Sink;

#[async_trait::async_trait]
impl HttpClient for Sink {
    async fn send_bytes(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, HttpError> {
        // The field numbers of `resource_spans`, `scope_spans` and `spans`.
        SPANS.fetch_add(count(request.body(), &[1, 2, 2]), Relaxed);
        BYTES.fetch_add(request.body().len() as u64, Relaxed);
        Ok(http::Response::default())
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
