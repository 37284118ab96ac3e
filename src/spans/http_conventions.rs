//! OpenTelemetry's attributes for a request and for an outgoing call, taken from the redacted messages.

use std::borrow::Cow;

use http::StatusCode;
use http::header::{HOST, USER_AGENT};
use http::uri::{Authority, Uri};
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use serde::Deserialize;

use crate::run::http::{Request, known_method};
use crate::run::{Convention, RedactedCall};

pub(super) const ERROR_TYPE: &str = "error.type";
pub(super) const HTTP_RESPONSE_STATUS_CODE: &str = "http.response.status_code";

pub(super) static OUTGOING_CALL: Convention = Convention::new(SpanKind::Client, describe_call);

pub(super) fn describe_request(request: &Request, out: &mut Vec<KeyValue>) {
    let header = |wanted| request.headers.iter().find(|(name, _)| *name == wanted)?.1.to_str().ok();
    describe_method(request.method.as_str(), out);
    out.push(KeyValue::new("url.scheme", if request.uri.starts_with("https://") { "https" } else { "http" }));
    out.push(KeyValue::new("url.path", request.path().to_owned()));
    if let Some((_, query)) = request.uri.split_once('?').filter(|(_, query)| !query.is_empty()) {
        out.push(KeyValue::new("url.query", query.to_owned()));
    }
    out.extend(request.route.clone().map(|route| KeyValue::new("http.route", route)));
    let in_uri = || request.uri.parse::<Uri>().ok()?.into_parts().authority;
    if let Some(server) = header(HOST).and_then(|host| host.parse().ok()).or_else(in_uri) {
        describe_server(&server, None, out);
    }
    out.extend(header(USER_AGENT).map(|agent| KeyValue::new("user_agent.original", agent.to_owned())));
}

fn describe_call(call: &RedactedCall<'_>, out: &mut Vec<KeyValue>) {
    // These pass over the bodies without copying them.
    #[derive(Deserialize)]
    struct Args<'a> {
        #[serde(borrow)]
        request: RequestLine<'a>,
    }
    #[derive(Deserialize)]
    struct RequestLine<'a> {
        method: Cow<'a, str>,
        uri: Cow<'a, str>,
    }

    if let Some(Args { request }) = call.args.and_then(|args| serde_json::from_str(args.as_str()).ok()) {
        describe_method(&request.method, out);
        if let Ok(uri) = request.uri.parse::<Uri>() {
            let mut url = uri.to_string();
            if let Some(server) = uri.authority() {
                describe_server(server, Some(if uri.scheme_str() == Some("https") { 443 } else { 80 }), out);
                // The conventions allow no user or password here, not even their stand-ins.
                if let Some((_, host)) = server.as_str().rsplit_once('@') {
                    url = url.replacen(server.as_str(), &format!("REDACTED:REDACTED@{host}"), 1);
                }
            }
            out.push(KeyValue::new("url.full", url));
        }
    }
    // A stored response begins with its status, so its body need not be read.
    let digits = call.output.and_then(|output| output.0.as_bytes().strip_prefix(br#"{"status":"#)?.get(..3));
    if let Some(status) = digits.and_then(|digits| Some(StatusCode::from_bytes(digits).ok()?.as_u16())) {
        out.push(KeyValue::new(HTTP_RESPONSE_STATUS_CODE, i64::from(status)));
        // To a client, a 4xx is an error too.
        out.extend((status >= 400).then(|| KeyValue::new(ERROR_TYPE, status.to_string())));
    }
}

fn describe_method(method: &str, out: &mut Vec<KeyValue>) {
    let known = known_method(method);
    out.push(KeyValue::new("http.request.method", known.unwrap_or("_OTHER")));
    if known.is_none() {
        out.push(KeyValue::new("http.request.method_original", method.to_owned()));
    }
}

fn describe_server(server: &Authority, default_port: Option<u16>, out: &mut Vec<KeyValue>) {
    out.push(KeyValue::new("server.address", server.host().trim_matches(['[', ']']).to_owned()));
    out.extend(server.port_u16().or(default_port).map(|port| KeyValue::new("server.port", i64::from(port))));
}
