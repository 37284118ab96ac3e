use std::panic::AssertUnwindSafe;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use http::{Request, StatusCode};
use opentelemetry::Context;
use opentelemetry::context::FutureExt as _;
use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::trace::{Sampler as SdkSampler, SamplingDecision, ShouldSample};
use tower::ServiceExt;
use tower_replay::{Fault, Limits, Recorder, Sampler, command};

use crate::support::{builder, fail, parent, settled, succeed};

async fn flows(recorder: &Recorder) -> Vec<String> {
    let mut flows: Vec<_> = recorder.runs().await.unwrap().into_iter().map(|run| run.flow.into_owned()).collect();
    flows.sort();
    flows
}

#[tokio::test]
async fn each_standard_sampler_decides_as_specified() {
    // Whether a success is exported with no parent, with a sampled one and with an unsampled one.
    for (sampler, argument, expected) in [
        ("", "", [true, true, false]),
        ("always_on", "ignored", [true, true, true]),
        ("always_off", "", [false, false, false]),
        ("traceidratio", "", [true, true, true]),
        ("traceidratio", "0", [false, false, false]),
        ("parentbased_always_on", "", [true, true, false]),
        ("parentbased_always_off", "", [false, true, false]),
        ("parentbased_traceidratio", "0.0", [false, true, false]),
    ] {
        for (context, exported) in [Context::new(), parent(7, true), parent(7, false)].into_iter().zip(expected) {
            let recorder =
                builder(&[("OTEL_TRACES_SAMPLER", sampler), ("OTEL_TRACES_SAMPLER_ARG", argument)]).in_memory();
            succeed(&recorder, 10).with_context(context.clone()).await;
            fail(&recorder, 10).with_context(context).await;
            recorder.shutdown().await.unwrap();
            assert_eq!(settled(&recorder, 2).exported, 1 + u64::from(exported), "{sampler} {argument}");
        }
    }
}

#[tokio::test]
async fn a_failing_request_is_kept_under_an_unsampled_or_malformed_traceparent() {
    let trace = "0af7651916cd43dd8448eb211c80319c";
    for (traceparent, joins) in [(format!("00-{trace}-b7ad6b7169203331-00"), true), (format!("00-{trace}-zz"), false)] {
        let recorder = builder(&[]).in_memory();
        let app = Router::new().fallback(async || StatusCode::BAD_GATEWAY).layer(recorder.layer());
        let request = Request::get("/").header("traceparent", traceparent).body(Body::empty()).unwrap();
        drop(app.oneshot(request).await.unwrap());
        let runs = recorder.runs().await.unwrap();
        assert_eq!((runs.len(), runs[0].trace_id.to_string() == trace), (1, joins));
    }
}

#[tokio::test]
async fn a_ratio_chooses_the_same_traces_as_the_sdk() {
    let recorder = builder(&[("OTEL_TRACES_SAMPLER", "always_on")]).sampler(Sampler::ratio(0.25)).in_memory();
    let mut random = fastrand::Rng::with_seed(1);
    let mut ids: Vec<_> = (0..400).map(|_| random.u128(1..)).collect();
    for id in &ids {
        succeed(&recorder, 10).with_context(parent(*id, true)).await;
    }
    ids.retain(|id| {
        let result =
            SdkSampler::TraceIdRatioBased(0.25).should_sample(None, (*id).into(), "", &SpanKind::Server, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    });
    let mut exported: Vec<_> = recorder.runs().await.unwrap().iter().map(|run| run.trace_id.0).collect();
    exported.sort();
    ids.sort();
    assert_eq!(exported, ids);
}

#[tokio::test(start_paused = true)]
async fn by_default_whatever_went_wrong_is_kept() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    let broken = || async { Err::<(), _>(Fault::new("down")) };
    let pending = std::future::pending::<Result<(), Fault>>;

    recorder.run("fine", (), |()| async { Ok::<_, Fault>(()) }).await.unwrap();
    recorder.run("error", (), |()| broken()).await.unwrap_err();
    let panics = recorder.run("panic", (), async |()| -> Result<(), Fault> { panic!("a bug") });
    AssertUnwindSafe(panics).catch_unwind().await.unwrap_err();
    let swallows = async |()| Ok::<_, Fault>(command("call").run(broken).await.is_ok());
    recorder.run("swallowed", (), swallows).await.unwrap();
    let calls = std::cell::Cell::new(0);
    let flaky = || async { if calls.replace(1) == 0 { Err(Fault::new("once")) } else { Ok(()) } };
    recorder.run("recovered", (), |()| command("call").retries(1).run(flaky)).await.unwrap();
    assert!(recorder.run("left in a command", (), |()| command("call").run(pending)).now_or_never().is_none());
    assert!(recorder.run("left between commands", (), |()| pending()).now_or_never().is_none());

    assert_eq!(flows(&recorder).await, ["error", "left in a command", "panic", "swallowed"]);
    assert_eq!(settled(&recorder, 7).unsampled, 3);
}

#[tokio::test]
async fn the_users_rule_replaces_the_default_unless_it_panics() {
    let recorder = builder(&[]).sampler(Sampler::off()).keep(|run| match run.flow {
        "puzzling" => panic!("a bug in the rule"),
        flow => flow == "payment",
    });
    let recorder = recorder.in_memory();
    for (flow, fails) in [("payment", false), ("search", true), ("puzzling", true), ("puzzling", false)] {
        _ = recorder.run(flow, (0, 0, fails), crate::support::read).await;
    }
    assert_eq!(flows(&recorder).await, ["payment", "puzzling"]);
}

#[tokio::test(start_paused = true)]
async fn kept_but_unsampled_runs_are_limited_each_second() {
    let recorder = builder(&[]).sampler(Sampler::off()).in_memory();
    for _ in 0..100 {
        fail(&recorder, 10).await;
    }
    assert_eq!(recorder.stats().dropped.total(), 0);
    fail(&recorder, 10).await;
    assert_eq!(recorder.stats().dropped.keep_rate, 1);

    tokio::time::advance(Duration::from_secs(1)).await;
    fail(&recorder, 10).await;
    assert_eq!(recorder.shutdown().await.unwrap_err().dropped().keep_rate, 1);
    assert_eq!(settled(&recorder, 102).exported, 101);
}

#[tokio::test]
async fn sampled_failures_do_not_count_against_the_keep_rate() {
    let recorder = builder(&[]).limits(Limits::new().kept_per_second(0)).in_memory();
    fail(&recorder, 10).await;
    assert_eq!(recorder.runs().await.unwrap().len(), 1);
}
