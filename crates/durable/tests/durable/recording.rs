//! Spans, replay, hooks and validation.

use std::sync::Arc;

use parking_lot::Mutex;
use tower_replay::hook::{Hook, RunInfo, StepInfo, Summary};
use tower_replay::run::Outcome;
use tower_replay::validate::{Mode, Problem, Validation};
use tower_replay::{Fault, Recorder, Replay, command, sleep};
use tower_replay_durable::{Durable, Ending, Flow, Status, child, data, emit, receive};

use crate::support::{MILLI, World, brisk, ending, reaches};

const JOB: Flow<u32, u32> = Flow::new("job");
const DOUBLE: Flow<u32, u32> = Flow::new("double");

async fn job(world: World, number: u32) -> Result<u32, Fault> {
    world.undoable("book", "unbook").await?;
    let colour = command("pick").secret().run_infallible(|| async { "ultramarine".to_owned() }).await;
    command("paint").secret_arg("shade", "vermilion-red").run_infallible(|| async {}).await;
    data::set("painted", &colour.len()).await?;
    let password: String = receive("password").await?;
    sleep(MILLI).await;
    let double = child(DOUBLE, &number).await?.result().await?;
    emit("done", &data::increment("count", 1).await?)?;
    Ok(double + password.len() as u32)
}

#[tokio::test]
async fn a_resumed_run_is_exported_whole_and_redacted_and_replays_with_no_journal() {
    let (recorder, world) = (Recorder::in_memory(), World::new());
    let durable = Durable::in_memory().with_recorder(&recorder);
    let worker =
        brisk(&durable).flow(JOB, world.with(job)).flow(DOUBLE, |n| async move { Ok::<_, Fault>(n * 2) }).start();
    let start = |number| durable.start(JOB, "1", &number);
    let run = recorder
        .run("request", 20, |number| async move { start(number).await.map(|run| run.id()).map_err(Fault::from) });
    let run = durable.handle::<u32>(run.await.unwrap());
    reaches(&run, Status::Waiting).await;
    run.signal("password", "correct horse").await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(53));
    worker.shutdown().await;

    let (spans, journal) = (format!("{:?}", recorder.spans().await), format!("{:?}", run.recording().await.unwrap()));
    for secret in ["ultramarine", "vermilion-red", "correct horse"] {
        assert!(journal.contains(secret) && !spans.contains(secret), "{secret}");
    }
    let runs = recorder.runs().await.unwrap();
    assert!(runs.len() == 3 && runs.iter().all(|run| run.trace_id == runs[0].trace_id));
    let recording = runs.iter().find(|recording| recording.id == run.id()).unwrap();
    Replay::of(recording).dummy("vermilion-red").job(|number| JOB.saga(job(World::new(), number))).unwrap();
    Replay::of(recording).job(|number: u32| JOB.saga(job(World::new(), number + 1))).unwrap_err();
}

#[tokio::test]
async fn a_cancelled_run_replays_and_a_terminated_one_says_that_it_is_not_whole() {
    let (recorder, world) = (Recorder::in_memory(), World::new());
    let durable = Durable::in_memory().with_recorder(&recorder);
    let worker = brisk(&durable).flow(JOB, world.with(job)).start();
    let (cancelled, terminated) =
        (durable.start(JOB, "1", &1).await.unwrap(), durable.start(JOB, "2", &2).await.unwrap());
    reaches(&cancelled, Status::Waiting).await;
    reaches(&terminated, Status::Waiting).await;
    cancelled.cancel().await.unwrap();
    terminated.terminate().await.unwrap();
    assert_eq!(ending(&cancelled).await, Ending::Cancelled);
    worker.shutdown().await;

    let runs = recorder.runs().await.unwrap();
    let replay = |id| {
        Replay::of(runs.iter().find(|run| run.id == id).unwrap())
            .dummy("vermilion-red")
            .job(|n| JOB.saga(job(World::new(), n)))
    };
    replay(cancelled.id()).unwrap();
    let error = replay(terminated.id()).unwrap_err().to_string();
    assert!(error.contains("the run is terminated") && !error.contains("limit"), "{error}");
}

#[derive(Default)]
struct Diary(Mutex<Vec<String>>);

impl Hook for Diary {
    fn run_started(&self, _: &RunInfo) {
        self.0.lock().push("started".to_owned());
    }

    fn step_started(&self, step: &StepInfo) {
        self.0.lock().extend(["first", "write"].contains(&&*step.name).then(|| step.name.to_string()));
    }

    fn veto(&self, step: &StepInfo) -> Option<Fault> {
        (step.name == "write").then(|| Fault::new("read only"))
    }

    fn run_ended(&self, _: &RunInfo, summary: &Summary<'_>) {
        self.0.lock().push(summary.outcome.to_string());
    }
}

#[tokio::test]
async fn hooks_hear_of_each_step_once_and_a_veto_is_journalled() {
    let (diary, world) = (Arc::new(Diary::default()), World::new());
    let durable = Durable::in_memory().with_recorder(&Recorder::in_memory().with_hook(diary.clone()));
    let flow = world.with(|world, _: u32| async move {
        world.call("first").await?;
        let refused = world.call("write").await.is_err();
        receive::<()>("go").await.map(|()| u32::from(refused))
    });
    let (worker, run) = (brisk(&durable).flow(JOB, flow).start(), durable.start(JOB, "1", &0).await.unwrap());
    reaches(&run, Status::Waiting).await;
    run.signal("go", &()).await.unwrap();
    assert_eq!((ending(&run).await, world.names().len()), (Ending::Completed(1), 1));
    worker.shutdown().await;
    assert_eq!(*diary.0.lock(), ["started", "first", "write", Outcome::Ok.as_str()]);
}

#[tokio::test]
async fn no_name_or_label_makes_a_command_one_of_the_crates_own() {
    let (durable, validation) = (Durable::in_memory(), Validation::new(Mode::Quiet));
    let flow = |_| async {
        let lookalike = command("set count").metadata("tower_replay_durable", "").arg("count", &7);
        lookalike.run(|| data::increment("count", 1)).await.map(|count| count as u32)
    };
    let _worker = brisk(&durable).validate(&validation).flow(JOB, flow).start();
    let run = durable.start(JOB, "1", &0).await.unwrap();
    assert_eq!(ending(&run).await.status(), Status::Compensated);
    assert!(run.data().await.unwrap().is_empty());
    let reports = validation.reports().await;
    assert!(matches!(&reports[..], [only] if matches!(only.problem, Problem::NotIdempotent)), "{reports:?}");
}

#[tokio::test]
async fn validation_repeats_or_reports_every_command() {
    let (durable, world, validation) = (Durable::in_memory(), World::new(), Validation::new(Mode::Quiet));
    let flow = world.with(|world, _: u32| async move {
        command("safe").idempotent().run(|| world.clone().effect("safe".into())).await?;
        command("unsafe").idempotent().run_infallible(|| async { fastrand::u128(..) }).await;
        world.call("unmarked").await?;
        data::increment("count", 1).await.map(|count| count as u32)
    });
    let _worker = brisk(&durable).validate(&validation).flow(JOB, flow).start();
    assert_eq!(ending(&durable.start(JOB, "1", &0).await.unwrap()).await, Ending::Completed(1));
    assert_eq!(world.names(), ["safe", "safe", "unmarked"]);
    assert_eq!(world.calls()[0], world.calls()[1]);
    let reports = validation.reports().await;
    let reports: Vec<_> = reports.iter().map(|report| (&*report.name, &report.problem)).collect();
    assert!(
        matches!(reports[..], [("unsafe", Problem::RepeatDiffered(_)), ("unmarked", Problem::NotIdempotent)]),
        "{reports:?}"
    );
}
