//! The rules for events that fail, and for what a journal counts.

use std::time::Duration;

use super::bench::{AWKWARD, Bench, Checked, HOUR, a_moment, close, event, new_run, write};
use crate::journal::events::{Event, Undelivered};
use crate::journal::requests::NewRun;
use crate::journal::rows::Status;
use crate::journal::writes::Write;

async fn emitted(bench: Bench<'_>) -> Checked<Vec<Event>> {
    let run = bench.running(new_run(0), HOUR).await?;
    let events = Vec::from_iter((0..3).map(|number| event(&run, number)));
    bench.write(Write { then: close(events.clone()), ..write(&run, 1) }).await?;
    Ok(events)
}

async fn fail(bench: Bench<'_>, event: &Event, pause: Duration, tries: u64) -> Checked<bool> {
    bench.0.fail_event(&Undelivered { id: event.id.clone(), error: AWKWARD.to_owned(), pause, tries }).await
}

pub(super) async fn an_event_that_keeps_failing_is_set_aside(bench: Bench<'_>) -> Checked {
    let events = emitted(bench).await?;
    let fork = bench.running(new_run(1), HOUR).await?;
    bench.write(Write { then: close(events.clone()), ..write(&fork, 1) }).await?;
    assert_eq!(bench.0.take_events(9, HOUR).await?, events, "the outbox has each id once");
    assert!(!fail(bench, &events[0], Duration::ZERO, 2).await? && !fail(bench, &events[1], HOUR, 2).await?);
    assert_eq!(bench.0.take_events(9, HOUR).await?, events[..1], "an event that failed comes again after its pause");
    assert!(!bench.0.release_event(&events[0].id, false).await?, "only an event that is set aside is released");
    for event in &events[..2] {
        assert!(fail(bench, event, Duration::ZERO, 2).await?, "an event's last failure sets it aside");
    }
    fail(bench, &events[0], Duration::ZERO, 9).await?;
    assert_eq!(bench.0.take_events(9, HOUR).await?, [], "it then stays aside");
    let aside = bench.0.events_set_aside(0, 9).await?;
    let listed: Vec<_> = aside.iter().map(|aside| (&aside.event, aside.failures, &*aside.error)).collect();
    assert_eq!(listed, [(&events[0], 2, AWKWARD), (&events[1], 2, AWKWARD)], "it is listed with its error");
    assert_eq!(bench.0.events_set_aside(aside[0].seq, 9).await?, aside[1..], "a page at a time");
    assert!(bench.0.release_event(&events[0].id, true).await? && bench.0.release_event(&events[1].id, false).await?);
    assert_eq!(bench.0.take_events(9, HOUR).await?, events[..1], "it is sent again, or removed");
    assert!(!fail(bench, &events[0], Duration::ZERO, 2).await?, "with all of its tries");
    assert_eq!(bench.0.events_set_aside(0, 9).await?, [], "and is no longer listed");
    Ok(())
}

pub(super) async fn runs_and_events_are_counted(bench: Bench<'_>) -> Checked {
    assert_eq!(bench.0.health().await?, Default::default(), "an empty journal has nothing to count");
    fail(bench, &emitted(bench).await?[0], HOUR, 1).await?;
    bench.running(new_run(1), HOUR).await?;
    for number in [2, 3] {
        bench.0.create(&NewRun { queue: "other".to_owned(), ..new_run(number) }).await?;
        a_moment().await;
    }
    let health = bench.0.health().await?;
    let runs = [(Status::Queued, 2), (Status::Running, 1), (Status::Completed, 1)];
    assert_eq!(health.runs, runs.map(|(status, runs)| ((AWKWARD.to_owned(), status), runs)).into(), "runs are counted");
    assert_eq!((health.undelivered, health.set_aside), (2, 1), "events are counted");
    assert_eq!(Vec::from_iter(health.oldest_due.keys()), ["other"], "a leased run is not due");
    let ages = [health.oldest_due["other"], health.oldest_undelivered];
    assert!(ages.iter().all(|age| (Duration::from_millis(5)..HOUR).contains(age)), "the oldest have their ages");
    Ok(())
}
