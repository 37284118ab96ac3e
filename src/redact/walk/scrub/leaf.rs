//! The keys and scalars of a JSON document, and the notes that save laying it out twice.
//!
//! Most leaves are clean, and the finding turn passes over them after one screening. It notes the others, each with
//! its rule. The replacing turn then reads only those, unless a secret that was found elsewhere stands between them.

use std::ops::Range;

use foldhash::HashMap;

use super::Scrubber;
use crate::redact::detect::{encoded, looks};
use crate::redact::rules::class::Class;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, range_in, runs};

/// The leaves that one run may have notes for, which take 64 KiB. A document past that is laid out again.
const MAX_NOTES: usize = 2048;
const _: () = assert!(size_of::<Leaf>() <= 32);

/// What a scalar goes by.
#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub(super) name: &'a [u8],
    pub(super) rule: Rule,
    /// The key with which a `Value` says what sort of thing this is, such as `$base64`.
    pub(super) tag: &'a [u8],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Key,
    Number,
    /// A string that has a key.
    Member,
    /// Any other string.
    Item,
}

/// A leaf that may hold a secret, by its places in the document.
pub(super) struct Leaf {
    text: Range<u32>,
    /// `None` for the name of the document itself.
    name: Option<Range<u32>>,
    rule: Rule,
    role: Role,
}

/// What the finding turn leaves for the replacing turn.
#[derive(Default)]
pub(super) struct Notes {
    /// By the addresses of each document's bytes. Two values may share their bytes and have other rules, so a document
    /// that is read twice has `None`.
    documents: HashMap<Range<usize>, Option<Noted>>,
    count: usize,
}

/// The leaves of a document, and what its `key` asks for.
type Noted = (Box<[Leaf]>, Option<Class>);

impl Scrubber<'_> {
    /// An empty list, if `document` is worth notes. Only a whole piece of the run has the same address in both turns.
    pub(super) fn begin_notes(&mut self, document: &[u8]) -> Option<Vec<Leaf>> {
        let is_worth_it = document.len() >= 512 && !self.is_replacing() && self.is_piece(document);
        (is_worth_it && self.shared.notes.documents.insert(self.piece.clone(), None).is_none()).then(Vec::new)
    }

    pub(super) fn keep_notes(&mut self, leaves: Option<Vec<Leaf>>) {
        // Aliases come from the layout, and a document inside a leaf may need them.
        if let Some(leaves) = leaves.filter(|_| self.aliases.is_empty()) {
            self.shared.notes.count += leaves.len() + 2;
            if self.shared.notes.count <= MAX_NOTES {
                self.shared.notes.documents.insert(self.piece.clone(), Some((leaves.into(), self.shared.asked_for)));
            }
        }
    }

    /// Replaces the secrets in `document` by its notes, and says whether those were enough.
    pub(super) fn replace_by_notes(&mut self, document: &mut Text<'_>, name: &[u8]) -> bool {
        let old = document.old;
        let is_noted = self.is_replacing() && self.is_piece(old);
        let notes = is_noted.then(|| self.shared.notes.documents.remove(&self.piece)?).flatten();
        let Some((leaves, asked_for)) = notes else { return false };
        let widen = |range: &Range<u32>| range.start as usize..range.end as usize;
        let mut done = 0;
        let places = leaves.iter().map(|leaf| widen(&leaf.text)).chain([Range { start: old.len(), end: 0 }]);
        let mut between = places.map(|place| &old[std::mem::replace(&mut done, place.end)..place.start]);
        if between.any(|clean| self.shared.may_change(clean, self.sight.side, true)) {
            return false;
        }
        for leaf in leaves {
            let member = Member { name: leaf.name.map_or(name, |name| &old[widen(&name)]), rule: leaf.rule, tag: b"" };
            self.leaf(document.part(widen(&leaf.text)), member, leaf.role);
        }
        self.shared.asked_for = asked_for;
        true
    }

    /// Reads the leaf at `place` and notes it, unless there is nothing to find in it.
    #[inline]
    pub(super) fn visit(
        &mut self,
        document: &mut Text<'_>,
        place: Range<usize>,
        member: Member<'_>,
        role: Role,
        is_cleared: bool,
        notes: &mut Option<Vec<Leaf>>,
    ) {
        let old = &document.old[place.clone()];
        if !self.is_replacing()
            && member.rule.is_searched()
            && member.tag.is_empty()
            && (is_cleared || self.is_clean(old, role))
        {
            return;
        }
        // Stored bytes are rare, and notes have no room for a tag.
        notes.take_if(|leaves| !member.tag.is_empty() || self.shared.notes.count + leaves.len() >= MAX_NOTES);
        if let Some(leaves) = notes {
            let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
            let name = if member.name.is_empty() { Some(0..0) } else { range_in(document.old, member.name) };
            leaves.push(Leaf { text: narrow(place.clone()), name: name.map(narrow), rule: member.rule, role });
        }
        self.leaf(document.part(place), member, role);
    }

    /// Whether all the leaves of an object are [clean](Self::is_clean), which takes a fraction of asking about each.
    pub(super) fn is_clean_row(&self, object: &[u8]) -> bool {
        !self.is_replacing()
            && object.len() >= 64
            && !self.rules.suspect(object, || false)
            && memchr::memchr(b'\\', object).is_none()
    }

    #[inline]
    fn is_clean(&self, leaf: &[u8], role: Role) -> bool {
        match role {
            Role::Key if self.is_spelled_as_field(leaf) => true,
            Role::Member if encoded::starts_as_text(leaf) => false,
            _ => !self.rules.suspect(leaf, || false) && !leaf.contains(&b'\\'),
        }
    }

    /// Nothing that the rules hide is spelled as most fields are. The shortest key that could be is `sk_live_abcdef`.
    #[inline]
    fn is_spelled_as_field(&self, key: &[u8]) -> bool {
        key.len() < 14 && self.rules.patterns.is_empty() && key.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_'))
    }

    fn leaf(&mut self, text: Text<'_>, Member { name, rule, tag }: Member<'_>, role: Role) {
        match (role, tag) {
            (Role::Key, _) => text.unescaped(Escapes::Backslash, |key| self.key(key, rule)),
            (Role::Number, _) => self.field(text, name, rule, Kind::Number),
            (_, b"$float") => {}
            (_, b"$base64") => self.stored_bytes(text, name, rule),
            (_, b"$utf8") => text.unescaped(Escapes::Backslash, |bytes| self.bytes(bytes, name, rule)),
            (_, b"$omitted") => text.unescaped(Escapes::Backslash, |why| self.text(why, Kind::String)),
            _ => text.unescaped(Escapes::Backslash, |mut string| {
                if role == Role::Member && tag.is_empty() && rule.is_searched() {
                    self.encoded_text(string.all());
                }
                self.field(string, name, rule, Kind::String);
            }),
        }
    }

    /// A map's keys cannot be told from a struct's, except that no field has a name like a token.
    pub(super) fn key(&mut self, key: Text<'_>, holder: Rule) {
        let is_token = || {
            let numbers = runs(key.old, |byte| byte.is_ascii_digit());
            looks::is_opaque(key.old) && numbers.map(|number| number.len() + 1).sum::<usize>() > 4
        };
        match holder {
            // It is also too short for a secret from elsewhere.
            _ if key.old.len() < 8 && self.is_spelled_as_field(key.old) => {}
            Rule::Unlisted if is_token() => self.secret(key, Sort::Other, Reason::Unlisted),
            Rule::Secret | Rule::Marked | Rule::Session | Rule::Returned if is_token() => {
                self.secret(key, Sort::Credential, Reason::Name)
            }
            Rule::Opaque | Rule::Token if is_token() && looks::is_random(key.old) => {
                self.secret(key, Sort::Credential, Reason::Name)
            }
            Rule::Exempt => self.known_in_any_spelling(key, Kind::Name),
            _ => self.text(key, Kind::Name),
        }
    }
}
