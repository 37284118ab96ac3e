use std::future::ready;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use tower_replay::pipeline::{Batches, Pipeline, Stage};
use tower_replay::run::StepKind;
use tower_replay::{Fault, command};

use super::{Gauge, after, live_and_replayed};
use crate::support::{Log, job, ms};

fn of(size: usize) -> Batches {
    Stage::new("save").batches_of(size)
}

/// Gives each item the size of its batch.
async fn sizes(ids: Vec<u64>) -> Result<Vec<usize>, Fault> {
    command("save").arg("ids", &ids).run(|| tokio::time::sleep(ms(1)).then_ok(vec![ids.len(); ids.len()])).await
}

/// Messages that each come this many milliseconds after the one before.
fn messages(gaps: &'static [u64]) -> impl Stream<Item = Result<u64, Fault>> + Send {
    command("receive").source(move || stream::iter(gaps).then(|&gap| tokio::time::sleep(ms(gap)).then_ok(gap)))
}

trait ThenOk: Future + Sized {
    async fn then_ok<T>(self, value: T) -> Result<T, Fault> {
        self.await;
        Ok(value)
    }
}

impl<F: Future> ThenOk for F {}

#[tokio::test(start_paused = true)]
async fn a_batch_starts_when_it_is_full_and_the_last_when_the_source_ends() {
    let job = job!(Pipeline::iter(0..7).batch(of(3), sizes).collect().await?);
    assert_eq!(live_and_replayed(job).await.1.unwrap(), [3, 3, 3, 3, 3, 3, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_batch_starts_when_its_timeout_is_up() {
    let run = |batches: Batches| {
        live_and_replayed(
            job!([batches] Pipeline::new(messages(&[500, 6, 6, 1, 1, 1, 100])).batch(batches, sizes).collect().await?),
        )
    };
    assert_eq!(run(of(3).timeout(ms(10))).await.1.unwrap(), [2, 2, 3, 3, 3, 1, 1]);
    assert_eq!(run(of(3)).await.1.unwrap(), [3, 3, 3, 3, 3, 3, 1]);
    assert_eq!(run(of(usize::MAX).timeout(Duration::MAX)).await.1.unwrap(), [7; 7]);
}

#[tokio::test(start_paused = true)]
async fn items_that_arrive_in_one_poll_replay_into_the_same_batches() {
    let job = job! {
        let items = Pipeline::iter(0..8).stage(Stage::new("wait").limit(8), |id| after("wait", id, 10));
        items.batch(of(4).timeout(Duration::ZERO), sizes).collect().await?
    };
    let (run, sizes) = live_and_replayed(job).await;
    assert_eq!(sizes.unwrap(), [4; 8]);
    assert!(run.steps.iter().all(|step| step.kind != StepKind::Timer), "{run}");
}

#[tokio::test(start_paused = true)]
async fn results_go_back_to_their_items_when_batches_finish_out_of_order() {
    let job = job! {
        let square = |ids: Vec<u64>| async move {
            after("square", ids[0], 100 - ids[0]).await?;
            Ok::<_, Fault>(ids.iter().map(|id| id * id).collect::<Vec<_>>())
        };
        let batches = Stage::new("square").limit(3).unordered().batches_of(2);
        Pipeline::iter(1..=5).batch(batches, square).with_item().collect().await?
    };
    assert_eq!(live_and_replayed(job).await.1.unwrap(), [(5, 25), (3, 9), (4, 16), (1, 1), (2, 4)]);
}

#[tokio::test(start_paused = true)]
async fn too_few_or_too_many_results_are_an_error() {
    for results in [0, 2, 4] {
        let job =
            job!(Pipeline::iter(0..3).batch(of(3), move |_| ready(Ok::<_, Fault>(vec![0; results]))).run().await?);
        let fault = live_and_replayed(job).await.1.unwrap_err();
        let expected =
            format!("the stage \"save\" must give one result for each item, but gave {results} for a batch of 3");
        assert_eq!((fault.message(), fault.code()), (&*expected, Some("batch_count")));
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_larger_than_the_cap_starts_with_what_the_cap_allows() {
    let gauge = Gauge::default();
    let items = Pipeline::iter((0..10).inspect(|_| gauge.up())).max_in_flight(4);
    let sizes = items.stage("work", |id| after("work", id, 1)).batch(of(100), sizes).map(|size| (gauge.down(), size).1);
    assert_eq!(sizes.collect().await.unwrap(), [4, 4, 4, 4, 4, 4, 4, 4, 2, 2]);
    assert_eq!(gauge.peak(), 4);
}

#[tokio::test(start_paused = true)]
async fn no_mix_of_sizes_and_caps_deadlocks() {
    for (cap, first, beside, last) in
        (0..81).map(|n| (1 + n % 3 * 3, 1 + n / 3 % 3 * 2, 2 + n / 9 % 3 * 2, 1 + n / 27 * 4))
    {
        let pipeline = Pipeline::iter(0..20).max_in_flight(cap).batch(of(first), sizes).batch_beside(of(beside), sizes);
        let pipeline = pipeline.with_item().map(|(id, _)| id).filter(|id| id % 5 > 0).batch(of(last), sizes);
        assert_eq!(tokio::time::timeout(ms(10_000), pipeline.run()).await, Ok(Ok(16)), "{cap} {first} {beside} {last}");
    }
}

#[tokio::test]
async fn a_timeout_fires_while_the_source_has_a_backlog() {
    let (send, mut receive) = tokio::sync::mpsc::unbounded_channel();
    let saved = &Log::new();
    send.send(0).unwrap();
    // Each message brings on the next, until the first has been saved.
    let backlog = stream::poll_fn(|cx| receive.poll_recv(cx)).take_while(|&id| {
        send.send(id + 1).unwrap();
        ready(saved.entries().is_empty() && id < 5_000_000)
    });
    let last = std::cell::Cell::new(0);
    let items = Pipeline::new(backlog.map(Ok::<u64, Fault>)).filter(|&id| (last.set(id), id == 0).1);
    items.batch(of(10).timeout(ms(1)), |ids| ready(Ok(_ = saved.push(ids)))).run().await.unwrap();
    assert_eq!(saved.entries(), [[0]]);
    assert!(last.get() < 4_999_999);
}
