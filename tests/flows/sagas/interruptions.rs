use super::*;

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
