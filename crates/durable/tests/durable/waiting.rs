//! Sleeps, retry delays and signals.

use std::sync::Arc;
use std::time::Duration;

use tower_replay::{Fault, Retry, command, now, sleep, timeout};
use tower_replay_durable::journal::{Control, Message};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Status, data, receive, receive_within, send};

use crate::support::{Backend, DAY, MILLI, World, brisk, ending, reaches, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(signals_are_kept_in_order, a_sleep_outlives_its_worker, a_signal_races_a_deadline_by_when_it_was_sent);

const JOB: Flow<(), String> = Flow::new("job");

async fn signals_are_kept_in_order(backend: Backend) {
    let durable = backend.durable().await;
    let run = durable.start(JOB, "1", &()).await.unwrap();
    for (name, word) in [("word", "a"), ("other", "x"), ("word", "b"), ("word", "B")] {
        run.signal(name, word).await.unwrap();
    }
    let flow = |()| async {
        let first = receive::<String>("word").await?;
        let (one, other) = tokio::try_join!(receive::<String>("word"), receive::<String>("word"))?;
        let second = one.max(other);
        let none = receive_within::<String>("word", MILLI).await?;
        Ok::<_, Fault>(format!(
            "{first} {second} {none:?} {}",
            receive::<String>("last").await? + &receive::<String>("word").await?
        ))
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    until(async || run.recording().await.unwrap().steps.iter().any(|step| step.name == "receive last")).await;
    run.signal("word", "d").await.unwrap();
    run.signal("last", "c").await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed("a b None cd".to_owned()));
    assert_eq!(run.signal("word", "late").await.unwrap_err().kind(), ErrorKind::Ended);
}

async fn a_sleep_outlives_its_worker(backend: Backend) {
    let (durable, world) = (backend.durable().await, World::new());
    let flow = world.with(|world, ()| async move {
        let before = now();
        world.call("before").await?;
        sleep(200 * MILLI).await;
        Ok::<_, Fault>((now() >= before + 200 * MILLI).to_string())
    });
    let run = durable.start(JOB, "1", &()).await.unwrap();
    let worker = brisk(&durable).flow(JOB, flow.clone()).start();
    world.has_had(1).await;
    worker.shutdown().await;
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&run).await, Ending::Completed("true".to_owned()));
    assert_eq!(world.names(), ["before"]);
}

#[tokio::test]
async fn a_long_wait_holds_no_task_and_no_memory() {
    const WAIT: Flow<u8, ()> = Flow::new("wait");
    let (durable, world, held) = (Durable::in_memory(), World::new(), Arc::new(()));
    let weak = Arc::downgrade(&held);
    let flow = move |way| {
        let (held, world) = (weak.upgrade(), world.clone());
        async move {
            world.undoable("book", "broken undo").await?;
            match way {
                0 => sleep(Duration::MAX).await,
                1 => receive("never").await?,
                _ => drop(
                    command("broken")
                        .retry(Retry::times(1).delay(DAY))
                        .run(|| world.clone().effect("broken".into()))
                        .await,
                ),
            }
            drop(held);
            Ok::<_, Fault>(())
        }
    };
    let _worker = brisk(&durable).concurrency(2).flow(WAIT, flow).start();
    for number in 0..9 {
        reaches(&durable.start(WAIT, &number.to_string(), &(number % 3)).await.unwrap(), Status::Waiting).await;
    }
    assert_eq!(Arc::strong_count(&held), 1);
    // The worker and its committer.
    until(async || tokio::runtime::Handle::current().metrics().num_alive_tasks() == 2).await;
}

async fn a_signal_races_a_deadline_by_when_it_was_sent(backend: Backend) {
    let flow = |()| async {
        let both = async {
            let first = receive::<String>("finance").await?;
            Ok::<_, Fault>(first + &receive::<String>("legal").await?)
        };
        match timeout(10 * MILLI, both).await {
            Ok(both) => both,
            Err(_) => Ok(format!("late {}", receive::<String>("legal").await?)),
        }
    };
    for (legal_is_in_time, output) in [(true, "ab"), (false, "late b")] {
        let signal = |name: &str, payload: &str| Message::new(format!("signal {name}"), format!("{payload:?}"));
        let (finance, legal) = (signal("finance", "a"), signal("legal", "b"));
        let journal = backend.journal().await;
        let durable = Durable::shared(journal.clone());
        let run = durable.start(JOB, "1", &()).await.unwrap();
        // The worker dies once it has claimed the run and written the deadline.
        let doomed = Tampered::new(&journal, Mode::Crash { write: 1, after: true });
        let worker = brisk(&Durable::shared(doomed.clone())).flow(JOB, flow).start();
        doomed.crashed.notified().await;
        worker.abort().await;
        tokio::time::sleep(20 * MILLI).await;
        for message in [finance, if legal_is_in_time { legal } else { signal("legal", "b") }] {
            journal.control(run.id(), &Control::Post(message)).await.unwrap();
        }
        let _worker = brisk(&durable).flow(JOB, flow).start();
        assert_eq!(ending(&run).await, Ending::Completed(output.to_owned()));
    }
}

/// The output of a flow whose worker dies once it has written its deadlines, which have all passed when the next one
/// starts. Three bids came in time, and a fourth comes now.
async fn after_downtime<Fut>(flow: fn(()) -> Fut) -> String
where
    Fut: Future<Output = Result<String, Fault>> + Send + 'static,
{
    let journal = Backend::Memory.journal().await;
    let run = Durable::shared(journal.clone()).start(JOB, "1", &()).await.unwrap();
    let doomed = Tampered::new(&journal, Mode::Crash { write: 1, after: true });
    let worker = brisk(&Durable::shared(doomed.clone())).flow(JOB, flow).start();
    doomed.crashed.notified().await;
    worker.abort().await;
    for sent in [Some(0), Some(0), Some(0), None] {
        let bid = Message::new("signal bid".to_owned(), "null".to_owned());
        journal.control(run.id(), &Control::Post(Message { sent: sent.unwrap_or(bid.sent), ..bid })).await.unwrap();
    }
    let _worker = brisk(&Durable::shared(Tampered::new(&journal, Mode::DaysLater))).flow(JOB, flow).start();
    ending(&run).await.into_result().unwrap()
}

#[tokio::test]
async fn signals_that_came_in_time_win_with_commands_between_them() {
    let auction = |()| async {
        let (mut end, mut bids) = (std::pin::pin!(sleep(DAY)), 0);
        loop {
            tokio::select! {
                biased;
                () = &mut end => return Ok(bids.to_string()),
                _ = receive::<()>("bid") => bids = data::increment("bids", 1).await?,
            }
        }
    };
    assert_eq!(after_downtime(auction).await, "3");
    let approvals = |()| async {
        let note = || command("note").run_infallible(|| tokio::time::sleep(MILLI));
        let all = async {
            for _ in 0..3 {
                receive::<()>("bid").await.unwrap();
                note().await;
            }
        };
        Ok(timeout(DAY, all).await.is_ok().to_string())
    };
    assert_eq!(after_downtime(approvals).await, "true");
    let reminder = |()| async {
        let remind = async {
            sleep(DAY).await;
            command("remind").run_infallible(|| tokio::time::sleep(MILLI)).await;
            receive::<()>("bid").await
        };
        Ok(timeout(2 * DAY, remind).await.is_ok().to_string())
    };
    assert_eq!(after_downtime(reminder).await, "true");
}

#[tokio::test]
async fn deadlines_that_passed_in_downtime_end_in_their_order() {
    let flow = |()| async { Ok(timeout(DAY, receive_within::<()>("never", 2 * DAY)).await.is_err().to_string()) };
    assert_eq!(after_downtime(flow).await, "true");
}

#[tokio::test]
async fn a_limit_of_zero_takes_what_has_been_sent() {
    let (journal, world) = (Backend::Memory.journal().await, World::new());
    let flow = world.with(|world, ()| async move {
        world.call("slow").await?;
        let mut words = String::new();
        while let Some(word) = receive_within::<String>("word", Duration::ZERO).await? {
            words += &word;
        }
        Ok::<_, Fault>(words)
    });
    // The sender is another process, so nothing tells the worker.
    let run = Durable::shared(journal.clone()).start(JOB, "1", &()).await.unwrap();
    run.signal("word", "a").await.unwrap();
    let _worker = brisk(&Durable::shared(journal)).flow(JOB, flow).start();
    world.has_had(1).await;
    run.signal("word", "b").await.unwrap();
    world.let_go();
    assert_eq!(ending(&run).await, Ending::Completed("ab".to_owned()));
}

#[tokio::test]
async fn a_wait_that_is_dropped_after_taking_a_signal_gives_it_back() {
    let durable = Durable::in_memory();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    run.signal("word", "only").await.unwrap();
    let flow = |()| async {
        // Both finish in one write, and the first is seen first.
        tokio::select! {
            biased;
            () = command("quick").run_infallible(|| async {}) => {}
            word = receive::<String>("word") => return Err(Fault::new(format!("{word:?} won"))),
        }
        sleep(MILLI).await;
        receive::<String>("word").await
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&run).await, Ending::Completed("only".to_owned()));
}

#[tokio::test]
async fn a_timeout_around_other_waiting_keeps_the_run_in_memory() {
    let durable = Durable::in_memory();
    let flow = |()| async {
        timeout(DAY, tokio::time::sleep(20 * MILLI)).await.map(|()| "done".to_owned()).map_err(Fault::of)
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    assert_eq!(ending(&durable.start(JOB, "1", &()).await.unwrap()).await, Ending::Completed("done".to_owned()));
}

#[tokio::test]
async fn bad_signals_are_errors_that_name_the_cause() {
    let durable = Durable::in_memory();
    let flow = |()| async {
        let errors =
            [receive::<u8>("").await.unwrap_err(), send(tower_replay::run::RunId(7), "hello", &()).await.unwrap_err()];
        Ok::<_, Fault>(errors.map(|error| error.code().unwrap_or_default().to_owned()).join(" "))
    };
    let _worker = brisk(&durable).flow(JOB, flow).start();
    let run = durable.start(JOB, "1", &()).await.unwrap();
    assert_eq!(run.signal("a\0", &()).await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(ending(&run).await, Ending::Completed("Invalid NotFound".to_owned()));
    assert!(receive::<u8>("number").await.unwrap_err().message().contains("needs a durable run"));
}
