//! The pipelines of the random flows.

use std::sync::Mutex;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tower_replay::pipeline::{Batches, Pipeline, Stage};
use tower_replay::{Fault, Recorder, Replay, command};

use crate::support::{self, Log, RUNTIME, call, ms, outside_world};

fn stage(name: &'static str, rng: &mut Rng) -> Stage {
    let stage = Stage::new(name).limit(rng.usize(1..5));
    if rng.bool() { stage.unordered() } else { stage }
}

fn batches(name: &'static str, rng: &mut Rng) -> Batches {
    let batches = stage(name, rng).batches_of(rng.usize(1..6));
    if rng.u8(0..4) > 0 { batches.timeout(ms(rng.u64(0..2))) } else { batches }
}

/// The numbers below `count`, from one of several kinds of source. Some end in an error.
fn source(count: u64, rng: &mut Rng) -> stream::BoxStream<'static, Result<u64, Fault>> {
    let error = (rng.u8(0..8) == 0).then(|| Err(Fault::new("the source broke")));
    let numbers = stream::iter((0..count).map(Ok).chain(error));
    let late = |item| async move { (outside_world().await, item).1 };
    match rng.u8(0..4) {
        0 => numbers.boxed(),
        1 => command("numbers").source(move || numbers.then(late)).boxed(),
        2 => numbers
            .map_ok(move |item| command("number").arg("item", &item).run(move || late(Ok(item))))
            .try_buffered(2)
            .boxed(),
        _ => command("pages")
            .source(move || {
                numbers.try_chunks(3).map_err(|error| error.1).then(|page| async { (outside_world().await, page).1 })
            })
            .map_ok(|page| stream::iter(page.into_iter().map(Ok)))
            .try_flatten()
            .boxed(),
    }
}

/// Runs `flows` as some of the items of a pipeline, and gives a hash of all that came out, in order.
pub(crate) async fn random_pipeline(
    seed: u64,
    flows: Vec<BoxFuture<'static, Result<(), Fault>>>,
) -> Result<u64, Fault> {
    let rng = &mut Rng::with_seed(seed);
    let items = Pipeline::new(source(flows.len() as u64 + rng.u64(0..7), rng)).max_in_flight(rng.usize(1..9));
    let flows = &Mutex::new(flows.into_iter().map(Some).collect::<Vec<_>>());
    let work = |item: u64| async move {
        let flow = flows.lock().unwrap().get_mut(item as usize).and_then(Option::take);
        match flow {
            Some(flow) => flow.await.map(|()| item),
            None => Ok(call("plain", item).await),
        }
    };
    // Each result tells which batch its item was in.
    let save = |items: Vec<u64>| async move {
        let answer = command("save").arg("items", &items).run_infallible(outside_world).await;
        Ok(items.iter().map(|item| item + answer).collect::<Vec<_>>())
    };
    let hash = |hash: u64, item: u64| (hash * 31 + item) % 1_000_003;
    let (one, two, three, four) = (stage("one", rng), batches("two", rng), stage("three", rng), batches("four", rng));
    match rng.u8(0..4) {
        0 => items.stage(one, work).filter(|item| item % 4 != 0).batch(two, save).reduce(0, hash).await,
        1 => {
            let both = items.stage(one, work).batch_beside(two, save).map(|(left, right)| left + right);
            both.batch(four, save).reduce(0, hash).await
        }
        2 => {
            let kept = |(item, _)| async move { Ok(Some(item).filter(|_| item % 3 != 2)) };
            let first = items.batch(two, save).with_item().filter_stage(three, kept).stage(one, work);
            Pipeline::new(first.into_stream()).max_in_flight(3).batch(four, save).reduce(0, hash).await
        }
        _ => {
            // The caller is busy between items, and leaves early.
            let outputs = items.stage(one, work).batch(two, save).into_stream().take(4);
            outputs.try_fold(0, |so_far, item| async move { Ok(hash(so_far, call("consume", item).await)) }).await
        }
    }
}

/// A replay tries again where a run has races, which would hide a pipeline that only matches by luck.
#[test]
fn random_pipelines_replay_at_the_first_try() {
    fn flow(seed: u64) -> impl Future<Output = Result<u64, Fault>> + Send {
        let flaky = |id| async move { if call("flaky", id).await < 100 { Err(Fault::new("broke")) } else { Ok(()) } };
        random_pipeline(seed, (0..seed % 6).map(|id| flaky(id).boxed()).collect())
    }
    let cases = support::cases(300);
    for first in (0..cases).step_by(500) {
        let (recorder, seeds) = (Recorder::in_memory(), first..cases.min(first + 500));
        let runs = RUNTIME.block_on(async {
            let start = |seed| tokio::spawn(recorder.run("flow", seed, flow));
            stream::iter(seeds.clone()).map(start).buffer_unordered(32).count().await;
            recorder.runs().await.unwrap()
        });
        assert_eq!(runs.len(), seeds.count());
        for run in runs {
            let (tries, results) = (Log::new(), Log::new());
            let noted = results.clone();
            let replayed = Replay::of(&run).job(move |seed| {
                let (number, noted) = (tries.push(()), noted.clone());
                flow(seed).inspect(move |result| _ = noted.push((number, result.clone())))
            });
            let output = replayed.unwrap_or_else(|error| panic!("{error}\n{run}")).into_output();
            assert_eq!(results.entries()[0], (1, output), "{run}");
        }
    }
}
