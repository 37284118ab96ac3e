//! The text that the journal keeps for a response.
//!
//! It is not a recording's form of a response, which may change with the span format. This one is fixed by the
//! journal's format 1: workers of every release share one journal, and one that cannot read a stored response answers
//! 410.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http::response::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;
use serde::{Deserialize, Serialize};

/// Header values and the body are in base 64.
#[derive(Serialize, Deserialize)]
struct Stored {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
    trailers: Vec<(String, String)>,
}

pub(super) fn write(head: &Parts, frames: &[Frame<Bytes>]) -> String {
    let header = |(name, value): (&HeaderName, &HeaderValue)| (name.as_str().to_owned(), BASE64.encode(value));
    let data: Vec<&[u8]> = frames.iter().filter_map(Frame::data_ref).map(|data| &data[..]).collect();
    let stored = Stored {
        status: head.status.as_u16(),
        headers: head.headers.iter().map(header).collect(),
        body: BASE64.encode(data.concat()),
        trailers: frames.iter().filter_map(Frame::trailers_ref).flatten().map(header).collect(),
    };
    serde_json::json!(stored).to_string()
}

/// Gives `None` for text that is no whole response.
pub(super) fn read(text: &str) -> Option<Response<Vec<Frame<Bytes>>>> {
    let header = |(name, value): (String, String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(BASE64.decode(value).ok()?).ok()?))
    };
    let headers = |headers: Vec<_>| headers.into_iter().map(header).collect::<Option<HeaderMap>>();
    let stored: Stored = serde_json::from_str(text).ok()?;
    let mut frames = vec![Frame::data(BASE64.decode(stored.body).ok()?.into())];
    frames.extend(Some(headers(stored.trailers)?).filter(|trailers| !trailers.is_empty()).map(Frame::trailers));
    let mut response = Response::new(frames);
    (*response.status_mut(), *response.headers_mut()) =
        (StatusCode::from_u16(stored.status).ok()?, headers(stored.headers)?);
    Some(response)
}
