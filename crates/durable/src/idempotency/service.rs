use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::task::{Context, Poll};

use axum::extract::OriginalUri;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use http::header::CONTENT_TYPE;
use http::{HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, LengthLimitError, Limited, StreamBody};
use tower::{BoxError, Layer, Service};

use super::layer::IdempotencyLayer;
use super::stored;
use crate::once::{Found, Taken, digest};

const KEY: HeaderName = HeaderName::from_static("idempotency-key");
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");
const MAX_KEY: usize = 512;

/// The body of a response from [`Idempotency`].
pub type ResponseBody = UnsyncBoxBody<Bytes, BoxError>;

/// The service that [`IdempotencyLayer`] makes. Its request body must be one that can be made from bytes, as axum's
/// can.
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    inner: S,
    settings: IdempotencyLayer,
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    fn layer(&self, inner: S) -> Idempotency<S> {
        Idempotency { inner, settings: self.clone() }
    }
}

impl<S, In, Out> Service<Request<In>> for Idempotency<S>
where
    S: Service<Request<In>, Response = Response<Out>, Future: Send, Error: Send> + Clone + Send + 'static,
    In: Body<Data: Send, Error: Into<BoxError>> + From<Bytes> + Send + 'static,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<Self::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        if request.method().is_safe() || !request.headers().contains_key(KEY) {
            return self.inner.call(request).map_ok(|response| response.map(boxed)).boxed();
        }
        // The original is the one that is ready.
        let clone = self.inner.clone();
        let (inner, settings) = (mem::replace(&mut self.inner, clone), self.settings.clone());
        async move {
            let (request, key, fingerprint) = match identify(&settings, request).await {
                Ok(identified) => identified,
                Err((status, message)) => return Ok(refusal(status, message)),
            };
            // As a task, so that a client who leaves finds the response when it tries again.
            let task = tower_replay::spawn(async move {
                match settings.keys.bid(key, fingerprint).await {
                    Ok(Found::Free(taken)) => serve(inner, request, taken, settings.body_limit).await,
                    Ok(Found::Done(response)) => Ok(repeat(&response)),
                    Ok(Found::InProgress) => {
                        Ok(refusal(StatusCode::CONFLICT, "a request with this key is in progress"))
                    }
                    Ok(Found::Other) => {
                        Ok(refusal(StatusCode::UNPROCESSABLE_ENTITY, "this key was used for another request"))
                    }
                    Err(error) => {
                        tracing::error!(%error, "cannot look up an idempotency key");
                        Ok(unavailable())
                    }
                }
            });
            task.await.unwrap_or_else(|error| {
                error.into_panic().map_or_else(|| Ok(unavailable()), |it| panic::resume_unwind(it))
            })
        }
        .boxed()
    }
}

/// Reads a request, and gives it back with its key in the journal and its fingerprint.
async fn identify<In>(
    settings: &IdempotencyLayer,
    request: Request<In>,
) -> Result<(Request<In>, String, String), (StatusCode, &'static str)>
where
    In: Body<Error: Into<BoxError>> + From<Bytes>,
{
    let (head, body) = request.into_parts();
    let bad = |message| (StatusCode::BAD_REQUEST, message);
    let key = match head.headers.get_all(KEY).iter().collect::<Vec<_>>()[..] {
        [key] => unquoted(key.as_bytes()).filter(|key| (1..=MAX_KEY).contains(&key.len())),
        _ => None,
    };
    let key = key.ok_or(bad("a request may have one Idempotency-Key, of 1 to 512 bytes, bare or in quotes"))?;
    let owner = (settings.owner)(&head).filter(|owner| !owner.is_empty());
    let owner = owner.ok_or(bad("an Idempotency-Key needs a caller who is known"))?;
    let key = digest(&[b"request", owner.as_bytes(), &key]);
    let body = match Limited::new(body, settings.body_limit).collect().await {
        Ok(body) => body.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the body is too large for a request with an Idempotency-Key"));
        }
        Err(_) => return Err(bad("the request's body could not be read")),
    };
    // A nested router strips its prefix from the URI, and only HTTP/2 puts the scheme and the host in it.
    let uri = head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0);
    let target = uri.path_and_query().map_or("", |target| target.as_str());
    let fingerprint = digest(&[head.method.as_str().as_bytes(), target.as_bytes(), &body]);
    Ok((Request::from_parts(head, body.into()), key, fingerprint))
}

/// A key is bare, or in quotes with a backslash before each quote and backslash in it.
fn unquoted(key: &[u8]) -> Option<Vec<u8>> {
    let Some(quoted) = key.strip_prefix(b"\"") else { return Some(key.to_vec()) };
    let (mut bytes, mut key) = (quoted.iter().copied(), Vec::new());
    loop {
        match bytes.next()? {
            b'"' => return bytes.next().is_none().then_some(key),
            b'\\' => key.push(bytes.next().filter(|byte| matches!(byte, b'"' | b'\\'))?),
            byte => key.push(byte),
        }
    }
}

/// The response is stored before the client gets any of it.
async fn serve<S, In, Out>(
    mut inner: S,
    request: Request<In>,
    taken: Taken,
    limit: usize,
) -> Result<Response<ResponseBody>, S::Error>
where
    S: Service<Request<In>, Response = Response<Out>>,
    Out: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let respond = async move {
        let (head, mut body) = inner.call(request).await?.map(boxed).into_parts();
        // These ask the client to try again, which a stored copy would make pointless.
        if matches!(head.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
            return Ok((Response::from_parts(head, body), None));
        }
        let (mut frames, mut size, mut broken) = (Vec::new(), 0, None);
        while size <= limit && broken.is_none() {
            match body.frame().await {
                Some(Ok(frame)) => {
                    size += frame.data_ref().map_or(0, Bytes::len);
                    frames.push(frame);
                }
                Some(Err(error)) => broken = Some(error),
                None => {
                    let text = stored::write(&head, &frames);
                    return Ok((Response::from_parts(head, whole(frames)), Some(text)));
                }
            }
        }
        let rest = BodyStream::new(body).take(if broken.is_some() { 0 } else { usize::MAX });
        let frames = stream::iter(frames.into_iter().map(Ok).chain(broken.map(Err))).chain(rest);
        Ok((Response::from_parts(head, boxed(StreamBody::new(frames))), Some(String::new())))
    };
    let work = AssertUnwindSafe(respond).catch_unwind().map(|result| match result {
        Ok(Ok((response, text))) => (Ok(Ok(response)), text),
        Ok(Err(error)) => (Ok(Err(error)), None),
        Err(payload) => (Err(payload), None),
    });
    taken.during(work).await.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

fn repeat(text: &str) -> Response<ResponseBody> {
    let Some(mut response) = stored::read(text) else {
        return refusal(StatusCode::GONE, "a request with this key was handled, but its response could not be stored");
    };
    response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    response.map(whole)
}

/// A body of these frames, which knows its length unless it has trailers.
fn whole(frames: Vec<Frame<Bytes>>) -> ResponseBody {
    match frames.iter().map(|frame| frame.data_ref().map(|data| &data[..])).collect::<Option<Vec<_>>>() {
        Some(data) => boxed(Full::from(data.concat())),
        None => boxed(StreamBody::new(stream::iter(frames.into_iter().map(Ok::<_, BoxError>)))),
    }
}

fn boxed(body: impl Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> ResponseBody {
    body.map_err(Into::into).boxed_unsync()
}

fn unavailable() -> Response<ResponseBody> {
    refusal(StatusCode::SERVICE_UNAVAILABLE, "idempotency keys cannot be checked for now")
}

fn refusal(status: StatusCode, message: &'static str) -> Response<ResponseBody> {
    let mut response = Response::new(boxed(Full::from(message)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
