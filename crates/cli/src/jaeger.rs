//! Jaeger's HTTP query API.

use std::io::{ErrorKind, Read};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use tower_replay::Runs;
use tower_replay::import::{LoadErrorKind, Loader};
use tower_replay::run::{TraceId, excerpt};
use ureq::http::{HeaderName, HeaderValue, Response, StatusCode, Uri, header};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::source::NotThere;

pub(crate) struct Jaeger {
    agent: Agent,
    headers: Vec<(HeaderName, HeaderValue)>,
    accept_edits: bool,
}

pub(crate) struct Search<'a> {
    pub(crate) service: &'a str,
    /// Attributes that the run's span has.
    pub(crate) tags: Vec<(&'static str, String)>,
    pub(crate) since: Timestamp,
    pub(crate) until: Timestamp,
    pub(crate) limit: u32,
}

impl Jaeger {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc takes far longer to install")]
    pub(crate) fn new(headers: Vec<(HeaderName, HeaderValue)>, timeout: Duration, accept_edits: bool) -> Self {
        // It fails only if a provider is already in place.
        _ = rustls::crypto::ring::default_provider().install_default();
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            // A redirect would take the headers, which hold credentials, to another host.
            .max_redirects(0)
            .user_agent(concat!("tower-replay/", env!("CARGO_PKG_VERSION")));
        Self { agent: config.build().into(), headers, accept_edits }
    }

    pub(crate) fn trace(&self, base: &Uri, id: TraceId) -> Result<Runs> {
        let mut response = self.get(base, &format!("/api/traces/{id}"), &[])?;
        if is_absent(&response) {
            response = self.get(base, &format!("/api/v3/traces/{id}"), &[])?;
        }
        read(base, response, self.accept_edits)?.ok_or_else(|| {
            let message = format!("{} has no trace {id}. It may have expired, or not have arrived yet", host(base));
            NotThere(message).into()
        })
    }

    pub(crate) fn search(&self, base: &Uri, search: &Search<'_>) -> Result<Runs> {
        let tags = serde_json::Value::from_iter(search.tags.iter().cloned()).to_string();
        let query = [
            ("service", search.service.to_owned()),
            ("tags", tags.clone()),
            ("start", search.since.as_microsecond().to_string()),
            ("end", search.until.as_microsecond().to_string()),
            ("limit", search.limit.to_string()),
        ];
        // The newest versions search only under v3, but older ones ignore attributes there.
        let mut response = self.get(base, "/api/traces", &query)?;
        if is_absent(&response) {
            let query = [
                ("query.service_name", search.service.to_owned()),
                ("query.attributes", tags),
                ("query.start_time_min", search.since.to_string()),
                ("query.start_time_max", search.until.to_string()),
                ("query.num_traces", search.limit.to_string()),
                ("query.search_depth", search.limit.to_string()),
            ];
            response = self.get(base, "/api/v3/traces", &query)?;
        }
        Ok(read(base, response, self.accept_edits)?.unwrap_or_default())
    }

    fn get(&self, base: &Uri, path: &str, query: &[(&str, String)]) -> Result<Response<Body>> {
        let mut request = self.agent.get(format!("{}{path}", base.to_string().trim_end_matches('/')));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let response = request.query_pairs(query.iter().map(|(name, value)| (name, value))).call();
        response.map_err(|error| match error {
            ureq::Error::Timeout(_) => anyhow!("{} did not answer in time. Raise --timeout", host(base)),
            ureq::Error::Io(error) if error.kind() == ErrorKind::ConnectionRefused => {
                anyhow!("nothing listens at {}. Start Jaeger, or give its address with --jaeger", host(base))
            }
            error => anyhow!("cannot reach Jaeger at {}: {error}", host(base)),
        })
    }
}

/// Whether this version has no such route, or nothing there. Its UI answers every path that it does not know.
fn is_absent(response: &Response<Body>) -> bool {
    matches!(response.status().as_u16(), 404 | 405 | 410 | 501)
        || response.status().is_success() && response.body().mime_type() == Some("text/html")
}

/// `None` if Jaeger says that it found nothing.
fn read(base: &Uri, response: Response<Body>, accept_edits: bool) -> Result<Option<Runs>> {
    let (status, host) = (response.status(), host(base));
    if status.is_redirection() {
        let location = response.headers().get(header::LOCATION).and_then(|value| value.to_str().ok()).unwrap_or("");
        let location = excerpt(location.split('?').next().unwrap_or(""), 200);
        bail!("{host} redirects to {location}. If that is a login, pass your credentials with --header");
    }
    if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
        bail!("{host} answered {status}. Pass your credentials with --header");
    }
    let body = response.into_body().into_reader();
    if status.is_success() {
        return match Loader::new().reader(body).accept_edits(accept_edits).count_spans(true).load() {
            Ok(runs) if runs.contents().skipped > 0 => {
                bail!("{host} sent a broken reply: {}", runs.contents().warnings[0])
            }
            Err(error) if error.kind() == LoadErrorKind::Io => bail!("the reply from {host} broke off: {error}"),
            runs => runs.map(Some).with_context(|| format!("cannot use the reply from {host}")),
        };
    }
    let mut text = Vec::new();
    _ = body.take(4096).read_to_end(&mut text);
    // Jaeger's own errors are JSON, unlike those of a proxy or of another port.
    if status == StatusCode::NOT_FOUND && text.starts_with(b"{") {
        return Ok(None);
    }
    bail!("{host} answered {status}: {}", excerpt(String::from_utf8_lossy(&text).trim(), 300));
}

/// The address without the password that it may hold.
fn host(base: &Uri) -> &str {
    base.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or("")
}
