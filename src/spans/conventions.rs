//! What spans carry for trace viewers: names, statuses and the HTTP conventions. Loading reads none of it.

use std::borrow::Cow;

use opentelemetry::KeyValue;
use opentelemetry::trace::Status;
use opentelemetry_semantic_conventions::attribute::{
    ERROR_TYPE, HTTP_REQUEST_METHOD, HTTP_REQUEST_METHOD_ORIGINAL, HTTP_RESPONSE_STATUS_CODE, HTTP_ROUTE, URL_PATH,
    URL_QUERY, URL_SCHEME,
};

use super::attributes::clip;
use crate::run::http::Request;
use crate::run::{Answer, Input, Name, Outcome, Output, Run};

/// Backends index names, and some drop a span whose name is too long for their index.
const MAX_NAME_BYTES: usize = 255;

/// The same goes for a status message, and for any attribute that does not come in pieces.
const MAX_TEXT_BYTES: usize = 1024;

const METHODS: [&str; 10] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];

/// The name to give a span in place of `name`, if backends would refuse or change that one.
pub(super) fn substitute_name(name: &str) -> Option<Name> {
    match name.len() {
        0 => Some("unnamed".into()),
        1..=MAX_NAME_BYTES => None,
        _ => Some(clip(name, MAX_NAME_BYTES).to_owned().into()),
    }
}

pub(super) fn step_status(answer: &Answer) -> Status {
    match answer {
        Answer::Fault(fault) | Answer::Veto(fault) => Status::error(short(fault.message())),
        Answer::Panic(message) => Status::error(short(message)),
        Answer::Failed => Status::error(""),
        Answer::Output(_) | Answer::Done | Answer::Dropped => Status::Unset,
    }
}

pub(super) fn run_status(run: &Run) -> Status {
    match (run.outcome, &run.output) {
        (Outcome::Ok | Outcome::Cancelled, _) => Status::Unset,
        (_, Output::Fault(fault)) => Status::error(short(fault.message())),
        (_, Output::Panic(message)) => Status::error(short(message)),
        _ => Status::error(""),
    }
}

pub(super) fn describe_run(run: &Run, out: &mut Vec<KeyValue>) {
    if let Input::Request(request) = &run.input {
        describe_request(request, out);
    }
    if let Output::Response(response) = &run.output {
        out.push(KeyValue::new(HTTP_RESPONSE_STATUS_CODE, i64::from(response.status.as_u16())));
    }
    let error_type: Cow<'static, str> = match (run.outcome, &run.output) {
        (Outcome::Ok | Outcome::Cancelled, _) => return,
        (Outcome::Panic, _) => "panic".into(),
        (_, Output::Fault(fault)) => short(fault.type_name()).into(),
        (_, Output::Response(response)) if response.status.is_server_error() => short(response.status.as_str()).into(),
        _ => "_OTHER".into(),
    };
    out.push(KeyValue::new(ERROR_TYPE, error_type));
}

fn describe_request(request: &Request, out: &mut Vec<KeyValue>) {
    let method = METHODS.into_iter().find(|method| *method == request.method.as_str());
    out.push(KeyValue::new(HTTP_REQUEST_METHOD, method.unwrap_or("_OTHER")));
    if method.is_none() {
        out.push(KeyValue::new(HTTP_REQUEST_METHOD_ORIGINAL, short(request.method.as_str())));
    }
    out.push(KeyValue::new(URL_SCHEME, if request.uri.starts_with("https://") { "https" } else { "http" }));
    out.push(KeyValue::new(URL_PATH, short(request.path())));
    if let Some((_, query)) = request.uri.split_once('?').filter(|(_, query)| !query.is_empty()) {
        out.push(KeyValue::new(URL_QUERY, short(query)));
    }
    if let Some(route) = &request.route {
        out.push(KeyValue::new(HTTP_ROUTE, short(route)));
    }
}

fn short(text: &str) -> String {
    clip(text, MAX_TEXT_BYTES).to_owned()
}
