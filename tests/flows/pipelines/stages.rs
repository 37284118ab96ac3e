use std::cell::Cell;
use std::collections::HashSet;
use std::future::ready;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::get;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::{Fault, command, idempotency_key, parallel};

use super::{Gauge, after, live_and_replayed};
use crate::support::{Log, job, ms, outline};

#[tokio::test(start_paused = true)]
async fn a_stage_reaches_its_limit_and_never_passes_it() {
    for (stage, limit) in [(Stage::new("work"), 1), (Stage::new("work").limit(7), 7)] {
        let gauge = Gauge::default();
        let pipeline = Pipeline::iter(0..200).stage(stage, |id| gauge.during(after("work", id, id % 5 + 1)));
        assert_eq!(pipeline.collect().await, Ok((0..200).collect()));
        assert_eq!(gauge.peak(), limit);
    }
}

#[tokio::test(start_paused = true)]
async fn results_keep_their_order_unless_the_stage_is_unordered() {
    let ordered = Stage::new("wait").limit(3);
    for (stage, expected) in [(ordered.clone(), [30, 10, 20]), (ordered.unordered(), [10, 20, 30])] {
        let job = job!([stage] Pipeline::iter([30, 10, 20]).stage(stage, |id| after("wait", id, id)).collect().await?);
        assert_eq!(live_and_replayed(job).await.1.unwrap(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_item_does_not_hold_up_an_ordered_stages_other_slots() {
    let finished = Log::new();
    let work = |id| {
        let finished = &finished;
        async move { after("work", id, if id == 0 { 100 } else { 1 }).await.inspect(|&id| _ = finished.push(id)) }
    };
    assert_eq!(Pipeline::iter(0..5).stage(Stage::new("work").limit(2), work).collect().await, Ok(vec![0, 1, 2, 3, 4]));
    assert_eq!(finished.entries(), [1, 2, 3, 4, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_stage_goes_on_while_a_later_one_is_busy() {
    let log = &Log::new();
    let logged =
        |name, wait| move |id| async move { after(name, id, wait).await.inspect(|&id| _ = log.push((name, id))) };
    Pipeline::iter(0..3).stage("fast", logged("fast", 1)).stage("slow", logged("slow", 100)).run().await.unwrap();
    assert_eq!(log.entries(), [("fast", 0), ("fast", 1), ("fast", 2), ("slow", 0), ("slow", 1), ("slow", 2)]);
}

#[tokio::test(start_paused = true)]
async fn stages_side_by_side_overlap_each_within_its_own_limit() {
    let [prices, specs, both] = &[(); 3].map(|()| Gauge::default());
    let products = Pipeline::iter(0..30)
        .stage(Stage::new("price").limit(2), |id| both.during(prices.during(after("price", id + 100, 1 + id % 2))))
        .beside(Stage::new("specs").limit(5), |id| both.during(specs.during(after("specs", id + 200, 20 - id % 7))))
        .beside("even", |id| ready(Ok(id % 2 == 0)))
        .with_item();
    assert_eq!(products.collect().await, Ok((0..30).map(|id| (id, ((id + 100, id + 200), id % 2 == 0))).collect()));
    assert_eq!((prices.peak(), specs.peak()), (2, 5));
    assert!(both.peak() > 5);
}

#[tokio::test(start_paused = true)]
async fn unordered_stages_side_by_side_pass_an_item_on_when_both_are_done() {
    let job = job! {
        Pipeline::iter([(1, 30), (20, 2), (10, 10)])
            .stage(Stage::new("left").limit(3).unordered(), |(wait, _)| after("left", wait, wait))
            .beside(Stage::new("right").limit(3), |(_, wait)| after("right", wait, wait))
            .collect()
            .await?
    };
    assert_eq!(live_and_replayed(job).await.1.unwrap(), [(10, 10), (20, 2), (1, 30)]);
}

#[tokio::test(start_paused = true)]
async fn filters_free_their_items_places_and_reduce_folds_the_rest() {
    let job = job! {
        Pipeline::<_, Fault, _>::iter(1..=20)
            .max_in_flight(1)
            .filter(|id| id % 2 == 0)
            .filter_stage("thirds", |id| async move { Ok(Some(after("look", id, 1).await?).filter(|id| id % 3 == 0)) })
            .map(|id| id.to_string())
            .reduce(String::new(), |text, id| format!("{text}<{id}>"))
            .await?
    };
    assert_eq!(live_and_replayed(job).await.1.unwrap(), "<6><12><18>");
}

#[tokio::test(start_paused = true)]
async fn the_cap_holds_over_all_stages_and_loses_nothing() {
    for cap in [Some(1), Some(10), None] {
        let gauge = Gauge::default();
        let pipeline = Pipeline::iter((0..3000).inspect(|_| gauge.up()));
        let sum = (if let Some(cap) = cap { pipeline.max_in_flight(cap) } else { pipeline })
            .stage(Stage::new("fast").limit(usize::MAX), |id| ready(Ok(id)))
            .stage(Stage::new("slow").limit(4), |id| after("slow", id, 1))
            .reduce(0, |sum, id| (gauge.down(), sum + id).1);
        assert_eq!(sum.await, Ok(2999 * 3000 / 2));
        assert_eq!(gauge.peak(), cap.unwrap_or(1024));
    }
}

#[tokio::test(start_paused = true)]
async fn a_stage_can_run_a_pipeline_of_its_own() {
    let job = job! {
        let lines = |order| {
            let lines = Pipeline::iter(0..order).name("lines");
            lines.stage(Stage::new("line").limit(2), move |line| after("line", order * 10 + line, 5 - line)).collect()
        };
        Pipeline::iter([2, 0, 3]).stage(Stage::new("order").limit(2), lines).collect().await?
    };
    let (run, orders) = live_and_replayed(job).await;
    assert_eq!(orders.unwrap(), [vec![20, 21], vec![], vec![30, 31, 32]]);
    assert_eq!(
        outline(&run)[..5],
        ["0 pipeline", "0/0p0 order", "0/0p0/0 lines", "0/0p0/0/0p0 line", "0/0p0/0/0p0/0 line"]
    );
}

#[tokio::test(start_paused = true)]
async fn an_empty_source_gives_nothing() {
    let batches = Stage::new("save").batches_of(3).timeout(ms(1));
    let pipeline = Pipeline::iter(0..0).stage("work", |id| after("work", id, 1));
    assert_eq!(pipeline.batch(batches, |_| ready(Err::<(), _>(Fault::new("an empty batch")))).run().await, Ok(0));
}

#[tokio::test]
async fn a_pipeline_that_never_waits_lets_others_run() {
    let items = Cell::new(0);
    let busy = Pipeline::<_, Fault, _>::iter(0..100_000).stage("count", |_| ready(Ok(items.replace(items.get() + 1))));
    tokio::select! {
        biased;
        _ = busy.run() => panic!("it never yielded"),
        () = ready(()) => assert!(items.get() < 2000),
    }
}

#[tokio::test]
async fn items_and_branches_inside_a_command_have_keys_of_their_own() {
    let key = |_| command("inner").run(|| async { Ok::<_, Fault>(idempotency_key()) });
    let keys = command("outer").run(|| async {
        Ok::<_, Fault>(
            [Pipeline::iter(0..3).stage("key", key).collect().await?, parallel(0..3).run(key).await?].concat(),
        )
    });
    assert_eq!(HashSet::<_>::from_iter(keys.await.unwrap()).len(), 6);
}

#[tokio::test]
async fn a_handler_can_run_a_pipeline_that_borrows() {
    async fn length(name: &str) -> Result<usize, Fault> {
        command("length").arg("name", name).run(|| async { Ok(name.len()) }).await
    }
    async fn handler(State(names): State<Vec<String>>) -> Result<String, Fault> {
        let (suffix, mut lines) = (String::from("!"), Vec::new());
        let suffix = &suffix;
        Pipeline::iter(&names)
            .filter(|name| !name.is_empty())
            .stage(Stage::new("length").limit(2), |name| length(name))
            .beside("shout", |name| async move { Ok(format!("{name}{suffix}")) })
            .with_item()
            .batch(Stage::new("lines").batches_of(2).timeout(ms(10)), |rows| async move {
                Ok(rows.iter().map(|(name, (length, shout))| format!("{name} {length} {shout}")).collect::<Vec<_>>())
            })
            .reduce((), |(), line| lines.push(line))
            .await?;
        let rows =
            command("rows").source(|| stream::iter(&names).map(|name| Ok::<_, Fault>(name.len() + suffix.len())));
        let sizes: Vec<_> = Pipeline::new(rows).into_stream().try_collect().await?;
        Ok(format!("{} {sizes:?}", lines.join(", ")))
    }
    let app = axum::Router::new().route("/", get(handler)).with_state(["ada", "", "grace"].map(String::from).to_vec());
    let body = app.oneshot(Request::new(Body::empty())).await.unwrap().collect().await.unwrap().to_bytes();
    assert_eq!(body, "ada 3 ada!, grace 5 grace! [4, 1, 6]");
}

#[test]
fn options_that_let_nothing_through_are_refused() {
    let refused: [(fn(), _); 3] = [
        (|| _ = Stage::new("a").limit(0), "limit"),
        (|| _ = Stage::new("a").batches_of(0), "size"),
        (|| _ = Pipeline::<_, Fault, _>::iter(0..1).max_in_flight(0), "cap"),
    ];
    for (build, option) in refused {
        let message = tower_replay::driver::panic_message(&*std::panic::catch_unwind(build).unwrap_err());
        assert!(message.contains(&format!("{option} must be 1 or more")), "{message}");
    }
}
