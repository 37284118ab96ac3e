use futures_util::{StreamExt, TryStreamExt, stream};
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::run::{Answer, Outcome};
use tower_replay::{Fault, Recorder, Replay, Run, command, parallel, timeout};

use super::{after, live_and_replayed};
use crate::support::{Log, job, ms};

/// Each command with its `id`, and whether it finished.
fn commands(run: &Run) -> Vec<(&str, u64, bool)> {
    let id = |step: &tower_replay::run::Step| step.args.as_ref()?.get("id")?.to().ok();
    run.steps.iter().filter_map(|step| Some((&*step.name, id(step)?, step.answer != Answer::Dropped))).collect()
}

async fn fail_after(milliseconds: u64) -> Result<u64, Fault> {
    after("doomed", milliseconds, milliseconds).await?;
    Err(Fault::new(format!("failed after {milliseconds}")))
}

#[tokio::test(start_paused = true)]
async fn a_failure_stops_intake_and_lets_commands_in_flight_finish() {
    let flow = |log: Log<String>| async move {
        let log = &log;
        let logged = move |name, id, wait| {
            command(name).arg("id", &id).run(move || async move {
                tokio::time::sleep(ms(wait)).await;
                log.push(format!("{name} {id}"));
                Ok::<u64, Fault>(id)
            })
        };
        let first = |id| async move {
            match id {
                0 => Ok(0),
                1 => fail_after(5).await,
                _ => logged("second", logged("first", id, 10).await?, 1).await,
            }
        };
        Pipeline::iter((0..100).inspect(|id| _ = log.push(format!("read {id}"))))
            .stage(Stage::new("first").limit(2), first)
            .stage("last", |id| logged("last", id, 20))
            .run()
            .await
    };
    let (outside, inside) = (Log::new(), Log::new());
    let recorder = Recorder::in_memory();
    assert_eq!(flow(outside.clone()).await, Err(Fault::new("failed after 5")));
    assert_eq!(recorder.run("job", (), |()| flow(inside.clone())).await, Err(Fault::new("failed after 5")));
    for log in [outside, inside] {
        assert_eq!(log.entries(), ["read 0", "read 1", "read 2", "first 2", "last 0"]);
    }
    Replay::of(&recorder.runs().await.unwrap()[0]).job(move |()| flow(Log::new())).unwrap();
}

#[tokio::test(start_paused = true)]
async fn the_first_error_wins_and_cancellable_commands_are_dropped() {
    let job = job! {
        let endless = |id| command("endless").arg("id", &id).cancellable().run(std::future::pending::<Result<u64, Fault>>);
        Pipeline::iter([9, 5]).stage(Stage::new("fail").limit(2), fail_after).beside(Stage::new("wait").limit(2), endless).run().await?
    };
    let (run, result) = live_and_replayed(job).await;
    assert_eq!(result, Err(Fault::new("failed after 5")));
    assert_eq!(
        commands(&run),
        [("doomed", 9, true), ("endless", 9, false), ("doomed", 5, true), ("endless", 5, false)]
    );
}

#[tokio::test(start_paused = true)]
async fn a_failure_does_not_wait_for_a_message_or_start_a_batch() {
    let job = job! {
        let messages = command("receive").source(|| stream::iter([Ok(1), Ok(5)]).chain(stream::pending()));
        Pipeline::new(messages)
            .stage(Stage::new("check").limit(5), |id| async move { if id == 1 { Ok(id) } else { fail_after(id).await } })
            .batch(Stage::new("save").batches_of(9).timeout(ms(50)), |ids| async move { after("save", ids[0], 1).await.map(drop) })
            .run()
            .await?
    };
    let (run, result) = live_and_replayed(job).await;
    assert_eq!((result, commands(&run)), (Err(Fault::new("failed after 5")), vec![("doomed", 5, true)]));
}

#[tokio::test(start_paused = true)]
async fn the_sources_own_commands_in_flight_finish() {
    let job = job! {
        let claimed = stream::iter([1, 30, 40, 50]).map(|id| after("claim", id, id)).buffered(3);
        Pipeline::new(claimed).stage("check", fail_after).run().await?
    };
    let (run, _) = live_and_replayed(job).await;
    assert_eq!(commands(&run), [("claim", 1, true), ("claim", 30, true), ("claim", 40, true), ("doomed", 1, true)]);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_fails_finishes_its_commands_in_flight() {
    let job = job! {
        let ids = stream::iter([Ok(1), Ok(30), Err(Fault::new("cut off"))]);
        Pipeline::new(ids.map_ok(|id| after("claim", id, id)).try_buffered(2)).run().await?
    };
    let (run, result) = live_and_replayed(job).await;
    assert_eq!((result, commands(&run)), (Err(Fault::new("cut off")), vec![("claim", 1, true), ("claim", 30, true)]));
}

#[tokio::test(start_paused = true)]
async fn the_sources_error_comes_after_the_items_read_before_it() {
    let job = job! {
        let rows = command("rows").source(|| stream::iter([Ok(9), Ok(2), Err(Fault::new("cut off")), Ok(3)]));
        let items = Pipeline::new(rows).stage(Stage::new("work").limit(5), |id| after("work", id, id)).into_stream();
        items.map_err(|fault| fault.to_string()).collect::<Vec<_>>().await
    };
    assert_eq!(live_and_replayed(job).await.1.unwrap(), [Ok(9), Ok(2), Err("cut off".to_owned())]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_around_a_pipeline_stops_it_too() {
    let job = job! {
        let endless = || Pipeline::iter(0..).stage(Stage::new("work").limit(2), |id| after("work", id, 4)).run();
        parallel([true, false]).run(|fails| async move { if fails { fail_after(6).await } else { endless().await } }).await?
    };
    let (run, result) = live_and_replayed(job).await;
    assert_eq!(result, Err(Fault::new("failed after 6")));
    assert_eq!(commands(&run)[1..], [0, 1, 2, 3].map(|id| ("work", id, true)));
}

#[tokio::test(start_paused = true)]
async fn a_pipeline_that_is_dropped_replays() {
    let job = job! {
        let endless = || Pipeline::iter(0..).stage(Stage::new("work").limit(3), |id| after("work", id, 4 + id % 2));
        let first: Vec<u64> = endless().into_stream().take(2).and_then(|id| after("use", id, 9)).try_collect().await?;
        (first, timeout(ms(11), endless().run()).await.is_err())
    };
    assert_eq!(live_and_replayed(job).await.1.unwrap(), (vec![0, 1], true));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_stage_is_passed_on_and_replays() {
    let flow = |()| {
        let work = |id| async move { after("work", id, id).await.inspect(|&id| assert_ne!(id, 2, "a bug")) };
        Pipeline::iter(1..5).stage(Stage::new("work").limit(3), work).run()
    };
    let recorder = Recorder::in_memory();
    assert!(tokio::spawn(recorder.run("job", (), flow)).await.unwrap_err().is_panic());
    assert_eq!(Replay::of(&recorder.runs().await.unwrap()[0]).job(flow).unwrap().outcome(), Outcome::Panic);
}

#[tokio::test(start_paused = true)]
async fn a_failure_around_a_pipeline_does_not_hang_on_a_busy_caller_or_a_full_stage() {
    let job = job! {
        let items = || {
            let claimed = stream::iter([4, 8, 30, 40]).map(|id| after("claim", id, id)).buffered(4);
            let items = Pipeline::new(claimed).stage("work", |id| after("work", id, 5)).into_stream();
            items.try_fold(0, |_, id| after("use", id, 1))
        };
        let branch = |fails| async move { if fails { fail_after(6).await } else { items().await } };
        timeout(ms(1000), parallel([true, false]).run(branch)).await.expect("it hangs")?
    };
    let (run, result) = live_and_replayed(job).await;
    assert_eq!(result, Err(Fault::new("failed after 6")));
    let claims = [4, 8, 30, 40].map(|id| ("claim", id, true));
    assert_eq!(commands(&run)[1..], [&claims[..], &[("work", 4, true)]].concat());
}
