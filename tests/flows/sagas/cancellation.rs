use super::*;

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
