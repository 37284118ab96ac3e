//! The rules for limits and deadlines.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::bench::{AWKWARD, Bench, Checked, HOUR, child, claim, end_as, id, limited, new_run, write};
use crate::journal::requests::{Claim, Control, NewRun};
use crate::journal::rows::{Limit, Status};
use crate::journal::writes::{Then, Write};

pub(super) async fn a_queue_has_room_for_so_many(bench: Bench<'_>) -> Checked {
    bench.0.create(&NewRun { queue: "other".to_owned(), ..new_run(0) }).await?;
    bench.0.claim(&Claim { queue: "other".to_owned(), ..claim(HOUR) }).await?;
    for number in 1..=9 {
        bench.0.create(&new_run(number)).await?;
    }
    let few = Claim { running_at_most: Some(3), limit: 2, ..claim(HOUR) };
    let running = try_join_all((0..4).map(|_| bench.0.claim(&few))).await?.concat();
    assert_eq!(running.len(), 3, "claims at the same time share the room");
    let take = async || Checked::Ok(Vec::from_iter(bench.0.claim(&few).await?.into_iter().map(|run| run.id)));
    bench.write(Write { lease: Duration::ZERO, ..write(&running[0], 1) }).await?;
    assert_eq!(take().await?, [running[0].id], "a lease that has run out makes no room, but is taken over");
    bench.write(Write { then: Then::Wait { seen: running[1].flags, at_most: None }, ..write(&running[1], 1) }).await?;
    assert_eq!(take().await?, [id(4)], "a run that waits makes room");
    Ok(())
}

pub(super) async fn runs_with_one_key_take_turns(bench: Bench<'_>) -> Checked {
    for number in 1..=5 {
        bench.0.create(&limited(number, 2)).await?;
    }
    bench.0.create(&new_run(6)).await?;
    let one = Claim { limit: 1, ..claim(HOUR) };
    let mut claimed = try_join_all((0..4).map(|_| bench.0.claim(&one))).await?.concat();
    claimed.extend(bench.0.claim(&one).await?);
    let claimed = BTreeSet::from_iter(claimed.iter().map(|run| run.id));
    assert_eq!(claimed, [1, 2, 6].map(id).into(), "the oldest are admitted, and the rest hold up no other run");
    let (first, held) = (bench.row(1).await?, bench.row(3).await?);
    assert_eq!((held.status, held.limit), (Status::Queued, limited(3, 2).limit), "a run that is held back is queued");
    bench.write(Write { then: Then::Release, ..write(&first, 1) }).await?;
    assert_eq!(bench.due().await?, [id(1)], "a run keeps its turn without a lease");
    bench.0.control(id(3), &Control::Terminate).await?;
    assert_eq!(bench.due().await?, [], "the end of a run that had no turn makes no room");
    bench.write(end_as(&bench.row(2).await?, Status::Completed)).await?;
    assert_eq!(bench.due().await?, [id(4)], "an ending admits the next");
    bench.0.control(id(1), &Control::Terminate).await?;
    assert_eq!(bench.due().await?, [id(5)], "and so does a termination");
    Ok(())
}

pub(super) async fn a_backlog_gets_a_limit_that_was_raised(bench: Bench<'_>) -> Checked {
    let first = bench.running(limited(1, 1), HOUR).await?;
    for (number, at_most) in [(2, 1), (3, 1), (4, 3), (5, 3), (6, 3), (7, 3)] {
        bench.0.create(&limited(number, at_most)).await?;
    }
    assert_eq!(bench.due().await?, [], "all are held back");
    bench.write(end_as(&first, Status::Completed)).await?;
    assert_eq!(bench.due().await?, [id(2)], "each goes by its own limit");
    bench.write(end_as(&bench.row(2).await?, Status::Completed)).await?;
    let mut claimed = Vec::new();
    for _ in 0..5 {
        claimed.extend(bench.due().await?);
    }
    assert_eq!(claimed, [3, 4, 5].map(id), "one ending admits as many as there is room for");
    Ok(())
}

pub(super) async fn a_cancelled_run_gives_up_its_place_in_line(bench: Bench<'_>) -> Checked {
    bench.0.create(&NewRun { queue: "unserved".to_owned(), ..limited(1, 1) }).await?;
    bench.0.create(&limited(2, 1)).await?;
    assert_eq!(bench.due().await?, [], "an older run of any queue comes first");
    bench.0.control(id(1), &Control::Cancel).await?;
    assert_eq!(bench.due().await?, [id(2)], "until it is cancelled, though no worker has ended it");
    Ok(())
}

pub(super) async fn a_cancelled_run_waits_only_under_a_firm_limit(bench: Bench<'_>) -> Checked {
    let first = bench.running(limited(1, 1), HOUR).await?;
    let firm = Some(Limit { key: AWKWARD.to_owned(), at_most: 1, is_firm: true });
    bench.0.create(&NewRun { limit: firm, ..new_run(2) }).await?;
    bench.0.create(&limited(3, 1)).await?;
    assert_eq!(bench.due().await?, [], "both are held back");
    for number in [2, 3] {
        bench.0.control(id(number), &Control::Cancel).await?;
    }
    assert_eq!(bench.due().await?, [id(3)], "a cancelled run needs no turn, unless its limit is firm");
    bench.write(end_as(&first, Status::Failed)).await?;
    assert_eq!(bench.due().await?, [id(2)], "which has its turn in time");
    bench.0.control(first.id, &Control::Reopen { epoch: first.epoch, origin: String::new(), steps: vec![] }).await?;
    bench.0.control(first.id, &Control::Cancel).await?;
    assert_eq!(bench.due().await?, [], "a reopened run waits for a new turn");
    Ok(())
}

pub(super) async fn a_run_past_its_deadline_is_cancelled(bench: Bench<'_>) -> Checked {
    let within = |number, deadline| NewRun { deadline: Some(deadline), ..new_run(number) };
    bench.write(end_as(&bench.running(within(0, Duration::ZERO), HOUR).await?, Status::Completed)).await?;
    for run in [within(1, Duration::ZERO), child(2, 1), within(3, HOUR), new_run(4)] {
        bench.0.create(&run).await?;
    }
    let later = bench.row(3).await?;
    assert!(later.deadline.is_some_and(|deadline| deadline >= later.began + HOUR / 2), "a row has its deadline");
    let cancelled = BTreeSet::from_iter(bench.0.cancel_overdue(9).await?);
    assert_eq!(cancelled, [id(1), id(2)].into(), "only an overdue run and its descendants are cancelled");
    assert!(bench.row(2).await?.flags.cancelled, "which sets their flags");
    assert_eq!(bench.0.cancel_overdue(9).await?, [], "once");
    Ok(())
}
