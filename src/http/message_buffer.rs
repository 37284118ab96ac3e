//! A message as the request's thread writes it: entries of a tag, a length and raw bytes. The worker parses them.

use std::net::{IpAddr, SocketAddr};

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, request, response};

use crate::record::{SideBytes, SideCodec};
use crate::run::http::{Body, BodyEnd, Request, Response, VERSIONS, known_method};
use crate::run::{Input, Name, Omission, Outcome, Output, Part, Run};

/// The bytes that an entry takes besides its content.
pub(super) const OVERHEAD: usize = 1 + size_of::<usize>();

macro_rules! tags {
    ($($(#[$doc:meta])* $tag:ident,)*) => {
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub(super) enum Tag { $($(#[$doc])* $tag,)* }

        const TAGS: &[Tag] = &[$(Tag::$tag,)*];
    };
}

tags! {
    /// The version's number, then the method.
    Method,
    Route,
    Uri,
    /// The port, then the address.
    Peer,
    Status,
    HeadOmitted,
    Name,
    Value,
    SensitiveValue,
    Data,
    BodyOmitted,
    /// The names and values that follow are trailers.
    Trailers,
    /// The number of bytes, if the body is omitted.
    Finished,
    Failed,
    /// The number of data frames that were read.
    Unread,
    /// The same.
    Stalled,
}

/// Appends an entry whose content is these pieces.
#[inline]
pub(super) fn put(out: &mut SideBytes, tag: Tag, pieces: &[&[u8]]) {
    let mut prefix = [tag as u8; OVERHEAD];
    prefix[1..].copy_from_slice(&pieces.iter().map(|piece| piece.len()).sum::<usize>().to_ne_bytes());
    out.extend_from_slice(&prefix);
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
}

#[inline]
pub(super) fn headers_size(headers: &HeaderMap) -> usize {
    headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 2 * OVERHEAD).sum()
}

#[inline]
pub(super) fn put_headers(out: &mut SideBytes, headers: &HeaderMap) {
    for (name, value) in headers {
        put(out, Tag::Name, &[name.as_ref()]);
        put(out, if value.is_sensitive() { Tag::SensitiveValue } else { Tag::Value }, &[value.as_bytes()]);
    }
}

/// What comes before a body.
pub(super) trait Head {
    /// The most bytes that writing it takes.
    fn size(&self) -> usize;

    /// Writes it, or if there is no room only what names the run, and why.
    fn write(&self, out: &mut SideBytes, room: Result<(), String>);
}

pub(super) struct RequestHead<'a> {
    pub(super) parts: &'a request::Parts,
    pub(super) uri: &'a Uri,
    pub(super) route: Option<&'a str>,
    pub(super) peer: Option<SocketAddr>,
}

impl RequestHead<'_> {
    #[inline]
    fn uri(&self) -> [&[u8]; 6] {
        let (scheme, authority, query) = (self.uri.scheme_str(), self.uri.authority(), self.uri.query());
        let (slashes, mark) = (scheme.map(|_| "://"), query.map(|_| "?"));
        [scheme, slashes, authority.map(|authority| authority.as_str()), Some(self.uri.path()), mark, query]
            .map(|piece| piece.unwrap_or_default().as_bytes())
    }
}

impl Head for RequestHead<'_> {
    #[inline]
    fn size(&self) -> usize {
        let line = self.parts.method.as_str().len() + self.uri().iter().map(|piece| piece.len()).sum::<usize>();
        4 * OVERHEAD
            + size_of::<SocketAddr>()
            + line
            + self.route.map_or(0, str::len)
            + headers_size(&self.parts.headers)
    }

    #[inline]
    fn write(&self, out: &mut SideBytes, room: Result<(), String>) {
        let version = VERSIONS.iter().position(|(version, _)| *version == self.parts.version).unwrap_or(0);
        put(out, Tag::Method, &[&[version as u8], self.parts.method.as_str().as_bytes()]);
        if let Some(route) = self.route {
            put(out, Tag::Route, &[route.as_bytes()]);
        }
        if let Err(reason) = room {
            return put(out, Tag::HeadOmitted, &[reason.as_bytes()]);
        }
        put(out, Tag::Uri, &self.uri());
        match self.peer {
            Some(SocketAddr::V4(peer)) => put(out, Tag::Peer, &[&peer.port().to_ne_bytes(), &peer.ip().octets()]),
            Some(SocketAddr::V6(peer)) => put(out, Tag::Peer, &[&peer.port().to_ne_bytes(), &peer.ip().octets()]),
            None => {}
        }
        put_headers(out, &self.parts.headers);
    }
}

impl Head for response::Parts {
    #[inline]
    fn size(&self) -> usize {
        OVERHEAD + size_of::<u16>() + headers_size(&self.headers)
    }

    #[inline]
    fn write(&self, out: &mut SideBytes, room: Result<(), String>) {
        put(out, Tag::Status, &[&self.status.as_u16().to_ne_bytes()]);
        match room {
            Ok(()) => put_headers(out, &self.headers),
            Err(reason) => put(out, Tag::HeadOmitted, &[reason.as_bytes()]),
        }
    }
}

/// The name that the semantic conventions give a server's span. It holds nothing that a client chose freely.
pub(super) fn flow_name(method: &Method, route: Option<&str>) -> Name {
    let method = known_method(method.as_str()).unwrap_or("HTTP");
    route.map_or(method.into(), |route| [method, " ", route].concat().into())
}

/// Each side is one message.
pub(super) static REQUEST: SideCodec = SideCodec { is_startup: false, describe, route, without_body, outline };

fn entries(mut buffer: &[u8]) -> impl Iterator<Item = (Tag, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, length @ ..], rest) = buffer.split_first_chunk::<OVERHEAD>()?;
        let content;
        (content, buffer) = rest.split_at(usize::from_ne_bytes(length));
        Some((TAGS[usize::from(tag)], content))
    })
}

/// The method and the route. A gRPC call has its path for a route.
fn route(request: &[u8]) -> [&[u8]; 2] {
    let find = |wanted| entries(request).find_map(|(tag, content)| (tag == wanted).then_some(content));
    let is_grpc =
        || entries(request).any(|(tag, content)| tag == Tag::Value && content.starts_with(b"application/grpc"));
    let method = find(Tag::Method).and_then(|content| known_method(str::from_utf8(&content[1..]).ok()?));
    let route = find(Tag::Route).or_else(|| find(Tag::Uri).filter(|_| is_grpc()));
    [method.unwrap_or_default().as_bytes(), route.unwrap_or_default()]
}

fn without_body(message: &[u8], reason: &str) -> Option<SideBytes> {
    entries(message).any(|(tag, _)| tag == Tag::Data).then(|| omit_body(message, reason))
}

pub(super) fn omit_body(message: &[u8], reason: &str) -> SideBytes {
    rewrite(message, |tag, _| tag != Tag::Data, (Tag::BodyOmitted, reason))
}

fn outline(message: &[u8], reason: &str) -> SideBytes {
    const SHORT_URI: usize = 256;
    let names_it =
        |tag, length| matches!((tag, length), (Tag::Method | Tag::Route | Tag::Status, _) | (Tag::Uri, ..SHORT_URI));
    rewrite(message, names_it, (Tag::HeadOmitted, reason))
}

/// The entries that it `keeps` by their tag and length, and then one that says why the others are gone.
fn rewrite(message: &[u8], keeps: fn(Tag, usize) -> bool, (omission, reason): (Tag, &str)) -> SideBytes {
    let kept =
        || entries(message).filter(|(tag, content)| keeps(*tag, content.len())).chain([(omission, reason.as_bytes())]);
    let mut out = SideBytes::default();
    out.reserve(kept().map(|(_, content)| OVERHEAD + content.len()).sum());
    kept().for_each(|(tag, content)| put(&mut out, tag, &[content]));
    out
}

/// Makes a run's request and response of their buffers.
fn describe(input: &[u8], output: &[u8], run: &mut Run) {
    let mut omit = |place: Part, reason: &Option<String>| {
        run.omitted.extend(reason.clone().map(|reason| Omission { place, reason }));
    };
    let Parsed { mut request, omitted, .. } = Parsed::of(input);
    request.body.frames = 0;
    omit(Part::RequestHead, &omitted);
    omit("request body".into(), &request.body.omitted);
    if !output.is_empty() && run.outcome != Outcome::Panic {
        let Parsed { request: Request { headers, mut body, .. }, status, omitted, .. } = Parsed::of(output);
        body.breaks.clear();
        omit(Part::ResponseHead, &omitted);
        omit("response body".into(), &body.omitted);
        run.output = Output::Response(Response { status, headers, body });
    }
    run.flow = flow_name(&request.method, request.route.as_deref().or_else(|| grpc_method(&request, &run.output)));
    run.input = Input::Request(request);
}

/// The path of a gRPC call, which names its method. A client can make up any path, and a flow's name is not redacted,
/// so only the server's answer shows that it is one.
fn grpc_method<'a>(request: &'a Request, output: &Output) -> Option<&'a str> {
    const UNIMPLEMENTED: u8 = 12;
    const UNAUTHENTICATED: u8 = 16;
    let Output::Response(response) = output else { return None };
    (!matches!(response.grpc_status()?, UNIMPLEMENTED | UNAUTHENTICATED)).then(|| request.path())
}

/// The parts of either kind of message.
#[derive(Default)]
struct Parsed {
    request: Request,
    status: StatusCode,
    /// Why the head is not whole.
    omitted: Option<String>,
    /// The name whose value comes next.
    name: Option<HeaderName>,
    has_data: bool,
}

impl Parsed {
    fn of(buffer: &[u8]) -> Self {
        let mut parsed = Self::default();
        parsed.request.body.end = BodyEnd::Unread;
        entries(buffer).for_each(|(tag, content)| _ = parsed.add(tag, content));
        parsed
    }

    /// Every content was taken from a valid value, so none fails to parse.
    fn add(&mut self, tag: Tag, content: &[u8]) -> Option<()> {
        let Request { method, uri, version, route, peer, headers, body } = &mut self.request;
        let Body { bytes, omitted, omitted_length, trailers, end, breaks, frames } = body;
        let text = || String::from_utf8_lossy(content).into_owned();
        match tag {
            Tag::Method => (*version, *method) = (VERSIONS[usize::from(content[0])].0, content[1..].try_into().ok()?),
            Tag::Route => *route = Some(text()),
            Tag::Uri => *uri = text(),
            Tag::Peer => {
                let (port, ip) = content.split_first_chunk()?;
                let ip = <[u8; 4]>::try_from(ip).map(IpAddr::from).or(<[u8; 16]>::try_from(ip).map(IpAddr::from));
                *peer = Some(SocketAddr::new(ip.ok()?, u16::from_ne_bytes(*port)));
            }
            Tag::Status => self.status = u16::from_ne_bytes(*content.first_chunk()?).try_into().ok()?,
            Tag::HeadOmitted => self.omitted = Some(text()),
            Tag::Name => self.name = HeaderName::from_lowercase(content).ok(),
            Tag::Value | Tag::SensitiveValue => {
                let mut value = HeaderValue::from_bytes(content).ok()?;
                value.set_sensitive(tag == Tag::SensitiveValue);
                trailers.as_mut().unwrap_or(headers).push((self.name.take()?, value));
            }
            Tag::Data => {
                breaks.extend(std::mem::replace(&mut self.has_data, true).then_some(bytes.len()));
                bytes.extend_from_slice(content);
            }
            Tag::BodyOmitted => *omitted = Some(text()),
            Tag::Trailers => *trailers = Some(Vec::new()),
            Tag::Finished => {
                (*end, *omitted_length) = (BodyEnd::Finished, content.first_chunk().copied().map(u64::from_le_bytes))
            }
            Tag::Failed => *end = BodyEnd::Failed(text()),
            Tag::Unread | Tag::Stalled => {
                *end = if tag == Tag::Stalled { BodyEnd::Stalled } else { BodyEnd::Unread };
                *frames = u64::from_le_bytes(*content.first_chunk()?);
            }
        }
        Some(())
    }
}
