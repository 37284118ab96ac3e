use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::sleep;
use tower_replay::run::Answer;
use tower_replay::{Fault, Recorder, command, parallel};

use crate::support::{Log, call, job, ms, outline, record_many, replay, round_trip, step};

#[test]
fn results_come_in_the_order_of_the_items() {
    let (run, output) = round_trip(job! {
        let price = |id: u64| command("price").arg("id", &id).run(move || sleep(ms(6 - 3 * id)).map(move |()| Ok::<_, Fault>(id)));
        parallel(0..3).name("prices").run(price).await?
    });
    assert_eq!(output, Ok(vec![0, 1, 2]));
    assert_eq!(
        outline(&run),
        ["0 prices", "0p0 branch", "0p0/0 price", "0p1 branch", "0p1/0 price", "0p2 branch", "0p2/0 price"]
    );
}

#[test]
fn no_items_give_no_results() {
    assert_eq!(round_trip(job!(parallel(0..0).run(|id| step("a", id, Ok(id))).await?)).1, Ok(vec![]));
}

#[test]
fn settled_gives_every_outcome() {
    let (_, output) = round_trip(job! {
        let results = parallel([Ok(1), Err("no"), Ok(3)]).limit(1).settled(|result| step("a", 0, result)).await;
        results.into_iter().map(Result::ok).collect::<Vec<_>>()
    });
    assert_eq!(output, Ok(vec![Some(1), None, Some(3)]));
}

#[test]
fn a_limit_of_7_over_200_branches_never_has_an_eighth_in_flight() {
    let (now, most) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let (_, output) = round_trip(job! { [now, most]
        let branch = async |id| {
            most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
            step("a", id, Ok(0)).await?;
            call("b", id).await;
            Ok::<_, Fault>(now.fetch_sub(1, SeqCst))
        };
        parallel(0..200).limit(7).run(branch).await?.len()
    });
    assert_eq!((output, most.load(SeqCst)), (Ok(200), 7));
}

#[test]
#[should_panic(expected = "limit must be 1 or more")]
fn a_limit_of_zero_is_refused() {
    _ = parallel(0..1).limit(0);
}

/// Branch 0 fails after 10 s, while branch 1 has a command in flight and branch 2, one level down, a cancellable one.
async fn one_fails(log: Log<&'static str>) -> Result<Vec<()>, Fault> {
    let work = |name, seconds| {
        let log = log.clone();
        move || sleep(Duration::from_secs(seconds)).map(move |()| Ok(_ = log.push(name)))
    };
    let branch = async |index| match index {
        0 => command("fail").run(work("fail", 10)).await.and(Err(Fault::new("first"))),
        1 => {
            command("slow").run(work("slow", 20)).await?;
            command("next").run(work("next", 0)).await
        }
        2 => parallel([()]).run(|()| command("watch").cancellable().run(work("watch", 15))).await.map(drop),
        _ => command("late").run(work("late", 0)).await,
    };
    let result = parallel(0..4).limit(3).run(branch).await;
    log.push("returned");
    result
}

#[tokio::test(start_paused = true)]
async fn after_a_failure_commands_in_flight_finish_and_no_new_one_starts() {
    let (unrecorded, recorded, recorder) = (Log::new(), Log::new(), Recorder::in_memory());
    assert_eq!(one_fails(unrecorded.clone()).await, Err(Fault::new("first")));
    assert_eq!(recorder.run("job", (), |()| one_fails(recorded.clone())).await, Err(Fault::new("first")));
    assert_eq!([unrecorded.entries(), recorded.entries()], [["fail", "slow", "returned"]; 2]);

    let run = recorder.runs().await.unwrap().remove(0);
    let commands = run.steps.iter().filter(|step| step.kind.is_command());
    let dropped: Vec<_> = commands.map(|step| (&*step.name, step.answer == Answer::Dropped)).collect();
    assert_eq!(dropped, [("fail", false), ("slow", false), ("watch", true)]);
    assert_eq!(replay(&run, || one_fails(Log::new())).unwrap(), Err(Fault::new("first")));
}

#[tokio::test(start_paused = true)]
async fn dropping_it_drops_its_branches() {
    let log = Log::new();
    assert!(tokio::time::timeout(Duration::from_secs(5), one_fails(log.clone())).await.is_err());
    sleep(Duration::from_secs(60)).await;
    assert_eq!(log.entries(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn commands_that_a_stopped_branch_has_put_aside_are_not_waited_for() {
    async fn flow(cancellable: bool) -> Result<Vec<()>, Fault> {
        let wait = |name, seconds| {
            let command = if cancellable && name == "use" { command(name).cancellable() } else { command(name) };
            command.arg("seconds", &seconds).run(move || sleep(Duration::from_secs(seconds)).map(Ok::<_, Fault>))
        };
        let branch = async |index| match index {
            0 => wait("fail", 5).await.and(Err(Fault::new("first"))),
            _ => {
                let fetched = stream::iter([1, 20, 30]).map(|seconds| wait("fetch", seconds)).buffered(3);
                fetched.try_for_each(|()| async { wait("use", 10).await.and(wait("next", 0).await) }).await
            }
        };
        parallel(0..2).run(branch).await
    }
    for cancellable in [false, true] {
        let recorder = Recorder::in_memory();
        let ending =
            tokio::time::timeout(Duration::from_secs(60), recorder.run("job", (), |()| flow(cancellable))).await;
        assert_eq!(ending, Ok(Err(Fault::new("first"))));
        let run = recorder.runs().await.unwrap().remove(0);
        assert_eq!(run.steps.iter().any(|step| step.name == "use" && step.answer != Answer::Dropped), !cancellable);
        assert_eq!(replay(&run, move || flow(cancellable)).unwrap(), Err(Fault::new("first")));
    }
}

#[test]
fn the_branch_that_failed_first_replays() {
    let job = job! {
        let branch = async |id| Err::<(), _>((id, call("a", id).await));
        parallel(0..5).run(branch).await.unwrap_err()
    };
    let winners: std::collections::HashSet<_> =
        record_many(&Recorder::in_memory(), 60, job).iter().map(|run| replay(run, job).unwrap().unwrap().0).collect();
    assert!(winners.len() > 1);
}

#[test]
fn long_loops_and_wide_parallels_need_no_more_stack() {
    let (run, output) = round_trip(job! {
        for id in 0..20_000 {
            command("next").arg("id", &id).run_infallible(|| async {}).await;
        }
        parallel(0..5000).run(|id| step("a", id, Ok(id))).await?.len()
    });
    assert_eq!((run.steps.len(), output), (30_001, Ok(5000)));
}
