//! A run's steps as a tree, and its parts as values.

use tower_replay::run::{Answer, Input, Output, Step};
use tower_replay::{Run, Value};

#[derive(Clone, Copy)]
pub(crate) struct Node<'a> {
    pub(crate) step: &'a Step,
    pub(crate) depth: usize,
    /// Whether it is the last of its parent's steps.
    pub(crate) last: bool,
}

/// The steps, each followed by those inside it.
pub(crate) fn walk(run: &Run) -> Vec<Node<'_>> {
    let mut children = vec![Vec::new(); run.steps.len() + 1];
    for (index, step) in run.steps.iter().enumerate() {
        children[step.parent.map_or(0, |parent| parent + 1)].push(index);
    }
    let (mut nodes, mut stack) = (Vec::new(), vec![children[0].iter()]);
    while let Some(siblings) = stack.last_mut() {
        let Some(&index) = siblings.next() else {
            stack.pop();
            continue;
        };
        let last = siblings.len() == 0;
        nodes.push(Node { step: &run.steps[index], depth: stack.len() - 1, last });
        stack.push(children[index + 1].iter());
    }
    nodes
}

/// How something ended, in a word, and what it gave.
pub(crate) type Ending = (&'static str, Option<Value>);

/// The status of the run's response, if it has one.
pub(crate) fn status(run: &Run) -> Option<u16> {
    if let Output::Response(response) = &run.output { Some(response.status.as_u16()) } else { None }
}

pub(crate) fn input(run: &Run) -> Value {
    match &run.input {
        Input::Value(value) => value.clone(),
        Input::Request(request) => request.to_value(),
        Input::Startup => Value::from_encoded("null"),
        _ => Value::omitted("this program does not know its kind"),
    }
}

pub(crate) fn output(run: &Run) -> Ending {
    match &run.output {
        Output::None => ("dropped", None),
        Output::Value(value) => ("output", Some(value.clone())),
        Output::Response(response) => ("response", Some(response.to_value())),
        Output::Fault(fault) => ("error", Some(fault.to_value())),
        Output::Panic(message) => ("panic", Value::of(message).ok()),
        _ => ("unknown", None),
    }
}

pub(crate) fn answer(step: &Step) -> Ending {
    match &step.answer {
        Answer::Output(value) => ("output", Some(value.clone())),
        Answer::Fault(fault) => ("error", Some(fault.to_value())),
        Answer::Veto(fault) => ("veto", Some(fault.to_value())),
        Answer::Panic(message) => ("panic", Value::of(message).ok()),
        Answer::Done => ("done", None),
        Answer::Failed => ("failed", None),
        Answer::Dropped => ("dropped", None),
        _ => ("unknown", None),
    }
}
