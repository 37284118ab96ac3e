//! The rules for what is done to runs from outside, and for keys.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::try_join_all;

use super::bench::{
    AWKWARD, Bench, Checked, HOUR, child, claim, close, event, id, message, new_run, set, step, untimed, write,
};
use crate::journal::keys::{Reservation, Reserved};
use crate::journal::query::Query;
use crate::journal::requests::{Claim, Control, Created, NewRun};
use crate::journal::rows::{Message, Status};
use crate::journal::writes::{Then, Write};

pub(super) async fn a_held_key_is_refused(bench: Bench<'_>) -> Checked {
    let rivals: Vec<_> = (1..=4).map(|number| NewRun { id: id(number), ..new_run(0) }).collect();
    let created = try_join_all(rivals.iter().map(|run| bench.0.create(run))).await?;
    let runs = bench.0.list(&Query::new()).await?;
    let [run] = &runs[..] else { panic!("a key is held by one run, not {}", runs.len()) };
    let refused = created.iter().filter(|created| **created == Created::Held(Box::new(run.clone())));
    assert_eq!(refused.count(), 3, "a held key is refused with the run that holds it");
    assert_eq!([&run.flow, &run.queue, &run.input, &run.origin], [AWKWARD; 4], "text is kept as it is");
    assert_eq!((&run.key, run.owner, run.status), (&new_run(0).key, run.id, Status::Queued), "a new run is queued");
    let other_flow = NewRun { id: id(5), flow: "other".to_owned(), ..new_run(0) };
    assert_eq!(bench.0.create(&other_flow).await?, Created::New, "each flow has its own keys");
    assert_eq!(bench.0.create(&child(6, 99)).await?, Created::NoParent, "a child needs its parent");
    Ok(())
}

pub(super) async fn a_claim_takes_only_what_it_asks_for(bench: Bench<'_>) -> Checked {
    bench.0.create(&NewRun { flow: "other".to_owned(), ..new_run(1) }).await?;
    bench.0.create(&NewRun { queue: "other".to_owned(), ..new_run(2) }).await?;
    for number in 3..=6 {
        bench.0.create(&new_run(number)).await?;
    }
    let claimed = bench.0.claim(&Claim { except: vec![id(3)], limit: 2, ..claim(HOUR) }).await?;
    let claimed: Vec<_> = claimed.iter().map(|run| (run.id, run.status)).collect();
    assert_eq!(claimed, [(id(4), Status::Running), (id(5), Status::Running)], "a claim takes the oldest that it may");
    assert_eq!(bench.due().await?, [id(3), id(6)], "a leased run is not due");
    Ok(())
}

pub(super) async fn a_run_has_one_holder(bench: Bench<'_>) -> Checked {
    let renewed = bench.running(new_run(0), Duration::ZERO).await?;
    bench.write(write(&renewed, 1)).await?;
    assert_eq!(bench.due().await?, [], "a write renews the lease");
    for number in 1..=12 {
        bench.0.create(&new_run(number)).await?;
    }
    let few = Claim { limit: 3, ..claim(HOUR) };
    let mut claimed: Vec<_> = try_join_all((0..4).map(|_| bench.0.claim(&few))).await?.concat();
    claimed.extend(bench.0.claim(&claim(HOUR)).await?);
    let distinct: BTreeSet<_> = claimed.iter().map(|run| run.id).collect();
    assert_eq!((claimed.len(), distinct.len()), (12, 12), "claims at the same time take each run once");
    Ok(())
}

pub(super) async fn stopping_a_run_reaches_its_descendants(bench: Bench<'_>) -> Checked {
    let mut runs = Vec::new();
    for run in [new_run(0), child(1, 0), child(2, 1), child(3, 2), child(4, 0)] {
        runs.push(bench.running(run, HOUR).await?);
    }
    bench.write(Write { then: close(Vec::new()), ..write(&runs[2], 1) }).await?;
    let cancelled = BTreeSet::from_iter(bench.0.control(id(1), &Control::Cancel).await?);
    assert_eq!(cancelled, [id(1), id(3)].into(), "cancelling reaches the descendants that have not ended");
    assert!(bench.row(3).await?.flags.cancelled && !bench.row(4).await?.flags.cancelled, "and sets only their flags");
    assert!(bench.running(child(5, 1), HOUR).await?.flags.cancelled, "a cancelled run's new child is cancelled");

    let terminated = BTreeSet::from_iter(bench.0.control(id(1), &Control::Terminate).await?);
    assert_eq!(terminated, [id(1), id(3), id(5)].into(), "terminating reaches the descendants that have not ended");
    assert_eq!(bench.row(3).await?.status, Status::Terminated, "a terminated run has ended");
    assert_eq!(bench.write(write(&runs[3], 1)).await?, None, "a terminated run's holder is fenced out");
    let ending = Message::ending(id(1), Status::Terminated, None, None);
    assert_eq!(
        untimed(bench.0.messages(id(0), 0).await?),
        untimed([ending]),
        "a parent hears that its child was terminated"
    );
    assert_eq!(bench.0.create(&child(6, 1)).await?, Created::NoParent, "an ended run gets no children");
    Ok(())
}

pub(super) async fn a_parked_run_stays_until_it_is_resumed(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    let resume = Control::Resume(vec![step(0, None, Some("amended"), "")]);
    assert_eq!(bench.0.control(run.id, &resume).await?, [], "only a parked run is resumed");
    assert_eq!(bench.0.steps(run.id).await?, [], "only a parked run is amended");
    let steps = vec![step(0, Some("asked"), Some("lost"), "")];
    bench
        .write(Write { steps, then: Then::Park { report: AWKWARD.to_owned(), by: Some(1) }, ..write(&run, 1) })
        .await?;
    bench.0.control(run.id, &Control::Post(message(""))).await?;
    bench.0.control(run.id, &Control::Cancel).await?;
    let parked = bench.row(1).await?;
    assert_eq!((parked.status, parked.result.as_deref()), (Status::Parked, Some(AWKWARD)), "it keeps its report");
    assert_eq!(bench.due().await?, [], "a parked run is not due");
    assert_eq!(bench.0.control(run.id, &resume).await?, [run.id], "a parked run is resumed");
    assert_eq!(bench.due().await?, [run.id], "a resumed run is due");
    assert_eq!(bench.0.steps(run.id).await?, [step(0, Some("asked"), Some("amended"), "")], "it is amended");
    Ok(())
}

pub(super) async fn only_ended_runs_expire(bench: Bench<'_>) -> Checked {
    let (run, _unended) = (bench.running(new_run(1), HOUR).await?, bench.running(new_run(2), HOUR).await?);
    let side = bench.running(NewRun { shares_data: true, ..child(3, 1) }, HOUR).await?;
    bench.0.control(run.id, &Control::Post(message(""))).await?;
    let (steps, effects) = (vec![step(0, Some(""), None, "")], vec![set("a", "1")]);
    bench.write(Write { steps, effects, then: close(vec![event(&run, 0)]), ..write(&run, 1) }).await?;
    assert_eq!(bench.0.expire(Duration::ZERO, 9).await?, 0, "a run stays while another shares its data");
    bench.write(Write { then: close(Vec::new()), ..write(&side, 1) }).await?;
    let awaited = bench.running(child(4, 2), HOUR).await?;
    bench.write(Write { then: close(Vec::new()), ..write(&awaited, 1) }).await?;
    assert_eq!(bench.0.expire(HOUR, 9).await?, 0, "a run stays until it is old enough");
    for expired in [1, 1, 0] {
        assert_eq!(bench.0.expire(Duration::ZERO, 1).await?, expired, "ended runs expire, up to the limit");
    }
    let kept = [bench.row(2).await?, bench.row(4).await?];
    assert_eq!(bench.0.list(&Query::new()).await?, kept, "a run that has not ended stays, and so do its children");
    let left = (bench.0.steps(run.id).await?, bench.0.messages(run.id, 0).await?, bench.0.data(run.id, None).await?);
    assert_eq!(left, Default::default(), "an expired run leaves nothing behind");
    assert_eq!(bench.0.take_events(9, HOUR).await?.len(), 1, "an event outlasts its run");
    assert_eq!(bench.0.create(&new_run(1)).await?, Created::New, "an expired run's key is free");
    Ok(())
}

pub(super) async fn a_key_is_granted_once(bench: Bench<'_>) -> Checked {
    let bid = |token| Reservation { key: AWKWARD.to_owned(), fingerprint: format!("{token}"), token };
    let held = |token: u64, response: Option<&str>| Reserved::Held {
        fingerprint: token.to_string(),
        response: response.map(str::to_owned),
    };
    let bids = [bid(1), bid(2), bid(3)];
    let replies = try_join_all(bids.iter().map(|bid| bench.0.reserve(bid, HOUR))).await?;
    let granted: Vec<_> = bids.iter().zip(replies).filter(|(_, reply)| *reply == Reserved::Granted).collect();
    let [(first, _)] = granted[..] else { panic!("a key is granted once, not {} times", granted.len()) };
    assert_eq!(bench.0.reserve(&bid(4), HOUR).await?, held(first.token, None), "a key in use has no response");
    bench.0.settle(first, None, Duration::ZERO).await?;
    assert_eq!(bench.0.reserve(&bid(u64::MAX), HOUR).await?, Reserved::Granted, "a key whose time is up is free");
    bench.0.settle(&bid(u64::MAX), Some(AWKWARD), HOUR).await?;
    bench.0.settle(first, Some("late"), Duration::ZERO).await?;
    assert_eq!(bench.0.reserve(&bid(5), HOUR).await?, held(u64::MAX, Some(AWKWARD)), "only its holder settles a key");
    Ok(())
}
