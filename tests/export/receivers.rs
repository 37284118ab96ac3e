//! Receivers that limit the size of a request, or will not take one particular run.

use std::time::Duration;

use prost::Message;
use tonic::Status;
use tower_replay::{Fault, Recorder};

use crate::peer::{Peer, Reply};
use crate::support::{GRPC, HTTP, JSON, fail, otlp, read, replay_all, settled, until, whole};

fn too_large() -> [(&'static str, Reply); 7] {
    [
        (HTTP, Reply::Http(400)),
        (HTTP, Reply::Http(413)),
        (JSON, Reply::Http(413)),
        (HTTP, Reply::HangUp),
        (GRPC, Reply::HangUp),
        (GRPC, Reply::Grpc(Status::resource_exhausted("received message larger than max"))),
        (GRPC, Reply::Grpc(Status::out_of_range("decoded message length too large"))),
    ]
}

/// A receiver that is down for now, and will give `reply` to a message of more than `cap` bytes.
fn capped(cap: usize, protocol: &str, reply: Reply) -> (Peer, Recorder) {
    let peer = Peer::down().refusing(move |message| (message.encoded_len() > cap).then(|| reply.clone()));
    let recorder = otlp(protocol, peer.address, &[]).from_env().unwrap();
    (peer, recorder)
}

#[tokio::test]
async fn a_backlog_is_split_to_fit_and_the_size_is_remembered() {
    for (protocol, reply) in too_large() {
        let (peer, recorder) = capped(100_000, protocol, reply.clone());
        for _ in 0..200 {
            fail(&recorder, 10_000).await;
        }
        recorder.run("read", (30, 10_000, true), read).await.unwrap_err();
        peer.listen(None);
        recorder.shutdown().await.unwrap();
        assert_eq!((whole(&peer.runs(), "read"), settled(&recorder, 201).memory_bytes), (201, 0), "{reply:?}");
        let refused = peer.calls().iter().filter(|call| !call.accepted).count();
        assert!((1..=10).contains(&refused), "{protocol} {reply:?}: {refused} were refused");
    }
}

#[tokio::test]
async fn a_failure_with_a_value_over_the_receivers_cap_arrives_without_it() {
    for (protocol, reply) in too_large() {
        let (peer, recorder) = capped(100_000, protocol, reply.clone());
        fail(&recorder, 120_000).await;
        fail(&recorder, 10).await;
        peer.listen(None);
        recorder.shutdown().await.unwrap_or_else(|error| panic!("{reply:?}: {error}"));
        let runs = peer.runs();
        let omitted: Vec<_> = runs.iter().flat_map(|run| &run.omitted).collect();
        assert_eq!((runs.len(), omitted.len()), (2, 1), "{reply:?}");
        assert!(omitted[0].place == "step 0 output" && omitted[0].reason.contains("receiver"), "{omitted:?}");
    }
}

#[tokio::test]
async fn a_run_that_the_receiver_never_takes_holds_up_no_other() {
    for (protocol, reply) in [
        (HTTP, Reply::Http(400)),
        (HTTP, Reply::Http(403)),
        (HTTP, Reply::Http(502)),
        (HTTP, Reply::HangUp),
        (GRPC, Reply::Grpc(Status::invalid_argument("no"))),
        (GRPC, Reply::Grpc(Status::unavailable("no"))),
    ] {
        let peer = Peer::down().refusing(move |message| {
            let spans = &message.resource_spans[0].scope_spans[0].spans;
            spans.iter().any(|span| span.name == "poison").then(|| reply.clone())
        });
        let recorder = otlp(protocol, peer.address, &[]).shutdown_timeout(Duration::from_millis(300));
        let recorder = recorder.from_env().unwrap();
        for number in 0..8 {
            recorder.run(if number % 4 == 0 { "poison" } else { "read" }, (1, 10, true), read).await.unwrap_err();
        }
        peer.listen(None);
        while recorder.stats().exported < 6 {
            _ = recorder.flush().await;
        }
        fail(&recorder, 10).await;
        until(|| recorder.stats().exported == 7).await;
        recorder.shutdown().await.unwrap_err();
        assert_eq!((whole(&peer.runs(), "read"), settled(&recorder, 9).failures_lost), (7, 2));
        replay_all(&peer.runs());
    }
}

#[tokio::test]
async fn so_large_an_error_is_left_out_too() {
    let (peer, recorder) = capped(100_000, HTTP, Reply::Http(413));
    recorder.run("read", (), async |()| Err::<(), _>(Fault::new(". ".repeat(100_000)))).await.unwrap_err();
    assert!(recorder.stats().memory_bytes > 200_000);
    peer.listen(None);
    recorder.shutdown().await.unwrap();
    assert_eq!(peer.runs()[0].omitted[0].place, "output");
}

#[tokio::test]
async fn shutdown_tries_again_though_the_receiver_has_asked_for_more_quiet_than_there_is_time() {
    let peer = Peer::start([Reply::RetryAfter(60)]);
    let recorder = otlp(HTTP, peer.address, &[]).shutdown_timeout(Duration::from_secs(55)).from_env().unwrap();
    fail(&recorder, 10).await;
    recorder.shutdown().await.unwrap();
    assert_eq!(peer.runs().len(), 1);
}
