//! Reads one value of a run closely. The same code runs twice: to find the secrets, and then to replace them.
//!
//! A reader for each format takes the value apart, and gives every scalar with its rule to [`Scrubber::field`]. That
//! either hides it as a whole, or searches it as free text, where it may meet another format and go a layer down.

mod bytes;
mod content;
mod directory;
mod document;
mod free_text;
mod headings;
mod html;
mod http;
mod layout;
mod leaf;
mod protobuf;
mod rows;
mod scalar;
mod table;
mod url;
mod xml;

use std::mem;
use std::ops::Range;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_128;

pub(crate) use self::content::Envelope;
pub(crate) use self::document::Dialect;
use self::leaf::Notes;
use crate::redact::allowance::Allowance;
use crate::redact::config::Rules;
use crate::redact::detect::{looks, shapes};
use crate::redact::escapes::MAX_LAYERS;
use crate::redact::rules::class::Class;
use crate::redact::rules::grammar;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::rules::vocabulary::Words;
use crate::redact::stand_in::filler::Chunks;
use crate::redact::stand_in::secret::{Kind, Side, Sight};
use crate::redact::stand_in::table::SecretTable;
use crate::redact::text::{Escapes, Text, range_in, trim};

const TOO_DEEP: &str = "it has more than 16 layers of escapes and embedded documents, so redaction cannot inspect it";
const TOO_REPETITIVE: &str = "it is too repetitive for redaction to search";
const TOO_MANY: &str = "the run has more secrets than redaction has memory for, and one that did not fit may be in \
                        it; raise `Limits::total_bytes`";
const UNSTEADY: &str = "the redaction function gave two verdicts on it";
const NO_ROOM: &str = "it has a secret under escapes, in compressed data or a `select`, where a stand-in does not fit";

/// Which of the two readings this is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Turn {
    #[default]
    Find,
    Replace,
}

/// What the readings of all the values of one run share.
#[derive(Default)]
pub(crate) struct Shared {
    pub(crate) table: SecretTable,
    pub(crate) turn: Turn,
    /// What became of each body and part that the flow was handed, by the hash of its old bytes. If the flow passes
    /// one on, it must be changed alike, though it then has no content type to say how.
    copies: HashMap<u128, Vec<u8>>,
    chunks: Chunks,
    notes: Notes,
    /// How many bytes were unpacked in this turn.
    pub(crate) unpacked: usize,
    /// Encoded data that the flow made and that has stand-ins inside, in base64, with its place.
    pub(crate) made: Vec<(usize, String)>,
    /// The old and the new length of each body that the flow was handed and whose length has changed.
    pub(crate) lengths: HashMap<usize, usize>,
    /// What the `key` of the arguments that were read last says about the value that it looks up.
    pub(crate) asked_for: Option<Class>,
}

impl Shared {
    pub(crate) fn new(table: SecretTable) -> Self {
        Self { table, ..Self::default() }
    }

    /// Whether the replacing turn may change `text`, in which the finding turn found nothing.
    pub(crate) fn may_change(&self, text: &[u8], side: Side, is_json: bool) -> bool {
        !self.lengths.is_empty() && !side.is_in() || self.table.may_be_in(text, side, is_json)
    }
}

/// Changes that do not keep the length, to the text that is being [rewritten](Scrubber::rewritten).
#[derive(Default)]
struct Splices {
    /// The addresses of that text.
    within: Range<usize>,
    list: Vec<(Range<usize>, Vec<u8>)>,
}

pub(crate) struct Scrubber<'a> {
    rules: &'a Rules,
    allowance: &'a Allowance<'a>,
    shared: &'a mut Shared,
    sight: Sight,
    /// The place in words, if the user's function needs it.
    place: String,
    /// The command or the route that the value belongs to.
    topic: &'a str,
    /// The addresses of the whole value, as it is in the run.
    piece: Range<usize>,
    /// Whether that value is a body, of which the flow may give out [copies](Shared::copies).
    is_body: bool,
    layers: usize,
    /// Whether the text in hand is a part of longer free text.
    is_inside_text: bool,
    /// Whether the text in hand has been read as a table, and is now read as free text.
    has_read_table: bool,
    splices: Splices,
    /// The names that another part of this value explains: a GraphQL query's variables, the ids of a form's fields.
    /// A route may explain some too.
    aliases: HashMap<Vec<u8>, Class>,
    /// Why the value must be withheld, if it must.
    pub(crate) trouble: Option<&'static str>,
}

impl<'a> Scrubber<'a> {
    pub(crate) fn new(
        rules: &'a Rules,
        allowance: &'a Allowance<'a>,
        shared: &'a mut Shared,
        sight: Sight,
        place: String,
        topic: &'a str,
    ) -> Self {
        let (piece, splices, aliases) = Default::default();
        Self {
            rules,
            allowance,
            shared,
            sight,
            place,
            topic,
            is_body: false,
            layers: 0,
            is_inside_text: false,
            has_read_table: false,
            piece,
            splices,
            aliases,
            trouble: None,
        }
    }

    fn is_replacing(&self) -> bool {
        self.shared.turn == Turn::Replace
    }

    /// The rule for a whole value, with what its command or its route says: the `name` in `/users` is a person's.
    pub(crate) fn by_topic(&self, rule: Rule) -> Rule {
        match (rule == Rule::Text).then(|| self.rules.topic(self.topic)) {
            Some(Class::Person) => Rule::AboutPerson,
            Some(Class::Thing) => Rule::Thing,
            Some(Class::Session) => Rule::Login,
            _ => rule,
        }
    }

    /// Takes the value for what is sent to a route about logging in, where a `code` is a credential.
    pub(crate) fn expect_credentials(&mut self) {
        self.aliases.insert(b"code".to_vec(), Class::Token);
        if grammar::words(self.topic.as_bytes()).contains("_password_") {
            self.aliases.extend(Words::PASSWORD_FIELDS.all().map(|name| (name.to_vec(), Class::Password)));
        }
    }

    /// [`Self::rewritten`], for a whole value of the run.
    pub(crate) fn read(&mut self, old: &[u8], scrub: impl FnOnce(&mut Self, Text<'_>)) -> Option<Vec<u8>> {
        self.piece = old.as_ptr().addr()..old.as_ptr().addr() + old.len();
        self.rewritten(old, scrub).inspect(|new| {
            if self.is_body {
                self.note_copy(old, new);
            }
        })
    }

    fn is_piece(&self, text: &[u8]) -> bool {
        text.as_ptr().addr() == self.piece.start && text.len() == self.piece.len()
    }

    /// What `scrub` makes of `old`, if it changes anything.
    fn rewritten(&mut self, old: &[u8], scrub: impl FnOnce(&mut Self, Text<'_>)) -> Option<Vec<u8>> {
        let _held = self.allowance.for_reading(old)?;
        let (mut new, start) = (old.to_vec(), old.as_ptr().addr());
        let outer = mem::replace(&mut self.splices, Splices { within: start..start + old.len(), list: Vec::new() });
        scrub(self, Text { old, new: &mut new });
        let mut splices = mem::replace(&mut self.splices, outer).list;
        if !splices.is_empty() {
            splices.sort_by_key(|(range, _)| range.start);
            let (mut spliced, mut done) = (Vec::with_capacity(new.len()), 0);
            for (range, bytes) in splices {
                if let Some(between) = new.get(done..range.start) {
                    [between, &bytes].iter().for_each(|part| spliced.extend_from_slice(part));
                    done = range.end;
                }
            }
            spliced.extend(&new[done..]);
            new = spliced;
        }
        (self.is_replacing() && new != old).then_some(new)
    }

    /// Replaces `text` by `new`, which may have another length unless `text` is under escapes.
    fn put(&mut self, text: Text<'_>, new: Vec<u8>) {
        let (address, within) = (text.old.as_ptr().addr(), &self.splices.within);
        if new.len() == text.old.len() {
            text.new.copy_from_slice(&new);
        } else if within.start <= address && address + text.old.len() <= within.end {
            let start = address - within.start;
            self.splices.list.push((start..start + text.old.len(), new));
        } else {
            self.trouble = Some(NO_ROOM);
        }
    }

    /// What became of `old` when the flow was handed it as a body or a part, if it now gives that out.
    fn copy_of(&self, old: &[u8]) -> Option<Vec<u8>> {
        let may_be_copy = !self.shared.copies.is_empty() && !self.sight.side.is_in() && old.len() >= 8;
        may_be_copy.then(|| self.shared.copies.get(&xxh3_128(old)))?.cloned()
    }

    /// Reads a body or a part with `scrub`, so that copies of it stay equal.
    fn whole(&mut self, text: Text<'_>, rule: Rule, scrub: impl FnOnce(&mut Self, Text<'_>)) {
        if !self.is_replacing() {
            return scrub(self, text);
        }
        let copy = (rule != Rule::Marked).then(|| self.copy_of(text.old)).flatten();
        // A whole value is being rewritten already, and it may be large.
        if copy.is_none() && self.is_piece(text.old) {
            self.is_body = true;
            return scrub(self, text);
        }
        if let Some(new) = copy.or_else(|| self.rewritten(text.old, scrub)) {
            self.note_copy(text.old, &new);
            self.put(text, new);
        }
    }

    fn note_copy(&mut self, old: &[u8], new: &[u8]) {
        if self.sight.side.is_in() && self.trouble.is_none() {
            self.shared.copies.insert(xxh3_128(old), new.to_vec());
        }
    }

    fn exempt(&mut self, text: &[u8], despite: Reason) {
        if !self.is_replacing() {
            self.shared.table.exempt(&Escapes::strip(text), despite);
        }
    }

    /// Goes one layer down, unless that is too deep.
    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        if self.layers == MAX_LAYERS {
            self.trouble = Some(TOO_DEEP);
        } else if self.trouble != Some(TOO_DEEP) {
            self.layers += 1;
            read(self);
            self.layers -= 1;
        }
    }

    /// Goes down into a document, whose values are texts of their own.
    fn inner_document(&mut self, read: impl FnOnce(&mut Self)) {
        let was_inside_text = mem::replace(&mut self.is_inside_text, false);
        self.deeper(read);
        self.is_inside_text = was_inside_text;
    }

    /// Text that is secret as a whole.
    fn secret(&mut self, mut text: Text<'_>, sort: Sort, reason: Reason) {
        if let Some(escapes) = Escapes::outermost(text.old) {
            return self.deeper(|this| text.unescaped(escapes, |text| this.secret(text, sort, reason)));
        }
        let text = text.part(trim(text.old, 0..text.old.len(), |byte| byte.is_ascii_whitespace()));
        let is_setting =
            matches!(text.old, b"true" | b"false" | b"null") && !matches!(sort, Sort::Password | Sort::Marked);
        if text.old.is_empty() || is_setting || looks::is_timestamp(text.old) {
            return;
        }
        if self.is_replacing() {
            let known = self.shared.table.number(text.old).filter(|_| sort != Sort::Echo);
            let is_unforeseen = known.is_none() && sort != Sort::Echo;
            if is_unforeseen && !self.shared.table.overflow.is_empty() {
                return self.out_of_room();
            }
            if is_unforeseen && self.rules.judge.is_some() {
                return self.trouble = Some(UNSTEADY);
            }
            match known.or_else(|| self.shared.table.draw_late(text.old, self.sight.side)) {
                Some(number) => self.replace(number, text),
                None => self.out_of_room(),
            }
        } else {
            let is_new = self.shared.table.add(text.old, sort, reason, self.sight.side);
            if sort <= Sort::Marked && shapes::is_email(text.old) {
                self.shared.table.add(text.old, Sort::Email, reason, self.sight.side);
            }
            // The password in a secret URL or sentence may turn up alone.
            let may_hold_more = is_new && reason == Reason::Name && sort <= Sort::Marked && self.layers < 4;
            if may_hold_more && memchr::memchr2(b':', b' ', text.old).is_some() {
                self.deeper(|this| this.text(text, Kind::String));
            }
        }
    }

    fn out_of_room(&mut self) {
        self.trouble.get_or_insert(TOO_MANY);
    }

    fn replace(&mut self, number: usize, text: Text<'_>) {
        self.shared.table.write(number, text);
        self.shared.table.saw(number, self.sight, false);
    }

    /// Replaces the secrets that were found anywhere in the run.
    #[inline]
    fn known(&mut self, text: Text<'_>, kind: Kind) {
        if !self.is_replacing() || self.trouble == Some(TOO_MANY) {
            return;
        }
        if self.shared.table.overflow.may_be_in(text.old) {
            self.out_of_room();
        } else if self.shared.table.replace_known(text, kind, self.sight).is_err() {
            self.trouble = Some(TOO_REPETITIVE);
        }
    }

    fn known_in_any_spelling(&mut self, mut text: Text<'_>, kind: Kind) {
        if let Some(escapes) = self.is_replacing().then(|| Escapes::outermost(text.old)).flatten() {
            self.deeper(|this| text.all().unescaped(escapes, |text| this.known_in_any_spelling(text, kind)));
        }
        self.known(text, kind);
    }
}

/// `part` of `text`, given as a slice of its old bytes.
fn slice<'a>(text: &'a mut Text<'_>, part: &[u8]) -> Text<'a> {
    text.part(range_in(text.old, part).unwrap_or_default())
}
