//! The quick look that most values never get past. It allocates nothing.
//!
//! It reads JSON as plain text, and stops only at [signs](super::signs). It may suspect a clean value, but never clears
//! one in which the default rules or the user's names would find a secret. A property test holds it to that.

use std::ops::Range;

use super::links::Link;
use super::signs::{self, STRETCH, Signs};
use super::{cards, code, encoded, pairs, personal, shapes};
use crate::fault::row_detail::is_row_detail;
use crate::redact::escapes::Escapes;
use crate::redact::formats::table;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::text::{BOM, run_end};

/// Whether `text` may hold a secret. `is_of_person` says whether a `name` at its top would be a person's.
pub(crate) fn suspects(text: &[u8], names: &Names, is_of_person: impl FnOnce() -> bool) -> bool {
    let mut screen = Screen { text, names, hints: 0, has_list: false, reads_labels: false };
    if screen.finds_sign() {
        return true;
    }
    if screen.has_list && code::may_have_placeholder(text) {
        return true;
    }
    let hints = screen.hints;
    let saw = |class: Class| hints >> class as u64 & 1 == 1;
    if saw(Class::Name) && (saw(Class::Person) || saw(Class::Party) || saw(Class::NamePart) || is_of_person()) {
        return true;
    }
    if saw(Class::Person) && (saw(Class::NamePart) || saw(Class::Value) || saw(Class::Wrapper)) {
        return true;
    }
    if saw(Class::Party) && saw(Class::NamePart) {
        return true;
    }
    // Only text that has a `value` pays for a look at what its `name` and its `type` say.
    screen.reads_labels = true;
    saw(Class::Value)
        && (saw(Class::Name) || saw(Class::Tag) || saw(Class::Path))
        && memchr::memchr2_iter(b':', b'=', text).any(|at| screen.is_suspect_separator(at))
}

struct Screen<'a> {
    text: &'a [u8],
    names: &'a Names,
    /// A bit for each quiet class of the names so far.
    hints: u64,
    has_list: bool,
    reads_labels: bool,
}

impl Screen<'_> {
    #[inline]
    fn finds_sign(&mut self) -> bool {
        let text = self.text;
        if text.len() >= encoded::START {
            return self.finds_sign_in_blocks() || encoded::may_have_long_run(text);
        }
        // Most keys, numbers and header values are this short, and filling a block would take longer than a look at
        // each byte.
        let (signs, digits) = signs::count(text);
        signs > 0 && (0..text.len()).any(|at| signs::may_be_sign(text[at]) && self.is_suspect_sign(at))
            || digits >= cards::SHORTEST && cards::any_in(text)
    }

    fn finds_sign_in_blocks(&mut self) -> bool {
        let (text, mut signs) = (self.text, Signs::new());
        (0..text.len()).step_by(STRETCH).any(|start| {
            signs.read(text, start);
            // A number or a word that has become long here may have begun before, and goes on.
            let around = || start.saturating_sub(32)..text.len().min(start + STRETCH + 32);
            signs.keys().any(|offset| self.is_suspect_separator(start + offset))
                || signs.any_other(|offset| self.is_suspect_sign(start + offset))
                || signs.has_long_number && cards::any_in(&text[around()])
                || signs.has_long_word && self.has_encoded_text(around())
        })
    }

    #[inline]
    fn is_suspect_sign(&mut self, at: usize) -> bool {
        let text = self.text;
        match text[at] {
            b':' => self.is_suspect_separator(at),
            b'-' => shapes::has_prefix_at(text, at) || personal::american_number_at(text, at).is_some(),
            b'I' if personal::says_ip(text, at) => true,
            b'A'..=b'Z' | b'_' | b'$' => shapes::has_prefix_at(text, at),
            _ => self.is_suspect(at),
        }
    }

    #[inline(always)]
    fn is_suspect_separator(&mut self, at: usize) -> bool {
        match self.short_key(at) {
            Some(class) => self.is_suspect_name(class, at),
            None => self.is_suspect(at),
        }
    }

    /// Whether a string that begins in this part of the text is the base64 of some text.
    #[inline(never)]
    fn has_encoded_text(&self, part: Range<usize>) -> bool {
        memchr::memchr_iter(b'"', &self.text[part.clone()]).map(|offset| part.start + offset).any(|quote| {
            !matches!(self.text[..quote], [.., b'{' | b',']) && encoded::starts_as_text(&self.text[quote + 1..])
        })
    }

    /// Whether the line break at `at` ends a table's row that names a secret.
    fn ends_row_of_names(&self, at: usize) -> bool {
        let (mut start, mut letters) = (at, 0);
        loop {
            match self.text[..start] {
                [.., b'\\', b'"'] => start -= 2,
                [] | [.., b'"'] | [.., b'\\', b'n' | b'r'] => break,
                [.., b'\\', b't'] => (start, letters) = (start - 2, 0),
                [.., b',' | b';' | b'|'] => (start, letters) = (start - 1, 0),
                [.., byte] if table::is_in_row_of_names(byte) && letters <= table::MAX_NAME + BOM.len() => {
                    (start, letters) = (start - 1, letters + usize::from(byte != b' '));
                }
                _ => return false,
            }
        }
        let row = self.text[start..at].strip_prefix(BOM).unwrap_or(&self.text[start..at]);
        // The `t` of a tab must not join the next name.
        let mut cells = row.split(|byte| matches!(byte, b',' | b';' | b'|' | b'\\'));
        let is_secret = |name| self.names.is_private(name);
        cells.clone().nth(1).is_some()
            && cells.any(|cell| is_secret(cell) || cell.strip_prefix(b"t").is_some_and(is_secret))
    }

    /// Settles the commonest sign, the colon after a JSON key of under 16 bytes, with no loop over the key.
    #[inline(always)]
    fn short_key(&self, at: usize) -> Option<Class> {
        const ONES: u128 = u128::MAX / 255;
        let [before @ .., b'"'] = &self.text[..at] else { return None };
        // The nearest byte is the lowest, so the lowest bit of `quotes` is exact.
        let window = match before.last_chunk() {
            Some(window) => u128::from_be_bytes(*window),
            None => before.iter().fold(0, |window, &byte| window << 8 | u128::from(byte)),
        };
        let others = window ^ (ONES * u128::from(b'"'));
        let quotes = others.wrapping_sub(ONES) & !others & (ONES << 7);
        let name = || &self.text[at - 1 - quotes.trailing_zeros() as usize / 8..at - 1];
        (quotes != 0).then(|| self.names.class_of_packed(window & (quotes ^ (quotes - 1)), name))
    }

    /// Judges the name before the `:` or `=` at `at`.
    #[inline(always)]
    fn is_suspect_name(&mut self, class: Class, at: usize) -> bool {
        self.hints |= 1 << class as u64;
        !class.is_quiet() || class.is_hint() && self.is_suspect_hint(class, at)
    }

    #[inline(never)]
    fn is_suspect_hint(&self, class: Class, at: usize) -> bool {
        match (class, self.value_after(at)) {
            (Class::Person | Class::Party, [b'[', ..] | [b'"', b'[', ..]) => true,
            (Class::Person | Class::Party, [b'"' | b'\'' | b'`', value @ ..] | value) => {
                let value = past_blanks(value);
                let number = &value[..run_end(value, 0, |byte| byte.is_ascii_digit() || matches!(byte, b' ' | b'-'))];
                value.first().is_some_and(|&first| personal::starts_name(first))
                    || class == Class::Party && personal::is_bare_phone(number.trim_ascii())
            }
            (Class::Number, [b'"', value @ ..] | value) => {
                let value = past_blanks(value);
                cards::is_shaped(
                    value[..run_end(value, 0, |byte| byte.is_ascii_digit() || cards::is_gap(byte))].trim_ascii(),
                )
            }
            (Class::Account | Class::Email, [b'[', ..] | [b'"', b'[', ..]) => true,
            (Class::Account, [b'"', value @ ..] | value) => personal::starts_as_iban(past_blanks(value)),
            (Class::Email, [b'"', value @ ..] | value) => past_blanks(value)
                .iter()
                .take(personal::MAX_EMAIL)
                .take_while(|&&byte| byte != b'"')
                .any(|byte| b".@".contains(byte)),
            (Class::Tag, [b'"', value @ ..]) if value.starts_with(pairs::CODE_GRANT) => true,
            // A row under a list of columns, and an answer beside its field.
            (Class::Value, [b'[', next, ..]) => !matches!(next, b'{' | b']'),
            (Class::Tag, [b'{' | b'[', ..]) => true,
            (Class::Name, _) if self.text[..at].ends_with(b"Name") => true,
            _ if !self.reads_labels => false,
            (Class::Name | Class::Tag | Class::Path, [b'"', label @ ..]) => self.is_label(label),
            (Class::Name | Class::Tag | Class::Path, [b'{' | b'[' | b'0'..=b'9', ..]) => false,
            (Class::Name | Class::Tag | Class::Path, value) => !value.starts_with(b"null"),
            _ => false,
        }
    }

    /// What follows the sign at `at`.
    fn value_after(&self, at: usize) -> &[u8] {
        past_blanks(&self.text[at + 1..])
    }

    /// Whether the string whose content `text` starts with names a secret.
    fn is_label(&self, text: &[u8]) -> bool {
        let window = &text[..text.len().min(160)];
        let word = run_end(window, 0, |byte| byte.is_ascii_lowercase());
        if window.get(word) == Some(&b'"') {
            return self.names.is_private(&window[..word]);
        }
        let (label, rest) = window.split_at(run_end(window, 0, |byte| !matches!(byte, b'"' | b'\\')));
        // The name may be what follows a tab or a line break.
        matches!(rest, [b'\\', b't' | b'n' | b'r', ..]) || self.names.class_of_label(label).is_some()
    }

    #[inline(never)]
    fn is_suspect(&mut self, at: usize) -> bool {
        let (text, before) = (self.text, self.text[..at].last().copied().unwrap_or(b'"'));
        self.has_list |= text[at] == b'[';
        match text[at..] {
            [b'@', ..] => at > 0 && before != b' ',
            [b'%', ..] => Escapes::Percent.read(&text[at..]).is_some(),
            [b'&', ..] => Escapes::Entity.read(&text[at..]).is_some(),
            [b'\\', b'n' | b'r', ..] if self.ends_row_of_names(at) => true,
            [b'\\', next, ..] => matches!(next, b'u' | b'/' | b'\'') || before == b'\\',
            [b'+', ..] => personal::phone_at(text, at).is_some(),
            // Markup in a string.
            [b'<', ..] => matches!(before, b'"' | b'='),
            // The end of a literal in SQL, unlike an apostrophe.
            [b'\'', ..] => !before.is_ascii_alphanumeric() || !text.get(at + 1).is_some_and(u8::is_ascii_alphabetic),
            // A form's `user[name]`, or a list that may be a name and a value.
            [b'[', next, ..] if next.is_ascii_alphabetic() => before.is_ascii_alphanumeric(),
            [b'[', ..] => match self.value_after(at) {
                // The rows of a table.
                [b'[', ..] => true,
                [b'"', label @ ..] => !matches!(label, [] | [b'0'..=b'9', ..]) && self.is_label(label),
                _ => false,
            },
            [b':', b'0'..=b'9', ..] if matches!(text[..at], [.., b'T' | b':' | b' ', b'0'..=b'9', b'0'..=b'9']) => {
                false
            }
            [b':', b'/', b'/', ..] => Link::Any.tokens_at(text, at).next().is_some(),
            [b':', b' ', b'S', ..] if is_row_detail(text, at) => true,
            [sign @ (b':' | b'='), ..] => pairs::name_before(text, at).is_none_or(|range| {
                let name = &text[range.clone()];
                // It may be only the end of a name, as in a form's `First+Name` and `card.number`.
                let is_partial = matches!((&text[..range.start], sign), ([.., b'\\'], _) | ([.., b'+' | b'.'], b'='));
                is_partial || sign == b'=' && pairs::is_oauth(name) || self.is_suspect_name(self.names.class(name), at)
            }),
            _ => false,
        }
    }
}

/// `text` past white space, which the close reading trims, and past the backslashes of JSON in a string.
fn past_blanks(mut text: &[u8]) -> &[u8] {
    while let [b'\\', b'n' | b'r' | b't' | b'f', tail @ ..] | [b'\\' | ..=b' ', tail @ ..] = text {
        text = tail;
    }
    text
}
