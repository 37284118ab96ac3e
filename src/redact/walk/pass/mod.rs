//! Walks every stored part of a run: once to find its secrets and, if there are any, once to replace them.

mod body;
mod message;
mod piece;

use std::borrow::Cow;
use std::mem;

use foldhash::HashMap;

use self::message::route_of;
use self::piece::{Part, Pass, Piece};
use super::scrub::{Dialect, Kind};
use crate::fault::Fault;
use crate::redact::config::Rules;
use crate::redact::rules::treatment::{Reach, Rule};
use crate::redact::stand_in::table::Side;
use crate::run::http::{Request, Response};
use crate::run::{Answer, Input, Name, Output, Redacted, Run, Step};
use crate::value::{Probe, Value};

pub(crate) fn redact(run: &mut Run, rules: &Rules) {
    replace(run, Pass::new(rules), true);
}

/// Gives the flow other stand-ins for the same secrets, and hides nothing more.
#[cfg(feature = "replay-core")]
pub(crate) fn redraw(run: &mut Run, rules: &Rules) {
    let mut pass = Pass::new(rules);
    for stand_in in run.redacted.iter().flat_map(|redacted| &redacted.handed).map(String::as_bytes) {
        pass.table.add(stand_in, crate::redact::rules::treatment::Reason::Name, Reach::of(stand_in));
    }
    // Format 1 lists none, so the rules have to find them again.
    let must_find = pass.table.is_empty();
    replace(run, pass, must_find);
}

fn replace(run: &mut Run, mut pass: Pass<'_>, must_find: bool) {
    let mut calls: Vec<Call> = run.steps.iter_mut().filter(|step| step.marks.http).map(Call::take).collect();
    if must_find {
        pass.run(run, &mut calls);
    }
    if pass.begin_replacing() {
        pass.run(run, &mut calls);
        for redacted in &mut run.redacted {
            pass.follow(&mut redacted.made);
            pass.follow(&mut redacted.handed);
        }
    }
    run.steps.iter_mut().filter(|step| step.marks.http).zip(calls).for_each(|(step, call)| call.put_back(step));
    run.secrets = None;
    let (omitted, redacted) = pass.finish();
    run.omitted.extend(omitted);
    merge(&mut run.redacted, redacted);
}

/// The secrets that the first walk finds in one step.
#[cfg(feature = "resume")]
pub(crate) fn find_in(mut step: Step, rules: &Rules) -> Vec<String> {
    let (mut pass, mut call) = (Pass::new(rules), step.marks.http.then(|| Call::take(&mut step)));
    pass.step(&mut step, call.as_mut(), false);
    pass.table.secrets.iter().map(|secret| String::from_utf8_lossy(&secret.text).into_owned()).collect()
}

/// Adds `new` places to those of an earlier redaction.
fn merge(places: &mut Vec<Redacted>, new: Vec<Redacted>) {
    if places.is_empty() {
        return *places = new;
    }
    let mut indexes: HashMap<Name, usize> = places.iter().map(|redacted| redacted.place.clone()).zip(0..).collect();
    for redacted in new {
        let index = *indexes.entry(redacted.place.clone()).or_insert(places.len());
        let Some(known) = places.get_mut(index) else {
            places.push(redacted);
            continue;
        };
        for (known, new) in [(&mut known.made, redacted.made), (&mut known.handed, redacted.handed)] {
            known.extend(new);
            known.sort_unstable();
            known.dedup();
        }
    }
}

/// The messages of an outgoing HTTP call, taken out of its step so that they are read only once.
struct Call {
    /// With where its text was in the arguments.
    request: Option<(Request, usize)>,
    response: Option<Response>,
}

impl Call {
    const HOLE: &str = "null";

    fn take(step: &mut Step) -> Self {
        let request = step.args.as_mut().and_then(|args| {
            let value = args.get("request")?;
            let request = Request::from_value(&value).ok()?;
            let at = args.0.find(value.as_str())?;
            args.0.replace_range(at..at + value.as_str().len(), Self::HOLE);
            Some((request, at))
        });
        let response = match &step.answer {
            Answer::Output(value) => Response::from_value(value).ok(),
            _ => None,
        };
        Self { request, response }
    }

    fn put_back(self, step: &mut Step) {
        if let (Some((request, at)), Some(args)) = (self.request, &mut step.args)
            && args.0.get(at..at + Self::HOLE.len()) == Some(Self::HOLE)
        {
            args.0.replace_range(at..at + Self::HOLE.len(), request.to_value().as_str());
        }
        if let Some(response) = self.response {
            step.answer = Answer::Output(response.to_value());
        }
    }
}

impl Pass<'_> {
    fn run(&mut self, run: &mut Run, calls: &mut [Call]) {
        let base = self.rules.base();
        let at = |part, side| Piece { step: None, part, what: ["", ""], side, rule: base };
        let (handed, given) = (Side::In(0), Side::Out(u32::MAX));
        let opted_in = matches!(&run.input, Input::Request(request) if self.opts_in(route_of(request, None)));
        match &mut run.input {
            Input::Value(value) => self.value(at(Part::Input, handed), value, "", run.input_probe),
            Input::Request(request) => self.request(at(Part::Request, handed), request, opted_in),
        }
        for entry in &mut run.context {
            let type_name = entry.name.rsplit("::").next().unwrap_or_default();
            let rule = self.rules.member(base, type_name.as_bytes());
            let piece = Piece { what: [&entry.name, ""], rule, ..at(Part::Context, handed) };
            self.value(piece, &mut entry.value, type_name, entry.probe);
        }

        if let Some(secrets) = &mut run.secrets {
            self.value(Piece { rule: Rule::Marked, ..at(Part::Input, handed) }, secrets, "", None);
        }

        let mut calls = calls.iter_mut();
        // A replay never sees the steps inside a command.
        let mut hidden = Vec::new();
        for index in 0..run.steps.len() {
            let parent = run.steps[index].parent.filter(|&parent| parent < index);
            let is_hidden =
                parent.is_some_and(|at| run.steps[at].kind.is_command() || hidden.binary_search(&at).is_ok());
            hidden.extend(is_hidden.then_some(index));
            let step = &mut run.steps[index];
            let call = if step.marks.http { calls.next() } else { None };
            self.step(step, call, is_hidden);
        }

        match &mut run.output {
            Output::None => {}
            Output::Value(value) => {
                let rule = self.rules.output(&run.flow);
                self.value(Piece { rule, ..at(Part::Output, given) }, value, &run.flow, None);
            }
            Output::Response(response) => self.response(at(Part::Response, given), response, opted_in),
            Output::Fault(fault) => self.fault(at(Part::Error, given), fault),
            Output::Panic(message) => self.message(at(Part::Panic, given), message),
        }
        for omission in &mut run.omitted {
            self.words(at(Part::Omission, Side::Aside), &mut omission.reason, Kind::String);
        }
        if let Some(parent) = &mut run.parent {
            self.words(at(Part::TraceState, Side::Aside), &mut parent.trace_state, Kind::Name);
        }
        if let (Cow::Owned(name), Input::Value(_)) = (&mut run.flow, &run.input) {
            self.words(at(Part::Name, Side::Aside), name, Kind::Name);
        }
    }

    fn step(&mut self, step: &mut Step, call: Option<&mut Call>, is_hidden: bool) {
        let base = self.rules.base();
        let rule = if step.marks.secret { Rule::Marked } else { base };
        let (asked, answered) = match (is_hidden, step.kind.is_scope()) {
            (true, _) => (Side::Aside, Side::Aside),
            (false, true) => (Side::Out(step.begin.order), Side::Out(step.end.order)),
            (false, false) => (Side::Out(step.begin.order), Side::In(step.end.order)),
        };
        let at = |part, side| Piece { step: Some(&step.path), part, what: ["", ""], side, rule };
        let (request, response) = call.map_or((None, None), |call| (call.request.as_mut(), call.response.as_mut()));

        if let Some(args) = &mut step.args {
            let marks = step.marks.secret_args;
            let piece = at(Part::Args, asked);
            self.encoded(piece, args, None, marks != 0, |scrubber, text| {
                scrubber.document(text, b"", rule, Dialect::Arguments(marks));
            });
        }
        let opted_in = request.as_ref().is_some_and(|(request, _)| self.opts_in(route_of(request, Some(&step.name))));
        if let Some((request, _)) = request {
            let rule = if step.marks.secret_args != 0 { Rule::Marked } else { rule };
            self.request(Piece { rule, ..at(Part::Request, asked) }, request, opted_in);
        }
        match (&mut step.answer, response) {
            (_, Some(response)) => self.response(at(Part::Response, answered), response, opted_in),
            (Answer::Output(value), None) => {
                let rule = if step.marks.secret { rule } else { self.rules.output(&step.name) };
                self.value(Piece { rule, ..at(Part::Output, answered) }, value, &step.name, step.probe);
            }
            (Answer::Fault(fault) | Answer::Veto(fault), None) => self.fault(at(Part::Error, answered), fault),
            (Answer::Panic(message), None) => self.message(at(Part::Panic, answered), message),
            (Answer::Done | Answer::Failed | Answer::Dropped, None) => {}
        }
        if let Cow::Owned(name) = &mut step.name {
            self.words(at(Part::Name, asked), name, Kind::Name);
        }
    }

    fn opts_in(&self, route: &str) -> bool {
        self.rules.body_routes.iter().any(|opted_in| opted_in == route)
    }

    fn value(&mut self, piece: Piece<'_>, value: &mut Value, name: &str, probe: Option<Probe>) {
        self.encoded(piece, value, probe, false, |scrubber, text| {
            scrubber.document(text, name.as_bytes(), piece.rule, Dialect::Value);
        });
    }

    /// An error is rebuilt by its type's name and its code, so a mark does not cover those.
    fn fault(&mut self, piece: Piece<'_>, fault: &mut Fault) {
        let mut next = Some(fault);
        while let Some(Fault(parts)) = next {
            self.message(piece, &mut parts.message);
            if let Some(backtrace) = &mut parts.backtrace {
                self.words(piece, backtrace, Kind::Name);
            }
            if let Some(code) = &mut parts.code {
                // A code that holds a secret is no code that anyone matches on.
                self.words(piece, code, Kind::Name);
            }
            if let Some(data) = &mut parts.data {
                self.value(piece, data, "", None);
            }
            next = parts.source.as_mut();
        }
    }

    fn message(&mut self, piece: Piece<'_>, message: &mut String) {
        self.string(piece, message, false, |scrubber, text| scrubber.message(text, piece.rule));
    }

    /// Text that is only searched, whatever the marks and the allow-list say.
    fn words(&mut self, piece: Piece<'_>, words: &mut String, kind: Kind) {
        self.string(Piece { rule: Rule::Text, ..piece }, words, false, |scrubber, text| scrubber.text(text, kind));
    }

    /// Keeps the list of an earlier redaction true: a stand-in that it made may now have a stand-in of its own.
    fn follow(&mut self, stand_ins: &mut Vec<String>) {
        for old in mem::take(stand_ins) {
            let new = self.table.replaced(old.as_bytes()).and_then(|new| String::from_utf8(new).ok());
            // A short one may have been replaced in only some of its places.
            stand_ins.extend((new.is_none() || old.len() < Reach::LONG).then_some(old));
            stand_ins.extend(new);
        }
    }
}
