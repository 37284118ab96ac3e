use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::Poll;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::sync::Notify;
use tokio::task::yield_now;
use tower_replay::driver::{Begun, Decision, Driver, Ending, Request, Role, StepId, drive};
use tower_replay::hook::{Hook, RunInfo, StepInfo, Summary};
use tower_replay::run::{Answer, Outcome};
use tower_replay::{
    Answers, CancelHandle, ContextValue, Fault, Recorder, Replay, Retry, Run, SagaError, StoredError, command, context,
    idempotency_key, parallel, saga, sleep, spawn, timeout, undoable, with_context,
};

use crate::support::{Job, Log, RUNTIME, job, ms, outline, outside_world, record, record_many, record_with, replay};

/// The outside world: what was really done, in order.
#[derive(Clone)]
struct World(Log<String>);

impl World {
    fn new() -> Self {
        Self(Log::new())
    }

    fn log(&self) -> Vec<String> {
        self.0.entries()
    }

    /// Books `item` once `ready` is. The undo of an item whose name starts with `stuck` breaks.
    #[track_caller]
    fn book_after<F>(&self, item: &'static str, ready: F) -> impl Future<Output = Result<String, Fault>> + Send + use<F>
    where
        F: Future + Send + 'static,
    {
        let (log, world) = (self.0.clone(), self.clone());
        command("book").arg("item", item).undo(move |item| world.cancel(item)).run(move || async move {
            ready.await;
            log.push(format!("+{item}"));
            Ok(item.to_owned())
        })
    }

    #[track_caller]
    fn book(&self, item: &'static str) -> impl Future<Output = Result<String, Fault>> + Send + use<> {
        self.book_after(item, outside_world())
    }

    fn cancel(self, item: String) -> impl Future<Output = Result<(), Fault>> + Send {
        command("cancel").arg("item", &item).run(move || async move {
            outside_world().await;
            if item.starts_with("stuck") {
                return Err(Fault::new(format!("{item} is final")));
            }
            self.0.push(format!("-{item}"));
            Ok(())
        })
    }

    /// An ordinary command.
    async fn plain(&self, name: &'static str, ready: impl Future) -> Result<(), Fault> {
        command(name).run(|| ready.map(|_| Ok(_ = self.0.push(name.to_owned())))).await
    }
}

async fn refuse() -> Result<(), Fault> {
    command("refuse").run(|| yield_now().map(|()| Err(Fault::new("sold out")))).await
}

/// A point that one piece of code waits for another to reach.
#[derive(Clone, Default)]
struct Cue(Arc<Notify>);

impl Cue {
    fn give(&self) {
        self.0.notify_one();
    }

    fn wait(&self) -> impl Future<Output = ()> + Send + use<> {
        let cue = self.0.clone();
        async move { cue.notified().await }
    }

    /// Waits for the cue, and then for long enough that code which does not wait for this would overtake it.
    fn linger(&self) -> impl Future<Output = ()> + Send + use<> {
        self.wait().then(|()| tokio::time::sleep(ms(20)))
    }
}

fn told<T>(ending: Result<T, SagaError<Fault>>) -> String {
    ending.map_or_else(|error| error.to_string(), |_| "completed".to_owned())
}

const UNDONE: &str = "the saga was undone: sold out";
const CANCELLED: &str = "the saga was cancelled, and undone";

/// Runs a flow outside any run and in one, and replays it. Each has the same ending, and the replay has no effects.
#[track_caller]
fn check<Fut>(flow: fn(World) -> Fut, ending: &str, effects: &[&str]) -> Run
where
    Fut: Future<Output = String> + Send + 'static,
{
    let world = World::new();
    assert_eq!(RUNTIME.block_on(flow(world.clone())), ending);
    RUNTIME.block_on(async {
        // Nothing else waits for the undos of a saga that was dropped outside any run.
        let all_done = async {
            while world.log().len() < effects.len() {
                tokio::time::sleep(ms(1)).await;
            }
        };
        _ = tokio::time::timeout(ms(10_000), all_done).await;
    });
    assert_eq!(world.log(), effects, "outside any run");

    let world = World::new();
    let job = job!([world] flow(world).await);
    let run = record(job.clone());
    assert_eq!(replay(&run, job).unwrap().unwrap(), ending);
    assert_eq!(world.log(), effects, "in a run");
    run
}

#[test]
fn a_saga_that_completes_undoes_nothing() {
    let flow = |world: World| async move {
        let borrowed = &world;
        let ending = saga("trip").run(async { Ok::<_, Fault>([borrowed.book("a").await?, borrowed.book("b").await?]) });
        ending.await.unwrap().join(" ")
    };
    check(flow, "a b", &["+a", "+b"]);
}

#[test]
fn a_failure_undoes_what_succeeded_in_reverse() {
    let flow = |world: World| async move {
        let body = async {
            world.book("a").await?;
            world.book("b").await?;
            let never = world.clone();
            command("book").undo(move |item| never.cancel(item)).run(|| async { Err(Fault::new("sold out")) }).await
        };
        told(saga("trip").run(body).await)
    };
    let run = check(flow, UNDONE, &["+a", "+b", "-b", "-a"]);
    let steps = outline(&run);
    assert_eq!(steps[..2], ["0 trip", "0/0 book (undoable)"]);
    let undos: Vec<_> = steps.iter().filter(|step| step.ends_with("cancel")).collect();
    assert_eq!(undos, ["0u/0 cancel", "0u/1 cancel"]);
}

#[test]
fn undos_go_by_the_order_of_start_and_not_of_finish() {
    let flow = |world: World| async move {
        let cue = Cue::default();
        let body = async {
            let second = world.book("b").inspect(|_| cue.give()).boxed();
            parallel([world.book_after("a", cue.wait()).boxed(), second]).run(|booking| booking).await?;
            refuse().await
        };
        told(saga("trip").run(body).await)
    };
    check(flow, UNDONE, &["+b", "+a", "-b", "-a"]);
}

#[test]
fn commands_in_flight_in_a_failing_parallel_finish_before_any_undo() {
    let flow = |world: World| async move {
        let (refused, booked) = (Cue::default(), Cue::default());
        let body = async {
            world.book("a").await?;
            let slow = world.book_after("b", refused.linger()).inspect(|_| booked.give()).then(|_| world.book("late"));
            let failing = refuse().inspect(|_| refused.give());
            let branches =
                [slow.map(|_| Ok(())).boxed(), world.plain("note", booked.linger()).boxed(), failing.boxed()];
            parallel(branches).run(|branch| branch).await
        };
        told(saga("trip").run(body).await)
    };
    check(flow, UNDONE, &["+a", "+b", "note", "-b", "-a"]);
}

#[test]
fn a_command_that_try_join_drops_finishes_and_is_undone() {
    let flow = |world: World| async move {
        let cue = Cue::default();
        let body = async { tokio::try_join!(world.book_after("a", cue.linger()), refuse().inspect(|_| cue.give())) };
        told(saga("trip").run(body).await)
    };
    check(flow, UNDONE, &["+a", "-a"]);
}

async fn book_all(world: &World, items: &[&'static str]) -> Result<(), Fault> {
    for item in items {
        world.book(item).await?;
    }
    Ok(())
}

#[test]
fn a_failed_undo_does_not_stop_the_others_and_every_error_is_in_the_ending() {
    let flow = |world: World| async move {
        let body = book_all(&world, &["a", "stuck1", "b", "stuck2"]).then(|_| refuse());
        let error = saga("trip").run(body).await.unwrap_err();
        assert_eq!((error.ending(), error.error()), ("failed", Some(&Fault::new("sold out"))));
        assert_eq!(SagaError::from_fault(error.to_fault()), error);
        error.to_string()
    };
    let ending =
        "the saga failed: sold out; `book` was not undone: stuck2 is final; `book` was not undone: stuck1 is final";
    check(flow, ending, &["+a", "+stuck1", "+b", "+stuck2", "-b", "-a"]);
}

#[test]
fn every_ending_is_rebuilt_from_its_fault() {
    for error in [SagaError::Compensated("no".to_owned()), SagaError::Cancelled] {
        assert_eq!(error.to_fault().code(), Some(error.ending()));
        assert_eq!(SagaError::from_fault(error.to_fault()), error);
    }
    assert_eq!(SagaError::from_fault(Fault::new("vetoed")), SagaError::Compensated("vetoed".to_owned()));
}

#[test]
fn an_undo_that_panics_has_failed() {
    let flow = |world: World| async move {
        let body = async {
            world.book("a").await?;
            let undo = |()| command("unlock").run::<(), Fault, _, _>(|| async { panic!("a bug") });
            command("lock").undo(undo).run(|| async { Ok::<_, Fault>(()) }).await?;
            refuse().await
        };
        told(saga("trip").run(body).await)
    };
    check(flow, "the saga failed: sold out; `lock` was not undone: the undo panicked: a bug", &["+a", "-a"]);
}

#[test]
fn a_command_and_its_undo_each_have_their_own_retries() {
    let flow = |world: World| async move {
        let flaky = move |name: &'static str| {
            let log = world.0.clone();
            move || async move { if log.push(name.to_owned()) % 2 == 1 { Err(Fault::new("busy")) } else { Ok(()) } }
        };
        let (lock, unlock) = (flaky("lock"), flaky("unlock"));
        let locked = command("lock").undo(|()| command("unlock").retries(1).run(unlock)).retries(1).run(lock);
        told(saga("trip").run(locked.then(|_| refuse())).await)
    };
    check(flow, UNDONE, &["lock", "lock", "unlock", "unlock"]);
}

#[test]
fn a_command_function_takes_an_undo_through_undoable() {
    #[command(skip(world))]
    async fn rent(world: World, car: String) -> Result<String, Fault> {
        world.0.push(format!("+{car}"));
        Ok(car)
    }
    let flow = |world: World| async move {
        let rented = undoable("rent", rent(world.clone(), "van".into()), |car| world.cancel(car));
        told(saga("trip").run(rented.then(|_| refuse())).await)
    };
    check(flow, UNDONE, &["+van", "-van"]);
}

#[test]
fn an_undo_sees_the_context_values_that_its_command_saw() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Tenant(String);
    impl ContextValue for Tenant {
        const NAME: &str = "tenant";
    }
    let flow = |world: World| async move {
        let undo = |()| world.cancel(context::<Tenant>().unwrap().0);
        let opened =
            with_context(Tenant("acme".into()), command("open").undo(undo).run(|| async { Ok::<_, Fault>(()) }));
        told(saga("trip").run(opened.then(|_| refuse())).await)
    };
    check(flow, UNDONE, &["-acme"]);
}

#[test]
fn cancellation_stops_the_body_before_its_next_command() {
    let flow = |world: World| async move {
        let handle = CancelHandle::new();
        let body = async {
            world.book("a").await?;
            // Ready at once, so the saga is not polled between this and the next command.
            world.plain("note", async { handle.cancel() }).await?;
            world.plain("never", async {}).await
        };
        told(saga("trip").cancelled_by(&handle).run(body).await)
    };
    let run = check(flow, CANCELLED, &["+a", "note", "-a"]);
    assert_eq!(run.steps.iter().filter(|step| step.name == "cancellation").count(), 1);
}

#[test]
fn cancellation_lets_commands_in_flight_finish() {
    let flow = |world: World| async move {
        let (handle, cancelled, booked) = (CancelHandle::new(), Cue::default(), Cue::default());
        let body = async {
            let cancel = world.plain("cancel", yield_now().map(|()| (handle.cancel(), cancelled.give())));
            let booking = world.book_after("a", cancelled.linger()).inspect(|_| booked.give());
            _ = join_all([
                booking.map(|_| Ok(())).boxed(),
                world.plain("note", booked.linger()).boxed(),
                cancel.boxed(),
            ])
            .await;
            world.book("never").await
        };
        told(saga("trip").cancelled_by(&handle).run(body).await)
    };
    check(flow, CANCELLED, &["cancel", "+a", "note", "-a"]);
}

#[test]
fn cancellation_ends_a_sleep_and_reaches_inner_sagas() {
    let flow = |world: World| async move {
        let handle = CancelHandle::new();
        let inner = async {
            world.book("b").await?;
            let cancel = world.plain("cancel", yield_now().map(|()| handle.cancel()));
            tokio::join!(biased; sleep(ms(3_600_000)), cancel).1
        };
        let body = async {
            world.book("a").await?;
            Ok(saga("inner").run(inner).await?)
        };
        told(saga("outer").cancelled_by(&handle).run(body).await)
    };
    check(flow, CANCELLED, &["+a", "+b", "cancel", "-b", "-a"]);
}

#[test]
fn a_saga_that_is_cancelled_first_starts_nothing() {
    let flow = |world: World| async move {
        let handle = CancelHandle::new();
        handle.cancel();
        told(saga("trip").cancelled_by(&handle).run(world.book("a")).await)
    };
    check(flow, CANCELLED, &[]);
}

#[test]
fn a_body_with_no_command_left_completes_despite_cancellation() {
    let flow = |world: World| async move {
        let handle = CancelHandle::new();
        let body = world.book("a").then(|_| world.plain("pay", async { handle.cancel() }.then(|()| yield_now())));
        told(saga("trip").cancelled_by(&handle).run(body).await)
    };
    check(flow, "completed", &["+a", "pay"]);
}

#[test]
fn a_cancelled_saga_whose_undo_fails_has_failed() {
    let flow = |world: World| async move {
        let handle = CancelHandle::new();
        let body = world.book("stuck").then(|_| world.plain("cancel", async { handle.cancel() })).then(|_| refuse());
        told(saga("trip").cancelled_by(&handle).run(body).await)
    };
    check(flow, "the saga failed as it was cancelled; `book` was not undone: stuck is final", &["+stuck", "cancel"]);
}

#[test]
fn a_replay_is_cancelled_where_the_run_was_whatever_its_handle_says() {
    let trip = |handle: CancelHandle, world: World| async move {
        Ok::<_, Fault>(told(saga("trip").cancelled_by(&handle).run(book_all(&world, &["a", "b", "c"])).await))
    };
    let live = move || {
        let handle = CancelHandle::new();
        RUNTIME.spawn(outside_world().then(|_| outside_world()).map({
            let handle = handle.clone();
            move |_| handle.cancel()
        }));
        trip(handle, World::new())
    };
    let (idle, cancelled) = (CancelHandle::new(), CancelHandle::new());
    cancelled.cancel();
    let mut cancellations = 0;
    for run in record_many(&Recorder::in_memory(), 100, live) {
        for handle in [idle.clone(), cancelled.clone()] {
            let ending = replay(&run, move || trip(handle.clone(), World::new())).unwrap().unwrap();
            cancellations += usize::from(ending == CANCELLED);
        }
    }
    assert!(cancellations > 0);
}

#[test]
fn a_saga_that_times_out_is_undone_after_its_command_finishes() {
    let flow = |world: World| async move {
        let cue = Cue::default();
        let elapsed = timeout(ms(1), saga("trip").run(world.book_after("a", cue.wait()))).await.unwrap_err();
        cue.give();
        elapsed.to_string()
    };
    check(flow, "the deadline has passed", &["+a", "-a"]);
}

#[test]
fn a_panic_is_passed_on_after_the_undos() {
    let flow = |world: World| async move {
        let body = world.book("a").map(|_| -> Result<(), Fault> { panic!("a bug") });
        let payload = AssertUnwindSafe(saga("trip").run(body)).catch_unwind().await.unwrap_err();
        world.plain("caught", async {}).await.unwrap();
        tower_replay::driver::panic_message(&*payload)
    };
    check(flow, "a bug", &["+a", "-a", "caught"]);
}

#[test]
fn a_command_that_panics_is_not_undone_and_the_earlier_ones_are() {
    let flow = |world: World| async move {
        let body = world.book("a").then(|_| world.book_after("b", async { panic!("a bug") }));
        tower_replay::driver::panic_message(
            &*AssertUnwindSafe(saga("trip").run(body)).catch_unwind().await.unwrap_err(),
        )
    };
    check(flow, "a bug", &["+a", "-a"]);
}

/// A saga that books `a`, tells `begun` when `b` is in flight, and finishes that on `resume`.
fn interrupted(world: &World, begun: &Cue, resume: &Cue) -> impl Job<()> + use<> {
    job!([world, begun, resume] {
        let slow = async move { begun.give() }.then(move |()| resume.linger());
        saga("trip").run(world.book("a").then(|_| world.book_after("b", slow)).then(|_| world.book("c"))).await?;
    })
}

#[test]
fn shutdown_waits_for_the_undos_of_a_caller_that_left() {
    let (world, begun, resume, recorder) = (World::new(), Cue::default(), Cue::default(), Recorder::in_memory());
    let job = interrupted(&world, &begun, &resume);
    let flow = job.clone();
    let run = RUNTIME.block_on(async {
        let request = tokio::spawn(recorder.run("job", (), move |()| flow()));
        begun.wait().await;
        request.abort();
        assert!(request.await.unwrap_err().is_cancelled());
        resume.give();
        recorder.shutdown().await.unwrap();
        assert_eq!(world.log(), ["+a", "+b", "-b", "-a"]);
        recorder.runs().await.unwrap().remove(0)
    });
    let replayed = Replay::of(&run).job(move |()| job()).unwrap();
    assert_eq!(replayed.outcome(), Outcome::Cancelled);
    assert_eq!(replayed.commands(), ["book", "book", "cancel", "cancel"]);
}

#[tokio::test]
async fn a_client_that_disconnects_leaves_nothing_booked() {
    struct OnDrop(Cue);
    impl Drop for OnDrop {
        fn drop(&mut self) {
            self.0.give();
        }
    }
    let (world, begun, dropped, recorder) = (World::new(), Cue::default(), Cue::default(), Recorder::in_memory());
    let job = interrupted(&world, &begun, &dropped);
    let handler = move || async move {
        let _resume_when_dropped = OnDrop(dropped);
        job().await
    };
    let app = axum::Router::new().route("/", axum::routing::get(handler)).layer(recorder.layer());
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut client = tokio::net::TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    tokio::spawn(axum::serve(listener, app).into_future());

    client.write_all(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n").await.unwrap();
    begun.wait().await;
    drop(client);
    recorder.shutdown().await.unwrap();
    assert_eq!(world.log(), ["+a", "+b", "-b", "-a"]);
    assert_eq!(recorder.runs().await.unwrap()[0].outcome, Outcome::Cancelled);
}

#[test]
fn a_saga_that_is_dropped_outside_its_runtime_is_still_undone() {
    let (world, begun, resume, recorder) = (World::new(), Cue::default(), Cue::default(), Recorder::in_memory());
    let job = interrupted(&world, &begun, &resume);
    let mut request = Box::pin(recorder.run("job", (), move |()| job()));
    RUNTIME.block_on(futures_util::future::select(request.as_mut(), Box::pin(begun.wait())));
    drop(request);
    resume.give();
    RUNTIME.block_on(recorder.shutdown()).unwrap();
    assert_eq!(world.log(), ["+a", "+b", "-b", "-a"]);
}

#[test]
fn a_saga_that_outlives_its_runtime_is_dropped_without_a_panic() {
    let (world, begun, resume) = (World::new(), Cue::default(), Cue::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let mut trip = Box::pin(interrupted(&world, &begun, &resume)());
    runtime.block_on(futures_util::future::select(trip.as_mut(), Box::pin(begun.wait())));
    drop(runtime);
    drop(trip);
    assert_eq!(world.log(), ["+a"]);
}

#[test]
fn a_completed_inner_saga_is_undone_with_the_outer_in_one_order() {
    let flow = |world: World| async move {
        let body = async {
            let (first, second) = (Cue::default(), Cue::default());
            let inner = saga("inner").run(async {
                world.book("a").await?;
                first.give();
                second.wait().await;
                world.book("c").await
            });
            let beside = first.wait().then(|()| world.book("b")).inspect(|_| second.give());
            _ = tokio::join!(inner, beside);
            refuse().await
        };
        told(saga("outer").run(body).await)
    };
    check(flow, UNDONE, &["+a", "+b", "+c", "-c", "-b", "-a"]);
}

#[test]
fn an_inner_saga_that_fails_undoes_only_itself() {
    let flow = |world: World| async move {
        let body = async {
            world.book("a").await?;
            saga("inner").run(world.book("b").then(|_| refuse())).await.unwrap_err();
            world.book("c").await
        };
        told(saga("outer").run(body).await)
    };
    check(flow, "completed", &["+a", "+b", "-b", "+c"]);
}

#[test]
fn an_outer_saga_is_not_called_undone_if_an_inner_undo_failed() {
    let flow = |world: World| async move {
        let inner = saga("inner").run(world.book("stuck").then(|_| refuse()));
        told(saga("outer").run(world.book("a").then(|_| inner).then(|_| refuse())).await)
    };
    check(flow, "the saga failed: sold out; `book` was not undone: stuck is final", &["+a", "+stuck", "-a"]);
}

#[test]
fn a_task_that_the_body_spawns_is_part_of_the_saga() {
    let flow = |world: World| async move {
        let body = async {
            world.book("a").await?;
            spawn(world.book("b")).await.unwrap()?;
            refuse().await
        };
        told(saga("trip").run(body).await)
    };
    check(flow, UNDONE, &["+a", "+b", "-b", "-a"]);
}

#[test]
fn a_task_neither_holds_up_a_failed_saga_nor_adds_to_it() {
    let flow = |world: World| async move {
        let (cue, mut task) = (Cue::default(), None);
        let late = world.book("late");
        let body = async {
            world.book("a").await?;
            task = Some(spawn(cue.wait().then(|()| late)));
            refuse().await
        };
        saga("trip").run(body).await.unwrap_err();
        cue.give();
        task.unwrap().await.unwrap().unwrap_err().to_string()
    };
    check(flow, "`book` was not run, because its saga has failed", &["+a", "-a"]);
}

#[test]
fn tasks_that_race_a_failure_leave_nothing_booked_and_replay_in_the_same_order() {
    let job = job! {
        let world = World::new();
        let mut tasks = Vec::new();
        let body = async {
            for items in [["a", "b"], ["c", "d"], ["e", "f"]] {
                let world = world.clone();
                tasks.push(spawn(async move { book_all(&world, &items).await }));
            }
            command("wait").run_infallible(outside_world).await;
            refuse().await
        };
        saga("trip").run(body).await.unwrap_err();
        join_all(tasks).await;
        let log = world.log();
        assert_eq!(log.iter().filter(|effect| effect.starts_with('+')).count() * 2, log.len(), "{log:?}");
    };
    for run in record_many(&Recorder::in_memory(), 200, job) {
        assert_eq!(run.outcome, Outcome::Ok, "{run}");
        replay(&run, job).unwrap().unwrap();
    }
}

/// Books with the idempotency key as the booking, and then breaks on the first attempt.
async fn keyed_attempt(keys: Log<String>, world: World) -> Result<(), Fault> {
    let booked = keys.clone();
    let book = || async move { Ok::<_, Fault>(booked.push(idempotency_key().to_string()).to_string()) };
    let number = command("book").undo(|number| world.cancel(number)).run(book).await?;
    if number == "1" { refuse().await } else { Ok(()) }
}

#[test]
fn a_block_that_is_retried_inside_a_saga_keeps_its_keys_and_all_its_undos() {
    let (keys, world) = (Log::new(), World::new());
    let job = job!([keys, world] {
        let block = Retry::times(1).delay(ms(0)).run(|| keyed_attempt(keys.clone(), world.clone()));
        told(saga("trip").run(block.then(|_| refuse())).await)
    });
    assert_eq!(replay(&record(job.clone()), job).unwrap().unwrap(), UNDONE);
    assert_eq!(keys.entries()[0], keys.entries()[1]);
    assert_eq!(world.log(), ["-2", "-1"]);
}

#[test]
fn a_saga_that_is_retried_does_not_reuse_the_key_of_a_command_that_it_undid() {
    let (keys, world) = (Log::new(), World::new());
    let job = job!([keys, world] {
        told(Retry::times(1).delay(ms(0)).run(|| saga("trip").run(keyed_attempt(keys.clone(), world.clone()))).await)
    });
    assert_eq!(replay(&record(job.clone()), job).unwrap().unwrap(), "completed");
    assert_ne!(keys.entries()[0], keys.entries()[1]);
    assert_eq!(world.log(), ["-1"]);
}

#[tokio::test]
async fn an_undo_that_no_saga_would_run_is_refused_before_the_call() {
    let world = World::new();
    let in_a_command = saga("trip").run(command("outer").run(|| world.book("b"))).map(|_| Ok(String::new()));
    for misuse in [world.book("a").boxed(), in_a_command.boxed()] {
        let message = tower_replay::driver::panic_message(&*AssertUnwindSafe(misuse).catch_unwind().await.unwrap_err());
        assert!(message.starts_with("`book` at tests/flows/sagas.rs:") && message.contains("`saga(..)`"), "{message}");
    }
    assert!(world.log().is_empty());
}

#[test]
fn a_failed_saga_is_kept_though_no_command_broke_and_the_run_succeeded() {
    struct VetoUndos(Log<bool>);
    impl Hook for VetoUndos {
        fn veto(&self, step: &StepInfo) -> Option<Fault> {
            (step.name == "cancel" && step.args.as_ref()?.as_str().contains("stuck")).then(|| Fault::new("read-only"))
        }

        fn run_ended(&self, _: &RunInfo, summary: &Summary<'_>) {
            self.0.push(summary.went_wrong());
        }
    }
    let kept = Log::new();
    for item in ["a", "stuck"] {
        let job = job!(told(saga("trip").run(World::new().book(item).map(|_| Err::<(), _>(Fault::new("no")))).await));
        assert_eq!(record_with(&Recorder::in_memory().with_hook(VetoUndos(kept.clone())), job).outcome, Outcome::Ok);
    }
    assert_eq!(kept.entries(), [false, true]);
}

#[test]
fn answers_test_a_saga_with_no_recording() {
    let answers = Answers::new().answer("book", "a").fail("book", Fault::new("sold out")).answer("cancel", ());
    let flow = || async {
        told(saga("trip").cancelled_by(&CancelHandle::new()).run(book_all(&World::new(), &["a", "b"])).await)
    };
    let tested = answers.run(flow).unwrap();
    assert_eq!((tested.output().as_str(), tested.commands()), (UNDONE, vec!["book", "book", "cancel"]));
}

#[test]
fn a_cancelled_run_is_still_cancelled_after_a_change() {
    let job = job! {
        let (world, handle) = (World::new(), CancelHandle::new());
        let body = world.book("a").then(|_| world.plain("stop", async { handle.cancel() })).then(|_| world.book("b"));
        told(saga("trip").cancelled_by(&handle).run(body).await)
    };
    let replayed = Replay::of(&record(job)).after_change().job(move |()| job()).unwrap();
    assert_eq!(replayed.output().as_deref(), Ok(CANCELLED));
    assert_eq!(replayed.commands(), ["book", "stop", "cancel"]);
}

/// A driver such as a durable engine has: it can cancel the run, halt it, or drop its tasks.
#[derive(Default)]
struct Engine {
    steps: AtomicU32,
    cancel: Cue,
    cancelled: std::sync::Mutex<Option<BoxFuture<'static, ()>>>,
    halts: AtomicBool,
    drops_tasks: AtomicBool,
}

impl Driver for Engine {
    fn begin(&self, request: &Request<'_>) -> Begun {
        let decision = match request.role {
            _ if self.halts.load(SeqCst) => Decision::Halt,
            Role::Cancellation => Decision::Promise,
            _ => Decision::Live,
        };
        Begun { step: StepId(self.steps.fetch_add(1, SeqCst)), decision, span: None }
    }

    fn poll_answer(&self, _: StepId, cx: &mut std::task::Context<'_>) -> Poll<Answer> {
        let mut cancelled = self.cancelled.lock().unwrap();
        cancelled.get_or_insert_with(|| self.cancel.wait().boxed()).poll_unpin(cx).map(|()| Answer::Done)
    }

    fn end(&self, _: StepId, _: Ending<'_>, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn dropped(&self, _: StepId) {}

    fn next_poll(&self) -> u32 {
        1
    }

    fn spawn(self: Arc<Self>, task: BoxFuture<'static, ()>) {
        if !self.drops_tasks.load(SeqCst) {
            tokio::spawn(task);
        }
    }
}

#[tokio::test]
async fn a_driver_can_cancel_a_saga() {
    let (world, engine) = (World::new(), Arc::new(Engine::default()));
    let body = world.book("a").map(|_| engine.cancel.give()).then(|()| pending::<Result<(), Fault>>());
    let ending = drive(engine.clone(), None, saga("run").cancelled_by(&CancelHandle::new()).run(body)).await;
    assert_eq!(ending, Err(SagaError::Cancelled));
    assert_eq!(world.log(), ["+a", "-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_driver_that_halts_or_drops_tasks_has_nothing_undone() {
    for (halts, fails) in [(true, true), (true, false), (false, true), (false, false)] {
        let (world, engine) = (World::new(), Arc::new(Engine::default()));
        let body = async {
            world.book_after("a", async {}).await?;
            if halts { &engine.halts } else { &engine.drops_tasks }.store(true, SeqCst);
            if fails { Err(Fault::new("no")) } else { world.book("b").await }
        };
        let flow = drive(engine.clone(), None, saga("run").run(body));
        assert!(tokio::time::timeout(ms(1000), flow).await.is_err(), "the flow must get no further");
        tokio::time::sleep(ms(1000)).await;
        assert_eq!(world.log(), ["+a"]);
    }
}
