//! Changes of order and timing that a strict replay must refuse, though a race could hide them.

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::{join, try_join};
use tower_replay::DivergenceKind::{self, Extra, Missing, Order};
use tower_replay::{Fault, command, now, parallel, scope, spawn, timeout};

use crate::support::{job, kind_of, ms, record, record_paused, replay};

/// A command that takes this long.
async fn call(name: &'static str, millis: u64) -> Result<(), Fault> {
    command(name).run(|| tokio::time::sleep(ms(millis)).map(Ok)).await
}

fn at_once(name: &'static str) {
    command(name).run_sync_infallible(|| ());
}

async fn refuse() -> Result<(), Fault> {
    command("guard").run(|| async { Err(Fault::new("not yours")) }).await
}

/// Each change is tried alone, after a race, inside a timeout, and beside other work.
#[track_caller]
fn assert_refused<F>(kinds: &[DivergenceKind], flow: impl Fn(bool) -> F + Copy + Send + Sync + 'static)
where
    F: Future<Output = Result<(), Fault>> + Send + 'static,
{
    for setting in 0..4 {
        let job = move |changed| {
            job!(match setting {
                0 => flow(changed).await.is_ok(),
                1 => timeout(ms(9000), call("earlier", 2)).then(|_| flow(changed)).await.is_ok(),
                2 => timeout(ms(9000), flow(changed)).await?.is_ok(),
                _ => join!(stream::iter(0..60).for_each(|_| call("other", 7).map(drop)), flow(changed)).1.is_ok(),
            })
        };
        let run = record_paused(job(false));
        if let Err(error) = replay(&run, job(false)) {
            panic!("setting {setting}: {error}");
        }
        let changed = replay(&run, job(true));
        assert!(changed.is_err(), "setting {setting}: the change passes\n{run}");
        let kind = kind_of(changed);
        assert!(kinds.contains(&kind), "setting {setting}: {kind:?}");
    }
}

#[test]
fn a_synchronous_command_moved_ahead_of_an_awaited_one() {
    assert_refused(&[Order], async |changed| {
        changed.then(|| at_once("delete"));
        call("back_up", 5).await?;
        (!changed).then(|| at_once("delete"));
        Ok(())
    });
}

#[test]
fn a_synchronous_command_moved_ahead_of_a_pause_and_a_command() {
    assert_refused(&[Order], async |changed| {
        changed.then(|| at_once("delete"));
        tokio::time::sleep(ms(3)).await;
        call("back_up", 5).await?;
        (!changed).then(|| at_once("delete"));
        Ok(())
    });
}

#[test]
fn two_synchronous_commands_swapped() {
    assert_refused(&[Order], async |changed| {
        let names = if changed { ["delete", "back_up"] } else { ["back_up", "delete"] };
        names.into_iter().for_each(at_once);
        Ok(())
    });
}

#[test]
fn the_clock_read_before_a_slow_call() {
    assert_refused(&[Order], async |changed| {
        let early = changed.then(now);
        call("slow", 50).await?;
        early.or_else(|| Some(now()));
        Ok(())
    });
}

#[test]
fn a_sequence_turned_into_a_join() {
    assert_refused(&[Order], async |changed| match changed {
        false => call("guard", 5).await.and(call("delete", 5).await),
        true => try_join!(call("guard", 5), call("delete", 5)).map(drop),
    });
    assert_refused(&[Order], async |changed| match changed {
        false => call("guard", 5).await.and(call("delete", 5).await),
        true => try_join!(call("delete", 5), call("guard", 5)).map(drop),
    });
    assert_refused(&[Order], async |changed| match changed {
        false => call("guard", 5).await.map(|()| at_once("delete")),
        true => join!(call("guard", 5), async { at_once("delete") }).0,
    });
}

#[test]
fn a_step_that_followed_a_join_moved_into_its_quicker_branch() {
    for (is_sync, is_scoped) in [(false, false), (true, false), (false, true)] {
        assert_refused(&[Order], move |changed| async move {
            let delete = async |is_here: bool| match (is_here, is_sync) {
                (false, _) => Ok(()),
                (true, false) => call("delete", 5).await,
                (true, true) => {
                    at_once("delete");
                    Ok(())
                }
            };
            let quick = async {
                if is_scoped {
                    scope("telling", call("notify", 2)).await?
                } else {
                    call("notify", 2).await?
                }
                delete(changed).await
            };
            try_join!(quick, call("back_up", 20))?;
            delete(!changed).await
        });
    }
}

#[test]
fn a_task_spawned_before_the_call_that_it_followed() {
    assert_refused(&[Order], async |changed| {
        let start = || drop(spawn(call("announce", 5)));
        changed.then(start);
        call("save", 5).await?;
        (!changed).then(start);
        Ok(())
    });
}

#[test]
fn a_new_command_that_is_dropped_at_once() {
    assert_refused(&[Extra], async |changed| match changed {
        false => refuse().await,
        true => try_join!(call("delete", 5), refuse()).map(drop),
    });
    assert_refused(&[Extra], async |changed| match changed {
        false => refuse().await,
        true => try_join!(scope("cleaning", call("delete", 5)), refuse()).map(drop),
    });
    assert_refused(&[Extra], async |changed| {
        changed.then(|| call("delete", 5).now_or_never());
        call("save", 5).await
    });
    assert_refused(&[Extra], async |changed| {
        changed.then(|| call("charge", 5).now_or_never());
        call("charge", 5).await
    });
}

#[test]
fn a_new_command_in_a_branch_that_is_stopped() {
    assert_refused(&[Extra], async |changed| {
        let branch = async |index| match index {
            0 => call("check", 2).await.and(refuse().await),
            _ => {
                let slow = command("slow").cancellable().run(|| tokio::time::sleep(ms(50)).map(Ok));
                join_all([slow.boxed()].into_iter().chain(changed.then(|| call("delete", 5).boxed()))).await.remove(0)
            }
        };
        parallel(0..2).run(branch).await.map(drop)
    });
}

#[test]
fn a_removed_command_that_was_dropped_at_once() {
    assert_refused(&[Missing], async |changed| match changed {
        false => try_join!(call("warm_up", 5), refuse()).map(drop),
        true => refuse().await,
    });
}

#[test]
fn a_tokio_timeout_far_shorter_than_its_call() {
    assert_refused(&[DivergenceKind::Race], async |changed| {
        tokio::time::timeout(ms(if changed { 5 } else { 5000 }), call("quote", 300)).await.map_err(Fault::of)?
    });
}

#[test]
fn a_longer_tokio_sleep_is_late_and_not_stuck() {
    let job = |millis| job!(call("first", 1).await?; tokio::time::sleep(ms(millis)).await; call("second", 1).await?);
    let run = record_paused(job(50));
    for millis in [5000, 86_400_000] {
        let report = replay(&run, job(millis)).unwrap_err().to_string();
        assert!(report.contains("gets to `second` too late") && !report.contains("possible causes"), "{report}");
    }
    let stamp = || command("stamp").arg("at", &std::time::SystemTime::now()).run_infallible(|| async {});
    let stamped = |millis| job!(tokio::time::sleep(ms(millis)).await; stamp().await);
    assert_eq!(kind_of(replay(&record(stamped(1)), stamped(3_600_000))), DivergenceKind::Late);
    let never = job!(call("first", 1).await?; std::future::pending::<()>().await);
    assert_eq!(kind_of(replay(&run, never)), DivergenceKind::Stuck);
}
