use std::io;
use std::time::Duration;

use tower_replay::hook::{Hook, RunInfo, StepInfo, StepOutcome, Summary};
use tower_replay::run::Answer;
use tower_replay::{Fault, Recorder, Replay, Retry, command, now, scope};

use crate::support::{Log, RUNTIME, job, outline, record, record_with, replay, step};

struct Diary(&'static str, Log<String>);

impl Hook for Diary {
    fn run_started(&self, run: &RunInfo) {
        self.1.push(format!("{}: {} starts", self.0, run.flow));
    }

    fn run_ended(&self, run: &RunInfo, summary: &Summary<'_>) {
        self.1.push(format!("{}: {} is {}", self.0, run.flow, summary.outcome));
    }

    fn step_started(&self, step: &StepInfo) {
        // Not a step of the run, or the replay would miss it.
        now();
        self.1.push(format!("{}: {} {} {:?}", self.0, step.path, step.name, step.metadata("table")));
    }

    fn step_ended(&self, step: &StepInfo, outcome: StepOutcome<'_>, _: Duration) {
        let outcome = if let StepOutcome::Broke(fault) = outcome { fault.to_string() } else { format!("{outcome:?}") };
        self.1.push(format!("{}: {} {outcome}", self.0, step.path));
    }
}

struct ReadOnly;

impl Hook for ReadOnly {
    fn veto(&self, step: &StepInfo) -> Option<Fault> {
        (step.name == "write").then(|| Fault::new("read-only"))
    }
}

const STORY: [&str; 8] = [
    "a: job starts",
    "a: 0 load None",
    "a: 0/0 read Some(\"carts\")",
    "a: 0/0 Ok",
    "a: 0 Ok",
    "a: 1 write None",
    "a: 1 disk full",
    "a: job is failure",
];

async fn flow() -> Result<u64, Fault> {
    scope("load", command("read").metadata("table", "carts").run_infallible(|| async {})).await;
    step("write", 0, Err("disk full")).await
}

#[test]
fn hooks_see_runs_and_steps_live_and_on_replay_if_asked() {
    let (live, replayed) = (Log::new(), Log::new());
    let run = record_with(&Recorder::builder().hook(Diary("a", live.clone())).in_memory(), flow);
    assert_eq!(live.entries(), STORY);
    Replay::of(&run).watch(Diary("a", replayed.clone())).job(|()| flow()).unwrap();
    assert_eq!((live.entries().len(), replayed.entries()), (STORY.len(), STORY.map(String::from).into()));
}

#[test]
fn hooks_stack_and_can_be_set_for_one_run() {
    let log = Log::new();
    let recorder = Recorder::builder().hook(Diary("a", log.clone())).in_memory();
    RUNTIME.block_on(async {
        recorder.with_hook(Diary("b", log.clone())).run("one", (), |()| async { Ok::<_, Fault>(()) }).await.unwrap();
        recorder.run("two", (), |()| async { Ok::<_, Fault>(()) }).await.unwrap();
    });
    assert_eq!(
        log.entries(),
        ["a: one starts", "b: one starts", "a: one is ok", "b: one is ok", "a: two starts", "a: two is ok"]
    );
}

#[test]
fn a_veto_arrives_as_the_flows_error_is_not_retried_and_replays() {
    let ran = Log::new();
    let job = job! { [ran]
        let write = || command("write").retries(2).run(|| async { Ok::<_, io::Error>(ran.push(())) });
        Retry::times(2).run(write).await.unwrap_err().to_string()
    };
    let run = record_with(&Recorder::in_memory().with_hook(ReadOnly), job.clone());
    assert_eq!(outline(&run), ["0r0 attempt", "0r0/0r0 write"]);
    assert!(matches!(run.steps[1].answer, Answer::Veto(_)));
    assert_eq!((replay(&run, job).unwrap().unwrap().as_str(), ran.entries().len()), ("read-only", 0));
}

#[test]
fn a_hook_that_watches_a_replay_cannot_veto() {
    let job = job!(step("write", 0, Ok(1)).await?);
    assert_eq!(Replay::of(&record(job)).watch(ReadOnly).job(move |()| job()).unwrap().into_output(), Ok(1));
}

#[test]
fn a_hook_that_panics_changes_nothing() {
    struct Broken;
    impl Hook for Broken {
        fn veto(&self, _: &StepInfo) -> Option<Fault> {
            std::panic::resume_unwind(Box::new("a bug in the hook"))
        }
    }
    let log = Log::new();
    let run = record_with(&Recorder::builder().hook(Broken).hook(Diary("a", log.clone())).in_memory(), flow);
    assert_eq!((run.steps.len(), log.entries()), (3, STORY.map(String::from).into()));
}
