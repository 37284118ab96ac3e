//! The rules for messages, ticks and effects that must happen once.

use std::time::Duration;

use futures_util::future::try_join_all;

use super::bench::{AWKWARD, Bench, Checked, HOUR, child, claim, end_as, id, limited, message, new_run, write};
use crate::journal::keys::{Posted, Receipt};
use crate::journal::requests::{Control, Created, NewRun, Tick};
use crate::journal::rows::Status;
use crate::journal::writes::{Effect, Write};

pub(super) async fn a_message_with_a_receipt_is_sent_once(bench: Bench<'_>) -> Checked {
    let (run, other) = (bench.running(new_run(1), HOUR).await?, bench.running(new_run(2), HOUR).await?);
    let receipt = |key: &str, fingerprint: &str| Receipt { key: key.to_owned(), fingerprint: fingerprint.to_owned() };
    let (sent, first, held) = (message("a"), receipt(AWKWARD, "first"), Posted::Held("first".to_owned()));
    let posted = try_join_all((0..4).map(|_| bench.0.post_once(run.id, &sent, &first))).await?;
    assert_eq!(posted.iter().filter(|posted| **posted == held).count(), 3, "repeats at the same time are refused");
    assert_eq!(bench.0.messages(run.id, 0).await?, [message("a")], "the message is sent once");
    assert_eq!(bench.0.post_once(other.id, &sent, &first).await?, Posted::New, "each run has its own receipts");
    bench.write(end_as(&run, Status::Completed)).await?;
    assert_eq!(bench.0.post_once(run.id, &sent, &receipt(AWKWARD, "")).await?, held, "an ended run keeps its receipts");
    assert_eq!(bench.0.post_once(run.id, &sent, &receipt("new", "")).await?, Posted::NoRun, "and gets no more");
    bench.0.expire(Duration::ZERO, 9).await?;
    assert_eq!(bench.0.post_once(run.id, &sent, &first).await?, Posted::NoRun, "a receipt expires with its run");
    Ok(())
}

pub(super) async fn a_tick_has_one_run(bench: Bench<'_>) -> Checked {
    assert_eq!(bench.0.join_schedule(AWKWARD, "a", 10).await?, 10, "a new schedule gets its mark");
    assert_eq!(bench.0.join_schedule(AWKWARD, "a", 99).await?, 10, "a known one keeps it");
    let tick =
        |at, number, unless_busy| Tick { schedule: AWKWARD.to_owned(), at, run: limited(number, 1), unless_busy };
    let rivals: Vec<_> = (1..=4).map(|number| tick(20, number, false)).collect();
    let started = try_join_all(rivals.iter().map(|tick| bench.0.tick(tick))).await?;
    let winner = started.iter().position(|&started| started).map(|index| rivals[index].run.id);
    assert_eq!(bench.due().await?, Vec::from_iter(winner), "one of the same ticks queues its run");
    assert_eq!(started.iter().filter(|&&started| started).count(), 1, "and the others do not");
    assert!(!bench.0.tick(&tick(30, 5, true)).await?, "a tick may yield to a run that has not ended");
    bench.0.control(winner.unwrap_or(id(0)), &Control::Terminate).await?;
    bench.0.expire(Duration::ZERO, 9).await?;
    assert!(!bench.0.tick(&tick(30, 6, false)).await?, "the mark moves all the same, and outlasts the runs");
    assert!(bench.0.tick(&tick(40, 7, true)).await?, "a later tick queues its run");
    assert_eq!(bench.0.join_schedule(AWKWARD, "b", 5).await?, 40, "a mark never goes back");
    assert_eq!(bench.0.join_schedule(AWKWARD, "c", 50).await?, 50, "another rule begins afresh");
    Ok(())
}

pub(super) async fn a_flow_hears_what_came_of_a_start(bench: Bench<'_>) -> Checked {
    let parent = bench.running(new_run(0), HOUR).await?;
    let keyed = |number, parent| NewRun { key: Some("key".to_owned()), ..child(number, parent) };
    let start = async |number, run| {
        let write =
            Write { effects: vec![Effect::TryStart { run, reply: AWKWARD.to_owned() }], ..write(&parent, number) };
        bench.write(write.clone()).await?;
        assert_eq!(bench.write(write).await?.map(|flags| flags.mail), Some(bench.row(0).await?.flags.mail));
        let reply = bench.0.messages(parent.id, 0).await?.pop().filter(|reply| reply.topic == AWKWARD);
        Checked::Ok(reply.expect("a start is answered").payload)
    };
    assert_eq!(start(1, keyed(1, 0)).await?, id(1).to_string(), "the reply names the new run");
    assert_eq!(start(2, keyed(2, 0)).await?, id(1).to_string(), "or the one that holds the key");
    assert_eq!(start(3, child(3, 99)).await?, "", "or none, if there is no parent");
    assert_eq!(bench.due().await?, [id(1)], "only the first is queued");
    bench.write(end_as(&bench.row(1).await?, Status::Compensated)).await?;
    assert_eq!(
        start(4, NewRun { parent: None, ..keyed(4, 0) }).await?,
        id(1).to_string(),
        "an undone child has its key"
    );
    assert_eq!(start(5, keyed(5, 0)).await?, id(5).to_string(), "until another child takes it");
    assert_eq!(bench.row(1).await?.key, None, "and then has none");

    bench.write(end_as(&bench.0.claim(&claim(HOUR)).await?[0], Status::Cancelled)).await?;
    bench.0.create(&new_run(6)).await?;
    assert!(matches!(bench.0.create(&keyed(7, 6)).await?, Created::Held(_)), "its parent may yet want the key");
    bench.0.control(parent.id, &Control::Terminate).await?;
    assert_eq!(bench.0.create(&keyed(7, 6)).await?, Created::New, "once that has ended, any child may take it");
    Ok(())
}

pub(super) async fn a_flow_cancels_another_run_once(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(0), HOUR).await?;
    bench.0.create(&new_run(1)).await?;
    bench.0.create(&child(2, 1)).await?;
    let cancel = Write { effects: vec![Effect::Cancel(id(1))], ..write(&run, 1) };
    bench.write(Write { epoch: 0, ..cancel.clone() }).await?;
    assert!(!bench.row(1).await?.flags.cancelled, "an earlier holder cancels nothing");
    assert_eq!(bench.write(cancel).await?.map(|flags| flags.cancelled), Some(false), "the writer goes on");
    assert!(bench.row(1).await?.flags.cancelled && bench.row(2).await?.flags.cancelled, "a cancel reaches descendants");
    Ok(())
}
