//! What a test reads from a replayed response.

use std::borrow::Cow;

use bytes::Bytes;
use http::header::AsHeaderName;
use http::{HeaderMap, Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::replay::replayed::Replayed;

/// Where a response keeps its trailers.
#[derive(Clone)]
pub(super) struct Trailers(pub(super) HeaderMap);

/// Like [`output`](Self::output), each of these panics if the service gave no response.
impl Replayed<Response<Bytes>> {
    /// The response's status.
    #[track_caller]
    pub fn status(&self) -> StatusCode {
        self.output().status()
    }

    /// The response's headers.
    #[track_caller]
    pub fn headers(&self) -> &HeaderMap {
        self.output().headers()
    }

    /// The first value of a header, if it has one that is text.
    #[track_caller]
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers().get(name).and_then(|value| str::from_utf8(value.as_bytes()).ok())
    }

    /// The body, as far as it was read.
    #[track_caller]
    pub fn body(&self) -> &Bytes {
        self.output().body()
    }

    /// The body as text, with anything that is not UTF-8 replaced.
    #[track_caller]
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.body())
    }

    /// The body, parsed as JSON.
    ///
    /// # Panics
    ///
    /// If it does not read as a `T`.
    #[track_caller]
    pub fn json<T: DeserializeOwned>(&self) -> T {
        match serde_json::from_slice(self.body()) {
            Ok(value) => value,
            Err(error) => panic!(
                "the response body does not read as `{}`: {error}: {:?}",
                std::any::type_name::<T>(),
                self.text()
            ),
        }
    }

    /// The response's trailers, if it had any.
    #[track_caller]
    pub fn trailers(&self) -> Option<&HeaderMap> {
        self.output().extensions().get().map(|Trailers(trailers)| trailers)
    }
}
