//! The rules for what the holder of a lease writes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::bench::{
    AWKWARD, Bench, Checked, HOUR, child, claim, close, datum, event, id, message, new_run, set, step, untimed, write,
};
use crate::journal::requests::{Control, NewRun};
use crate::journal::rows::{Datum, Flags, Message, Status};
use crate::journal::writes::{Effect, Then, Write};

fn increment(name: &str, by: i64) -> Effect {
    Effect::Increment { name: name.to_owned(), by, reply: AWKWARD.to_owned() }
}

pub(super) async fn a_step_has_one_row(bench: Bench<'_>) -> Checked {
    let (one, two) = (bench.running(new_run(1), HOUR).await?, bench.running(new_run(2), HOUR).await?);
    let begun = vec![step(0, Some(AWKWARD), None, "begun"), step(1, Some("retry"), None, "begun")];
    let other = vec![step(0, Some("other"), None, "")];
    bench
        .0
        .write(&[Write { steps: begun, ..write(&one, 1) }, Write { steps: other.clone(), ..write(&two, 1) }])
        .await?;
    bench
        .write(Write { steps: vec![step(0, None, Some(AWKWARD), "begun")], provisional: true, ..write(&one, 2) })
        .await?;
    bench.write(Write { steps: vec![step(0, None, None, "ended")], ..write(&one, 4) }).await?;
    let late = Write { steps: vec![step(0, None, None, "late")], ..write(&one, 3) };
    assert_eq!(bench.write(late).await?, None, "a write that comes after a later one is refused");
    let merged = [step(0, Some(AWKWARD), Some(AWKWARD), "ended"), step(1, Some("retry"), None, "begun")];
    assert_eq!(bench.0.steps(one.id).await?, merged, "writing a step again changes only the parts that are given");
    assert_eq!(bench.0.steps(two.id).await?, other, "each run has its own steps");
    Ok(())
}

pub(super) async fn a_write_gives_the_flags(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    assert_eq!(bench.write(write(&run, 1)).await?, Some(Flags::default()), "a new run has no flags set");
    bench.0.control(run.id, &Control::Cancel).await?;
    bench.0.control(run.id, &Control::Post(message("a"))).await?;
    bench.0.control(run.id, &Control::Post(message("b"))).await?;
    let flags = bench.write(Write { steps: vec![step(0, Some(""), None, "")], ..write(&run, 2) }).await?;
    assert_eq!(flags, Some(Flags { cancelled: true, mail: 2 }), "writing a step gives the cancellation flag");
    assert_eq!(bench.0.messages(run.id, 0).await?, [message("a"), message("b")], "messages keep their order");
    assert_eq!(bench.0.messages(run.id, 1).await?, [message("b")], "messages can be skipped");
    Ok(())
}

pub(super) async fn an_earlier_holder_can_write_nothing(bench: Bench<'_>) -> Checked {
    let other = bench.running(new_run(2), HOUR).await?;
    let stalled = bench.running(new_run(1), Duration::ZERO).await?;
    let holder = bench.0.claim(&claim(HOUR)).await?.pop().expect("a run whose lease has run out is due");
    assert!(holder.epoch > stalled.epoch, "each claim raises the epoch");
    let steps = vec![step(0, Some(""), None, "")];
    let effects = vec![set("a", "1"), Effect::Post(other.id, message("")), Effect::Start(child(3, 1))];
    let only_steps = Write { steps, ..write(&stalled, 1) };
    let everything = Write { effects, then: close(vec![event(&stalled, 0)]), ..only_steps.clone() };
    for (late, number) in [only_steps, everything].into_iter().zip(1..) {
        let flags = bench.0.write(&[late, write(&other, number)]).await?;
        assert_eq!(flags, [None, Some(Flags::default())], "an earlier holder is fenced out, and it alone");
    }
    assert_eq!(bench.row(1).await?, holder, "a fenced write leaves the run as it was");
    assert_eq!(bench.0.steps(holder.id).await?, [], "a fenced write stores no step");
    assert!(bench.0.data(holder.id, None).await?.is_empty(), "a fenced write sets no data");
    assert_eq!(bench.0.run(id(3)).await?, None, "a fenced write starts no child");
    assert_eq!(bench.0.take_events(9, HOUR).await?, [], "a fenced write queues no event");
    assert!(bench.write(write(&holder, 1)).await?.is_some(), "the new holder can write");
    Ok(())
}

pub(super) async fn a_repeated_write_changes_nothing(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    let adding = Write { effects: vec![increment("n", 2), Effect::Start(child(2, 1))], ..write(&run, 1) };
    let closing = Write { then: close(vec![event(&run, 0)]), ..write(&run, 2) };
    for write in [adding.clone(), adding, closing.clone(), closing] {
        let flags = bench.write(write).await?;
        assert_eq!(flags, Some(Flags { cancelled: false, mail: 1 }), "a repeated write succeeds");
    }
    assert_eq!(bench.0.data(run.id, Some("n")).await?["n"].value, "2", "a repeated write has no effects");
    assert_eq!(bench.0.take_events(9, HOUR).await?.len(), 1, "a repeated write queues no events");
    assert_eq!(bench.write(write(&run, 3)).await?, None, "an ended run takes no writes");
    Ok(())
}

pub(super) async fn no_wake_up_is_lost(bench: Bench<'_>) -> Checked {
    let wait = |run, at_most| Write { then: Then::Wait { seen: Flags::default(), at_most }, ..write(run, 1) };
    let mut runs = Vec::new();
    for number in 0..7 {
        runs.push(bench.running(new_run(number), HOUR).await?);
    }
    bench.0.write(&[wait(&runs[0], None), wait(&runs[1], Some(HOUR)), wait(&runs[2], Some(Duration::MAX))]).await?;
    assert_eq!(bench.due().await?, [], "a run that waits is not due");
    assert_eq!(bench.row(0).await?.status, Status::Waiting, "a run that waits says so");
    bench.0.control(id(0), &Control::Post(message(""))).await?;
    bench.0.control(id(1), &Control::Cancel).await?;
    assert_eq!(bench.due().await?, [id(0), id(1)], "a message or a cancellation ends a wait");
    bench.0.control(id(3), &Control::Post(message(""))).await?;
    bench.0.control(id(4), &Control::Cancel).await?;
    bench.0.write(&[wait(&runs[3], None), wait(&runs[4], Some(HOUR))]).await?;
    assert_eq!(bench.due().await?, [id(3), id(4)], "a run does not wait if its flags have changed unseen");
    bench.0.write(&[wait(&runs[5], Some(Duration::ZERO)), Write { then: Then::Release, ..write(&runs[6], 1) }]).await?;
    assert_eq!(bench.due().await?, [id(5), id(6)], "a run is due when its time is up, or it was released");
    Ok(())
}

pub(super) async fn data_is_shared_with_side_flows(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    let side = bench.running(NewRun { shares_data: true, ..child(2, 1) }, HOUR).await?;
    assert_eq!(side.owner, run.id, "a side flow has its parent's data");
    let first = vec![set(AWKWARD, AWKWARD), set("gone", "1"), increment("n", 5)];
    bench.write(Write { effects: first, ..write(&run, 1) }).await?;
    let delete = Effect::Set { name: "gone".to_owned(), datum: None };
    let second = vec![delete, increment("n", -2), increment(AWKWARD, 1), increment("n", i64::MAX)];
    bench.write(Write { effects: second, ..write(&side, 1) }).await?;
    let data = BTreeMap::from([
        (AWKWARD.to_owned(), datum(AWKWARD)),
        ("n".to_owned(), Datum { value: "3".to_owned(), secrets: None }),
    ]);
    assert_eq!(bench.0.data(run.id, None).await?, data, "data is set, deleted and incremented");
    assert_eq!(bench.0.data(run.id, Some("n")).await?.len(), 1, "one entry can be read");
    let replies = untimed(["3", "", ""].map(|sum| Message::new(AWKWARD.to_owned(), sum.to_owned())));
    assert_eq!(
        untimed(bench.0.messages(side.id, 0).await?),
        replies,
        "an increment replies with its sum, if there is one"
    );
    Ok(())
}

pub(super) async fn closing_and_queueing_events_are_one_write(bench: Bench<'_>) -> Checked {
    let (parent, run) = (bench.running(new_run(1), HOUR).await?, bench.running(child(2, 1), HOUR).await?);
    let events = vec![event(&run, 0), event(&run, 1)];
    let closing = Write { steps: vec![step(0, Some(""), None, "")], then: close(events.clone()), ..write(&run, 1) };

    let taken_id = Write { effects: vec![Effect::Start(child(2, 1))], ..write(&parent, 1) };
    let failed = bench.0.write(&[closing.clone(), taken_id]).await;
    assert!(failed.is_err_and(|error| error.is_refusal()), "a run's id cannot be used again");
    assert_eq!(bench.row(2).await?, run, "a write that fails closes no run");
    assert_eq!(bench.0.steps(run.id).await?, [], "a write that fails stores no step");
    assert_eq!(bench.0.take_events(9, HOUR).await?, [], "a write that fails queues no event");

    bench.write(closing).await?;
    let closed = bench.row(2).await?;
    assert_eq!((closed.status, closed.result.as_deref()), (Status::Completed, Some(AWKWARD)), "a run keeps its ending");
    let ending = Message::ending(run.id, Status::Completed, Some(AWKWARD), Some(AWKWARD));
    assert_eq!(
        untimed(bench.0.messages(parent.id, 0).await?),
        untimed([ending]),
        "a parent hears of its child's ending"
    );
    assert_eq!(bench.0.take_events(9, Duration::ZERO).await?, events, "closing a run queues its events");
    bench.0.remove_events(&[events[0].id.clone()]).await?;
    assert_eq!(bench.0.take_events(9, HOUR).await?, events[1..], "an event comes again until it is removed");
    assert_eq!(bench.0.take_events(9, HOUR).await?, [], "an event is hidden while it is leased");
    for control in [Control::Cancel, Control::Terminate, Control::Post(message("")), Control::Resume(Vec::new())] {
        assert_eq!(bench.0.control(run.id, &control).await?, [], "an ended run never changes");
    }
    assert_eq!(bench.row(2).await?, closed, "an ended run never changes");
    Ok(())
}

pub(super) async fn a_cancel_that_came_first_stops_a_close(bench: Bench<'_>) -> Checked {
    let (run, other) = (bench.running(new_run(1), HOUR).await?, bench.running(new_run(2), HOUR).await?);
    bench.0.control(run.id, &Control::Cancel).await?;
    let closing = |run| Write { steps: vec![step(0, Some(""), None, "")], then: close(Vec::new()), ..write(run, 1) };
    let flags = bench.0.write(&[closing(&run), closing(&other)]).await?;
    assert_eq!(flags, [None, Some(Flags::default())], "a cancelled run is not closed, and it alone");
    assert_eq!(bench.0.steps(run.id).await?, [], "a close that is too late stores no step");
    let (status, result) = (Status::Cancelled, String::new());
    let then = Then::Close { status, result, events: Vec::new(), secrets: None, unless_cancelled: false };
    assert!(bench.write(Write { then, ..write(&run, 2) }).await?.is_some(), "its holder keeps the lease");
    assert_eq!(bench.row(1).await?.status, status, "a close with no condition ends a cancelled run");
    Ok(())
}
