use super::*;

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
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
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

    fn end(&self, _: StepId, _: StepEnd<'_>, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn notify(&self, _: Event<'_>) {}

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
