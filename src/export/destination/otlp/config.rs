use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

use crate::export::error::SetupError;
use crate::export::variables::{Variable, Variables};

/// What the `OTEL_EXPORTER_OTLP_*` variables say.
pub(super) struct Config {
    pub(super) protocol: Protocol,
    pub(super) endpoint: Uri,
    pub(super) headers: HeaderMap,
    /// The time for one attempt.
    pub(super) timeout: Duration,
    pub(super) gzip: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    HttpProtobuf,
    HttpJson,
    #[cfg(feature = "grpc")]
    Grpc,
}

impl Protocol {
    pub(super) fn is_http(self) -> bool {
        matches!(self, Self::HttpProtobuf | Self::HttpJson)
    }
}

/// `OTEL_EXPORTER_OTLP_TRACES_{suffix}`, or else `OTEL_EXPORTER_OTLP_{suffix}`.
pub(super) fn setting(variables: &Variables, suffix: &str) -> Result<Option<Variable>, SetupError> {
    match variables.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{suffix}"))? {
        None => variables.get(&format!("OTEL_EXPORTER_OTLP_{suffix}")),
        for_traces => Ok(for_traces),
    }
}

impl Config {
    pub(super) fn read(variables: &Variables) -> Result<Self, SetupError> {
        let setting = |suffix| setting(variables, suffix);
        let protocol = setting("PROTOCOL")?.map_or(Ok(Protocol::HttpProtobuf), |it| protocol(&it))?;
        let insecure = setting("INSECURE")?.is_some_and(|it| it.is_true());
        let endpoint = match setting("ENDPOINT")? {
            Some(variable) => endpoint(&variable, protocol, insecure)?,
            None if protocol.is_http() => Uri::from_static("http://localhost:4318/v1/traces"),
            None => Uri::from_static("http://localhost:4317"),
        };
        let mut headers = setting("HEADERS")?.map_or(Ok(HeaderMap::new()), |it| headers(&it))?;
        headers
            .entry(USER_AGENT)
            .or_insert(HeaderValue::from_static(concat!("tower-replay/", env!("CARGO_PKG_VERSION"))));
        Ok(Self {
            protocol,
            endpoint,
            headers,
            timeout: setting("TIMEOUT")?.and_then(|it| timeout(&it)).unwrap_or(Duration::from_secs(10)),
            gzip: setting("COMPRESSION")?.and_then(|it| it.one_of(&[("gzip", true), ("none", false)])) == Some(true),
        })
    }
}

fn protocol(variable: &Variable) -> Result<Protocol, SetupError> {
    #[cfg(feature = "grpc")]
    let grpc = Some(Protocol::Grpc);
    #[cfg(not(feature = "grpc"))]
    let grpc = None;
    let choices =
        [("http/protobuf", Some(Protocol::HttpProtobuf)), ("http/json", Some(Protocol::HttpJson)), ("grpc", grpc)];
    let protocol = variable.one_of(&choices).unwrap_or(Some(Protocol::HttpProtobuf));
    protocol.ok_or_else(|| variable.error("gRPC needs the feature `grpc` of tower-replay"))
}

/// The errors do not quote the URL, which may hold a key.
fn endpoint(variable: &Variable, protocol: Protocol, insecure: bool) -> Result<Uri, SetupError> {
    let mut url = variable.value.clone();
    if !protocol.is_http() && !url.contains("://") {
        url.insert_str(0, if insecure { "http://" } else { "https://" });
    }
    if protocol.is_http() && !variable.name.contains("TRACES") {
        let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        url = format!("{}/v1/traces{query}", base.trim_end_matches('/'));
    }
    let expected = || variable.error("it is not a URL such as http://localhost:4318");
    let uri: Uri = url.parse().map_err(|_| expected())?;
    let authority = uri.authority().filter(|authority| !authority.host().is_empty()).ok_or_else(expected)?;
    if authority.as_str().contains('@') {
        return Err(variable.error("credentials belong in OTEL_EXPORTER_OTLP_HEADERS, not in the URL"));
    }
    if authority.port().is_none() && authority.as_str() != authority.host() {
        return Err(variable.error("its port is not a number up to 65535"));
    }
    match uri.scheme_str() {
        Some("https") if !cfg!(feature = "tls") => Err(variable.error("https needs the feature `tls` of tower-replay")),
        Some("http" | "https") => Ok(uri),
        _ => Err(expected()),
    }
}

fn headers(variable: &Variable) -> Result<HeaderMap, SetupError> {
    let header = |((name, value), number): ((String, String), usize)| {
        let invalid = || variable.error(format_args!("entry {number} is not a valid HTTP header"));
        let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
        value.set_sensitive(true);
        Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
    };
    variable.pairs().map_err(|problem| variable.error(problem))?.into_iter().zip(1..).map(header).collect()
}

fn timeout(variable: &Variable) -> Option<Duration> {
    let milliseconds = variable.number("a whole number of milliseconds", |_| true)?;
    // OpenTelemetry reads a timeout of zero as no limit.
    Some(if milliseconds == 0 { Duration::MAX } else { Duration::from_millis(milliseconds) })
}
