//! The way to an `https` endpoint: straight, or through the proxy that `HTTPS_PROXY` names.

use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

use crate::export::error::SetupError;
use crate::export::variables::Variables;

pub(crate) type Route = BoxCloneSyncService<Uri, TokioIo<TcpStream>, BoxError>;

pub(super) fn route(tcp: HttpConnector, endpoint: &Uri, variables: &Variables) -> Result<Route, SetupError> {
    let either_case = |name: &str| Ok::<_, SetupError>(variables.get(name)?.or(variables.get(&name.to_lowercase())?));
    let direct = Route::new(tcp.clone().map_err(BoxError::from));
    let Some(proxy) = either_case("HTTPS_PROXY")?.filter(|_| endpoint.scheme_str() == Some("https")) else {
        return Ok(direct);
    };
    let exceptions = either_case("NO_PROXY")?.map(|it| it.value).unwrap_or_default();
    // The error does not quote the URL, which may hold a password.
    let unusable = || proxy.error("it is not a URL such as http://proxy:3128");
    let matcher =
        Matcher::builder().https(proxy.value.clone()).no(exceptions).build_strict().map_err(|_| unusable())?;
    let Some(intercept) = matcher.intercept(endpoint) else { return Ok(direct) };
    if intercept.uri().scheme_str() != Some("http") {
        return Err(unusable());
    }
    let mut tunnel = Tunnel::new(intercept.uri().clone(), tcp);
    if let Some(credentials) = intercept.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Route::new(tunnel.map_err(BoxError::from)))
}
