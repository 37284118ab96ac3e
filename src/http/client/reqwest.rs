//! [`ClientLayer`] as a middleware for reqwest.

use std::future::pending;
use std::io;
use std::panic::Location;
use std::time::Duration;

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt, Url};
use reqwest_middleware::{Error, Middleware, Next};
use tower::BoxError;
use tower::layer::layer_fn;
use tower::service_fn;

use super::body::ClientBody;
use super::call::call;
use super::layer::ClientLayer;
use crate::fault::{Fault, StoredError};

const CONNECT: &str = "connect";
const CONNECT_TIMEOUT: &str = "connect timeout";
const TIMEOUT: &str = "timeout";

/// On replay, a timeout and a failure to connect come back as reqwest's own errors, so `is_timeout` and `is_connect`
/// still hold. Any other error comes back as [`Error::Middleware`], with the same messages.
///
/// ```
/// use reqwest_middleware::ClientBuilder;
/// use tower_replay::ClientLayer;
///
/// fn client(inner: reqwest::Client) -> reqwest_middleware::ClientWithMiddleware {
///     ClientBuilder::new(inner).with(ClientLayer::new()).build()
/// }
/// ```
#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let url = request.url().clone();
        let Ok(uri) = url.as_str().parse() else {
            // reqwest refuses it before it touches the network.
            return next.run(request, extensions).await;
        };
        // The layer reads a copy of a body that is bytes, so that reqwest can still resend it after a redirect.
        let bytes = request.body().map(Body::as_bytes);
        let is_stream = matches!(bytes, Some(None));
        let copy = if is_stream {
            request.body_mut().take()
        } else {
            request.try_clone().and_then(|mut copy| copy.body_mut().take())
        };
        let mut message = http::Request::new(copy.unwrap_or_default());
        (*message.method_mut(), *message.uri_mut()) = (request.method().clone(), uri);
        (*message.version_mut(), *message.headers_mut()) = (request.version(), std::mem::take(request.headers_mut()));

        let mut final_url = url.clone();
        let send = |message: http::Request<ClientBody<Body>>| async {
            let (head, body) = message.into_parts();
            *request.headers_mut() = head.headers;
            if is_stream {
                *request.body_mut() = Some(Body::wrap(body));
            }
            let response = next.run(request, extensions).await.map_err(Failure::Live)?;
            final_url = response.url().clone();
            Ok(http::Response::from(response))
        };
        match call(&self.0, Location::caller(), message, send).await {
            Ok(response) => Ok(with_url(response.map(Body::wrap), final_url).into()),
            Err(Failure::Live(error)) => Err(error),
            Err(Failure::Stored(fault)) => {
                Err(reenact(&fault, url).await.map_or(Error::middleware(fault), Error::Reqwest))
            }
        }
    }
}

fn with_url(mut response: http::Response<Body>, url: Url) -> http::Response<Body> {
    // reqwest keeps the URL in an extension that only a builder can make.
    let mut builder = http::Response::builder().url(url);
    response.extensions_mut().extend(builder.extensions_mut().map(std::mem::take).unwrap_or_default());
    response
}

enum Failure {
    Live(Error),
    Stored(Fault),
}

impl StoredError for Failure {
    fn to_fault(&self) -> Fault {
        let error = match self {
            Self::Stored(fault) => return fault.clone(),
            Self::Live(error) => error,
        };
        let fault = Fault::of_dyn(error).with_type_name("reqwest::Error");
        match (error.is_connect(), error.is_timeout()) {
            (true, true) => fault.with_code(CONNECT_TIMEOUT),
            (true, false) => fault.with_code(CONNECT),
            (false, true) => fault.with_code(TIMEOUT),
            (false, false) => fault,
        }
    }

    fn from_fault(fault: Fault) -> Self {
        Self::Stored(fault)
    }
}

/// reqwest's errors have no constructor, so this has a client fail in the same way. Its connector is replaced by one
/// that only fails or waits, so it cannot reach the network.
async fn reenact(fault: &Fault, url: Url) -> Option<reqwest::Error> {
    let code = [CONNECT, CONNECT_TIMEOUT, TIMEOUT].into_iter().find(|code| fault.code() == Some(code))?;
    // The first two links of the chain are reqwest's and hyper's own, and they make them again.
    let cause = fault.source_fault().and_then(Fault::source_fault).unwrap_or(fault).clone();
    let connector = service_fn(move |_| {
        let cause = cause.clone();
        async move {
            match code {
                CONNECT => Err(BoxError::from(cause)),
                CONNECT_TIMEOUT => Err(io::Error::new(io::ErrorKind::TimedOut, cause).into()),
                _ => pending().await,
            }
        }
    });
    let client = reqwest::Client::builder().no_proxy().connector_layer(layer_fn(move |_| connector.clone()));
    let client = if code == TIMEOUT { client.timeout(Duration::ZERO) } else { client };
    client.build().ok()?.get(url).send().await.err()
}
