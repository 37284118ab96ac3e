use std::future::poll_fn;
use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body::Body;
use tower::{BoxError, Layer, Service};

use super::body::ClientBody;
use super::call::call;
use super::layer::{ClientLayer, Options};

/// An HTTP client whose calls are commands. Made by [`ClientLayer`].
///
/// Its error is the inner client's, boxed, because a replay cannot make one of that type. There it has the same
/// messages, and an `io::Error` comes back as itself.
#[derive(Clone, Debug)]
pub struct Client<S> {
    inner: S,
    options: Arc<Options>,
}

impl<S> Layer<S> for ClientLayer {
    type Service = Client<S>;

    fn layer(&self, inner: S) -> Client<S> {
        Client { inner, options: self.0.clone() }
    }
}

impl<S, ReqBody, ResBody> Service<Request<ReqBody>> for Client<S>
where
    S: Service<Request<ClientBody<ReqBody>>, Response = Response<ResBody>> + Clone + Send + 'static,
    S::Error: Into<BoxError>,
    S::Future: Send,
    ReqBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    ResBody: Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    type Response = Response<ClientBody<ResBody>>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        // Getting ready may mean connecting.
        #[cfg(feature = "replay-core")]
        if crate::driver::is_under_test() {
            return Poll::Ready(Ok(()));
        }
        self.inner.poll_ready(cx).map_err(Into::into)
    }

    #[track_caller]
    fn call(&mut self, request: Request<ReqBody>) -> Self::Future {
        let (location, options, clone) = (Location::caller(), self.options.clone(), self.inner.clone());
        let mut inner = mem::replace(&mut self.inner, clone);
        let send = |request| async move {
            // It is ready already, unless a test lets the command run for real.
            poll_fn(|cx| inner.poll_ready(cx)).await.map_err(Into::into)?;
            inner.call(request).await.map_err(Into::into)
        };
        Box::pin(async move { call(&options, location, request, send).await })
    }
}
