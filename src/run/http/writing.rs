//! Writes requests and responses as values. Every request pays for this, so it does not go through serde.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use simdutf8::basic::from_utf8;

use super::nesting::can_nest;
use super::{Body, BodyEnd, Headers, Request, Response, VERSIONS};
use crate::value::{Value, write_str};

/// What stands before a body that is stored as JSON.
pub(super) const JSON_BODY: &str = r#","body":{"json":"#;

impl Request {
    /// The request as a run stores it. A body that was omitted is an [omission](Value::omission) in the value.
    pub fn to_value(&self) -> Value {
        Value::from_encoded(self.encode())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let (_, version) = VERSIONS.into_iter().find(|(version, _)| *version == self.version).unwrap_or(VERSIONS[0]);
        let mut out = Json(Vec::with_capacity(self.uri.len() + size(&self.headers, &self.body)));
        out.text(r#"{"method":"#, self.method.as_str()).text(r#","uri":"#, &self.uri).text(r#","version":"#, version);
        self.route.iter().for_each(|route| _ = out.text(r#","route":"#, route));
        self.peer.iter().for_each(|peer| _ = out.text(r#","peer":"#, &peer.to_string()));
        out.finish(&self.headers, &self.body)
    }
}

impl Response {
    /// The response as a run stores it. A body that was omitted is an [omission](Value::omission) in the value.
    pub fn to_value(&self) -> Value {
        Value::from_encoded(self.encode())
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut out = Json(Vec::with_capacity(size(&self.headers, &self.body)));
        out.number(r#"{"status":"#, self.status.as_u16());
        out.finish(&self.headers, &self.body)
    }
}

fn size(headers: &Headers, body: &Body) -> usize {
    192 + headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 8).sum::<usize>() + body.bytes.len()
}

/// Each method writes some punctuation as it is, and then a value.
struct Json(Vec<u8>);

impl Json {
    #[inline]
    fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    #[inline]
    fn text(&mut self, before: &str, text: &str) -> &mut Self {
        write_str(text, &mut self.raw(before).0);
        self
    }

    fn number(&mut self, before: &str, number: impl itoa::Integer) -> &mut Self {
        self.raw(before).raw(itoa::Buffer::new().format(number))
    }

    /// Ends a list, which has a comma after each item.
    fn close_list(&mut self) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(b']');
    }

    fn headers(&mut self, before: &str, headers: &Headers) {
        self.raw(before).raw("[");
        for (name, value) in headers {
            self.text("[", name.as_str());
            match from_utf8(value.as_bytes()) {
                Ok(text) => self.text(",", text),
                Err(_) => self.text(r#",{"base64":"#, &BASE64_STANDARD.encode(value)).raw("}"),
            };
            self.raw(if value.is_sensitive() { r#","sensitive"],"# } else { "]," });
        }
        self.close_list();
    }

    fn finish(mut self, headers: &Headers, body: &Body) -> Vec<u8> {
        let Body { bytes, omitted, omitted_length, trailers, end, breaks, frames } = body;
        self.headers(r#","headers":"#, headers);
        match (omitted, from_utf8(bytes)) {
            (Some(reason), _) => self.text(r#","body":{"$omitted":"#, reason).raw("}"),
            (None, Ok("")) => &mut self,
            (None, Ok(json)) if can_nest(bytes) => self.raw(JSON_BODY).raw(json).raw("}"),
            (None, Ok(text)) => self.text(r#","body":{"text":"#, text).raw("}"),
            (None, Err(_)) => self.text(r#","body":{"base64":"#, &BASE64_STANDARD.encode(bytes)).raw("}"),
        };
        omitted_length.iter().for_each(|length| _ = self.number(r#","length":"#, *length));
        trailers.iter().for_each(|trailers| self.headers(r#","trailers":"#, trailers));
        match end {
            BodyEnd::Finished => &mut self,
            BodyEnd::Failed(message) => self.text(r#","end":{"failed":"#, message).raw("}"),
            BodyEnd::Unread => self.raw(r#","end":"unread""#),
            BodyEnd::Stalled => self.raw(r#","end":"stalled""#),
        };
        if !breaks.is_empty() {
            self.raw(r#","breaks":["#);
            breaks.iter().for_each(|at| _ = self.number("", *at).raw(","));
            self.close_list();
        }
        if *frames > 0 {
            self.number(r#","frames":"#, *frames);
        }
        self.0.push(b'}');
        self.0
    }
}
