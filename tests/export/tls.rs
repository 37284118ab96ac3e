use std::sync::Arc;
use std::time::Duration;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;

use crate::peer::Peer;
use crate::support::{GRPC, HTTP, fail, otlp};

fn identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// A receiver that shows `server` and lets only `client` in.
fn secure_peer(server: &CertifiedKey<KeyPair>, client: &CertifiedKey<KeyPair>) -> Peer {
    #[allow(deprecated, reason = "it is the provider that the library is built with")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut clients = RootCertStore::empty();
    clients.add(client.cert.der().clone()).unwrap();
    let verifier = WebPkiClientVerifier::builder_with_provider(clients.into(), provider.clone()).build().unwrap();
    let key = PrivatePkcs8KeyDer::from(server.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let config = config.with_client_cert_verifier(verifier);
    let mut config = config.with_single_cert(vec![server.cert.der().clone()], key.into()).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let peer = Peer::down();
    peer.listen(Some(Arc::new(config).into()));
    peer
}

#[tokio::test]
async fn runs_go_over_mutual_tls_to_a_trusted_collector_only() {
    let (server, client, folder) = (identity(), identity(), TempDir::new().unwrap());
    let save = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (chain, key) = (save("client", client.cert.pem()), save("key", client.signing_key.serialize_pem()));
    let (right, wrong) = (save("right", server.cert.pem()), save("wrong", identity().cert.pem()));

    for protocol in [HTTP, GRPC] {
        let peer = secure_peer(&server, &client);
        let export = async |root: &str| {
            let endpoint = format!("https://{}", peer.address);
            let variables = [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", root),
                ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &chain),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
            ];
            let recorder = otlp(protocol, peer.address, &variables).retry_for(Duration::ZERO).from_env().unwrap();
            fail(&recorder, 10).await;
            recorder.shutdown().await
        };
        let error = export(&wrong).await.unwrap_err().to_string();
        assert!(error.contains("certificate") && peer.calls().is_empty(), "{error}");
        export(&right).await.unwrap();
        assert_eq!(peer.runs().len(), 1);
    }
}
