//! The quick look that most values never get past. It allocates nothing.
//!
//! It reads JSON as plain text, and stops only at *signs*: the few bytes of which every secret, or the text before it,
//! has one. It may suspect a clean value, but never clears one in which the default rules or the user's names would
//! find a secret. A property test holds it to that.

use super::links::Link;
use super::{cards, code, encoded, pairs, personal, shapes};
use crate::fault::row_detail::is_row_detail;
use crate::redact::escapes::Escapes;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::text::run_end;

const BLOCK: usize = 64;

/// Whether `text` may hold a secret. `is_of_person` says whether a `name` at its top would be a person's.
pub(crate) fn suspects(text: &[u8], names: &Names, is_of_person: impl FnOnce() -> bool) -> bool {
    let mut screen = Screen { text, names, hints: 0, has_list: false, reads_labels: false };
    if screen.finds_sign() || cards::any_in(text) || encoded::may_have_long_run(text) {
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
    // Only text that has a `value` pays for a look at what its `name` and its `type` say.
    screen.reads_labels = true;
    saw(Class::Value)
        && (saw(Class::Name) || saw(Class::Tag) || saw(Class::Path))
        && memchr::memchr2_iter(b':', b'=', text).any(|at| screen.is_suspect_separator(at))
}

/// Testing four bytes with one mask is cheaper than leaving out `C`, `H` and `S`, which are no signs.
const fn is_sign(byte: u8) -> bool {
    (byte & 0xfc == b'$') // $ % & '
        | (byte & 0xfc == b'@') // @ A B C
        | (byte & 0xfc == b'H') // H I J K
        | (byte & 0xf3 == b'S') // S W [ _
        | (byte & 0xfe == b'<') // < =
        | (byte == b':')
        | (byte == b'+')
        | (byte == b'-')
        | (byte == b'\\')
}

static SIGNS: [bool; 256] = {
    let (mut signs, mut byte) = ([false; 256], 0);
    while byte < 256 {
        signs[byte] = is_sign(byte as u8);
        assert!(signs[byte] || !shapes::is_anchor(byte as u8));
        byte += 1;
    }
    signs
};

/// A bit for each sign in `block`. Written so that the compiler compares many bytes at once.
#[inline(never)]
fn signs(block: &[u8; BLOCK]) -> u64 {
    let mut flags = [0; BLOCK];
    for (flag, &byte) in flags.iter_mut().zip(block) {
        *flag = u8::from(is_sign(byte));
    }
    let gather = |flags: &[u8; 8]| u64::from_le_bytes(*flags).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().rev().fold(0, |signs, flags| signs << 8 | gather(flags))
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
    fn finds_sign(&mut self) -> bool {
        let text = self.text;
        let (blocks, rest) = text.as_chunks();
        let last = match text.last_chunk() {
            Some(last) if rest.len() > BLOCK / 4 => signs(last) >> (BLOCK - rest.len()),
            _ => rest.iter().rev().fold(0, |signs, &byte| signs * 2 + u64::from(SIGNS[usize::from(byte)])),
        };
        for index in 0..=blocks.len() {
            let mut signs = blocks.get(index).map_or(last, signs);
            while signs != 0 {
                let at = index * BLOCK + signs.trailing_zeros() as usize;
                let suspect = match text[at] {
                    b':' => self.is_suspect_separator(at) || self.is_before_encoded_text(at),
                    b'-' => shapes::has_prefix_at(text, at) || personal::american_number_at(text, at).is_some(),
                    b'I' if personal::says_ip(text, at) => true,
                    b'A'..=b'Z' | b'_' | b'$' => shapes::has_prefix_at(text, at),
                    _ => self.is_suspect(at),
                };
                if suspect {
                    return true;
                }
                signs &= signs - 1;
            }
        }
        false
    }

    #[inline]
    fn is_suspect_separator(&mut self, at: usize) -> bool {
        match self.short_key(at) {
            Some(class) => self.is_suspect_name(class, at),
            None => self.is_suspect(at),
        }
    }

    #[inline]
    fn is_before_encoded_text(&self, colon: usize) -> bool {
        matches!(self.value_after(colon), [b'"', value @ ..] if encoded::starts_as_text(value))
    }

    /// Whether the line break at `at` is the first of its string, and ends a table's row that names a secret.
    fn ends_row_of_names(&self, at: usize) -> bool {
        let mut start = at;
        loop {
            match self.text[..start] {
                [.., b'\\', b'n' | b'r'] => return false,
                [.., b'\\', b'"'] => start -= 2,
                [] | [.., b'"'] => break,
                _ => start -= 1,
            }
        }
        // The `t` of a tab must not join the next name.
        let mut cells = self.text[start..at].split(|byte| matches!(byte, b',' | b';' | b'|' | b'\\'));
        let is_secret = |name: &[u8]| self.names.class(name).can_label();
        cells.clone().nth(1).is_some()
            && cells.any(|cell| is_secret(cell) || cell.strip_prefix(b"t").is_some_and(is_secret))
    }

    /// Settles the commonest sign, the colon after a JSON key of under 16 bytes, with no loop over the key.
    #[inline]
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
    #[inline]
    fn is_suspect_name(&mut self, class: Class, at: usize) -> bool {
        self.hints |= 1 << class as u64;
        !class.is_quiet() || class.is_hint() && self.is_suspect_hint(class, at)
    }

    #[inline(never)]
    fn is_suspect_hint(&self, class: Class, at: usize) -> bool {
        match (class, self.value_after(at)) {
            (Class::Person | Class::Party, [b'[', ..] | [b'"', b'[', ..]) => true,
            (Class::Person | Class::Party, [b'"' | b'\'' | b'`', value @ ..] | value) => {
                let number = &value[..run_end(value, 0, |byte| byte.is_ascii_digit() || matches!(byte, b' ' | b'-'))];
                value.first().is_some_and(|&first| personal::starts_name(first))
                    || class == Class::Party && personal::is_bare_phone(number.trim_ascii())
            }
            (Class::Number, [b'"', value @ ..] | value) => cards::is_shaped(
                value[..run_end(value, 0, |byte| byte.is_ascii_digit() || cards::is_gap(byte))].trim_ascii(),
            ),
            (Class::Account | Class::Email, [b'[', ..] | [b'"', b'[', ..]) => true,
            (Class::Account, [b'"', value @ ..] | value) => personal::starts_as_iban(value),
            (Class::Email, [b'"', value @ ..] | value) => value
                .iter()
                .take(personal::MAX_EMAIL)
                .take_while(|&&byte| byte != b'"')
                .any(|byte| b".@".contains(byte)),
            (Class::Tag, [b'"', value @ ..]) if value.starts_with(pairs::CODE_GRANT) => true,
            // A row under a list of columns, and an answer beside its field.
            (Class::Value, [b'[', next, ..]) => !matches!(next, b'{' | b']'),
            (Class::Tag, [b'{', ..]) => true,
            (Class::Name, _) if self.text[..at].ends_with(b"Name") => true,
            _ if !self.reads_labels => false,
            (Class::Name | Class::Tag | Class::Path, [b'"', label @ ..]) => self.is_label(label),
            (Class::Name | Class::Tag | Class::Path, [b'{' | b'[' | b'0'..=b'9', ..]) => false,
            (Class::Name | Class::Tag | Class::Path, value) => !value.starts_with(b"null"),
            _ => false,
        }
    }

    /// What follows the sign at `at`, past white space and the backslashes of JSON in a string.
    fn value_after(&self, at: usize) -> &[u8] {
        let mut rest = &self.text[at + 1..];
        while let [b'\\', b'n' | b'r' | b't', tail @ ..] | [b'\\' | ..=b' ', tail @ ..] = rest {
            rest = tail;
        }
        rest
    }

    /// Whether the string whose content `text` starts with names a secret.
    fn is_label(&self, text: &[u8]) -> bool {
        let window = &text[..text.len().min(160)];
        let word = run_end(window, 0, |byte| byte.is_ascii_lowercase());
        if window.get(word) == Some(&b'"') {
            return self.names.class(&window[..word]).can_label();
        }
        self.names.class_of_label(&window[..run_end(window, 0, |byte| !matches!(byte, b'"' | b'\\'))]).is_some()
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
