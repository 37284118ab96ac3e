//! The fields of a run's own span.

use std::mem;
#[cfg(feature = "import")]
use std::time::{Duration, SystemTime};

use super::attributes::{Attributes, TOO_LARGE, clip};
use super::field::Field;
use super::lists;
#[cfg(feature = "import")]
use super::order::OrderReader;
use super::order::OrderWriter;
use super::step::json_string;
#[cfg(feature = "import")]
use super::{Damage, StoredSpan};
#[cfg(feature = "import")]
use crate::fault::Fault;
#[cfg(feature = "import")]
use crate::run::http::{Request, Response};
use crate::run::{Input, Omission, Output, Part, Run};
#[cfg(feature = "import")]
use crate::run::{Outcome, Parent, RunId, Startup, TraceId};
use crate::value::{Storage, Value};

/// Moves the run's content, but for its steps, to `fields`.
pub(super) fn write(run: &mut Run, fields: &mut Attributes<'_>) {
    fields.push(Field::Flow, Storage::from(mem::take(&mut run.flow)));
    fields.push(Field::Outcome, run.outcome.as_str().as_bytes());
    if let Some((trace_id, id)) = run.link {
        fields.push(Field::Link, format!("{trace_id}-{id}").into_bytes());
    }
    if let Some(startup) = &run.startup {
        fields.push(Field::Startup, format!("{}-{}", startup.trace_id, startup.id).into_bytes());
    }
    write_order(run, fields.order());
    write_input(run, fields);
    write_output(run, fields);
    fields.push(Field::Context, lists::write_context(&run.context));
    fields.push(Field::Omitted, lists::write_omitted(&run.omitted));
    fields.push(Field::Redacted, lists::write_redacted(&run.redacted));

    while let Some(field) = fields.evict() {
        let place = shrink(run, field, fields);
        run.omitted.push(Omission { place: place.into(), reason: TOO_LARGE.to_owned() });
        fields.remove(Field::Omitted);
        fields.push(Field::Omitted, lists::write_omitted(&run.omitted));
        write_order(run, fields.order());
    }
}

fn write_order(run: &Run, order: &mut OrderWriter) {
    order.word(match run.input {
        Input::Value(_) => "job",
        Input::Request(_) => "request",
        Input::Startup => "startup",
    });
    order.word(match run.output {
        Output::None => "none",
        Output::Value(_) => "output",
        Output::Response(_) => "response",
        Output::Fault(_) => "fault",
        Output::Panic(_) => "panic",
    });
    order.duration(run.duration).moment(run.cut).start(run.started);
    order.flag("remote", run.parent.as_ref().is_some_and(|parent| parent.remote));
}

fn write_input(run: &mut Run, fields: &mut Attributes<'_>) {
    match &mut run.input {
        Input::Value(value) => fields.push(Field::Input, mem::take(&mut value.0)),
        Input::Request(request) => fields.push(Field::Input, request.encode()),
        Input::Startup => {}
    }
}

fn write_output(run: &mut Run, fields: &mut Attributes<'_>) {
    match &mut run.output {
        Output::None => {}
        Output::Value(value) => fields.push(Field::Output, mem::take(&mut value.0)),
        Output::Response(response) => fields.push(Field::Output, response.encode()),
        Output::Fault(fault) => fields.push(Field::Error, fault.to_value().0),
        Output::Panic(message) => fields.push(Field::Error, json_string(message).into_bytes()),
    }
}

/// Puts something smaller in the place of a field that was evicted, and names what is left out.
fn shrink(run: &mut Run, field: Field, fields: &mut Attributes<'_>) -> &'static str {
    match field {
        Field::Input => {
            let only_body = matches!(&mut run.input, Input::Request(request) if !request.body.bytes.is_empty());
            match &mut run.input {
                Input::Request(request) if only_body => request.body.omit(TOO_LARGE.to_owned()),
                input => *input = Input::Value(Value::omitted(TOO_LARGE)),
            }
            write_input(run, fields);
            if only_body { "request body" } else { "input" }
        }
        Field::Output | Field::Error => {
            let only_body = matches!(&run.output, Output::Response(response) if !response.body.bytes.is_empty());
            match &mut run.output {
                Output::Response(response) if only_body => response.body.omit(TOO_LARGE.to_owned()),
                output => *output = Output::Value(Value::omitted(TOO_LARGE)),
            }
            write_output(run, fields);
            if only_body { "response body" } else { "output" }
        }
        Field::Context => {
            let omitted = Value::omitted(TOO_LARGE);
            let largest = run.context.iter().map(|entry| entry.value.0.len()).max().unwrap_or(0);
            if largest <= 2 * omitted.0.len() {
                run.context.clear();
            }
            for entry in run.context.iter_mut().filter(|entry| entry.value.0.len() > largest / 2) {
                entry.value = omitted.clone();
            }
            fields.push(Field::Context, lists::write_context(&run.context));
            "context"
        }
        Field::Omitted => {
            // Replay looks for the omission of later steps by its place.
            let steps = run.omitted.iter().find(|omission| omission.place == Part::LaterSteps).cloned();
            run.omitted.retain(|omission| omission.place != Part::LaterSteps);
            run.omitted.truncate(20);
            run.omitted.extend(steps);
            for Omission { place, reason } in &mut run.omitted {
                *place = clip(place.as_str(), 120).into();
                reason.truncate(clip(reason, 120).len());
            }
            "the rest of this list"
        }
        Field::Redacted => "the list of redactions",
        _ => "the name of the flow",
    }
}

/// Reads all of a run but its steps.
#[cfg(feature = "import")]
pub(super) fn read(mut span: StoredSpan) -> Result<Run, Damage> {
    let text = span.require(Field::Order)?;
    let mut order = OrderReader::new(&text);
    let input = match order.word() {
        Some("job") => Input::Value(Value::new(span.require(Field::Input)?)),
        Some("request") => Input::Request(span.decode(Field::Input, Request::from_value)?),
        Some("startup") => Input::Startup,
        _ => return Err(span.invalid(Field::Order, &text)),
    };
    let flow = span.take(Field::Flow).unwrap_or_default();
    let mut run = Run::new(span.trace_id, RunId(span.id), flow, SystemTime::UNIX_EPOCH, input);
    run.output = match order.word() {
        Some("none") => Output::None,
        Some("output") => Output::Value(Value::new(span.require(Field::Output)?)),
        Some("response") => Output::Response(span.decode(Field::Output, Response::from_value)?),
        Some("fault") => Output::Fault(span.decode(Field::Error, Fault::from_value)?),
        Some("panic") => Output::Panic(span.json(Field::Error)?),
        _ => return Err(span.invalid(Field::Order, &text)),
    };
    let (duration, cut) = (order.duration(), order.moment());
    // Format 1 has only the span's own start, which no checksum covers and a backend may shift.
    let start = if order.flag("at") { order.start() } else { Some(span.start_micros) };
    run.started += Duration::from_micros(start.ok_or_else(|| span.invalid(Field::Order, &text))?);
    let remote = order.flag("remote");
    run.duration = duration.filter(|_| order.is_done()).ok_or_else(|| span.invalid(Field::Order, &text))?;
    run.cut = cut;
    let trace_state = mem::take(&mut span.trace_state);
    run.parent = (span.parent != 0).then_some(Parent { span_id: span.parent, remote, trace_state });

    let word = span.require(Field::Outcome)?;
    let outcome = Outcome::ALL.into_iter().find(|outcome| outcome.as_str() == word);
    run.outcome = outcome.ok_or_else(|| span.invalid(Field::Outcome, &word))?;
    run.link = span.optional(Field::Link, read_ids)?;
    run.startup = span.optional(Field::Startup, read_ids)?.map(|(trace_id, id)| Startup { trace_id, id, run: None });
    run.context = span.optional(Field::Context, lists::read_context)?.unwrap_or_default();
    run.omitted = span.optional(Field::Omitted, lists::read_omitted)?.unwrap_or_default();
    run.redacted = span.optional(Field::Redacted, lists::read_redacted)?.unwrap_or_default();
    run.service = span.origin.service.clone();
    run.build = span.origin.build.clone();
    Ok(run)
}

#[cfg(feature = "import")]
fn read_ids(text: &Value) -> Option<(TraceId, RunId)> {
    let (trace_id, id) = text.as_str().split_once('-')?;
    Some((trace_id.parse().ok()?, id.parse().ok()?))
}
