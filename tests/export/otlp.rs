use std::time::Duration;

use prost::Message;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::peer::{Peer, Reply};
use crate::support::{GRPC, HTTP, JSON, builder, fail, otlp, read, replay_all, settled, succeed, until};

#[tokio::test]
async fn a_lone_run_goes_out_without_a_flush_and_replays() {
    for protocol in [HTTP, JSON, GRPC] {
        let peer = Peer::start([]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        fail(&recorder, 100).await;
        until(|| recorder.stats().exported == 1).await;
        replay_all(&peer.runs());
        assert_eq!(settled(&recorder, 1).memory_bytes, 0);
    }
}

#[tokio::test]
async fn runs_that_wait_together_share_a_batch() {
    let peer = Peer::down();
    let recorder = otlp(HTTP, peer.address, &[]).from_env().unwrap();
    for _ in 0..200 {
        succeed(&recorder, 10).await;
    }
    peer.listen(None);
    recorder.shutdown().await.unwrap();
    assert_eq!(peer.runs().len(), 200);
    assert!(peer.calls().len() <= 2, "the batch that was being retried, and the rest");
}

#[tokio::test]
async fn a_large_run_spans_batches_of_under_1_mb() {
    for protocol in [HTTP, JSON, GRPC] {
        let peer = Peer::start([]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        succeed(&recorder, 10).await;
        recorder.run("read", (5, 900_000, false), read).await.unwrap();
        succeed(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        assert!(peer.calls().iter().all(|call| call.message.encoded_len() < 1_000_000));
        assert_eq!(peer.runs().len(), 3);
        assert_eq!(settled(&recorder, 3).memory_bytes, 0);
    }
}

#[tokio::test]
async fn headers_and_compression_come_from_the_variables() {
    for (protocol, encoding) in [(HTTP, "content-encoding"), (GRPC, "grpc-encoding")] {
        let peer = Peer::start([]);
        let variables = [
            ("OTEL_EXPORTER_OTLP_HEADERS", "x-ignored=1"),
            ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "authorization=Basic%20YQ==, x-team = shop"),
            ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip"),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "0"),
        ];
        let recorder = otlp(protocol, peer.address, &variables).from_env().unwrap();
        succeed(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        let headers = &peer.calls()[0].headers;
        assert_eq!([&headers["authorization"], &headers["x-team"], &headers[encoding]], ["Basic YQ==", "shop", "gzip"]);
        assert!(!headers.contains_key("x-ignored"));
        replay_all(&peer.runs());
    }
}

#[tokio::test]
async fn only_the_general_endpoint_gains_the_path_for_traces() {
    for (name, given, asked) in [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/", "/v1/traces"),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", "/otlp?team=1", "/otlp/v1/traces?team=1"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "/in", "/in"),
    ] {
        let peer = Peer::start([]);
        let recorder =
            otlp(HTTP, peer.address, &[(name, &format!("http://{}{given}", peer.address))]).from_env().unwrap();
        succeed(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        assert_eq!(peer.calls()[0].uri, asked);
    }
}

#[tokio::test]
async fn a_grpc_endpoint_without_a_scheme_is_plain_if_marked_insecure() {
    let peer = Peer::start([]);
    let recorder = builder(&[
        ("OTEL_EXPORTER_OTLP_PROTOCOL", GRPC),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &peer.address.to_string()),
        ("OTEL_EXPORTER_OTLP_INSECURE", "true"),
    ]);
    let recorder = recorder.from_env().unwrap();
    succeed(&recorder, 10).await;
    recorder.shutdown().await.unwrap();
    assert_eq!(peer.runs().len(), 1);
}

#[tokio::test]
async fn passing_trouble_is_retried() {
    let throttle = ErrorDetails::with_retry_info(Some(Duration::from_millis(10)));
    let codes = [Code::Unavailable, Code::Aborted, Code::DeadlineExceeded, Code::Cancelled];
    let cases = [429, 502, 503, 504].map(|status| (HTTP, Reply::Http(status))).into_iter();
    let cases = cases.chain(codes.map(|code| (GRPC, Reply::Grpc(Status::new(code, "busy"))))).chain([
        (HTTP, Reply::RetryAfter(1)),
        (GRPC, Reply::Grpc(Status::with_error_details(Code::ResourceExhausted, "slow down", throttle))),
        (HTTP, Reply::HangUp),
        (GRPC, Reply::HangUp),
    ]);
    for (protocol, reply) in cases {
        let peer = Peer::start([reply.clone(), reply.clone()]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        fail(&recorder, 10).await;
        recorder.shutdown().await.unwrap_or_else(|error| panic!("{protocol} {reply:?}: {error}"));
        assert_eq!((peer.calls().len(), peer.runs().len()), (3, 1), "{protocol} {reply:?}");
    }
}

#[tokio::test]
async fn a_call_that_gets_no_answer_is_retried() {
    for protocol in [HTTP, GRPC] {
        let peer = Peer::start([Reply::Stall]);
        let recorder = otlp(protocol, peer.address, &[("OTEL_EXPORTER_OTLP_TIMEOUT", "500")]).from_env().unwrap();
        fail(&recorder, 10).await;
        recorder.shutdown().await.unwrap();
        assert_eq!(peer.runs().len(), 1);
    }
}

#[tokio::test]
async fn a_refusal_is_counted_and_not_retried() {
    for (protocol, reply, cause) in [
        (HTTP, Reply::Http(400), "400 Bad Request"),
        (HTTP, Reply::Http(401), "401 Unauthorized"),
        (HTTP, Reply::Http(500), "500 Internal Server Error"),
        (GRPC, Reply::Grpc(Status::invalid_argument("no tenant")), "no tenant"),
        (GRPC, Reply::Grpc(Status::resource_exhausted("too large")), "too large"),
        (HTTP, Reply::Partial(1), "rejected 1 spans: \"too old\""),
        (JSON, Reply::Partial(3), "rejected 3 spans: \"too old\""),
        (HTTP, Reply::Page(200, "text/html", b"<h1>Sign in</h1>".into()), "no OTLP reply: \"<h1>Sign in"),
        (HTTP, Reply::Page(200, "text/html", vec![]), "no OTLP reply"),
        (HTTP, Reply::Page(200, "application/octet-stream", vec![b'<'; 200_000]), "no OTLP reply"),
        (JSON, Reply::Page(200, "application/json", br#"{"error":"sign in"}"#.into()), "no OTLP reply"),
        (HTTP, Reply::Page(400, "application/x-protobuf", b"\x08\x03\x12\x09no tenant".into()), ": \"no tenant\""),
        (JSON, Reply::Page(400, "application/json", br#"{"code":3,"message":"no tenant"}"#.into()), ": \"no tenant\""),
        (HTTP, Reply::Page(403, "text/plain", b"no\x1b[2J key\n".into()), r#"Forbidden: "no\u{1b}[2J key""#),
        (GRPC, Reply::Partial(2), "rejected 2 spans: \"too old\""),
    ] {
        let peer = Peer::start([reply]);
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        fail(&recorder, 10).await;
        let error = recorder.flush().await.unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(&peer.address.to_string()), "{error}");

        succeed(&recorder, 10).await;
        recorder.flush().await.expect("the loss was reported by the earlier flush");
        assert_eq!(recorder.shutdown().await.unwrap_err().dropped().rejected, 1);
        assert_eq!((peer.calls().len(), settled(&recorder, 2).exported), (2, 1));
    }
}

#[tokio::test]
async fn runs_queued_during_an_outage_arrive_after_it() {
    for protocol in [HTTP, GRPC] {
        let peer = Peer::down();
        let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
        for _ in 0..10 {
            fail(&recorder, 10).await;
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        assert_eq!(recorder.stats().queued, 10);
        peer.listen(None);
        until(|| recorder.stats().exported == 10).await;
        assert_eq!(peer.runs().len(), 10);
    }
}

#[tokio::test]
async fn retries_end_and_the_error_names_the_cause() {
    for protocol in [HTTP, GRPC] {
        let peer = Peer::down();
        let recorder = otlp(protocol, peer.address, &[]).retry_for(Duration::from_millis(200)).from_env().unwrap();
        fail(&recorder, 10).await;
        let error = recorder.shutdown().await.unwrap_err();
        assert!(error.to_string().contains("refused"), "{error}");
        assert_eq!(settled(&recorder, 1).dropped.undelivered, 1);
    }
}
