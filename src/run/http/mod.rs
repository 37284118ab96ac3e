//! HTTP messages as a run stores them.

mod nesting;
#[cfg(feature = "_spans")]
pub(crate) mod packing;
mod stored;
mod writing;

use std::net::SocketAddr;

use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};

#[cfg(feature = "_spans")]
pub(crate) use self::stored::split_json_body;

/// Each version with its stored name. The first stands in for any other.
pub(crate) const VERSIONS: [(Version, &str); 5] = [
    (Version::HTTP_11, "1.1"),
    (Version::HTTP_2, "2"),
    (Version::HTTP_3, "3"),
    (Version::HTTP_10, "1.0"),
    (Version::HTTP_09, "0.9"),
];

/// The method's name, if the semantic conventions know it. A client can make up any other.
pub(crate) fn known_method(method: &str) -> Option<&'static str> {
    const KNOWN: [&str; 10] = ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];
    KNOWN.into_iter().find(|known| *known == method)
}

/// Headers or trailers, in their order and with their repeats.
pub type Headers = Vec<(HeaderName, HeaderValue)>;

pub(crate) fn listed(headers: &HeaderMap) -> Headers {
    headers.iter().map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// A recorded request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// The method.
    pub method: Method,
    /// The whole request target, before any router stripped a prefix.
    pub uri: String,
    /// The protocol version.
    pub version: Version,
    /// The route that matched, such as `/orders/{id}`, if the router told it.
    pub route: Option<String>,
    /// The client's address, if the server told it.
    pub peer: Option<SocketAddr>,
    /// The headers.
    pub headers: Headers,
    /// As much of the body as was read.
    pub body: Body,
}

impl Request {
    /// The path alone. Over HTTP/2 and through proxies, the URI also has a scheme and a host.
    pub(crate) fn path(&self) -> &str {
        let target = self.uri.split('?').next().unwrap_or_default();
        let absolute = if target.starts_with('/') { None } else { target.split_once("://") };
        absolute.map_or(target, |(_, rest)| rest.find('/').map_or("/", |slash| &rest[slash..]))
    }
}

/// A recorded response.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Response {
    /// The status.
    pub status: StatusCode,
    /// The headers.
    pub headers: Headers,
    /// As much of the body as was read.
    pub body: Body,
}

impl Response {
    /// The `grpc-status` in the trailers, or else in the headers.
    pub fn grpc_status(&self) -> Option<u8> {
        let mut fields = self.body.trailers.iter().flatten().chain(&self.headers);
        fields.find(|(name, _)| name == "grpc-status")?.1.to_str().ok()?.parse().ok()
    }
}

/// The part of a body that passed by, and how it ended.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    /// The bytes. Empty if they were omitted.
    pub bytes: Vec<u8>,
    /// Why the bytes were not kept, if they were not: a limit, or content that redaction cannot inspect.
    pub omitted: Option<String>,
    /// How many bytes were omitted, if that is known and the body was read to its end.
    pub omitted_length: Option<u64>,
    /// The trailers, if any came.
    pub trailers: Option<Headers>,
    /// How it ended.
    pub end: BodyEnd,
    /// The offsets in `bytes` at which a request's data frames began, other than the first.
    pub breaks: Vec<usize>,
    /// How many data frames were taken from a response that was not read to its end.
    pub frames: u64,
}

impl Body {
    /// Leaves the bytes out, and keeps their number.
    pub(crate) fn omit(&mut self, reason: String) {
        self.omitted_length = (self.end == BodyEnd::Finished).then_some(self.bytes.len() as u64);
        (self.bytes, self.breaks, self.omitted) = (Vec::new(), Vec::new(), Some(reason));
    }
}

/// How a body ended.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum BodyEnd {
    /// It was read to its end.
    #[default]
    Finished,
    /// Reading it failed with this message.
    Failed(String),
    /// Its reader stopped before the end.
    Unread,
    /// Its reader was waiting for more when it gave up, or was dropped.
    Stalled,
}
