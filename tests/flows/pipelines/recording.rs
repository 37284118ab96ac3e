use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use tower_replay::hook::{Hook, RunInfo, StageReport, StepInfo, StepOutcome};
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::run::{Input, Outcome};
use tower_replay::{Answers, DivergenceKind, Fault, Limits, Recorder, Replay, Run, command};

use super::{after, live_and_replayed};
use crate::support::{Log, call, job, kind_of, ms, outside_world, record_many, replay};

#[tokio::test]
async fn a_source_replays_its_items_without_being_opened() {
    let opened = Log::new();
    let job = job! {[opened]
        let open = || (opened.push(()), stream::iter([Some(1), None, Some(3)]).map(Ok::<_, Fault>)).1;
        command("rows").arg("table", "users").source(open).try_collect::<Vec<_>>().await?
    };
    let (run, rows) = live_and_replayed(job).await;
    assert_eq!(rows.unwrap(), [Some(1), None, Some(3)]);
    assert_eq!((opened.entries().len(), run.steps.len()), (1, 4));

    let other = job!(command("rows").arg("table", "orders").source(stream::empty::<Result<u8, Fault>>).count().await);
    assert_eq!(kind_of(replay(&run, other)), DivergenceKind::Arguments);
}

#[test]
fn a_test_can_answer_a_source() {
    let sum =
        || Pipeline::new(command("rows").source(stream::pending::<Result<u64, Fault>>)).reduce(0, |sum, row| sum + row);
    let answers = Answers::new().answer("rows", 3).answer("rows", 4).answer("rows", None::<u64>);
    assert_eq!(answers.run(sum).unwrap().into_output(), Ok(7));
}

/// Gives the items as they came out, each with the size of its batch.
async fn racy(size: usize, cap: usize) -> Result<Vec<(u64, usize)>, Fault> {
    let rows =
        command("rows").source(|| stream::iter(0..24).then(|id| async move { Ok((outside_world().await, id).1) }));
    let save = |ids: Vec<u64>| async move {
        command("save").arg("ids", &ids).run(|| async { Ok::<_, Fault>(outside_world().await) }).await?;
        Ok(vec![ids.len(); ids.len()])
    };
    Pipeline::new(rows)
        .max_in_flight(cap)
        .stage(Stage::new("look up").limit(5).unordered(), |id| async move { Ok((call("look_up", id).await, id).1) })
        .batch(Stage::new("save").limit(2).unordered().batches_of(size).timeout(ms(1)), save)
        .with_item()
        .collect()
        .await
}

#[test]
fn completion_order_and_batch_boundaries_replay_exactly() {
    let runs = record_many(&Recorder::in_memory(), 40, || racy(5, 8));
    let mut outputs: Vec<_> = runs.iter().map(|run| replay(run, || racy(5, 8)).unwrap().unwrap()).collect();
    outputs.dedup();
    assert!(outputs.len() > 20, "the recordings hardly differ");
}

#[test]
fn two_pipelines_of_the_same_code_replay_side_by_side() {
    let job = job!(tokio::try_join!(racy(5, 8), racy(5, 3))?);
    for run in record_many(&Recorder::in_memory(), 10, job) {
        replay(&run, job).unwrap().unwrap();
    }
}

async fn save_all(size: usize) -> Result<u64, Fault> {
    let save = |ids: Vec<u64>| async move { command("save").arg("ids", &ids).run(|| async { Ok(()) }).await };
    let items = Pipeline::iter([1, 2, 30, 31, 32]).stage(Stage::new("wait").limit(5), |id| after("wait", id, id));
    items.batch(Stage::new("save").batches_of(size).timeout(ms(10)), save).run().await
}

#[tokio::test(start_paused = true)]
async fn another_batch_size_diverges() {
    let (run, _) = live_and_replayed(|| save_all(3)).await;
    assert!(replay(&run, || save_all(2)).is_err());
    assert!(replay(&run, || save_all(1)).is_err());
}

#[tokio::test(start_paused = true)]
async fn a_timed_out_batch_is_the_same_after_a_change_and_every_failure_can_be_explored() {
    let (run, _) = live_and_replayed(|| save_all(3)).await;
    assert_eq!(Replay::of(&run).after_change().job(|()| save_all(3)).unwrap().into_output(), Ok(5));
    let explored = Replay::of(&run).explore().job(|()| save_all(3)).unwrap();
    assert_eq!(explored.len(), 7);
    assert!(explored.iter().all(|case| case.replayed.output().is_err()));
}

struct Reports(Log<String>);

impl Hook for Reports {
    fn run_started(&self, _: &RunInfo) {
        self.0.push("a run begins".to_owned());
    }

    fn stage_started(&self, stage: &StepInfo, items_in: usize) {
        self.0.push(format!("{} takes {items_in}", stage.name));
    }

    fn stage_ended(&self, stage: &StepInfo, report: &StageReport<'_>) {
        let StageReport { items_in, items_out, duration, .. } = report;
        let verb = if report.outcome == StepOutcome::Ok { "ends" } else { "fails" };
        self.0.push(format!("{} {verb}: {items_in} in, {items_out} out, {duration:?}", stage.name));
    }
}

#[tokio::test(start_paused = true)]
async fn stages_report_each_item_or_batch_to_the_hooks() {
    let flow = |()| {
        let odd = |id| async move { Ok(Some(after("look", id, 10).await?).filter(|id| id % 2 == 1)) };
        let save = |ids: Vec<u64>| async move { after("save", ids[0], 3).await.map(|_| vec![(); 2]) };
        Pipeline::iter([1, 2, 3, 5]).filter_stage("odd", odd).batch(Stage::new("save").batches_of(2), save).run()
    };
    let (live, replayed) = (Log::new(), Log::new());
    let recorder = Recorder::in_memory().with_hook(Reports(live.clone()));
    recorder.run("job", (), flow).await.unwrap_err();
    let expected = [
        "a run begins",
        "odd takes 1",
        "odd ends: 1 in, 1 out, 10ms",
        "odd takes 1",
        "odd ends: 1 in, 0 out, 10ms",
        "odd takes 1",
        "odd ends: 1 in, 1 out, 10ms",
        "save takes 2",
        "odd takes 1",
        "save ends: 2 in, 2 out, 3ms",
        "odd ends: 1 in, 1 out, 10ms",
        "save takes 1",
        "save fails: 1 in, 0 out, 3ms",
    ];
    assert_eq!(live.entries(), expected);
    Replay::of(&recorder.runs().await.unwrap()[0]).watch(Reports(replayed.clone())).job(flow).unwrap();
    assert_eq!(replayed.entries(), expected);
}

async fn enrich(id: u64) -> Result<u64, Fault> {
    let price = after("price", id, 1 + id % 3).await?;
    if id == 900 { Err(Fault::new("no such product")) } else { Ok(price * 2) }
}

fn enrich_all(recorder: Recorder, ids: std::ops::Range<u64>) -> impl Future<Output = Result<u64, Fault>> {
    let own_run = move |id| recorder.run_linked("enrich", id, enrich);
    Pipeline::iter(ids).stage(Stage::new("enrich").limit(4), own_run).reduce(0, |sum, price| sum + price)
}

/// The run that has no link, and the others.
async fn family(recorder: &Recorder) -> (Run, Vec<Run>) {
    let (mut parents, children): (Vec<_>, Vec<_>) =
        recorder.runs().await.unwrap().into_iter().partition(|run| run.link.is_none());
    assert_eq!(parents.len(), 1);
    let parent = parents.remove(0);
    assert!(
        children.iter().all(|run| run.link == Some((parent.trace_id, parent.id)) && run.trace_id != parent.trace_id)
    );
    (parent, children)
}

#[tokio::test(start_paused = true)]
async fn a_parent_replays_without_running_its_linked_runs() {
    let recorder = Recorder::in_memory();
    assert_eq!(recorder.run("all", 0..10, |ids| enrich_all(recorder.clone(), ids)).await, Ok(90));
    let (parent, children) = family(&recorder).await;
    assert_eq!(children.len(), 10);
    assert!(parent.steps.iter().all(|step| step.name != "price"));

    let offline = recorder.clone();
    assert_eq!(Replay::of(&parent).job(move |ids| enrich_all(offline.clone(), ids)).unwrap().into_output(), Ok(90));
    assert_eq!(recorder.stats().started, 11);
}

#[tokio::test(start_paused = true)]
async fn an_item_far_past_the_parents_limits_replays_alone() {
    let limits = Limits::new();
    for (limits, reason) in [
        (limits.run_steps(101), "101 steps"),
        (limits.run_bytes(2000), "2000 bytes"),
        (limits.run_time(Duration::from_millis(30)), "30ms"),
    ] {
        let recorder = Recorder::builder().limits(limits).in_memory();
        let result = recorder.run("all", 700..1000, |ids| enrich_all(recorder.clone(), ids)).await;
        assert_eq!(result, Err(Fault::new("no such product")));
        let (parent, children) = family(&recorder).await;

        let failed = children.iter().find(|run| run.outcome == Outcome::Failure).unwrap();
        assert!(matches!(&failed.input, Input::Value(id) if id.as_str() == "900"));
        assert_eq!(Replay::of(failed).job(enrich).unwrap().into_output(), result);

        // The parent gets as far as it was recorded, and no change before that point goes unseen.
        let (offline, seen) = (recorder.clone(), Log::new());
        let error = Replay::of(&parent)
            .watch(Reports(seen.clone()))
            .job(move |ids| enrich_all(offline.clone(), ids))
            .unwrap_err();
        assert_eq!(error.divergence().unwrap().kind(), DivergenceKind::Omitted, "{error}");
        assert!(error.to_string().contains(reason), "{error}");
        let recorded = parent.steps.iter().filter(|step| step.kind.is_scope() && step.name == "enrich").count();
        let last_try = seen.entries().into_iter().rev().take_while(|line| line != "a run begins");
        assert_eq!(last_try.filter(|line| line.contains("takes")).count(), recorded);
        let changed = Replay::of(&parent).job(move |_: std::ops::Range<u64>| enrich_all(recorder.clone(), 701..1000));
        assert_eq!(kind_of(changed), DivergenceKind::Arguments);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_can_be_a_run_of_its_own() {
    async fn save(ids: Vec<u64>) -> Result<(), Fault> {
        after("save", ids.iter().sum(), 1).await.map(drop)
    }
    let recorder = Recorder::in_memory();
    let all = |ids| {
        Pipeline::iter(ids).batch(Stage::new("save").batches_of(4), |ids| recorder.run_linked("save", ids, save)).run()
    };
    assert_eq!(recorder.run("all", 0..10, all).await, Ok(10));
    let (_, batches) = family(&recorder).await;
    assert_eq!(batches.len(), 3);
    batches.iter().for_each(|run| _ = Replay::of(run).job(save).unwrap());
}
