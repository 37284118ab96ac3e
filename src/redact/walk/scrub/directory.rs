//! vCards and calendars, whose lines are `NAME;PARAMETER=x:value` and may be folded (RFC 6350, RFC 5545).

use std::ops::Range;

use super::Scrubber;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Text, run_end, trim};

/// The name that a property or a parameter goes by in the vocabulary, and how many of its parts that covers.
fn usual_name(name: &[u8]) -> (&[u8], usize) {
    match &name.to_ascii_uppercase()[..] {
        b"FN" | b"CN" | b"NICKNAME" | b"CONTACT" | b"SORT-AS" => (b"full_name", 1),
        // A title follows the three names, and the city the three parts of a street.
        b"N" => (b"full_name", 3),
        b"ADR" => (b"street", 3),
        b"LABEL" | b"GEO" => (b"street", 2),
        _ => (name, 0),
    }
}

/// Where the first of `signs` from `start` is that stands outside quotes and after no backslash, or else the end.
fn next_sign(line: &[u8], start: usize, signs: &[u8]) -> usize {
    let mut is_quoted = false;
    let is_sign = |&at: &usize| {
        is_quoted ^= line[at] == b'"';
        !is_quoted && signs.contains(&line[at]) && !line[..at].ends_with(b"\\")
    };
    (start..line.len()).find(is_sign).unwrap_or(line.len())
}

impl Scrubber<'_> {
    pub(super) fn directory(&mut self, mut text: Text<'_>, holder: Rule) {
        let (old, mut start) = (text.old, 0);
        let ends = memchr::memchr2_iter(b'\r', b'\n', old)
            .filter(|&at| !matches!(old.get(at + 1), Some(b' ' | b'\t' | b'\n')));
        for end in ends.chain([old.len()]) {
            let line = trim(old, start..end, |byte| matches!(byte, b'\r' | b'\n'));
            text.part(line).unbroken(|line| self.property(line, holder));
            start = end;
        }
    }

    fn property(&mut self, mut line: Text<'_>, holder: Rule) {
        let old = line.old;
        let colon = next_sign(old, 0, b":");
        if colon == old.len() {
            return self.field(line, b"", holder, Kind::String);
        }
        let mut end = next_sign(old, 0, b";:");
        let name = &old[..end];
        while end < colon {
            let equals = run_end(&old[..colon], end, |byte| byte != b'=');
            let (parameter, start) = (&old[end + 1..equals], colon.min(equals + 1));
            end = next_sign(&old[..colon], start, b";");
            let value = trim(old, start..end, |byte| byte == b'"');
            self.property_part(&mut line, value, usual_name(parameter).0, holder);
        }
        // A group may stand before the name: `item1.TEL`.
        let name = name.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        let (usual, parts) = usual_name(name);
        for _ in 0..parts {
            let start = old.len().min(end + 1);
            end = next_sign(old, start, b";");
            self.property_part(&mut line, start..end, usual, holder);
        }
        self.property_part(&mut line, old.len().min(end + 1)..old.len(), if parts > 0 { b"" } else { name }, holder);
        self.known(line, Kind::Name);
    }

    fn property_part(&mut self, line: &mut Text<'_>, part: Range<usize>, name: &[u8], holder: Rule) {
        if !part.is_empty() {
            self.field(line.part(part), name, self.rules.member(holder, name), Kind::String);
        }
    }
}
