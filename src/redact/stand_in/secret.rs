//! One secret, and which of its occurrences are replaced.
//!
//! Text that equals a secret may be a coincidence, the more so the shorter and the plainer it is. Replacing too little
//! leaks, and replacing too much changes what the flow is handed. [`Secret::admits`] draws that line.

use smallvec::SmallVec;

use super::derived::Encoding;
use crate::redact::detect::looks;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Reach;
use crate::redact::rules::vocabulary::{Entry, Words};
use crate::redact::text::run_end;

/// Which way a value crosses the edge of the flow, and its rank among the run's events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// The flow is handed it, so on replay it gets the stand-in.
    In(u32),
    /// The flow gives it out, so a replay compares it.
    Out(u32),
    /// A replay never sees it.
    Aside,
}

impl Side {
    pub(crate) fn is_in(self) -> bool {
        matches!(self, Self::In(_))
    }
}

/// Where a value is in a run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sight {
    pub(crate) side: Side,
    /// The index of its place among those that are redacted.
    pub(crate) place: usize,
}

/// What a piece of text is in the value that holds it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    String,
    Number,
    /// Part of the program or the schema: a key, an enum's label, the name of a step, the text of a query.
    Name,
    /// A segment of a path that no route explains, which may be a name or a value.
    Segment,
    /// What has no text to hide as a whole.
    Bytes,
}

/// Text that equals a secret, but for its case.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence<'a> {
    pub(crate) text: &'a [u8],
    pub(crate) kind: Kind,
    pub(crate) side: Side,
    /// Whether it is a value of its own, and not inside longer text.
    pub(crate) is_whole: bool,
    pub(crate) before: &'a [u8],
    pub(crate) after: &'a [u8],
}

impl Occurrence<'_> {
    /// Whether a name is plainly meant as the common word that it also is: `we will`, `3 May`, `Mark as read`.
    fn is_common_word(self) -> bool {
        let (before, after) = (self.before.strip_suffix(b" "), self.after.strip_prefix(b" "));
        let next = after.map_or(&[][..], |after| &after[..run_end(after, 0, |byte| byte.is_ascii_alphanumeric())]);
        let is_digit = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_digit);
        let starts_sentence = matches!(self.before.trim_ascii_end(), [] | [.., b'.' | b'!' | b'?' | b'>']);
        match self.text {
            _ if before.is_none() && after.is_none() => false,
            [b'a'..=b'z', ..] => before.is_some() && after.is_some() && Words::WORD_NAMES.has(self.text),
            _ if is_digit(before.and_then(<[u8]>::last)) || is_digit(next.first()) => Words::NUMBERED.has(self.text),
            _ => starts_sentence && Words::AFTER_VERB.has(next) && Words::WORD_NAMES.has(self.text),
        }
    }
}

/// A list of people has thousands of secrets, and nearly all are this short.
pub(crate) type Held = SmallVec<[u8; 32]>;

#[derive(Debug)]
pub(crate) struct Secret {
    /// As it was first spelled.
    pub(crate) text: Held,
    /// Empty while it is not drawn, and for good if the secret is exempt.
    pub(crate) stand_in: Held,
    pub(crate) sort: Sort,
    pub(super) reach: Reach,
    pub(super) reason: Reason,
    /// The side on which a rule first found it.
    pub(crate) found: Side,
    pub(crate) is_credential: bool,
    pub(super) is_marked: bool,
    /// Whether a flow may well give out the same text without having been handed it.
    pub(super) is_commonplace: bool,
    /// Whether the flow was handed the same word in another case, which stayed.
    pub(super) is_ordinary: bool,
    /// Whether it stays though it was found.
    pub(super) is_spared: bool,
    /// The secret that it is an encoding of.
    pub(super) origin: Option<(usize, Encoding)>,
    /// The secrets that its stand-in is built from.
    pub(super) parts: SmallVec<[usize; 2]>,
    /// Unset once it is known that no other secret follows from it but its encodings.
    pub(super) may_have_parts: bool,
    /// The rank of the first event that handed it to the flow.
    pub(super) handed: Option<u32>,
    /// A place where the flow was handed it.
    pub(super) handed_at: Option<usize>,
    /// The rank and the place of the first event in which the flow gave it out.
    pub(super) given: Option<(u32, usize)>,
    /// A place where the flow gave out equal text that may be a coincidence.
    pub(super) doubted: Option<usize>,
}

impl Secret {
    pub(super) fn new(text: &[u8], found: Side) -> Self {
        Self {
            text: Held::from_slice(text),
            stand_in: Held::new(),
            sort: Sort::Other,
            reach: Reach::Here,
            reason: Reason::Unlisted,
            found,
            is_credential: false,
            is_marked: false,
            is_commonplace: looks::is_plain_words(text),
            is_ordinary: false,
            is_spared: false,
            origin: None,
            parts: SmallVec::new(),
            may_have_parts: true,
            handed: None,
            handed_at: None,
            given: None,
            doubted: None,
        }
    }

    /// Whether it is a password that a sentence would give away: `eecfvxmg is not correct`.
    pub(super) fn is_plain_password(&self) -> bool {
        self.is_credential && self.reach > Reach::Here && looks::is_plain_words(&self.text)
    }

    /// Whether `found` is replaced.
    pub(super) fn admits(&self, found: Occurrence<'_>) -> bool {
        let Occurrence { text, kind, side, is_whole, .. } = found;
        let (is_name, is_same) = (self.sort == Sort::Name, text == &self.text[..]);
        // A name may first have been found in lower case, as a login. `Ada` and `LOVELACE` are that name all the same.
        let is_written_as_name = || match text {
            [b'A'..=b'Z', b'a'..=b'z', ..] => true,
            [b'A'..=b'Z', _, _, _, ..] => kind == Kind::String && !Words::WORD_NAMES.has(text),
            _ => false,
        };
        let is_exact = is_same || is_name && is_written_as_name();
        let needed = match kind {
            _ if is_name && !(is_exact && text[0].is_ascii_lowercase()) && found.is_common_word() => return false,
            // `Customer A` is no reason to rewrite `/customers`.
            _ if is_name && !is_same && text[0].is_ascii_lowercase() && Entry::of(&[text]).is_known() => return false,
            Kind::Number if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) => return false,
            // The last four digits of a card are text. An equal number is an amount or a year.
            Kind::Number if text.len() < 6 && self.reach == Reach::Word && !self.is_marked => return false,
            Kind::Number if !is_whole => Reach::Anywhere,
            Kind::Number if !side.is_in() => Reach::Echoed,
            Kind::Segment if is_whole && (self.is_marked || !side.is_in() && self.reach >= Reach::Whole) => {
                Reach::Whole
            }
            Kind::Name | Kind::Segment if looks::is_wordlike(text) => {
                let mut beside = [found.before.last(), found.after.first()].into_iter().flatten();
                let is_in_word = beside.any(|&byte| byte.is_ascii_alphabetic() || byte == b'_' && kind == Kind::Name);
                let is_surely_a_name = !is_in_word && (is_exact || text.len() >= Reach::LONG && !self.is_credential);
                return is_name && self.reach >= Reach::Word && is_surely_a_name && !Entry::of(&[text]).is_known();
            }
            Kind::Name | Kind::Segment if self.is_plain_password() && !is_whole => return false,
            Kind::Name | Kind::Segment => Reach::Word,
            // The whole text is hidden instead.
            Kind::String if !is_whole && self.is_plain_password() => return false,
            // `Mark` is a name, and `mark` mostly a word.
            _ if is_name && !is_exact && text.len() < Reach::LONG => return !side.is_in() && !self.is_ordinary,
            _ if !is_whole && text.len() < 4 && !is_name && !self.is_marked => return false,
            _ if !side.is_in() => Reach::EchoedText,
            _ if is_whole => Reach::Whole,
            _ => Reach::Word,
        };
        self.reach >= needed
    }

    /// Whether `found` may be a constant of the flow, which a replay then gives in place of the stand-in.
    pub(super) fn is_doubtful(&self, found: Occurrence<'_>) -> bool {
        match self.sort {
            Sort::Name => {
                self.is_commonplace
                    && (!found.is_whole && found.text.len() < Reach::LONG || found.text != &self.text[..])
            }
            _ => self.is_commonplace || self.reach < Reach::Word || found.text.len() < 6 && self.is_marked,
        }
    }
}
