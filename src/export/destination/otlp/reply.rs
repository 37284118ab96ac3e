//! Reads a receiver's answer over HTTP.

use std::time::{Duration, SystemTime};

use http::HeaderMap;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::response::Parts;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTracePartialSuccess, ExportTraceServiceResponse};
use prost::Message;
use serde::Deserialize;

use super::receiver::quote;
use crate::export::destination::sink::{SendError, Trouble};

pub(super) fn read(head: &Parts, body: &[u8]) -> Result<ExportTraceServiceResponse, SendError> {
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let content_type = content_type.to_ascii_lowercase();
    let (is_json, is_text) = (content_type.contains("json"), content_type.starts_with("text/"));
    let trouble = match head.status.as_u16() {
        200..300 => {
            let reply = match body {
                [] if !content_type.starts_with("text/html") => Some(ExportTraceServiceResponse::default()),
                _ if is_json => json_reply(body),
                _ if is_text => None,
                _ => ExportTraceServiceResponse::decode(body).ok(),
            };
            return reply.ok_or_else(|| {
                let words = quote(&String::from_utf8_lossy(body));
                Trouble::Misconfigured
                    .because(format!("answered {} with something that is no OTLP reply{words}", head.status))
            });
        }
        413 => Trouble::TooLarge,
        429 | 502..=504 => Trouble::Busy(retry_after(&head.headers)),
        // A proxy tired of waiting for the request.
        408 => Trouble::Broken,
        300..=399 | 401 | 404 | 405 | 407 | 415 => Trouble::Misconfigured,
        _ => Trouble::Refused,
    };
    let status = if is_json { serde_json::from_slice(body).ok() } else { RpcStatus::decode(body).ok() };
    let message = status.map(|status| status.message).filter(|message| !message.is_empty());
    let message = message.unwrap_or_else(|| String::from_utf8_lossy(body).into_owned());
    Err(trouble.because(format!("answered {}{}", head.status, quote(&message))))
}

/// The part of `google.rpc.Status` in which OTLP has a receiver explain itself.
#[derive(Message, Deserialize)]
struct RpcStatus {
    #[prost(string, tag = "2")]
    message: String,
}

/// Any other object, such as `{"error":"sign in"}`, comes from something that is no receiver.
fn json_reply(body: &[u8]) -> Option<ExportTraceServiceResponse> {
    let mut reply: serde_json::Map<_, _> = serde_json::from_slice(body).ok()?;
    let Some(partial) = reply.remove("partialSuccess") else { return reply.is_empty().then(Default::default) };
    // A 64-bit number may be written as a string.
    let count = &partial["rejectedSpans"];
    let rejected_spans = count.as_i64().or_else(|| count.as_str()?.parse().ok()).unwrap_or(0);
    let error_message = partial["errorMessage"].as_str().unwrap_or_default().to_owned();
    Some(ExportTraceServiceResponse {
        partial_success: Some(ExportTracePartialSuccess { rejected_spans, error_message }),
    })
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
    text.parse().ok().map(Duration::from_secs).or_else(date)
}
