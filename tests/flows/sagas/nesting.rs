use super::*;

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
        assert!(
            message.starts_with("`book` at tests/flows/sagas/nesting.rs:") && message.contains("`saga(..)`"),
            "{message}"
        );
    }
    assert!(world.log().is_empty());
}
