//! The round trip: record, export to a real Jaeger, find the run there, and replay it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tower_replay::{Fault, Replay, Runs, command};

use crate::servers::Server;
use crate::shop::{Shop, ask, replayed_statuses, search};
use crate::support::{GRPC, HTTP, otlp, read, replay_all};

#[tokio::test]
#[ignore = "needs Jaeger"]
async fn a_failed_request_is_found_by_its_tag_and_replays_over_either_protocol() {
    for protocol in [HTTP, GRPC] {
        let jaeger = Server::jaeger();
        let address = if protocol == HTTP { jaeger.otlp_http() } else { jaeger.otlp_grpc() };
        let recorder =
            otlp(protocol, address, &[("OTEL_SERVICE_NAME", "shop")]).service_version("1.2").from_env().unwrap();
        let shop = Shop::serve(&recorder).await;
        for fails in [false, true, false] {
            shop.order(fails).await;
        }
        recorder.shutdown().await.unwrap();

        let [found] = &search(&jaeger, "failure", 1).await[..] else { panic!("one request failed") };
        for api in ["/api/traces", "/api/v3/traces"] {
            let saved = ask(&jaeger, &format!("{api}/{}", found.trace_id)).await;
            let run = Runs::read(&*saved).unwrap().only().unwrap();
            assert_eq!((&*run.flow, run.build.as_deref()), ("POST /checkout", Some("1.2")));
            assert_eq!(replayed_statuses(&[run]), [500]);
        }
        assert_eq!(replayed_statuses(&search(&jaeger, "ok", 2).await), [200, 200]);
    }
}

#[derive(Debug, Serialize, Deserialize)]
struct Exotic {
    integers: (u64, i128, u128),
    floats: [f64; 4],
    options: [Option<Option<()>>; 3],
    bytes: Vec<u8>,
    grid: BTreeMap<(i8, bool), char>,
    /// Long enough for pieces, and shifted so that a cut at any byte count meets an emoji.
    texts: [String; 2],
}

fn exotic() -> Exotic {
    Exotic {
        integers: (u64::MAX, i128::MIN, u128::MAX),
        floats: [f64::NAN, -0.0, f64::NEG_INFINITY, 0.1 + 0.2],
        options: [None, Some(None), Some(Some(()))],
        bytes: (0..=255).collect(),
        grid: BTreeMap::from([((-1, true), '\0'), ((2, false), '\u{2028}')]),
        texts: ["🦀".repeat(1500), format!("<&> \"\\ {}", "🦀".repeat(1500))],
    }
}

#[tokio::test]
#[ignore = "needs Jaeger"]
async fn exotic_values_come_back_exactly() {
    let jaeger = Server::jaeger();
    let recorder = otlp(GRPC, jaeger.otlp_grpc(), &[]).service_name("shop").from_env().unwrap();
    let flow = |()| command("fetch").run(|| async { Ok::<_, Fault>(exotic()) });
    recorder.run("exotic", (), flow).await.unwrap();
    recorder.shutdown().await.unwrap();

    let run = &search(&jaeger, "ok", 1).await[0];
    let offline = |()| command("fetch").run(|| async { Err::<Exotic, _>(Fault::new("offline")) });
    let replayed = Replay::of(run).job(offline).unwrap().into_output().unwrap();
    assert_eq!(format!("{replayed:?}"), format!("{:?}", exotic()));
}

#[tokio::test]
#[ignore = "needs Jaeger"]
async fn a_run_larger_than_a_grpc_message_comes_back_whole() {
    let jaeger = Server::jaeger();
    let recorder = otlp(GRPC, jaeger.otlp_grpc(), &[]).service_name("shop").from_env().unwrap();
    recorder.run("read", (6, 900_000, true), read).await.unwrap_err();
    recorder.shutdown().await.unwrap();
    replay_all(&search(&jaeger, "failure", 1).await);
}
