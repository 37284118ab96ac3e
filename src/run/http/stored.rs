//! Requests and responses as values.

use std::borrow::Cow;
use std::fmt::Display;
use std::net::SocketAddr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderName, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Body, BodyEnd, Headers, Request, Response, VERSIONS};
use crate::value::tokens::{Token, tokens};
use crate::value::{Value, ValueError};

/// A body that nests deeper is stored as text, so that the value around it stays within what readers accept.
const MAX_BODY_DEPTH: usize = 64;

impl Request {
    /// The request as a run stores it. A body that was omitted is an [omission](Value::omission) in the value.
    pub fn to_value(&self) -> Value {
        let (_, version) = VERSIONS.into_iter().find(|(version, _)| *version == self.version).unwrap_or(VERSIONS[0]);
        let message = Message {
            method: Some(self.method.as_str().into()),
            uri: Some(self.uri.as_str().into()),
            version: Some(version.into()),
            route: self.route.as_deref().map(Cow::Borrowed),
            peer: self.peer,
            ..Message::new(&self.headers, &self.body)
        };
        message.encode(&self.headers, &self.body)
    }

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
    /// The response as a run stores it. A body that was omitted is an [omission](Value::omission) in the value.
    pub fn to_value(&self) -> Value {
        let message = Message { status: Some(self.status.as_u16()), ..Message::new(&self.headers, &self.body) };
        message.encode(&self.headers, &self.body)
    }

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

fn invalid(cause: impl Display) -> ValueError {
    ValueError(format!("not a stored HTTP message: {cause}"))
}

/// The stored form of a request or a response.
#[derive(Default, Serialize, Deserialize)]
struct Message<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uri: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    peer: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    headers: Vec<Header<'a>>,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    body: Option<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    length: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trailers: Option<Vec<Header<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    end: Option<End<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    breaks: Option<Cow<'a, [usize]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    frames: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Header<'a>(Cow<'a, str>, Text<'a>, #[serde(default, skip_serializing_if = "Option::is_none")] Option<Mark>);

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Text<'a> {
    Plain(Cow<'a, str>),
    Binary { base64: String },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mark {
    Sensitive,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content<'a> {
    Json(#[serde(borrow)] &'a RawValue),
    Text(Cow<'a, str>),
    Base64(String),
    #[serde(rename = "$omitted")]
    Omitted(Cow<'a, str>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum End<'a> {
    Failed(Cow<'a, str>),
    Unread,
    Stalled,
}

impl<'a> Message<'a> {
    fn new(headers: &'a Headers, body: &'a Body) -> Self {
        Self {
            headers: write_headers(headers),
            body: match &body.omitted {
                Some(reason) => Some(Content::Omitted(reason.into())),
                None => (!body.bytes.is_empty()).then(|| Content::of(&body.bytes)),
            },
            length: body.omitted_length,
            trailers: body.trailers.as_ref().map(write_headers),
            end: match &body.end {
                BodyEnd::Finished => None,
                BodyEnd::Failed(message) => Some(End::Failed(message.into())),
                BodyEnd::Unread => Some(End::Unread),
                BodyEnd::Stalled => Some(End::Stalled),
            },
            breaks: (!body.breaks.is_empty()).then(|| body.breaks.as_slice().into()),
            frames: (body.frames > 0).then_some(body.frames),
            ..Self::default()
        }
    }

    fn encode(&self, headers: &Headers, body: &Body) -> Value {
        let headers: usize = headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 8).sum();
        let mut text = Vec::with_capacity(192 + headers + body.bytes.len());
        match serde_json::to_writer(&mut text, self) {
            Ok(()) => Value::from_encoded(text),
            Err(error) => Value::omitted(&error.to_string()),
        }
    }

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

impl<'a> Content<'a> {
    fn of(bytes: &'a [u8]) -> Self {
        let Ok(text) = str::from_utf8(bytes) else { return Self::Base64(BASE64_STANDARD.encode(bytes)) };
        let json = can_nest(bytes).then(|| serde_json::from_str(text).ok()).flatten();
        json.map_or(Self::Text(text.into()), Self::Json)
    }
}

/// Whether `json`, if it is JSON at all, means the same inside a value as outside it.
///
/// Values give a meaning to white space and to keys that start with `$`, and their strings are Unicode.
fn can_nest(json: &[u8]) -> bool {
    let may_have_surrogates =
        memchr::memchr_iter(b'\\', json).any(|at| matches!(json[at + 1..], [b'u', b'd' | b'D', ..]));
    let mut depth = 0_usize;
    tokens(json).all(|(token, range)| match token {
        Token::Object | Token::List => {
            depth += 1;
            depth <= MAX_BODY_DEPTH
        }
        Token::Close => {
            depth = depth.saturating_sub(1);
            true
        }
        Token::String => {
            let is_tag = (json[range.start + 1] == b'$' || json[range.start + 1..].starts_with(br"\u0024"))
                && json.get(range.end) == Some(&b':');
            !is_tag && (!may_have_surrogates || serde_json::from_slice::<String>(&json[range]).is_ok())
        }
        Token::Number | Token::Null | Token::Bool => true,
        Token::Space | Token::Unclosed | Token::Stray => false,
    })
}

fn write_headers(headers: &Headers) -> Vec<Header<'_>> {
    let stored = headers.iter().map(|(name, value)| {
        let text = match str::from_utf8(value.as_bytes()) {
            Ok(text) => Text::Plain(text.into()),
            Err(_) => Text::Binary { base64: BASE64_STANDARD.encode(value) },
        };
        Header(name.as_str().into(), text, value.is_sensitive().then_some(Mark::Sensitive))
    });
    stored.collect()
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
