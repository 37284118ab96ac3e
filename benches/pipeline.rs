//! Sends items through pipelines of three shapes, beside the same pipelines written by hand with `futures`.
//!
//! `cargo bench --bench pipeline`, or one case alone: `cargo bench --bench pipeline -- --shape catalog --way by-hand`

use std::future::poll_fn;
use std::hint::black_box;
use std::process::Command;
use std::task::Poll;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures_util::future::{ready, try_join};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::{Fault, Recorder, Replay, Sampler, command};

#[derive(Parser)]
struct Options {
    /// How many items go in
    #[arg(long, default_value_t = 1_000_000)]
    items: u64,
    /// How many times each case runs. The fastest counts
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    #[arg(long, requires = "way")]
    shape: Option<Shape>,
    #[arg(long, requires = "shape")]
    way: Option<Way>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Shape {
    /// Two stages side by side, a filter and batches, all ready at once
    Catalog,
    /// Three unordered stages in a row, in each of which an item waits
    Chain,
    /// A recorded source of pages, then an ordered stage and batches that make commands and wait
    Commands,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Way {
    ByHand,
    Outside,
    /// As one run, which is soon past its limits
    Recorded,
    /// Each item of the first stage is a run of its own. The one that fails is kept, and replayed
    Linked,
}

fn main() -> Result<()> {
    let options = Options::parse();
    if let (Some(shape), Some(way)) = (options.shape, options.way) {
        return tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?
            .block_on(measure(shape, way, &options));
    }
    println!("{:10}{:10}{:>14}{:>10}{:>18}", "shape", "way", "items/s", "peak MB", "time over by-hand");
    for &shape in Shape::value_variants() {
        let mut by_hand = None;
        for &way in Way::value_variants().iter().filter(|&&way| way != Way::Linked || shape == Shape::Commands) {
            // Each case has a process of its own, so that its peak memory is its own.
            let output = Command::new(std::env::current_exe()?)
                .args(["--shape", &name(shape), "--way", &name(way)])
                .args(["--items", &options.items.to_string(), "--rounds", &options.rounds.to_string()])
                .output()?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let line = String::from_utf8(output.stdout)?;
            let rate: f64 = line.split_whitespace().nth(2).context("no rate")?.parse()?;
            println!("{}{:>18.2}", line.trim_end(), *by_hand.get_or_insert(rate) / rate);
        }
    }
    Ok(())
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("none is hidden").get_name().to_owned()
}

async fn measure(shape: Shape, way: Way, &Options { items, rounds, .. }: &Options) -> Result<()> {
    ensure!(way != Way::Linked || shape == Shape::Commands, "only the shape `commands` has linked runs");
    let mut fastest = Duration::MAX;
    for _ in 0..rounds {
        let folder = tempfile::tempdir()?;
        let recorder = match way {
            Way::ByHand | Way::Outside => None,
            Way::Recorded => Some(Recorder::to_file(folder.path().join("runs.jsonl"))?),
            Way::Linked => Some(Recorder::builder().sampler(Sampler::off()).in_memory()),
        };
        let flow = async |items| match (shape, way) {
            (Shape::Catalog, Way::ByHand) => catalog_by_hand(items).await,
            (Shape::Chain, Way::ByHand) => chain_by_hand(items).await,
            (Shape::Commands, Way::ByHand) => commands_by_hand(items).await,
            (Shape::Catalog, _) => catalog(items).await,
            (Shape::Chain, _) => chain(items).await,
            (Shape::Commands, Way::Linked) => linked(recorder.as_ref().expect("it records"), items).await,
            (Shape::Commands, _) => commands(items, fetch_price).await,
        };
        let started = Instant::now();
        let sum = match &recorder {
            Some(recorder) => recorder.run("bench", items, flow).await?,
            None => flow(items).await?,
        };
        if let Some(recorder) = &recorder {
            recorder.shutdown().await?;
        }
        fastest = fastest.min(started.elapsed());
        ensure!(sum == expected(shape, items), "the pipeline gave a wrong sum");
        if let (Some(recorder), Way::Linked) = (&recorder, way) {
            let runs = recorder.runs().await?;
            let failed = runs.iter().find(|run| run.link.is_some()).context("the failed item was not kept")?;
            ensure!(Replay::of(failed).job(move |id| check_price(id, items))?.output().is_err());
        }
    }
    let peak = peak_megabytes().map_or("?".to_owned(), |peak| format!("{peak:.1}"));
    println!("{:10}{:10}{:>14.0}{peak:>10}", name(shape), name(way), items as f64 / fastest.as_secs_f64());
    Ok(())
}

fn peak_megabytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn expected(shape: Shape, items: u64) -> u64 {
    match shape {
        Shape::Catalog => (0..items).filter(|id| id % 10 != 0).map(|id| id * 3).sum(),
        Shape::Chain => (0..items).map(|id| id + 3).sum(),
        Shape::Commands => (0..items).map(|id| id * 3).sum(),
    }
}

/// Is pending once, as the quickest call to the outside would be.
async fn wait() {
    let mut has_waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

async fn sum(items: impl Stream<Item = Result<u64, Fault>>) -> Result<u64, Fault> {
    items.try_fold(0, |sum, item| ready(Ok(sum + item))).await
}

fn each(items: Vec<u64>) -> impl Stream<Item = Result<u64, Fault>> {
    stream::iter(items.into_iter().map(Ok))
}

async fn price(id: u64) -> Result<u64, Fault> {
    Ok(black_box(id) * 3)
}

async fn specs(id: u64) -> Result<u64, Fault> {
    Ok(black_box(id) % 10)
}

async fn save(products: Vec<(u64, u64)>) -> Result<Vec<u64>, Fault> {
    Ok(black_box(products).iter().map(|(price, _)| *price).collect())
}

async fn catalog(items: u64) -> Result<u64, Fault> {
    Pipeline::iter(0..items)
        .stage(Stage::new("price").limit(20), price)
        .beside(Stage::new("specs").limit(20), specs)
        .filter(|&(_, specs)| specs != 0)
        .batch(Stage::new("save").limit(2).batches_of(50).timeout(Duration::from_millis(100)), save)
        .reduce(0, |sum, price| sum + price)
        .await
}

/// It has one limit for both look-ups, no timeout and no cap, since `futures` has no adapters for those.
async fn catalog_by_hand(items: u64) -> Result<u64, Fault> {
    let products = stream::iter(0..items).map(|id| try_join(price(id), specs(id))).buffered(20);
    let batches = products.try_filter(|&(_, specs)| ready(specs != 0)).try_chunks(50).map_err(|error| error.1);
    sum(batches.map_ok(save).try_buffered(2).map_ok(each).try_flatten()).await
}

async fn add_one(item: u64) -> Result<u64, Fault> {
    wait().await;
    Ok(black_box(item) + 1)
}

async fn chain(items: u64) -> Result<u64, Fault> {
    Pipeline::iter(0..items)
        .stage(Stage::new("one").limit(64).unordered(), add_one)
        .stage(Stage::new("two").limit(8).unordered(), add_one)
        .stage(Stage::new("three").limit(32).unordered(), add_one)
        .reduce(0, |sum, item| sum + item)
        .await
}

async fn chain_by_hand(items: u64) -> Result<u64, Fault> {
    let one = stream::iter(0..items).map(add_one).buffer_unordered(64);
    sum(one.map_ok(add_one).try_buffer_unordered(8).map_ok(add_one).try_buffer_unordered(32)).await
}

fn listed(items: u64) -> impl Stream<Item = Result<u64, Fault>> {
    let page = move |first: u64| Ok::<_, Fault>((first..items.min(first + 100)).collect::<Vec<_>>());
    command("list").source(move || stream::iter((0..items).step_by(100).map(page))).map_ok(each).try_flatten()
}

async fn fetch_price(id: u64) -> Result<u64, Fault> {
    let call = || async move {
        wait().await;
        price(id).await
    };
    command("fetch_price").arg("id", &id).run(call).await
}

async fn insert(prices: Vec<u64>) -> Result<Vec<u64>, Fault> {
    command("insert").arg("prices", &prices).run_infallible(wait).await;
    Ok(prices)
}

async fn commands<Fut>(items: u64, look_up: impl FnOnce(u64) -> Fut + Clone) -> Result<u64, Fault>
where
    Fut: Future<Output = Result<u64, Fault>>,
{
    Pipeline::new(listed(items))
        .stage(Stage::new("price").limit(16), look_up)
        .batch(Stage::new("save").batches_of(100), insert)
        .reduce(0, |sum, price| sum + price)
        .await
}

async fn commands_by_hand(items: u64) -> Result<u64, Fault> {
    let batches = listed(items).map_ok(fetch_price).try_buffered(16).try_chunks(100).map_err(|error| error.1);
    sum(batches.and_then(insert).map_ok(each).try_flatten()).await
}

/// Fails nine tenths of the way through: at item 900,000 by default.
async fn check_price(id: u64, items: u64) -> Result<u64, Fault> {
    let price = fetch_price(id).await?;
    if id == items / 10 * 9 { Err(Fault::new("the price is wrong")) } else { Ok(price) }
}

async fn linked(recorder: &Recorder, items: u64) -> Result<u64, Fault> {
    let own_run = |id| recorder.run_linked("check_price", id, move |id| check_price(id, items));
    commands(items, |id| async move { Ok(own_run(id).await.unwrap_or(id * 3)) }).await
}
