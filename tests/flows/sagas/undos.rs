use super::*;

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
