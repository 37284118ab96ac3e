//! Reads requests and responses from values.

use std::borrow::Cow;
use std::fmt::Display;
use std::net::SocketAddr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Body, BodyEnd, Headers, Request, Response, VERSIONS};
use crate::value::{Value, ValueError};

impl Request {
    /// Reads what [`to_value`](Self::to_value) gave.
    pub fn from_value(value: &Value) -> Result<Self, ValueError> {
        let mut message: Message<'_> = serde_json::from_str(value.as_str()).map_err(invalid)?;
        let version = VERSIONS.into_iter().find(|(_, name)| Some(*name) == message.version.as_deref());
        Ok(Self {
            body: message.take_body()?,
            method: message.method.ok_or_else(|| invalid("it has no method"))?.parse().map_err(invalid)?,
            uri: message.uri.ok_or_else(|| invalid("it has no URI"))?.into_owned(),
            version: version.ok_or_else(|| invalid("it has no known version"))?.0,
            route: message.route.map(Cow::into_owned),
            peer: message.peer,
            headers: read_headers(message.headers)?,
        })
    }
}

impl Response {
    /// Reads what [`to_value`](Self::to_value) gave.
    pub fn from_value(value: &Value) -> Result<Self, ValueError> {
        let mut message: Message<'_> = serde_json::from_str(value.as_str()).map_err(invalid)?;
        let status = message.status.ok_or_else(|| invalid("it has no status"))?;
        Ok(Self {
            body: message.take_body()?,
            status: StatusCode::from_u16(status).map_err(invalid)?,
            headers: read_headers(message.headers)?,
        })
    }
}

/// Cuts a JSON body out of a message that was [written](super::writing) in this process, so that it need not be checked
/// again. Gives the message without it, and the body.
#[cfg(feature = "_spans")]
pub(crate) fn split_json_body(message: &[u8]) -> Option<(Value, &[u8])> {
    use memchr::memmem::find;

    use super::writing::JSON_BODY;

    // No header can hold this text, since its quotes would be escaped. Of what may follow a body, only an error ends
    // alike.
    let (head, rest) = message.split_at(find(message, JSON_BODY.as_bytes())?);
    let body =
        rest[JSON_BODY.len()..].strip_suffix(b"}}").filter(|body| find(body, br#""end":{"failed":"#).is_none())?;
    Some((Value::from_encoded([head, b"}"].concat()), body))
}

fn invalid(cause: impl Display) -> ValueError {
    ValueError(format!("not a stored HTTP message: {cause}"))
}

/// The stored form of a request or a response.
#[derive(Deserialize)]
struct Message<'a> {
    method: Option<Cow<'a, str>>,
    uri: Option<Cow<'a, str>>,
    version: Option<Cow<'a, str>>,
    route: Option<Cow<'a, str>>,
    peer: Option<SocketAddr>,
    status: Option<u16>,
    headers: Vec<Header<'a>>,
    #[serde(borrow)]
    body: Option<Content<'a>>,
    length: Option<u64>,
    trailers: Option<Vec<Header<'a>>>,
    end: Option<End<'a>>,
    breaks: Option<Cow<'a, [usize]>>,
    frames: Option<u64>,
}

#[derive(Deserialize)]
struct Header<'a>(Cow<'a, str>, Text<'a>, #[serde(default)] Option<Mark>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Text<'a> {
    Plain(Cow<'a, str>),
    Binary { base64: String },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Sensitive,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content<'a> {
    Json(#[serde(borrow)] &'a RawValue),
    Text(Cow<'a, str>),
    Base64(String),
    #[serde(rename = "$omitted")]
    Omitted(Cow<'a, str>),
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum End<'a> {
    Failed(Cow<'a, str>),
    Unread,
    Stalled,
}

impl<'a> Message<'a> {
    fn take_body(&mut self) -> Result<Body, ValueError> {
        let (bytes, omitted) = match self.body.take() {
            None => (Vec::new(), None),
            Some(Content::Json(json)) => (json.get().into(), None),
            Some(Content::Text(text)) => (text.into_owned().into_bytes(), None),
            Some(Content::Base64(text)) => (BASE64_STANDARD.decode(text).map_err(invalid)?, None),
            Some(Content::Omitted(reason)) => (Vec::new(), Some(reason.into_owned())),
        };
        let end = match self.end.take() {
            None => BodyEnd::Finished,
            Some(End::Failed(message)) => BodyEnd::Failed(message.into_owned()),
            Some(End::Unread) => BodyEnd::Unread,
            Some(End::Stalled) => BodyEnd::Stalled,
        };
        let trailers = self.trailers.take().map(read_headers).transpose()?;
        let breaks = self.breaks.take().unwrap_or_default().into_owned();
        Ok(Body {
            bytes,
            omitted,
            omitted_length: self.length,
            trailers,
            end,
            breaks,
            frames: self.frames.unwrap_or(0),
        })
    }
}

fn read_headers(headers: Vec<Header<'_>>) -> Result<Headers, ValueError> {
    let read = headers.into_iter().map(|Header(name, text, mark)| {
        let bytes = match text {
            Text::Plain(text) => text.into_owned().into_bytes(),
            Text::Binary { base64 } => BASE64_STANDARD.decode(base64).map_err(invalid)?,
        };
        let mut value = HeaderValue::try_from(bytes).map_err(invalid)?;
        value.set_sensitive(mark.is_some());
        Ok((HeaderName::from_bytes(name.as_bytes()).map_err(invalid)?, value))
    });
    read.collect()
}
