//! Requests to a Jaeger or a Tempo, and errors that say what to do.

use std::io::{ErrorKind, Read};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use tower_replay::Runs;
use tower_replay::import::{LoadErrorKind, Loader};
use tower_replay::run::excerpt;
use ureq::http::{HeaderName, HeaderValue, Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

/// The seconds to wait before each new try of a request, unless the server says how long.
const PAUSES: [u64; 3] = [1, 2, 4];
const LONGEST_PAUSE: u64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Product {
    Jaeger,
    Tempo,
}

impl Product {
    pub(super) fn flag(self) -> &'static str {
        if self == Self::Jaeger { "--jaeger" } else { "--tempo" }
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// One request of a search.
pub(super) struct Query<'a> {
    pub(super) service: &'a str,
    /// Attributes that the run's span has.
    pub(super) tags: &'a [(&'static str, String)],
    pub(super) since: Timestamp,
    pub(super) until: Timestamp,
    pub(super) limit: usize,
}

pub(super) struct Server {
    pub(super) product: Product,
    /// The API's URL, up to `/api`.
    pub(super) base: Uri,
    pub(super) agent: Agent,
    pub(super) headers: Vec<(HeaderName, HeaderValue)>,
    pub(super) accept_edits: bool,
}

#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes far longer to install")]
pub(super) fn agent(timeout: Duration) -> Agent {
    // Installing fails only if TLS already has a provider, and that one will do.
    _ = rustls::crypto::ring::default_provider().install_default();
    let config = Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(timeout))
        .http_status_as_error(false)
        // A redirect would take the headers, which hold credentials, to another host.
        .max_redirects(0)
        .accept("application/json")
        .user_agent(concat!("tower-replay/", env!("CARGO_PKG_VERSION")));
    config.build().into()
}

impl Server {
    /// A long search makes thousands of requests, so it waits and asks again where the server is busy or fails.
    pub(super) fn get(&self, path: &str, query: &[(&str, String)]) -> Result<Response<Body>> {
        for pause in PAUSES {
            let response = self.get_once(path, query)?;
            if !matches!(response.status().as_u16(), 429 | 500 | 502..=504) {
                return Ok(response);
            }
            let asked = response.headers().get(header::RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
            thread::sleep(Duration::from_secs(asked.unwrap_or(pause).min(LONGEST_PAUSE)));
        }
        self.get_once(path, query)
    }

    fn get_once(&self, path: &str, query: &[(&str, String)]) -> Result<Response<Body>> {
        let mut request = self.agent.get(format!("{}{path}", self.base.to_string().trim_end_matches('/')));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let (host, product) = (self.host(), self.product);
        let response = request.query_pairs(query.iter().map(|(name, value)| (name, value))).call();
        response.map_err(|error| match error {
            ureq::Error::Timeout(_) => anyhow!("{host} did not answer in time. Raise --timeout"),
            ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => {
                anyhow!("nothing listens at {host}. Start {product}, or give its address with {}", product.flag())
            }
            error => anyhow!("cannot reach {product} at {host}: {error}"),
        })
    }

    /// The body of a successful reply, or `None` if the server says that it found nothing.
    pub(super) fn body(&self, response: Response<Body>) -> Result<Option<impl Read + use<>>> {
        let (status, host) = (response.status(), self.host());
        if status.is_redirection() {
            let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok()).unwrap_or("");
            let location = excerpt(location.split('?').next().unwrap_or(""), 200);
            bail!("{host} redirects to {location}. If that is a login, pass your credentials with --header");
        }
        let body = response.into_body().into_reader();
        if status.is_success() {
            return Ok(Some(body));
        }
        let mut text = Vec::new();
        _ = body.take(4096).read_to_end(&mut text);
        let text = String::from_utf8_lossy(&text);
        if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            // The body is not printed, since it may repeat the credentials.
            let wanted = if text.contains("no org id") { "your tenant as X-Scope-OrgID" } else { "your credentials" };
            bail!("{host} answered {status}. Pass {wanted} with --header");
        }
        // A 404 may also come from a proxy, from Grafana or from the wrong port. Only the body tells those apart.
        let is_own = match self.product {
            Product::Jaeger => text.starts_with('{'),
            Product::Tempo => text.trim().is_empty() || text.contains("trace not found"),
        };
        if status == StatusCode::NOT_FOUND && is_own {
            return Ok(None);
        }
        bail!("{host} answered {status}: {}", excerpt(text.trim(), 300));
    }

    /// The runs in a reply, or `None` if the server says that it found nothing.
    pub(super) fn runs(&self, response: Response<Body>) -> Result<Option<Runs>> {
        let (Some(body), host) = (self.body(response)?, self.host()) else { return Ok(None) };
        match Loader::new().reader(body).accept_edits(self.accept_edits).count_spans(true).load() {
            Ok(runs) if runs.contents().skipped > 0 => {
                bail!("{host} sent a broken reply: {}", runs.contents().warnings[0])
            }
            Err(error) if error.kind() == LoadErrorKind::Io => bail!("the reply from {host} broke off: {error}"),
            runs => runs.map(Some).with_context(|| format!("cannot use the reply from {host}")),
        }
    }

    /// The address without the password that it may hold.
    pub(super) fn host(&self) -> &str {
        self.base.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or("")
    }
}
