//! The outbox, and the consumer.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;
use tower_replay::{Fault, saga, undoable};
use tower_replay_durable::{Consumed, Durable, Event, Flow, emit};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, mortal, until};

on_each_journal!(
    an_event_comes_again_until_it_is_taken_and_is_handled_once,
    an_event_being_handled_is_not_dropped,
    calls_that_are_put_aside_hold_up_no_others,
    many_events_at_once_are_each_consumed,
);

const JOB: Flow<bool, ()> = Flow::new("job");

async fn an_event_comes_again_until_it_is_taken_and_is_handled_once(backend: Backend) {
    let durable = backend.durable().await;
    let (delivered, handled) = (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Vec::new())));
    let shared = (durable.consumer("mailer"), delivered.clone(), handled.clone());
    let deliver = move |event: Event| {
        let (consumer, delivered, handled) = shared.clone();
        // As a broker's consumer would, it does its work whether or not the sender still waits.
        let handling = tokio::spawn(async move {
            consumer
                .consume(&event.id, || async { event.read::<u32>().map(|cents| handled.lock().push(cents)) })
                .await?;
            delivered.lock().push(event.id);
            if delivered.lock().len() < 3 {
                Err("the acknowledgement was lost".into())
            } else {
                Ok::<_, tower::BoxError>(())
            }
        });
        async { handling.await? }
    };
    let _worker = mortal(&durable).flow(JOB, |_| async { emit("paid", &1200) }).deliver(deliver).start();
    durable.start(JOB, "1", &true).await.unwrap();
    until(async || delivered.lock().len() >= 3).await;
    let delivered = delivered.lock().clone();
    assert!(delivered.iter().all(|id| *id == delivered[0]));
    assert_eq!(*handled.lock(), [1200]);
}

#[tokio::test]
async fn what_was_undone_is_not_delivered() {
    let (journal, world) = (Backend::Memory.journal().await, World::new());
    let durable = Durable::shared(journal.clone());
    let flow = world.with(|world, completes: bool| async move {
        emit("before", &completes)?;
        let inner = saga("inner").run(async {
            undoable("book", world.call("book"), |_| async { emit("in the undo", &true) }).await?;
            saga("completed").run(async { emit("nested", &true) }).await?;
            emit("undone", &true)?;
            Err::<(), _>(Fault::new("refused"))
        });
        inner.await.unwrap_err();
        if completes { emit("after", &true) } else { Err(Fault::new("refused")) }
    });
    let _worker = brisk(&durable).flow(JOB, flow).start();
    for completes in [false, true] {
        _ = ending(&durable.start(JOB, &completes.to_string(), &completes).await.unwrap()).await;
    }
    let events = journal.take_events(9, DAY).await.unwrap();
    let events: Vec<_> = events.iter().map(|event| (&*event.name, event.read::<bool>().unwrap())).collect();
    assert_eq!(events, [("before", true), ("in the undo", true), ("after", true)]);
}

async fn an_event_being_handled_is_not_dropped(backend: Backend) {
    let durable = backend.durable().await;
    let (mailer, done) = (durable.consumer("mailer"), || async { Ok::<_, Fault>(()) });
    let meanwhile = || async {
        assert!(mailer.consume("1", done).await.unwrap_err().to_string().contains("being handled"));
        Err::<(), _>(Fault::new("no mail server"))
    };
    assert_eq!(mailer.consume("1", meanwhile).await.unwrap_err().to_string(), "no mail server");
    assert_eq!(mailer.consume("1", done).await.unwrap(), Consumed::Handled(()));
    assert_eq!(mailer.consume("1", done).await.unwrap(), Consumed::Repeat);
    assert_eq!(durable.consumer("printer").consume("1", done).await.unwrap(), Consumed::Handled(()));
}

async fn calls_that_are_put_aside_hold_up_no_others(backend: Backend) {
    let durable = backend.durable().await;
    let (mailer, done) = (durable.consumer("mailer"), || async { Ok::<_, Fault>(()) });
    let mut started = stream::iter(0..30).map(|key| durable.start(JOB, &key.to_string(), &true)).buffered(20);
    while let Some(run) = started.next().await {
        let run = run.unwrap();
        run.signal("go", &()).await.unwrap();
        assert_eq!(mailer.consume(&run.id().to_string(), done).await.unwrap(), Consumed::Handled(()));
    }
}

async fn many_events_at_once_are_each_consumed(backend: Backend) {
    let (durable, handled) = (backend.durable().await, Arc::new(Mutex::new(Vec::new())));
    let shared = (durable.consumer("mailer"), handled.clone());
    let deliver = move |event: Event| {
        let (mailer, handled) = shared.clone();
        async move {
            let handle = || async { event.read::<u32>().map(|number| handled.lock().push(number)) };
            mailer.consume(&event.id, handle).await.map(drop)
        }
    };
    let flow = |_| async { (0..120).try_for_each(|number| emit("paid", &number)) };
    let _worker = brisk(&durable).flow(JOB, flow).deliver(deliver).start();
    durable.start(JOB, "1", &true).await.unwrap();
    until(async || handled.lock().len() >= 120).await;
    handled.lock().sort_unstable();
    assert_eq!(*handled.lock(), Vec::from_iter(0..120));
}

#[tokio::test(start_paused = true)]
async fn a_slow_delivery_finishes_and_holds_up_no_other() {
    let (journal, calls) = (Backend::Memory.journal().await, Arc::new(Mutex::new(Vec::new())));
    let (durable, noted) = (Durable::shared(journal.clone()), calls.clone());
    let deliver = move |event: Event| {
        let (calls, is_slow) = (noted.clone(), event.read::<bool>().unwrap());
        async move {
            calls.lock().push(if is_slow { "slow begins" } else { "quick" });
            if is_slow {
                sleep(Duration::from_secs(20)).await;
                calls.lock().push("slow ends");
            }
            Ok::<_, Fault>(())
        }
    };
    let worker = mortal(&durable).flow(JOB, |is_slow| async move { emit("paid", &is_slow) }).deliver(deliver).start();
    for is_slow in [true, false] {
        durable.start(JOB, &is_slow.to_string(), &is_slow).await.unwrap();
        sleep(Duration::from_secs(1)).await;
    }
    worker.shutdown().await;
    assert_eq!(*calls.lock(), ["slow begins", "quick", "slow ends"]);
    assert_eq!(journal.take_events(9, DAY).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_delivery_that_times_out_or_panics_frees_its_key() {
    let (durable, calls) = (Durable::in_memory(), Arc::new(Mutex::new(Vec::new())));
    let shared = (durable.consumer("mailer"), calls.clone());
    let deliver = move |event: Event| {
        let (mailer, calls) = shared.clone();
        let handle = move || async move {
            calls.lock().push(());
            let call = calls.lock().len();
            match call {
                1 => std::future::pending().await,
                2 => std::panic::resume_unwind(Box::new("a bug")),
                _ => Ok::<_, Fault>(()),
            }
        };
        async move { mailer.consume(&event.id, handle).await.map(drop) }
    };
    let worker = mortal(&durable).delivery_timeout(500 * MILLI).deliver(deliver);
    let _worker = worker.flow(JOB, |_| async { emit("paid", &1) }).start();
    durable.start(JOB, "1", &true).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    assert_eq!(calls.lock().len(), 3);
}
