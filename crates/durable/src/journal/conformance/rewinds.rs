//! The rules for runs that begin with steps, or lose theirs.

use std::time::Duration;

use super::bench::{
    AWKWARD, Bench, Checked, HOUR, a_moment, child, datum, end_as, event, id, message, new_run, set, step, write,
};
use crate::journal::keys::{Posted, Receipt};
use crate::journal::requests::{Contents, Control, NewRun};
use crate::journal::rows::Status;
use crate::journal::writes::{Then, Write};

pub(super) async fn a_run_begins_with_its_contents(bench: Bench<'_>) -> Checked {
    let receipt = Receipt { key: AWKWARD.to_owned(), fingerprint: "a".to_owned() };
    let contents = Contents {
        steps: vec![step(0, Some("asked"), Some("answered"), AWKWARD)],
        messages: vec![message("a"), message("b")],
        receipt: Some(receipt.clone()),
        receipts_of: None,
        data: [(AWKWARD.to_owned(), datum("1"))].into(),
    };
    let run = bench.running(NewRun { contents: contents.clone(), ..new_run(1) }, HOUR).await?;
    assert_eq!((run.epoch, run.flags.mail), (2, 2), "a run with steps counts as held before, and its messages count");
    bench.0.create(&NewRun { id: id(2), contents: contents.clone(), ..new_run(1) }).await?;
    let found = (bench.0.steps(run.id).await?, bench.0.messages(run.id, 0).await?, bench.0.data(run.id, None).await?);
    assert_eq!(found, (contents.steps, contents.messages, contents.data), "a run has its own contents, once");
    assert_eq!(bench.0.post_once(run.id, &message(""), &receipt).await?, Posted::Held("a".into()), "and its receipt");
    let contents = Contents { receipts_of: Some(run.id), ..Contents::default() };
    bench.0.create(&NewRun { contents, ..new_run(3) }).await?;
    assert_eq!(bench.0.post_once(id(3), &message(""), &receipt).await?, Posted::Held("a".into()), "or another's");
    Ok(())
}

pub(super) async fn a_restart_keeps_the_messages_that_it_does_not_forget(bench: Bench<'_>) -> Checked {
    let (run, done) = (bench.running(new_run(1), HOUR).await?, bench.running(child(2, 1), HOUR).await?);
    bench.write(end_as(&done, Status::Completed)).await?;
    for payload in ["a", "b", "c", "d"] {
        bench.0.control(run.id, &Control::Post(message(payload))).await?;
    }
    a_moment().await;
    let (origin, events) = ("next".to_owned(), vec![event(&run, 0)]);
    let then = Then::Restart { origin, events, forget: vec![0, 2], unless_cancelled: true };
    let restart =
        Write { steps: vec![step(0, Some(""), None, "")], effects: vec![set("a", "1")], then, ..write(&run, 1) };
    for _ in 0..2 {
        assert_eq!(
            bench.write(restart.clone()).await?.map(|flags| flags.mail),
            Some(3),
            "a restart counts what is left"
        );
    }
    bench.0.control(run.id, &Control::Post(message("e"))).await?;
    assert_eq!(bench.0.messages(run.id, 1).await?, ["c", "d", "e"].map(message), "messages are numbered from 0 again");
    let row = bench.row(1).await?;
    assert_eq!((&*row.origin, &row.key, &row.input), ("next", &run.key, &run.input), "only the origin changes");
    assert_eq!((bench.0.steps(run.id).await?, bench.due().await?), (vec![], vec![run.id]), "it is due, with no steps");
    assert_eq!(bench.0.data(run.id, None).await?.len(), 1, "it keeps its data");
    assert_eq!(bench.0.take_events(9, HOUR).await?, [event(&run, 0)], "its events are queued once");
    assert_eq!(bench.0.expire(Duration::ZERO, 9).await?, 1, "a child that had ended may expire");
    bench.0.control(run.id, &Control::Cancel).await?;
    let again = Write { epoch: bench.row(1).await?.epoch, ..restart };
    assert_eq!(bench.write(again).await?, None, "a cancel that came first stops a restart");
    Ok(())
}

pub(super) async fn only_a_failed_run_is_reopened(bench: Bench<'_>) -> Checked {
    let run = bench.running(NewRun { deadline: Some(Duration::ZERO), ..new_run(1) }, HOUR).await?;
    let (other, kept) = (bench.running(new_run(2), HOUR).await?, vec![step(0, Some("asked"), None, "open")]);
    let reopen = |epoch| Control::Reopen { epoch, origin: "again".to_owned(), steps: kept.clone() };
    let steps = vec![step(0, Some("asked"), Some("broke"), ""), step(1, Some(""), None, "")];
    bench.write(Write { steps, ..end_as(&run, Status::Failed) }).await?;
    bench.write(end_as(&other, Status::Compensated)).await?;
    assert_eq!(bench.0.control(other.id, &reopen(other.epoch)).await?, [], "no other ending is reopened");
    assert_eq!(bench.0.control(run.id, &reopen(run.epoch + 1)).await?, [], "nor a run with another epoch");
    assert_eq!(bench.0.control(run.id, &reopen(run.epoch)).await?, [run.id], "a failed run is reopened");
    let row = bench.row(1).await?;
    assert_eq!((&*row.origin, row.result, row.ended), ("again", None, None), "it has a new origin, and no ending");
    assert_eq!(bench.0.cancel_overdue(9).await?, [], "it has no deadline");
    assert_eq!((bench.0.steps(run.id).await?, bench.due().await?), (kept, vec![run.id]), "its steps are replaced");
    Ok(())
}

pub(super) async fn a_failed_run_stays_until_it_is_terminated(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    for (number, status) in [(2, Status::Failed), (3, Status::Compensated)] {
        bench.write(end_as(&bench.running(child(number, 1), HOUR).await?, status)).await?;
    }
    bench.write(end_as(&run, Status::Failed)).await?;
    assert_eq!(bench.0.expire(Duration::ZERO, 9).await?, 0, "a failed run does not expire, nor do its children");
    assert_eq!(bench.0.control(run.id, &Control::Cancel).await?, [], "it cannot be cancelled");
    assert_eq!(bench.0.control(run.id, &Control::Terminate).await?, [run.id], "it is terminated, but no failed child");
    assert_eq!(bench.0.expire(Duration::ZERO, 9).await?, 2, "and then expires");
    assert_eq!(bench.row(2).await?.status, Status::Failed, "without that child");
    Ok(())
}
