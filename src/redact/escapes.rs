//! The escapes that a secret may be spelled with.

use std::borrow::Cow;
use std::io::Write;
use std::ops::Range;

/// How many layers of escapes and embedded documents are read.
pub(super) const MAX_LAYERS: usize = 16;

/// HTML's names for the characters from `À` to `ÿ`.
const LATIN: &str = "Agrave Aacute Acirc Atilde Auml Aring AElig Ccedil Egrave Eacute Ecirc Euml Igrave Iacute Icirc \
    Iuml ETH Ntilde Ograve Oacute Ocirc Otilde Ouml times Oslash Ugrave Uacute Ucirc Uuml Yacute THORN szlig agrave \
    aacute acirc atilde auml aring aelig ccedil egrave eacute ecirc euml igrave iacute icirc iuml eth ntilde ograve \
    oacute ocirc otilde ouml divide oslash ugrave uacute ucirc uuml yacute thorn yuml";

/// A way to spell characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Escapes {
    /// As in JSON strings, and mostly in Rust's `Debug`.
    Backslash,
    /// As in URLs, forms and cookies.
    Percent,
    /// As in HTML and XML.
    Entity,
    /// This quote twice for itself, as in CSV and SQL. Only their readers take it off.
    Doubled(u8),
}

/// What an escape stands for.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Byte(u8),
    Char(char),
}

impl Unit {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Byte(_) => 1,
            Self::Char(char) => char.len_utf8(),
        }
    }
}

impl Escapes {
    /// The escapes to take off `text` next, if it has any.
    #[inline]
    pub(super) fn outermost(text: &[u8]) -> Option<Self> {
        let may_have_any = match text.len() {
            ..32 => text.iter().fold(false, |found, byte| found | matches!(byte, b'\\' | b'%' | b'&')),
            _ => memchr::memchr3(b'\\', b'%', b'&', text).is_some(),
        };
        may_have_any.then_some(())?;
        [Self::Backslash, Self::Entity, Self::Percent].into_iter().find(|escapes| escapes.are_in(text))
    }

    /// `text` with every layer of escapes taken off.
    #[inline]
    pub(super) fn strip(text: &[u8]) -> Cow<'_, [u8]> {
        let mut text = Cow::Borrowed(text);
        for _ in 0..MAX_LAYERS {
            let Some(escapes) = Self::outermost(&text) else { break };
            text = Cow::Owned(escapes.decode(&text));
        }
        text
    }

    #[inline]
    pub(super) fn are_in(self, text: &[u8]) -> bool {
        text.contains(&self.lead()) && self.find(text).next().is_some()
    }

    pub(super) fn decode(self, text: &[u8]) -> Vec<u8> {
        let mut plain = Vec::with_capacity(text.len());
        let mut done = 0;
        for (range, unit) in self.find(text) {
            plain.extend_from_slice(&text[done..range.start]);
            match unit {
                Unit::Byte(byte) => plain.push(byte),
                Unit::Char(char) => plain.extend_from_slice(char.encode_utf8(&mut [0; 4]).as_bytes()),
            }
            done = range.end;
        }
        plain.extend_from_slice(&text[done..]);
        plain
    }

    fn lead(self) -> u8 {
        match self {
            Self::Backslash => b'\\',
            Self::Percent => b'%',
            Self::Entity => b'&',
            Self::Doubled(quote) => quote,
        }
    }

    pub(super) fn find(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, Unit)> {
        let mut done = 0;
        memchr::memchr_iter(self.lead(), text).filter_map(move |at| {
            let (length, unit) = if at < done { None } else { self.read(&text[at..]) }?;
            done = at + length;
            Some((at..done, unit))
        })
    }

    /// The length and the meaning of the escape that `text` starts with, if it does.
    pub(super) fn read(self, text: &[u8]) -> Option<(usize, Unit)> {
        let hex = |range: Range<usize>| Some(number(text.get(range)?, 16)? as u16);
        let byte = match (self, *text.get(1)?) {
            (Self::Percent, _) => return Some((3, Unit::Byte(hex(1..3)? as u8))),
            (Self::Entity, _) => return read_entity(text),
            (Self::Doubled(quote), next) => (next == quote).then_some(quote)?,
            (Self::Backslash, b'u') => {
                let second = hex(8..12).filter(|_| &text[6..8] == b"\\u");
                let char = char::decode_utf16([hex(2..6)?].into_iter().chain(second)).next()?.ok()?;
                return Some((6 * char.len_utf16(), Unit::Char(char)));
            }
            (Self::Backslash, byte @ (b'"' | b'\'' | b'\\' | b'/')) => byte,
            (Self::Backslash, b'n') => b'\n',
            (Self::Backslash, b'r') => b'\r',
            (Self::Backslash, b't') => b'\t',
            (Self::Backslash, b'b') => 8,
            (Self::Backslash, b'f') => 12,
            (Self::Backslash, _) => return None,
        };
        Some((2, Unit::Byte(byte)))
    }

    /// Makes `escape` stand for `plain`, at the same length. Stand-ins keep the characters whose escapes are too short
    /// for that, such as `\n` and `&lt;`.
    pub(super) fn respell(self, escape: &mut [u8], plain: &[u8]) {
        let lower = escape[1..].iter().any(|byte| matches!(byte, b'a'..=b'f'));
        let upper = !lower && (self == Self::Percent || escape.iter().any(u8::is_ascii_uppercase));
        let write_hex = |digits: &mut [u8], number: u32| {
            for (place, digit) in digits.iter_mut().rev().enumerate() {
                let hex = b"0123456789abcdef"[(number.checked_shr(4 * place as u32).unwrap_or(0) & 15) as usize];
                *digit = if upper { hex.to_ascii_uppercase() } else { hex };
            }
        };
        let text = String::from_utf8_lossy(plain);
        match (self, escape) {
            (Self::Percent, escape) => write_hex(&mut escape[1..], plain[0].into()),
            (Self::Entity, [_, b'#', b'x' | b'X', digits @ .., _]) => {
                write_hex(digits, text.chars().next().map_or(0, u32::from))
            }
            (Self::Entity, [_, hash, digits @ .., _]) => {
                // A number that does not fit becomes the largest one that does.
                let (code, width) = (text.chars().next().map_or(0, u32::from), digits.len());
                let code = code.min(10_u32.saturating_pow(width as u32) - 1);
                *hash = b'#';
                _ = write!(&mut *digits, "{code:0width$}");
            }
            (_, escape) => {
                for (escape, unit) in escape.chunks_exact_mut(6).zip(text.encode_utf16().chain([0xfffd])) {
                    write_hex(&mut escape[2..], unit.into());
                }
            }
        }
    }
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    let add = |number: u32, &digit| number.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?);
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}

fn read_entity(text: &[u8]) -> Option<(usize, Unit)> {
    let end = text.iter().take(12).position(|&byte| byte == b';')?;
    let char = match &text[1..end] {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" => '"',
        b"apos" => '\'',
        b"commat" => '@',
        b"rsquo" => '’',
        name => ('À'..).zip(LATIN.split(' ')).find(|(_, known)| known.as_bytes() == name)?.0,
    };
    Some((end + 1, Unit::Char(char)))
}
