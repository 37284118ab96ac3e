//! The text that the journal keeps for a response.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http::response::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use http_body::Frame;
use serde::Deserialize;
use tower_replay::Value;
use tower_replay::run::http::{Body, Headers, Response};

pub(super) fn write(head: &Parts, frames: &[Frame<Bytes>]) -> String {
    let header = |(name, value): (&HeaderName, &HeaderValue)| (name.clone(), value.clone());
    let mut body = Body::default();
    frames.iter().filter_map(Frame::data_ref).for_each(|data| body.bytes.extend_from_slice(data));
    body.trailers = frames.iter().find_map(Frame::trailers_ref).map(|trailers| trailers.iter().map(header).collect());
    let response = Response { status: head.status, headers: head.headers.iter().map(header).collect(), body };
    response.to_value().as_str().to_owned()
}

/// Gives `None` for text that is no whole response.
pub(super) fn read(text: &str) -> Option<http::Response<Vec<Frame<Bytes>>>> {
    let stored = read_first_revision(text).or_else(|| Response::from_value(&Value::from_encoded(text)).ok())?;
    let trailers = stored.body.trailers.map(|trailers| Frame::trailers(trailers.into_iter().collect()));
    let mut response =
        http::Response::new([Frame::data(stored.body.bytes.into())].into_iter().chain(trailers).collect());
    (*response.status_mut(), *response.headers_mut()) = (stored.status, stored.headers.into_iter().collect());
    Some(response)
}

/// The first revision of the journal has the body and each header's value as a string of base 64.
fn read_first_revision(text: &str) -> Option<Response> {
    #[derive(Deserialize)]
    struct Stored {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
        trailers: Vec<(String, String)>,
    }

    let header = |(name, value): (String, String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(BASE64.decode(value).ok()?).ok()?))
    };
    let headers = |headers: Vec<_>| headers.into_iter().map(header).collect::<Option<Headers>>();
    let (stored, mut body) = (serde_json::from_str::<Stored>(text).ok()?, Body::default());
    (body.bytes, body.trailers) =
        (BASE64.decode(stored.body).ok()?, Some(headers(stored.trailers)?).filter(|it| !it.is_empty()));
    Some(Response { status: StatusCode::from_u16(stored.status).ok()?, headers: headers(stored.headers)?, body })
}
