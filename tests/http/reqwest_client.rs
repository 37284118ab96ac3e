//! Outgoing calls through reqwest-middleware.

use std::time::Duration;

use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::BoxError;
use tower_replay::{ClientLayer, DivergenceKind, Recorder, Replay};

use crate::client::{refusing_port, upstream};
use crate::support::*;

fn client() -> ClientWithMiddleware {
    ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap()).with(ClientLayer::new()).build()
}

/// Runs a job outside a run, in one, and on replay, and gives what all three agree on.
async fn same_everywhere<Fut>(url: String, job: fn(String) -> Fut) -> String
where
    Fut: Future<Output = Result<String, BoxError>> + 'static,
{
    let (recorder, plain) = (Recorder::in_memory(), job(url.clone()).await.unwrap());
    assert_eq!(recorder.run("job", url, job).await.unwrap(), plain);
    assert_eq!(
        Replay::of(&only_run(&recorder).await)
            .ignore("step 1 args.request.body")
            .job(job)
            .unwrap()
            .into_output()
            .unwrap(),
        plain
    );
    plain
}

#[tokio::test]
async fn a_response_keeps_its_url_length_and_body() {
    let url = format!("http://{}/echo", serve(upstream()).await);
    let job = |url| async move {
        let response = client().post(url).body("[40]").send().await?.error_for_status()?;
        Ok(format!("{} {:?} {}", response.url().clone(), response.content_length(), response.text().await?))
    };
    assert_eq!(same_everywhere(url.clone(), job).await, format!("{url} Some(4) [40]"));
}

#[tokio::test]
async fn a_body_is_sent_again_after_a_redirect_and_a_stream_is_sent_once() {
    let job = |url| async move {
        let stream = reqwest::Body::wrap_stream(futures_util::stream::iter(["b", "c"].map(Ok::<_, BoxError>)));
        let first = client().post(format!("{url}/moved")).body("a").send().await?.text().await?;
        Ok(first + &client().post(format!("{url}/echo")).body(stream).send().await?.text().await?)
    };
    assert_eq!(same_everywhere(format!("http://{}", serve(upstream()).await), job).await, "abc");
}

#[tokio::test]
async fn timeouts_and_refused_connections_are_still_told_apart_on_replay() {
    let job = |url: String| async move {
        let patience = Duration::from_millis(if url.ends_with("slow") { 50 } else { 60_000 });
        let error = client().get(url).timeout(patience).send().await.unwrap_err();
        Ok(format!("{} {} {} {error}", error.is_timeout(), error.is_connect(), error.is_request()))
    };
    let (_socket, refusing) = refusing_port();
    assert!(same_everywhere(format!("http://{refusing}"), job).await.starts_with("false true true"));
    assert!(
        same_everywhere(format!("http://{}/slow", serve(upstream()).await), job).await.starts_with("true false true")
    );
}

#[tokio::test]
async fn the_parent_is_passed_on_and_a_changed_request_diverges() {
    let job = |url: String| async move { Ok::<_, BoxError>(client().get(url).send().await?.text().await?) };
    let recorder = Recorder::in_memory();
    let seen = recorder.run("job", format!("http://{}/parent", serve(upstream()).await), job).await.unwrap();
    let run = only_run(&recorder).await;
    assert!(seen.contains(&format!("{}-{:016x}", run.trace_id, run.steps[0].span_id)), "{seen}");
    assert!(
        report(Replay::of(&run).job(move |url: String| job(url + "?x")), DivergenceKind::Arguments)
            .contains("request.uri")
    );
}
