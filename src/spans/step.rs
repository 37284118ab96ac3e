//! The fields of a step's span.

#[cfg(feature = "import")]
use std::mem;

use super::attributes::{Attributes, TOO_LARGE, clip};
use super::conventions;
use super::field::Field;
#[cfg(feature = "import")]
use super::order::OrderReader;
use super::order::OrderWriter;
#[cfg(feature = "import")]
use super::{Damage, StoredSpan};
#[cfg(feature = "import")]
use crate::fault::Fault;
use crate::run::{Answer, Name, Omission, Step, StepKind};
use crate::value::Value;

const KINDS: [(StepKind, &str); 6] = [
    (StepKind::Command, "command"),
    (StepKind::Sync, "sync"),
    (StepKind::Timer, "timer"),
    (StepKind::Scope, "scope"),
    (StepKind::Task, "task"),
    (StepKind::Join, "join"),
];

/// Adds the step's content to `fields`, and gives the name of its span.
#[inline]
pub(super) fn write<'a>(step: &'a Step, fields: &mut Attributes<'a>, omitted: &mut Vec<Omission>) -> Name {
    let ending = match step.answer {
        Answer::Output(_) => "output",
        Answer::Fault(_) => "fault",
        Answer::Veto(_) => "veto",
        Answer::Panic(_) => "panic",
        Answer::Done => "done",
        Answer::Failed => "failed",
        Answer::Dropped => "dropped",
    };
    write_order(step, ending, fields.order());
    fields.push(Field::Path, step.path.as_str().as_bytes());
    let substitute = conventions::substitute_name(&step.name);
    if substitute.is_some() {
        fields.push(Field::Name, json_string(&step.name).into_bytes());
    }
    if let Some(args) = &step.args {
        fields.push(Field::Args, args.0.as_bytes());
    }
    match &step.answer {
        Answer::Output(value) => fields.push(Field::Output, value.0.as_bytes()),
        Answer::Fault(fault) | Answer::Veto(fault) => fields.push(Field::Error, fault.to_value().0),
        Answer::Panic(message) => fields.push(Field::Error, json_string(message).into_bytes()),
        Answer::Done | Answer::Failed | Answer::Dropped => {}
    }

    while let Some(field) = fields.evict() {
        let part = match field {
            Field::Args => {
                fields.push(Field::Args, Value::omitted(TOO_LARGE).0);
                "args"
            }
            // A shortened error would replay as if it were whole. An omitted output stops the replay.
            Field::Output | Field::Error => {
                write_order(step, "output", fields.order());
                fields.push(Field::Output, Value::omitted(TOO_LARGE).0);
                if field == Field::Output { "output" } else { "error" }
            }
            Field::Name => "name",
            _ => "path",
        };
        let place = format!("step {} {part}", clip(step.path.as_str(), 100));
        omitted.push(Omission { place: place.into(), reason: TOO_LARGE.to_owned() });
    }
    substitute.unwrap_or_else(|| step.name.clone())
}

fn write_order(step: &Step, ending: &str, order: &mut OrderWriter) {
    let kind = KINDS.iter().find(|(kind, _)| *kind == step.kind).map_or("", |(_, word)| word);
    order.word(kind).word(ending).site(step.site);
    order.moment(Some(step.begin)).moment(step.start).moment(Some(step.end));
    order.flag("instant", step.instant).flag("http", step.marks.http);
}

pub(super) fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Reads all of a step but its parent.
#[cfg(feature = "import")]
pub(super) fn read(mut span: StoredSpan) -> Result<Step, Damage> {
    let order = span.require(Field::Order)?;
    let (mut step, ending) = read_order(span.id, &order).ok_or_else(|| span.invalid(Field::Order, &order))?;
    step.answer = match ending {
        "output" => Answer::Output(Value::new(span.require(Field::Output)?)),
        "fault" => Answer::Fault(span.decode(Field::Error, Fault::from_value)?),
        "veto" => Answer::Veto(span.decode(Field::Error, Fault::from_value)?),
        "panic" => Answer::Panic(span.json(Field::Error)?),
        "done" => Answer::Done,
        "failed" => Answer::Failed,
        "dropped" => Answer::Dropped,
        _ => return Err(span.invalid(Field::Order, &order)),
    };
    step.args = span.take(Field::Args).map(Value::new);
    step.name =
        if span.has(Field::Name) { span.json::<String>(Field::Name)? } else { mem::take(&mut span.name) }.into();
    step.path = span.take(Field::Path).unwrap_or_default().into();
    Ok(step)
}

#[cfg(feature = "import")]
fn read_order(span_id: u64, text: &str) -> Option<(Step, &str)> {
    let mut order = OrderReader::new(text);
    let (kind, ending, site) = (order.word()?, order.word()?, order.site()?);
    let (kind, _) = KINDS.into_iter().find(|(_, word)| *word == kind)?;
    let mut step = Step::new(span_id, kind, "", order.moment()?);
    (step.start, step.end) = match (order.moment()?, order.moment()) {
        (start, Some(end)) => (Some(start), end),
        (end, None) => (None, end),
    };
    step.site = site;
    step.instant = order.flag("instant");
    step.marks.http = order.flag("http");
    let ordered = [step.begin, step.start.unwrap_or(step.begin), step.end].is_sorted_by_key(|moment| moment.order);
    (ordered && order.is_done()).then_some((step, ending))
}
