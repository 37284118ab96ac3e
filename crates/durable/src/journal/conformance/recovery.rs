//! The rules for runs whose workers die, and for runs that are parked.

use std::time::Duration;

use super::bench::{Bench, Checked, HOUR, claim, id, message, new_run, write};
use crate::journal::requests::{Claim, Control, Pick};
use crate::journal::rows::{Message, RunRow, Status};
use crate::journal::writes::{Then, Write};

async fn pick(bench: Bench<'_>, pick: Pick, lease: Duration) -> Checked<Option<RunRow>> {
    Ok(bench.0.claim(&Claim { pick, ..claim(lease) }).await?.pop())
}

fn park(run: &RunRow, by: Option<u64>) -> Write {
    Write { then: Then::Park { report: "why".to_owned(), by }, ..write(run, 1) }
}

pub(super) async fn takeovers_are_counted_until_a_run_is_sound(bench: Bench<'_>) -> Checked {
    assert_eq!(bench.running(new_run(1), Duration::ZERO).await?.takeovers, 0, "a first claim is no takeover");
    assert_eq!(pick(bench, Pick::Suspect, HOUR).await?, None, "one takeover makes no suspect");
    let run = pick(bench, Pick::Due, Duration::ZERO).await?.expect("a run whose lease has run out is due");
    assert_eq!(run.takeovers, 1, "a claim of a running run is a takeover");
    assert_eq!(bench.due().await?, [], "a suspect is not claimed with the others");
    let run = pick(bench, Pick::Suspect, HOUR).await?.expect("a second takeover makes a suspect");
    bench.write(write(&run, 1)).await?;
    assert_eq!(bench.row(1).await?.takeovers, 2, "a write alone clears no suspect");
    bench.write(Write { is_sound: true, ..write(&run, 2) }).await?;
    assert_eq!(bench.row(1).await?.takeovers, 0, "a sound run has no takeovers");
    Ok(())
}

pub(super) async fn each_worker_may_try_a_parked_run_once(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    assert_eq!(pick(bench, Pick::Parked(7), HOUR).await?, None, "a run that is not parked is not picked up");
    bench.write(park(&run, Some(u64::MAX))).await?;
    assert_eq!(pick(bench, Pick::Parked(u64::MAX), HOUR).await?, None, "a worker does not pick up what it parked");
    let run = pick(bench, Pick::Parked(7), HOUR).await?.expect("another worker picks up a parked run");
    assert_eq!((run.status, &run.result, run.was_parked), (Status::Running, &None, true), "it runs, with no report");
    bench.write(park(&run, Some(7))).await?;
    for worker in [7, u64::MAX] {
        assert_eq!(pick(bench, Pick::Parked(worker), HOUR).await?, None, "a run remembers all who have parked it");
    }
    let run = pick(bench, Pick::Parked(8), HOUR).await?.expect("a third worker picks it up");
    bench.write(park(&run, None)).await?;
    assert_eq!(pick(bench, Pick::Parked(9), HOUR).await?, None, "a run may be parked until it is asked to resume");
    bench.0.control(run.id, &Control::Resume(Vec::new())).await?;
    let run = pick(bench, Pick::Due, HOUR).await?.expect("a resumed run is due");
    assert!(!run.was_parked, "a resumed run starts afresh");
    bench.write(park(&run, Some(8))).await?;
    assert!(pick(bench, Pick::Parked(7), HOUR).await?.is_some(), "a resumed run forgets who had parked it");
    Ok(())
}

pub(super) async fn a_parked_runs_message_can_be_discarded(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    for payload in ["a", "b"] {
        bench.0.control(run.id, &Control::Post(message(payload))).await?;
    }
    assert_eq!(bench.0.control(run.id, &Control::Discard(0)).await?, [], "only a parked run loses a message");
    bench.write(park(&run, None)).await?;
    assert_eq!(bench.0.control(run.id, &Control::Discard(1)).await?, [run.id], "a parked run loses a message");
    let left = [message("a"), Message { topic: String::new(), ..message("b") }];
    assert_eq!(bench.0.messages(run.id, 0).await?, left, "a discarded message keeps its place, and has no topic");
    assert_eq!(bench.due().await?, [id(1)], "discarding a message resumes the run");
    Ok(())
}
