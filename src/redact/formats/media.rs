//! What a body is, by its content type and by its first bytes.

use super::table;
use crate::redact::text::{BOM, run_end};

/// The types, without an `x-`, that are read as free text.
const TEXT: [&str; 12] = [
    "plain",
    "event-stream",
    "ndjson",
    "jsonl",
    "jsonlines",
    "json-seq",
    "markdown",
    "yaml",
    "toml",
    "graphql",
    "sql",
    "jwt",
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Form,
    /// Free text, in which a line may be JSON.
    Text,
    Html,
    Xml,
    /// With this between its columns.
    Table(u8),
    Script,
    /// A vCard or a calendar.
    Directory,
    Opaque,
}

/// The value of a header with parameters, such as `text/csv; charset=utf-16`.
#[derive(Clone, Copy, Default)]
pub(crate) struct MediaType<'a>(pub(crate) &'a [u8]);

impl<'a> MediaType<'a> {
    /// The type without its parameters. Empty if there is none.
    fn essence(self) -> &'a [u8] {
        self.0[..memchr::memchr(b';', self.0).unwrap_or(self.0.len())].trim_ascii()
    }

    /// Whether it is `pattern`, or starts as a pattern that ends in `*`.
    pub(crate) fn matches(self, pattern: &str) -> bool {
        match pattern.strip_suffix('*') {
            Some(start) => {
                self.essence().get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes()))
            }
            None => self.essence().eq_ignore_ascii_case(pattern.as_bytes()),
        }
    }

    /// Whether what follows its `/`, its `x-` or its `+` is one of `names`.
    pub(crate) fn is(self, names: &[&str]) -> bool {
        let subtype = self.essence().rsplit(|byte| matches!(byte, b'/' | b'+')).next().unwrap_or_default();
        let subtype = subtype.strip_prefix(b"x-").unwrap_or(subtype);
        names.iter().any(|name| name.as_bytes().eq_ignore_ascii_case(subtype))
    }

    /// The value of a parameter, without its quotes.
    pub(crate) fn parameter(self, name: &str) -> Option<&'a [u8]> {
        let mut is_quoted = false;
        let mut parts = self.0[memchr::memchr(b';', self.0)?..].split(|&byte| {
            is_quoted ^= byte == b'"';
            byte == b';' && !is_quoted
        });
        parts.find_map(|part| {
            let (key, value) = part.split_at(memchr::memchr(b'=', part)?);
            let value = value[1..].trim_ascii();
            let unquoted = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value);
            key.trim_ascii().eq_ignore_ascii_case(name.as_bytes()).then_some(unquoted)
        })
    }

    /// The type that a file's name suggests. Browsers send a CSV file under all sorts of types.
    pub(crate) fn or_of_file(self, file: &[u8]) -> Self {
        let extension = file.rsplit(|&byte| byte == b'.').next().unwrap_or_default();
        let is_table = extension.eq_ignore_ascii_case(b"csv") || extension.eq_ignore_ascii_case(b"tsv");
        if is_table && self.parameter("charset").is_none() { Self(b"text/csv") } else { self }
    }

    /// The format that it declares, which the body may belie.
    pub(crate) fn declared(self) -> Format {
        match () {
            () if self.0 == b"application/json" || self.is(&["json"]) => Format::Json,
            () if self.is(&["www-form-urlencoded"]) => Format::Form,
            () if self.essence().is_empty() || self.is(&TEXT) => Format::Text,
            () if self.is(&["html"]) => Format::Html,
            () if self.is(&["xml"]) => Format::Xml,
            () if self.is(&["csv", "tab-separated-values"]) => Format::Table(b','),
            () if self.is(&["javascript", "css"]) => Format::Script,
            () if self.is(&["vcard", "calendar", "vcalendar", "directory"]) => Format::Directory,
            () => Format::Opaque,
        }
    }

    /// The format of `text`, which is UTF-8 if it is text at all. `is_private` judges the name of a column.
    pub(crate) fn format_of(self, text: &[u8], is_private: impl Fn(&[u8]) -> bool) -> Format {
        let (declared, start) = (self.declared(), text.strip_prefix(BOM).unwrap_or(text).trim_ascii_start());
        let looks_like_json = match start {
            [b'{', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'}' | b'\'', ..]),
            [b'[', rest @ ..] => matches!(rest.trim_ascii_start(), [] | [b'"' | b'{' | b'[' | b']', ..]),
            _ => false,
        };
        match declared {
            Format::Json if looks_like_json => Format::Json,
            _ if is_binary(text) || start.starts_with(b"%PDF-") => Format::Opaque,
            Format::Script => declared,
            _ if is_directory(start) => Format::Directory,
            _ if looks_like_json => Format::Json,
            Format::Html | Format::Xml if start.starts_with(b"<") => {
                if is_html(start) {
                    Format::Html
                } else {
                    declared
                }
            }
            Format::Table(_) => Format::Table(table::delimiter(start)),
            _ if is_markup(start) => {
                if is_html(start) {
                    Format::Html
                } else {
                    Format::Xml
                }
            }
            Format::Text | Format::Form => table::sniff(start, is_private).map_or(declared, Format::Table),
            Format::Opaque => table::sniff_whole(start, is_private).map_or(declared, Format::Table),
            _ => declared,
        }
    }
}

/// Whether `bytes` have a control character that no text has.
fn is_binary(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, byte| found | matches!(byte, 0..=8 | 14..=26 | 28 | 29 | 31))
}

/// Whether `bytes` are UTF-8 that a person could read.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && !is_binary(bytes)
}

pub(crate) fn is_directory(text: &[u8]) -> bool {
    text.starts_with(b"BEGIN:VCA")
}

/// Whether `text` starts with a tag.
pub(crate) fn is_markup(text: &[u8]) -> bool {
    matches!(text, [b'<', b'a'..=b'z' | b'A'..=b'Z' | b'?' | b'!', ..]) && {
        let name = run_end(text, 2, |byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(&byte));
        text.get(name).is_some_and(|&byte| byte.is_ascii_whitespace() || matches!(byte, b'>' | b'/'))
    }
}

/// Whether markup is a page, or a piece of one such as the body of a mail.
pub(crate) fn is_html(text: &[u8]) -> bool {
    const FIRST: &str = "p div span table tr form select dl ul h1 h2 h3 body";
    const TELLING: [&str; 7] = ["</p>", "</div>", "</td>", "</dd>", "</li>", "<input ", "<option"];
    let starts = |start: &&[u8]| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start));
    let head = text.strip_prefix(b"<").map_or(&[][..], |rest| &rest[..rest.len().min(2048)]);
    let first = &head[..run_end(head, 0, |byte| !byte.is_ascii_whitespace() && byte != b'>')];
    // XML may have an element that is called `table` or `form` too.
    let is_piece = FIRST.split(' ').any(|name| name.as_bytes() == first)
        && TELLING.iter().any(|tag| memchr::memmem::find(head, tag.as_bytes()).is_some());
    is_piece || [&b"<!doctype html"[..], b"<html"].iter().any(starts)
}
