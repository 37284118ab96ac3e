//! Opens connections for both protocols, with TLS if the feature is on.

use hyper_util::client::legacy::connect::HttpConnector;

#[cfg(not(feature = "tls"))]
pub(super) use self::plain::{Connector, connector};
#[cfg(feature = "tls")]
pub(super) use self::tls::{Connector, connector};
use super::config::Config;
use crate::export::error::SetupError;
use crate::export::variables::Variables;

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    tcp.enforce_http(false);
    tcp
}

#[cfg(not(feature = "tls"))]
mod plain {
    use super::{Config, HttpConnector, SetupError, Variables, tcp};

    pub(crate) type Connector = HttpConnector;

    pub(in super::super) fn connector(_: &Config, _: &Variables) -> Result<Connector, SetupError> {
        Ok(tcp())
    }
}

#[cfg(feature = "tls")]
mod tls {
    use std::sync::Arc;

    use hyper_rustls::{ConfigBuilderExt, HttpsConnector};
    use rustls::pki_types::pem::PemObject;
    use rustls::pki_types::{CertificateDer, PrivateKeyDer};
    use rustls::{ClientConfig, RootCertStore};

    use super::super::config::setting;
    use super::super::proxy::{Route, route};
    use super::{Config, SetupError, Variables, tcp};
    use crate::export::variables::Variable;

    pub(crate) type Connector = HttpsConnector<Route>;

    pub(in super::super) fn connector(config: &Config, variables: &Variables) -> Result<Connector, SetupError> {
        // The provider is named, because the process-wide default depends on the features of other crates.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far quicker to build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| SetupError::setting("TLS", error))?;
        let route = route(tcp(), &config.endpoint, variables)?;
        if config.endpoint.scheme_str() != Some("https") {
            setting(variables, "CERTIFICATE")?.inspect(|it| it.ignore("it is for an https endpoint"));
            return Ok((route, tls.with_root_certificates(RootCertStore::empty()).with_no_client_auth()).into());
        }

        let tls = match setting(variables, "CERTIFICATE")? {
            Some(file) => {
                let mut roots = RootCertStore::empty();
                certificates(&file)?
                    .into_iter()
                    .try_for_each(|root| roots.add(root))
                    .map_err(|error| file.error(error))?;
                tls.with_root_certificates(roots)
            }
            None => tls.with_native_roots().map_err(|error| {
                let problem = format!("it is not set, and the system's certificates cannot be used: {error}");
                SetupError::setting("OTEL_EXPORTER_OTLP_CERTIFICATE", problem)
            })?,
        };
        let mut tls = match (setting(variables, "CLIENT_CERTIFICATE")?, setting(variables, "CLIENT_KEY")?) {
            (Some(chain), Some(key)) => {
                // The value is not quoted, in case it is the key itself rather than a path.
                let secret = PrivateKeyDer::from_pem_file(&key.value)
                    .map_err(|error| key.error(format_args!("it is not the path of a PEM key: {error}")))?;
                tls.with_client_auth_cert(certificates(&chain)?, secret).map_err(|error| key.error(error))?
            }
            (Some(chain), None) => return Err(chain.error("it needs OTEL_EXPORTER_OTLP_CLIENT_KEY")),
            (None, Some(key)) => return Err(key.error("it needs OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE")),
            (None, None) => tls.with_no_client_auth(),
        };
        tls.alpn_protocols = vec![if config.protocol.is_http() { b"http/1.1".to_vec() } else { b"h2".to_vec() }];
        Ok((route, tls).into())
    }

    fn certificates(file: &Variable) -> Result<Vec<CertificateDer<'static>>, SetupError> {
        match CertificateDer::pem_file_iter(&file.value).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Ok(certificates) if !certificates.is_empty() => Ok(certificates),
            Ok(_) => Err(file.error(format_args!("{:?} holds no PEM certificate", file.value))),
            Err(error) => Err(file.error(format_args!("cannot read {:?}: {error}", file.value))),
        }
    }
}
