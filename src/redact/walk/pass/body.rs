//! What the headers say about a body, and what becomes of it.

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderName};

use super::piece::{Outcome, Part, Pass, Piece};
use crate::redact::config::Rules;
use crate::redact::formats::charset::Charset;
use crate::redact::formats::media::{self, MediaType};
use crate::redact::rules::class::Class;
use crate::redact::walk::scrub::Envelope;
use crate::run::http::{Body, BodyEnd, Headers, Request};

/// What the user's settings say about the two bodies of one request.
#[derive(Clone, Copy, Default)]
pub(super) struct Exchange<'a> {
    is_kept: bool,
    /// The protobuf types of the request and the response.
    messages: Option<&'a [String; 2]>,
}

impl<'a> Exchange<'a> {
    /// A request goes by its route, or else by its command or its path.
    pub(super) fn of(request: &Request, command: Option<&str>, rules: &'a Rules) -> Self {
        if rules.body_routes.is_empty() && rules.schema.is_empty() {
            return Self::default();
        }
        let route = request.route.as_deref().or(command).unwrap_or_else(|| request.path());
        Self {
            is_kept: rules.body_routes.iter().any(|kept| kept == route),
            messages: rules.schema.types(route, request.path()),
        }
    }
}

static GRPC_ENCODING: HeaderName = HeaderName::from_static("grpc-encoding");

#[inline]
fn header<'a>(headers: &'a Headers, wanted: &HeaderName) -> &'a [u8] {
    let values = headers.iter().filter(|(name, _)| name == wanted).map(|(_, value)| value.as_bytes().trim_ascii());
    values.into_iter().find(|value| !value.eq_ignore_ascii_case(b"identity")).unwrap_or_default()
}

/// The `Content-Encoding` of a body, unless that is a mistake: some senders put a charset there, or forget to compress.
fn packing<'a>(headers: &'a Headers, body: &[u8]) -> &'a [u8] {
    let encoding = header(headers, &CONTENT_ENCODING);
    // Brotli has no signature, and may store a short text as it is.
    let is_mistake = || Charset::is_label(encoding) || encoding != b"br" && media::is_text(body);
    if encoding.is_empty() || is_mistake() { b"" } else { encoding }
}

impl Pass<'_> {
    pub(super) fn body(&mut self, piece: Piece<'_>, headers: &mut Headers, body: &mut Body, exchange: Exchange<'_>) {
        if body.omitted.is_some() {
            body.bytes = Vec::new();
        }
        if body.bytes.is_empty() {
            return;
        }
        let (limits, is_response) = (self.rules.limits, piece.part == Part::Response);
        let media_type = MediaType(header(headers, &CONTENT_TYPE));
        let is_whole = || header(headers, &CONTENT_LENGTH) == itoa::Buffer::new().format(body.bytes.len()).as_bytes();
        let envelope = Envelope {
            media_type,
            encoding: packing(headers, &body.bytes),
            grpc_encoding: header(headers, &GRPC_ENCODING),
            message: exchange.messages.map(|types| types[usize::from(is_response)].as_str()),
            limit: if piece.step.is_some() {
                limits.value
            } else if is_response {
                limits.response
            } else {
                limits.request
            },
            is_cut: body.end != BodyEnd::Finished && !is_whole(),
            is_kept: exchange.is_kept || self.rules.keeps_type(media_type),
        };
        let is_login = !is_response && self.rules.topic(piece.topic) == Class::Session;
        let suspect = is_login || self.is_finding() && !envelope.is_screened(&body.bytes, &self.rules.names);
        let outcome = self.visit(piece, &body.bytes, suspect, |scrubber, text| {
            if is_login {
                scrubber.expect_credentials();
            }
            scrubber.body(text, &envelope, scrubber.by_topic(piece.rule));
        });
        match outcome {
            Outcome::Same => {}
            Outcome::Replaced(new) => {
                if new.len() != body.bytes.len() && is_whole() {
                    let lengths = headers.iter_mut().filter(|(name, _)| name == CONTENT_LENGTH);
                    lengths.for_each(|(_, length)| *length = new.len().into());
                }
                if new.len() != body.bytes.len() && piece.side.is_in() {
                    self.shared.lengths.insert(body.bytes.len(), new.len());
                }
                body.bytes = new;
            }
            Outcome::Withheld(reason) => {
                self.omit(piece, reason);
                body.omit(reason.to_owned());
            }
        }
    }
}
