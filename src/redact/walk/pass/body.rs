//! Which bodies can be inspected, and why the others are withheld.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName};

use super::piece::{Outcome, Part, Pass, Piece};
use crate::redact::json;
use crate::redact::walk::scrub::{Dialect, Kind, Turn};
use crate::run::http::{Body, BodyEnd, Headers};

const OPT_IN: &str = "`Redaction::keep_bodies_of_type` or `keep_bodies_on_route` records it anyway";
const LINES: [&str; 5] =
    ["text/plain", "text/event-stream", "application/x-ndjson", "application/jsonl", "application/jsonlines"];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Format {
    Json,
    Form,
    Lines,
}

/// Why a body cannot be inspected.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obstacle {
    Compressed,
    Cut,
    BrokenJson,
    Binary,
    OtherType,
}

impl Obstacle {
    fn explain(self, piece: Piece<'_>) -> String {
        let cause = match self {
            Self::Compressed if piece.step.is_none() && piece.part == Part::Response => {
                return "it is compressed, so redaction cannot inspect it; put the recording layer inside the \
                        compression layer, by adding it to the router first"
                    .to_owned();
            }
            Self::Compressed => "it is compressed",
            Self::Cut => "only a part of it was read",
            Self::BrokenJson => "it is not valid JSON",
            Self::Binary => "it is not UTF-8 text",
            Self::OtherType => "it is not JSON, a form or plain text",
        };
        format!("{cause}, so redaction cannot inspect it; {OPT_IN}")
    }
}

fn values(headers: &Headers, wanted: HeaderName) -> impl Iterator<Item = &[u8]> {
    headers.iter().filter(move |(name, _)| *name == wanted).map(|(_, value)| value.as_bytes().trim_ascii())
}

/// The content type without its parameters. Empty if there is none.
fn media_type(headers: &Headers) -> &[u8] {
    let content_type = values(headers, CONTENT_TYPE).next().unwrap_or_default();
    content_type.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii()
}

/// Whether `media_type` is `pattern`, or starts as a pattern that ends in `*`.
fn matches(media_type: &[u8], pattern: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => media_type.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes())),
        None => media_type.eq_ignore_ascii_case(pattern.as_bytes()),
    }
}

fn is_text(bytes: &[u8]) -> bool {
    str::from_utf8(bytes).is_ok() && memchr::memchr(0, bytes).is_none()
}

fn inspect(headers: &Headers, body: &Body) -> Result<Format, Obstacle> {
    if values(headers, CONTENT_ENCODING).any(|encoding| !encoding.eq_ignore_ascii_case(b"identity")) {
        return Err(Obstacle::Compressed);
    }
    let (bytes, media_type) = (&body.bytes[..], media_type(headers));
    let is_cut = body.end != BodyEnd::Finished
        && values(headers, CONTENT_LENGTH).next() != Some(itoa::Buffer::new().format(bytes.len()).as_bytes());
    let is_json = matches(media_type, "application/json")
        || media_type.last_chunk::<5>().is_some_and(|suffix| suffix.eq_ignore_ascii_case(b"+json"));
    let is_form = matches(media_type, "application/x-www-form-urlencoded");
    match bytes.trim_ascii_start() {
        _ if !(is_json || is_form || media_type.is_empty() || LINES.iter().any(|lines| matches(media_type, lines))) => {
            Err(Obstacle::OtherType)
        }
        // The start of a secret has neither its shape nor its value.
        _ if is_cut && !(bytes.ends_with(b"\n") && !is_json || json::is_document(bytes)) => Err(Obstacle::Cut),
        _ if !is_text(bytes) => Err(Obstacle::Binary),
        _ if is_json => json::is_valid(bytes).then_some(Format::Json).ok_or(Obstacle::BrokenJson),
        [b'{' | b'[', ..] if json::is_document(bytes) => Ok(Format::Json),
        [b'{', ..] if media_type.is_empty() || is_form => Err(Obstacle::BrokenJson),
        [b'<', ..] if media_type.is_empty() || is_form => Err(Obstacle::OtherType),
        _ if is_form => Ok(Format::Form),
        _ => Ok(Format::Lines),
    }
}

impl Pass<'_> {
    pub(super) fn body(&mut self, piece: Piece<'_>, headers: &Headers, body: &mut Body, route_opted_in: bool) {
        if body.omitted.is_some() {
            body.bytes = Vec::new();
        }
        if body.bytes.is_empty() {
            return;
        }
        let refusal = match self.turn {
            Turn::Find => inspect(headers, body).err().filter(|_| {
                !route_opted_in && !self.rules.body_types.iter().any(|pattern| matches(media_type(headers), pattern))
            }),
            Turn::Replace => None,
        };
        // An error may quote a secret from a request that could not be parsed.
        let is_unread = refusal.is_some() && (piece.part == Part::Response || !is_text(&body.bytes));
        let bytes = if is_unread { &[][..] } else { &body.bytes };
        let outcome = self.visit(piece, bytes, false, |scrubber, text| match inspect(headers, body) {
            Ok(Format::Json) => scrubber.document(text, b"", piece.rule, Dialect::Json),
            Ok(Format::Form) => scrubber.form(text, piece.rule, false),
            Ok(Format::Lines) => scrubber.lines(text, piece.rule),
            Err(Obstacle::Compressed) => {}
            Err(_) if is_text(text.old) && !text.old.iter().any(|byte| matches!(byte, 1..=8 | 14..=31)) => {
                scrubber.text(text, Kind::String);
            }
            Err(_) => scrubber.known_in_any_spelling(text, Kind::Name),
        });
        let reason = match (refusal, outcome) {
            (Some(obstacle), _) => obstacle.explain(piece),
            (None, Outcome::Withheld(reason)) => reason.to_owned(),
            (None, Outcome::Replaced(new)) => return body.bytes = new,
            (None, Outcome::Same) => return,
        };
        self.omit(piece, &reason);
        body.omit(reason);
    }
}
