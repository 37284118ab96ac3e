//! What spans carry for trace viewers: names, statuses and the HTTP conventions. Loading reads none of it.

use std::panic::{AssertUnwindSafe, catch_unwind};

use opentelemetry::trace::{SpanKind, Status};
use opentelemetry::{KeyValue, Value};

use super::attributes::clip;
use super::http_conventions::{ERROR_TYPE, HTTP_RESPONSE_STATUS_CODE, OUTGOING_CALL, describe_request};
use crate::run::{Answer, Input, Name, Outcome, Output, RedactedCall, Run, Step};

/// On every span of a run that must not be sampled away, so that a Collector can tell them one by one.
const KEPT: &str = "replay.kept";

/// Backends index names, and some drop a span whose name is too long for their index.
const MAX_NAME_BYTES: usize = 255;

/// The same goes for a status message, and for any attribute that does not come in pieces.
const MAX_TEXT_BYTES: usize = 1024;

/// The name to give a span in place of `name`, if backends would refuse or change that one.
pub(super) fn substitute_name(name: &str) -> Option<Name> {
    match name.len() {
        0 => Some("unnamed".into()),
        1..=MAX_NAME_BYTES => None,
        _ => Some(clip(name, MAX_NAME_BYTES).to_owned().into()),
    }
}

pub(super) fn kept() -> KeyValue {
    KeyValue::new(KEPT, true)
}

/// Gives the kind and the status of a step's span, and adds its conventional attributes.
#[inline]
pub(super) fn describe_step(step: &Step, attributes: &mut Vec<KeyValue>) -> (SpanKind, Status) {
    let (status, error_type) = match &step.answer {
        Answer::Fault(fault) if fault.is_expected() => (Status::Unset, None),
        Answer::Fault(fault) | Answer::Veto(fault) => (Status::error(short(fault.message())), Some(fault.type_name())),
        Answer::Panic(message) => (Status::error(short(message)), Some("panic")),
        Answer::Failed => (Status::error(""), None),
        Answer::Output(_) | Answer::Done | Answer::Dropped => (Status::Unset, None),
    };
    let Some(convention) = step.marks.convention.or(step.marks.http.then_some(&OUTGOING_CALL)) else {
        return (SpanKind::Internal, status);
    };
    let call = RedactedCall {
        name: &step.name,
        args: step.args.as_ref(),
        output: if let Answer::Output(output) = &step.answer { Some(output) } else { None },
        fault: if let Answer::Fault(fault) = &step.answer { Some(fault) } else { None },
    };
    attributes.extend_from_slice(convention.constants);
    // A bug in the user's function must not cost the run.
    _ = catch_unwind(AssertUnwindSafe(|| (convention.describe)(&call, attributes)));
    let is_error = attributes.iter().any(|attribute| attribute.key.as_str() == ERROR_TYPE);
    attributes.extend(error_type.filter(|_| !is_error).map(|name| KeyValue::new(ERROR_TYPE, name.to_owned())));
    let status = if is_error && status == Status::Unset { Status::error("") } else { status };
    (convention.kind.clone(), status)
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
    let error_type = match (run.outcome, &run.output) {
        (Outcome::Ok | Outcome::Cancelled, _) => return,
        (Outcome::Panic, _) => "panic",
        (_, Output::Fault(fault)) => fault.type_name(),
        (_, Output::Response(response)) if response.status.is_server_error() => response.status.as_str(),
        _ => "_OTHER",
    };
    out.push(KeyValue::new(ERROR_TYPE, error_type.to_owned()));
}

/// Cuts the texts of conventional attributes, which do not come in pieces.
pub(super) fn shorten(attributes: &mut [KeyValue], piece_size: usize) {
    let limit = piece_size.min(MAX_TEXT_BYTES);
    for attribute in attributes {
        if let Value::String(text) = &attribute.value
            && text.as_str().len() > limit
        {
            attribute.value = clip(text.as_str(), limit).to_owned().into();
        }
    }
}

fn short(text: &str) -> String {
    clip(text, MAX_TEXT_BYTES).to_owned()
}
