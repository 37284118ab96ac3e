use std::sync::Arc;
use std::time::Duration;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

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

/// A proxy that tunnels to `peer`: its URL, and the head of each request that it gets.
async fn proxy_to(peer: &Peer) -> (String, mpsc::UnboundedReceiver<String>) {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), peer.address);
    let (url, (report, heads)) =
        (format!("http://me:pw@{}", listener.local_addr().unwrap()), mpsc::unbounded_channel());
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await.unwrap() > 2 {}
            report.send(head).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let mut server = TcpStream::connect(target).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (url, heads)
}

#[tokio::test]
async fn runs_go_over_mutual_tls_to_a_trusted_collector_only_and_through_the_proxy_if_there_is_one() {
    let (server, client, folder) = (identity(), identity(), TempDir::new().unwrap());
    let save = |name: &str, pem: String| {
        std::fs::write(folder.path().join(name), pem).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (chain, key) = (save("client", client.cert.pem()), save("key", client.signing_key.serialize_pem()));
    let (right, wrong) = (save("right", server.cert.pem()), save("wrong", identity().cert.pem()));

    for protocol in [HTTP, GRPC] {
        let peer = secure_peer(&server, &client);
        let export = async |root: &str, more: &[(&str, &str)]| {
            let endpoint = format!("https://{}", peer.address);
            let variables = [
                ("OTEL_EXPORTER_OTLP_ENDPOINT", &*endpoint),
                ("OTEL_EXPORTER_OTLP_CERTIFICATE", root),
                ("OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE", &chain),
                ("OTEL_EXPORTER_OTLP_CLIENT_KEY", &key),
            ];
            let recorder = otlp(protocol, peer.address, &[&variables, more].concat())
                .retry_for(Duration::ZERO)
                .from_env()
                .unwrap();
            fail(&recorder, 10).await;
            recorder.shutdown().await
        };
        let error = export(&wrong, &[]).await.unwrap_err().to_string();
        assert!(error.contains("certificate") && peer.calls().is_empty(), "{error}");
        export(&right, &[]).await.unwrap();
        assert_eq!(peer.runs().len(), 1);

        let (proxy, mut heads) = proxy_to(&peer).await;
        export(&right, &[("HTTPS_PROXY", &proxy), ("no_proxy", "example.com, 127.0.0.0/8")]).await.unwrap();
        assert!(heads.is_empty());
        export(&right, &[("HTTPS_PROXY", &proxy)]).await.unwrap();
        let head = heads.try_recv().unwrap();
        assert!(head.starts_with(&format!("CONNECT {} ", peer.address)) && head.contains("Basic bWU6cHc="), "{head}");
        assert_eq!(peer.runs().len(), 3);
    }
}
