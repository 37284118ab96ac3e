use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_replay::{ContextValue, DivergenceKind, Fault, Recorder, Replay, command, context, spawn, with_context};

use crate::support::{RUNTIME, job, kind_of, record, record_many, replay};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Tenant(u32);

impl ContextValue for Tenant {
    const NAME: &str = "tenant";
}

fn tenant() -> Option<u32> {
    context::<Tenant>().map(|tenant| tenant.0)
}

async fn read((): ()) -> Result<Option<u32>, Fault> {
    Ok(spawn(async { tenant() }).await.unwrap())
}

#[tokio::test]
async fn it_works_with_no_run() {
    assert_eq!(with_context(Tenant(1), read(())).await, Ok(Some(1)));
    assert_eq!(tenant(), None);
}

#[test]
fn a_value_set_around_the_run_is_restored_and_can_be_replaced() {
    let recorder = Recorder::in_memory();
    let run = RUNTIME.block_on(async {
        with_context(Tenant(1), recorder.run("job", (), read)).await.unwrap();
        // The run ends only when its task has been dropped, on another thread.
        recorder.shutdown().await.unwrap();
        recorder.runs().await.unwrap().remove(0)
    });
    assert_eq!(Replay::of(&run).job(read).unwrap().into_output(), Ok(Some(1)));
    assert_eq!(Replay::of(&run).context(Tenant(2)).after_change().job(read).unwrap().into_output(), Ok(Some(2)));
}

#[test]
fn a_value_that_the_flow_set_must_still_be_set() {
    let read_by_a_command = || command("delete").run_infallible(|| async { _ = tenant() });
    let run = record(job!(with_context(Tenant(1), async { read_by_a_command().await }).await));
    let report = replay(&run, job!(read_by_a_command().await)).unwrap_err().to_string();
    assert!(report.contains("no longer sets the context `tenant`"), "{report}");

    let inside = || with_context(Tenant(1), async { tenant() });
    let run = record(job!((inside().await, inside().await)));
    replay(&run, job!((inside().await, inside().await))).unwrap().unwrap();
    assert_eq!(kind_of(replay(&run, job!((inside().await, tenant())))), DivergenceKind::Missing);
    let unset = |()| async { Ok::<_, Fault>((tenant(), tenant())) };
    assert_eq!(kind_of(Replay::of(&run).job(unset)), DivergenceKind::Missing);
    assert_eq!(Replay::of(&run).ignore("context tenant").job(unset).unwrap().into_output(), Ok((Some(1), Some(1))));
    Replay::of(&run).context(Tenant(1)).job(unset).unwrap();
}

#[test]
fn a_race_elsewhere_excuses_no_change_of_context() {
    let job = |sets| {
        job! {
            let delete = async { command("delete").run_infallible(|| async { tokio::task::yield_now().await }).await };
            if sets { with_context(Tenant(1), delete).await } else { delete.await }
            for _ in 0..12 {
                let ready = command("ready").run_infallible(|| async {});
                tokio::select! { () = ready => {}, () = tower_replay::sleep(Duration::from_secs(60)) => {} }
            }
        }
    };
    for (sets, headline) in [(true, "no longer sets the context"), (false, "which the recording does not have")] {
        let run = record(job(sets));
        replay(&run, job(sets)).unwrap().unwrap();
        let report = replay(&run, job(!sets)).unwrap_err().to_string();
        assert!(report.contains(headline) && report.contains("`tenant`"), "{report}");
    }
}

#[test]
fn the_loser_of_a_select_may_set_a_value_or_never_get_to_it() {
    let job = job! {
        let slow = with_context(Tenant(1), command("slow").run_infallible(std::future::pending::<()>));
        tokio::select! { () = command("ready").run_infallible(|| async {}) => {}, () = slow => {} }
    };
    let runs = record_many(&Recorder::in_memory(), 40, job);
    assert!(runs.iter().any(|run| run.context.is_empty()) && runs.iter().any(|run| !run.context.is_empty()));
    runs.iter().for_each(|run| replay(run, job).unwrap().unwrap());
}

#[test]
fn the_recorded_value_never_overwrites_the_codes_own() {
    let run = record(job!(with_context(Tenant(1), async { tenant() }).await));
    let other = |()| with_context(Tenant(5), async { Ok::<_, Fault>(tenant()) });
    assert!(Replay::of(&run).job(other).unwrap_err().to_string().contains("another value for the context `tenant`"));
    assert_eq!(Replay::of(&run).after_change().job(other).unwrap().into_output(), Ok(Some(5)));
}

#[test]
fn values_that_vary_or_are_unset_stay_so() {
    let job = job! {
        let nested = async { (tenant(), with_context(Tenant(2), async { tenant() }).await, tenant()) };
        (tenant(), with_context(Tenant(1), nested).await, tenant())
    };
    let output = Replay::of(&record(job)).pin("context tenant", "1, 2").job(move |()| job()).unwrap().into_output();
    assert_eq!(output, Ok((None, (Some(1), Some(2), Some(1)), None)));
}
