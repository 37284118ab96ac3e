//! Walks every stored part of a run: once to find its secrets and, if there are any, once to replace them.

mod body;
mod call;
mod draws;
mod message;
#[cfg(feature = "replay-core")]
pub(crate) mod parts;
mod piece;

use std::borrow::Cow;
use std::mem;

use foldhash::HashMap;

use self::body::Exchange;
use self::call::Call;
use self::piece::{Part, Pass, Piece};
use super::scrub::Dialect;
use crate::fault::Fault;
use crate::redact::allowance::Allowance;
use crate::redact::config::Rules;
use crate::redact::rules::treatment::{Reach, Rule};
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::stand_in::table::SecretTable;
use crate::run::{Answer, Input, Name, Output, Redacted, Run, Step};
use crate::value::{Probe, Value};

pub(crate) fn redact(run: &mut Run, rules: &Rules, allowance: &Allowance<'_>) {
    replace(run, Pass::new(rules, allowance), |_| {});
}

/// Gives the flow other stand-ins for the same secrets, and hides nothing more.
#[cfg(feature = "replay-core")]
pub(crate) fn redraw(run: &mut Run, rules: &Rules) {
    use crate::redact::rules::sort::{Reason, Sort};

    let handed: Vec<String> = run.redacted.iter().flat_map(|redacted| redacted.handed.clone()).collect();
    // The rules tell what sort of secret each stand-in is. Format 1 lists none, so there all that they find counts.
    replace(run, Pass::new(rules, &Allowance::unlimited()), |table| {
        if !handed.is_empty() {
            table.spare_all();
        }
        handed.iter().for_each(|stand_in| _ = table.add(stand_in.as_bytes(), Sort::Other, Reason::Name, Side::In(0)));
    });
}

/// `revise` may change the secrets that were found, before they are replaced.
fn replace(run: &mut Run, mut pass: Pass<'_>, revise: impl FnOnce(&mut SecretTable)) {
    let mut calls: Vec<Call> = run.steps.iter_mut().filter(|step| step.marks.http).map(Call::take).collect();
    pass.run(run, &mut calls);
    if !pass.shared.table.is_empty() {
        pass.draws = draws::revealing(run, &calls, &pass.shared.table);
        pass.draws.clone().into_iter().for_each(|index| pass.step(&mut run.steps[index], None, false, true));
    }
    revise(&mut pass.shared.table);
    if pass.begin_replacing(run.started) {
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
    let allowance = Allowance::unlimited();
    let (mut pass, mut call) = (Pass::new(rules, &allowance), step.marks.http.then(|| Call::take(&mut step)));
    // This table has no limit on its size, since a secret that is not listed would stay visible in the run that gets
    // it.
    pass.shared.table = SecretTable::default();
    pass.step(&mut step, call.as_mut(), false, false);
    pass.shared.table.secrets.iter().map(|secret| String::from_utf8_lossy(&secret.text).into_owned()).collect()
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

impl Pass<'_> {
    fn run(&mut self, run: &mut Run, calls: &mut [Call]) {
        let base = self.rules.base();
        let exchange = match &run.input {
            Input::Request(request) => Exchange::of(request, None, self.rules),
            Input::Value(_) | Input::Startup => Exchange::default(),
        };
        let path = match &run.input {
            Input::Request(request) if request.route.is_none() => Some(request.path().to_owned()),
            _ => None,
        };
        let topic = path.as_deref().unwrap_or(&run.flow);
        let at = |part, side| Piece { step: None, part, what: ["", ""], side, rule: base, topic };
        let (handed, given) = (Side::In(0), Side::Out(u32::MAX));
        match &mut run.input {
            Input::Value(value) => self.value(at(Part::Input, handed), value, "", run.input_probe),
            Input::Request(request) => self.request(at(Part::Request, handed), request, exchange),
            Input::Startup => {}
        }
        for entry in &mut run.context {
            let piece = Piece { what: [&entry.name, ""], topic: &entry.name, ..at(Part::Context, handed) };
            self.value(
                Piece { rule: self.rules.member(base, entry.name.as_bytes()), ..piece },
                &mut entry.value,
                &entry.name,
                entry.probe,
            );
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
            self.step(step, call, is_hidden, self.draws.binary_search(&index).is_ok());
        }

        match &mut run.output {
            Output::None => {}
            Output::Value(value) => {
                let rule = self.rules.output(&run.flow, None);
                self.value(Piece { rule, ..at(Part::Output, given) }, value, &run.flow, None);
            }
            Output::Response(response) => self.response(at(Part::Response, given), response, exchange),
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
            self.words(
                Piece { step: None, part: Part::Name, what: ["", ""], side: Side::Aside, rule: base, topic: "" },
                name,
                Kind::Name,
            );
        }
    }

    fn step(&mut self, step: &mut Step, call: Option<&mut Call>, is_hidden: bool, is_drawn: bool) {
        let base = self.rules.base();
        let rule = if step.marks.secret { Rule::Marked } else { base };
        let (asked, answered) = match (is_hidden, step.kind.is_scope()) {
            (true, _) => (Side::Aside, Side::Aside),
            (false, true) => (Side::Out(step.begin.order), Side::Out(step.end.order)),
            (false, false) => (Side::Out(step.begin.order), Side::In(step.end.order)),
        };
        let mut no_call = [false; 2];
        let (request, response, is_changed) = match call {
            Some(call) => (call.request.as_mut(), call.response.as_mut(), &mut call.is_changed),
            None => (None, None, &mut no_call),
        };
        // The name of an outgoing call has only its host.
        let path = request.as_ref().map(|request| request.path().to_owned());
        let topic = path.as_deref().unwrap_or(&step.name);
        let at = |part, side| Piece { step: Some(&step.path), part, what: ["", ""], side, rule, topic };

        self.shared.asked_for = None;
        if let Some(args) = &mut step.args {
            let marks = step.marks.secret_args;
            let piece = at(Part::Args, asked);
            self.encoded(piece, args, None, marks != 0, |scrubber, text| {
                scrubber.document(text, b"", scrubber.by_topic(rule), Dialect::Arguments(marks));
            });
        }
        let exchange =
            request.as_ref().map(|request| Exchange::of(request, Some(&step.name), self.rules)).unwrap_or_default();
        if let Some(request) = request {
            let rule = if step.marks.secret_args != 0 { Rule::Marked } else { rule };
            is_changed[0] |=
                self.changes(|pass| pass.request(Piece { rule, ..at(Part::Request, asked) }, request, exchange));
        }
        match (&mut step.answer, response) {
            (_, Some(response)) => {
                is_changed[1] |= self.changes(|pass| pass.response(at(Part::Response, answered), response, exchange));
            }
            (Answer::Output(value), None) => {
                let rule = match () {
                    () if is_drawn => Rule::Drawn,
                    () if step.marks.secret => rule,
                    () => self.rules.output(&step.name, self.shared.asked_for),
                };
                self.value(Piece { rule, ..at(Part::Output, answered) }, value, &step.name, step.probe);
            }
            (Answer::Fault(fault) | Answer::Veto(fault), None) => self.fault(at(Part::Error, answered), fault),
            (Answer::Panic(message), None) => self.message(at(Part::Panic, answered), message),
            (Answer::Done | Answer::Failed | Answer::Dropped, None) => {}
        }
        if let Cow::Owned(name) = &mut step.name {
            let piece =
                Piece { step: Some(&step.path), part: Part::Name, what: ["", ""], side: asked, rule, topic: "" };
            self.words(piece, name, Kind::Name);
        }
    }

    fn value(&mut self, piece: Piece<'_>, value: &mut Value, name: &str, probe: Option<Probe>) {
        self.encoded(piece, value, probe, false, |scrubber, text| {
            scrubber.document(text, name.as_bytes(), scrubber.by_topic(piece.rule), Dialect::Value);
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
                // The code is still searched for secrets: nobody matches on a code that has one in it.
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
            let new = self.shared.table.replaced(old.as_bytes()).and_then(|new| String::from_utf8(new).ok());
            // A short one may have been replaced in only some of its places.
            stand_ins.extend((new.is_none() || old.len() < Reach::LONG).then_some(old));
            stand_ins.extend(new);
        }
    }
}
