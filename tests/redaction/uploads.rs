//! Bodies that are compressed, in parts, or opaque: a handler that opens them or passes them on replays.

use std::io::{Read, Write};

use axum::Router;
use axum::body::Bytes;
use axum::extract::Multipart;
use axum::routing::post as route;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::{Compression, read, write};
use http::HeaderMap;
use serde_json::json;
use tower::{Layer, ServiceExt};
use tower_http::compression::CompressionLayer;
use tower_replay::{ClientLayer, Limits, Recorder, Redaction};

use crate::served::{pass_on, serve, serve_with, upload};
use crate::support::*;

const LOGIN: &str = r#"{"count":3,"password":"k3j5h2g8f1"}"#;

pub(crate) fn pack(encoding: &str, plain: &[u8]) -> Vec<u8> {
    let mut packed = Vec::new();
    match encoding {
        "gzip" => write::GzEncoder::new(&mut packed, Compression::best()).write_all(plain).unwrap(),
        "deflate" => write::ZlibEncoder::new(&mut packed, Compression::none()).write_all(plain).unwrap(),
        _ => packed = zstd::encode_all(plain, 9).unwrap(),
    }
    packed
}

fn unpack(encoding: &str, packed: &[u8]) -> String {
    let decoder: Box<dyn Read> = match encoding {
        "gzip" => Box::new(read::GzDecoder::new(packed)),
        "deflate" => Box::new(read::ZlibDecoder::new(packed)),
        _ => Box::new(zstd::Decoder::new(packed).unwrap()),
    };
    std::io::read_to_string(decoder).unwrap()
}

fn packed_upload(encoding: &str, plain: &[u8]) -> http::Request<axum::body::Body> {
    let mut request = upload("application/json", pack(encoding, plain));
    request.headers_mut().insert("content-encoding", encoding.parse().unwrap());
    request
}

fn png() -> Vec<u8> {
    [&b"\x89PNG\r\n\x1a\n"[..], b"a passport's photo", &Vec::from_iter(0..=255)].concat()
}

#[tokio::test]
async fn a_compressed_request_is_opened_redacted_and_packed_again() {
    let app = || {
        let open = async |headers: HeaderMap, body: Bytes| {
            assert_eq!(headers["content-length"], body.len().to_string());
            pass_on(body.to_vec()).await;
            unpack(headers["content-encoding"].to_str().unwrap(), &body)
        };
        Router::new().route("/", route(open))
    };
    for encoding in ["gzip", "deflate", "zstd"] {
        let served = serve(app, packed_upload(encoding, LOGIN.as_bytes())).await;
        let after = unpack(encoding, served.hides(&["k3j5h2g8f1"]).replays().body());
        assert!(after.starts_with(r#"{"count":3,"password":""#) && after != LOGIN, "{after}");
    }
}

#[tokio::test]
async fn the_length_of_a_body_that_was_packed_again_follows_where_the_handler_passes_it() {
    let app = || {
        let audit = async |headers: HeaderMap, body: Bytes| {
            pass_on(json!({ "declared_length": headers["content-length"].to_str().unwrap(), "size": body.len() }))
                .await;
        };
        Router::new().route("/", route(audit))
    };
    let padded = format!("{LOGIN}{}", " ".repeat(200));
    let served = serve(app, packed_upload("deflate", padded.as_bytes())).await;
    assert!(served.replays().body().len() < 100);
}

#[tokio::test]
async fn a_content_encoding_that_is_a_mistake_is_passed_over() {
    for encoding in ["UTF-8", "none", "gzip"] {
        let mut request = upload("application/json", LOGIN);
        request.headers_mut().insert("content-encoding", encoding.parse().unwrap());
        let served = serve(|| Router::new().route("/", route(async |body: String| body)), request).await;
        assert!(served.hides(&["k3j5h2g8f1"]).replays().body().starts_with(br#"{"count":3,"#), "{encoding}");
    }
}

#[tokio::test]
async fn compressed_responses_and_outgoing_calls_are_compared_by_what_is_inside() {
    let app = || {
        let relay = async |body: String| {
            let upstream = ClientLayer::new().layer(Router::new().fallback(async || "ok"));
            upstream.oneshot(packed_upload("gzip", body.as_bytes())).await.unwrap();
            body
        };
        Router::new().route("/", route(relay)).layer(CompressionLayer::new())
    };
    let mut request = upload("application/json", LOGIN);
    request.headers_mut().insert("accept-encoding", "gzip".parse().unwrap());
    let served = serve(app, request).await;
    assert_eq!(unpack("gzip", &served.answer), LOGIN);
    assert_eq!(unpack("gzip", &response(&served.replays().run).body.bytes).as_bytes(), served.body());
    assert_ne!(served.body(), LOGIN.as_bytes());
}

#[tokio::test]
async fn a_body_that_unpacks_past_the_limit_is_withheld() {
    let app = || Router::new().route("/", route(async |_: Bytes| ()));
    for (length, is_kept) in [(4096, true), (4097, false), (4 << 20, false)] {
        let recorder = Recorder::builder().limits(Limits::new().request_body_bytes(4096));
        let served = serve_with(recorder, app, packed_upload("zstd", &vec![b' '; length])).await;
        assert_eq!(served.run.omitted.iter().any(|omission| omission.reason.contains("unpacks to more")), !is_kept);
    }
}

#[test]
fn compressed_bytes_in_a_value_are_redacted() {
    let packed = pack("gzip", LOGIN.as_bytes());
    let run = job(BASE64_STANDARD.encode(&packed)).getting("read", &packed).redacted();
    for after in [BASE64_STANDARD.decode(text(&input(&run))).unwrap(), stored(&run, 0).to().unwrap()] {
        assert!(unpack("gzip", &after).len() == LOGIN.len() && unpack("gzip", &after) != LOGIN);
    }
}

#[tokio::test]
async fn an_image_becomes_filler_wherever_the_handler_passes_it() {
    let app = || {
        let store = async |body: Bytes| {
            assert!(body.starts_with(b"\x89PNG\r\n\x1a\n"));
            pass_on((body.to_vec(), BASE64_STANDARD.encode(&body))).await;
            for chunk in body.chunks(140) {
                pass_on(chunk.to_vec()).await;
            }
            body
        };
        Router::new().route("/", route(store))
    };
    let served = serve(app, upload("image/png", png())).await;
    let filler = served.hides(&[&BASE64_STANDARD.encode(&png()[9..27])]).replays().body();
    assert!(filler.len() == png().len() && filler[8..].iter().all(|&byte| byte >= 0xc0));

    let kept = Recorder::builder().redaction(Redaction::new().keep_bodies_of_type("image/*"));
    assert_eq!(serve_with(kept, app, upload("image/png", png())).await.replays().body(), png());
}

#[tokio::test]
async fn an_opaque_body_that_the_flow_made_is_withheld() {
    let served = serve(|| Router::new().route("/", route(async || png())), upload("text/plain", "")).await;
    assert!(response(&served.run).body.omitted.as_ref().unwrap().contains("the flow made it"));
}

#[tokio::test]
async fn each_part_of_a_form_is_read_by_its_name_and_its_own_type() {
    let app = || {
        let store = async |mut parts: Multipart| {
            while let Some(part) = parts.next_field().await.unwrap() {
                pass_on(part.bytes().await.unwrap().to_vec()).await;
            }
        };
        Router::new().route("/", route(store))
    };
    let part = |head: &str, content: &[u8]| {
        [b"--b\r\nContent-Disposition: form-data; ", head.as_bytes(), b"\r\n\r\n", content, b"\r\n"].concat()
    };
    let parts = [
        part("name=\"title\"", b"Minutes"),
        part("name=\"pin\"", b"q7z9"),
        part(
            "name=\"a\"; filename=\"a.csv\"\r\nContent-Type: application/vnd.ms-excel",
            b"surname;cvv\nTh\xe9ringwood;737\n",
        ),
        part("name=\"b\"; filename=\"b.png\"\r\nContent-Type: image/png", &png()),
        part("name=\"c\"; filename=\"c.pdf\"\r\nContent-Type: application/pdf", b"%PDF-1.7\n(a diagnosis)"),
        b"--b--\r\n".to_vec(),
    ];
    let served = serve(app, upload("multipart/form-data; boundary=b", parts.concat())).await;
    let after = String::from_utf8_lossy(served.hides(&["q7z9", "diagnosis"]).replays().body()).into_owned();
    assert!(["Minutes", "surname;cvv", "PNG", "%PDF-1.7"].iter().all(|kept| after.contains(kept)), "{after}");
    assert!(
        !["q7z9", "ringwood", "737", "passport", "diagnosis"].iter().any(|secret| after.contains(secret)),
        "{after}"
    );
}
