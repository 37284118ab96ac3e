//! One piece of a run at a time: skips it if it is clean, and notes where something was replaced or withheld.

use std::borrow::Cow;
use std::mem;
use std::time::SystemTime;

use smallvec::SmallVec;

use crate::redact::allowance::Allowance;
use crate::redact::config::Rules;
use crate::redact::rules::class::Class;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::{Side, Sight};
use crate::redact::stand_in::table::SecretTable;
use crate::redact::text::Text;
use crate::redact::walk::scrub::{Scrubber, Shared, Turn};
use crate::run::{Name, Omission, Path, Redacted};
use crate::value::{Probe, Value};

/// Stands for text that is withheld.
pub(super) const WITHHELD: &str = "withheld";

/// The parts of a run or a step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Input,
    Request,
    Context,
    Name,
    Args,
    Output,
    Response,
    Error,
    Panic,
    Omission,
    TraceState,
}

impl Part {
    fn as_str(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Request => "request",
            Self::Context => "context",
            Self::Name => "name",
            Self::Args => "args",
            Self::Output => "output",
            Self::Response => "response",
            Self::Error => "error",
            Self::Panic => "panic",
            Self::Omission => "omissions",
            Self::TraceState => "trace state",
        }
    }
}

/// Where some text is in a run, and how it is treated.
#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub(super) step: Option<&'a Path>,
    pub(super) part: Part,
    /// What it is in its part, such as `body` or `header`, and which one.
    pub(super) what: [&'a str; 2],
    pub(super) side: Side,
    pub(super) rule: Rule,
    /// The command, the job, the route or the path that it belongs to.
    pub(super) topic: &'a str,
}

impl Piece<'_> {
    fn place(&self) -> Name {
        let step = self.step.map_or(["", ""], |path| ["step", path.as_str()]);
        let mut place = String::with_capacity(32);
        for word in step.into_iter().chain([self.part.as_str()]).chain(self.what).filter(|word| !word.is_empty()) {
            place.push_str(if place.is_empty() { "" } else { " " });
            place.push_str(word);
        }
        Cow::Owned(place)
    }
}

/// What became of a piece.
pub(super) enum Outcome {
    Same,
    Replaced(Vec<u8>),
    Withheld(&'static str),
}

pub(super) struct Pass<'a> {
    pub(super) rules: &'a Rules,
    allowance: &'a Allowance<'a>,
    pub(super) shared: Shared,
    /// The indexes of the `random()` steps that are hidden.
    pub(super) draws: Vec<usize>,
    /// The addresses of the pieces that the finding turn read, which saves screening them again.
    suspected: SmallVec<[usize; 8]>,
    redacted: Vec<Redacted>,
    omitted: Vec<Omission>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(rules: &'a Rules, allowance: &'a Allowance<'a>) -> Self {
        let shared = Shared::new(SecretTable::within(rules.limits.secrets, rules.limits.opaque()));
        let (draws, suspected, redacted, omitted) = Default::default();
        Self { rules, allowance, shared, draws, suspected, redacted, omitted }
    }

    pub(super) fn is_finding(&self) -> bool {
        self.shared.turn == Turn::Find
    }

    /// Returns whether there is anything to replace.
    pub(super) fn begin_replacing(&mut self, now: SystemTime) -> bool {
        if self.shared.table.is_empty() {
            return false;
        }
        self.shared.table.draw(now);
        self.suspected.sort_unstable();
        (self.shared.turn, self.shared.unpacked) = (Turn::Replace, 0);
        true
    }

    pub(super) fn finish(mut self) -> (Vec<Omission>, Vec<Redacted>) {
        for (place, stand_in) in self.shared.table.made().into_iter().chain(mem::take(&mut self.shared.made)) {
            if let Some(redacted) = self.redacted.get_mut(place) {
                redacted.made.push(stand_in);
            }
        }
        for (place, stand_in) in self.shared.table.handed() {
            if let Some(redacted) = self.redacted.get_mut(place) {
                redacted.handed.push(stand_in);
            }
        }
        self.redacted.dedup_by(|later, earlier| {
            later.place == earlier.place && {
                earlier.made.append(&mut later.made);
                earlier.handed.append(&mut later.handed);
                true
            }
        });
        (self.omitted, self.redacted)
    }

    /// Has `scrub` read `old` closely, if it is `suspect` or a quick look finds a reason to.
    #[inline]
    pub(super) fn visit(
        &mut self,
        piece: Piece<'_>,
        old: &[u8],
        suspect: bool,
        scrub: impl FnOnce(&mut Scrubber<'_>, Text<'_>),
    ) -> Outcome {
        let address = old.as_ptr().addr();
        let wanted = match self.shared.turn {
            _ if old.is_empty() => false,
            Turn::Find => {
                let is_of_person = || self.rules.topic(piece.topic) == Class::Person;
                let is_wanted = suspect || !piece.rule.is_open() || self.rules.suspect(old, is_of_person);
                is_wanted.then(|| self.suspected.push(address)).is_some()
            }
            Turn::Replace if suspect || !piece.rule.is_open() => true,
            Turn::Replace => {
                let is_json = matches!(old, [b'{', .., b'}'] | [b'[', .., b']']);
                self.suspected.binary_search(&address).is_ok() || self.shared.may_change(old, piece.side, is_json)
            }
        };
        if wanted { self.read(piece, old, scrub) } else { Outcome::Same }
    }

    #[inline(never)]
    fn read(&mut self, piece: Piece<'_>, old: &[u8], scrub: impl FnOnce(&mut Scrubber<'_>, Text<'_>)) -> Outcome {
        let sight = Sight { side: piece.side, place: self.redacted.len() };
        let place = if self.rules.judge.is_some() { piece.place().into_owned() } else { String::new() };
        let mut scrubber = Scrubber::new(self.rules, self.allowance, &mut self.shared, sight, place, piece.topic);
        let (new, trouble) = (scrubber.read(old, scrub), scrubber.trouble);
        if new.is_some() {
            self.redacted.push(Redacted { place: piece.place(), ..Redacted::default() });
        }
        trouble.map(Outcome::Withheld).or(new.map(Outcome::Replaced)).unwrap_or(Outcome::Same)
    }

    /// Whether `walk` replaces or withholds anything.
    pub(super) fn changes(&mut self, walk: impl FnOnce(&mut Self)) -> bool {
        let before = (self.redacted.len(), self.omitted.len());
        walk(self);
        before != (self.redacted.len(), self.omitted.len())
    }

    pub(super) fn omit(&mut self, piece: Piece<'_>, reason: &str) {
        self.omitted.push(Omission { place: piece.place().into_owned().into(), reason: reason.to_owned() });
    }

    /// A stored value, which must still read as its type.
    #[inline]
    pub(super) fn encoded(
        &mut self,
        piece: Piece<'_>,
        value: &mut Value,
        probe: Option<Probe>,
        suspect: bool,
        scrub: impl FnOnce(&mut Scrubber<'_>, Text<'_>),
    ) {
        let reason = match self.visit(piece, value.0.as_bytes(), suspect, scrub) {
            Outcome::Same => return,
            Outcome::Withheld(reason) => Cow::Borrowed(reason),
            Outcome::Replaced(new) => {
                let (new, room) = (Value::from_encoded(new), self.rules.limits.secrets);
                match probe
                    .and_then(|probe| probe.check_within(&new, room)?.err().filter(|_| probe.check(value).is_ok()))
                {
                    None => return *value = new,
                    Some(error) => format!(
                        "its type refuses the stand-in for a secret in it ({error}); store it as another type, or \
                         exempt the field with `Redaction::keep`"
                    )
                    .into(),
                }
            }
        };
        *value = Value::omitted(&reason);
        self.omit(piece, &reason);
    }

    #[inline]
    pub(super) fn string(
        &mut self,
        piece: Piece<'_>,
        string: &mut String,
        suspect: bool,
        scrub: impl FnOnce(&mut Scrubber<'_>, Text<'_>),
    ) {
        // The screen knows a table's rows only by their line breaks as JSON writes them.
        let suspect = suspect || string.contains('\n');
        match self.visit(piece, string.as_bytes(), suspect, scrub) {
            Outcome::Same => {}
            Outcome::Replaced(new) => *string = String::from_utf8_lossy(&new).into_owned(),
            Outcome::Withheld(reason) => {
                WITHHELD.clone_into(string);
                self.omit(piece, reason);
            }
        }
    }
}
