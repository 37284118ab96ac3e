//! Requests and responses, incoming and outgoing alike.

use std::net::SocketAddr;

use http::{HeaderValue, header};

use super::body::Exchange;
use super::piece::{Outcome, Pass, Piece, WITHHELD};
use crate::redact::detect::links::{Link, may_have_token};
use crate::redact::detect::looks;
use crate::redact::rules::class::Class;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::run::http::{Body, BodyEnd, Headers, Request, Response};

/// What routes a message or says how to read it, and so needs no place on an allow-list.
const FRAMING: [header::HeaderName; 6] =
    [header::CONTENT_TYPE, header::HOST, header::ACCEPT, header::ACCEPT_ENCODING, header::CONNECTION, header::UPGRADE];

impl Pass<'_> {
    pub(super) fn request(&mut self, piece: Piece<'_>, request: &mut Request, exchange: Exchange<'_>) {
        let route = request.route.as_deref();
        let has_names = route.is_some_and(|route| {
            let mut parameters = route.split('{').skip(1).filter_map(|rest| rest.split('}').next());
            parameters.any(|name| self.rules.names.class(name.as_bytes()) >= Class::Party)
        });
        let suspect = has_names || may_have_token(request.uri.as_bytes());
        self.string(Piece { what: ["uri", ""], ..piece }, &mut request.uri, suspect, |scrubber, url| {
            scrubber.url(
                url,
                route,
                scrubber.by_topic(piece.rule),
                if piece.step.is_some() { Link::Outgoing } else { Link::Any },
            );
        });
        if let Some(peer) = &mut request.peer {
            self.peer(piece, peer);
        }
        self.content(piece, &mut request.headers, &mut request.body, exchange);
    }

    pub(super) fn response(&mut self, piece: Piece<'_>, response: &mut Response, exchange: Exchange<'_>) {
        self.content(piece, &mut response.headers, &mut response.body, exchange);
    }

    fn content(&mut self, piece: Piece<'_>, headers: &mut Headers, body: &mut Body, exchange: Exchange<'_>) {
        self.headers(piece, "header", headers);
        let body_piece = Piece { what: ["body", ""], ..piece };
        self.body(body_piece, headers, body, exchange);
        if let BodyEnd::Failed(message) = &mut body.end {
            self.words(body_piece, message, Kind::String);
        }
        if let Some(reason) = &mut body.omitted {
            self.words(body_piece, reason, Kind::Name);
        }
        if let Some(trailers) = &mut body.trailers {
            self.headers(piece, "trailer", trailers);
        }
    }

    fn peer(&mut self, piece: Piece<'_>, peer: &mut SocketAddr) {
        if peer.ip().is_loopback() {
            return;
        }
        let rule = self.rules.member(Rule::Text, b"peer");
        let mut address = peer.ip().to_string();
        self.string(Piece { what: ["peer", ""], rule, ..piece }, &mut address, true, |scrubber, address| {
            scrubber.field(address, b"peer", rule, Kind::String);
        });
        peer.set_ip(address.parse().unwrap_or([0; 4].into()));
    }

    fn headers(&mut self, piece: Piece<'_>, what: &str, headers: &mut Headers) {
        for (name, value) in headers {
            if matches!(*name, header::CONTENT_LENGTH | header::CONTENT_ENCODING | header::TRANSFER_ENCODING) {
                continue;
            }
            let is_framing = FRAMING.contains(name) && !value.is_sensitive();
            let rule = match self.rules.member(piece.rule, name.as_ref()) {
                rule if value.is_sensitive() => rule.marked(),
                // In a body, an `authorization` that looks like an id is a payment's and stays. In a header it is a
                // credential.
                Rule::Authorization if looks::is_typed_id(value.as_bytes()) => Rule::Secret,
                Rule::Unlisted | Rule::Marked if is_framing => Rule::Text,
                rule if rule.is_searched() && !rule.is_open() => Rule::Text,
                rule => rule,
            };
            let is_url =
                matches!(*name, header::LOCATION | header::CONTENT_LOCATION | header::REFERER) && rule.is_open();
            let suspect = is_url && may_have_token(value.as_bytes());
            let piece = Piece { what: [what, name.as_str()], rule, ..piece };
            let outcome = self.visit(piece, value.as_bytes(), suspect, |scrubber, text| match is_url {
                true => scrubber.url(text, None, Rule::Text, Link::Any),
                false => scrubber.field(text, name.as_ref(), rule, if is_framing { Kind::Name } else { Kind::String }),
            });
            let new = match outcome {
                Outcome::Same => continue,
                Outcome::Replaced(new) => HeaderValue::try_from(new).ok(),
                Outcome::Withheld(reason) => {
                    self.omit(piece, reason);
                    None
                }
            };
            let sensitive = value.is_sensitive();
            *value = new.unwrap_or(HeaderValue::from_static(WITHHELD));
            value.set_sensitive(sensitive);
        }
    }
}
