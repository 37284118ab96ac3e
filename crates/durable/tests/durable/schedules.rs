//! Schedules. Their ticks are in the past, as after downtime, so that no test waits for a time of day.

use std::time::{Duration, SystemTime};

use tower_replay::{Fault, Replay};
use tower_replay_durable::journal::RunRow;
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Missed, Overlap, Query, Schedule, Status, receive};

use crate::support::{Backend, brisk, ending, from_spans, reaches, until};

on_each_journal!(each_tick_has_one_run_among_workers_and_they_take_turns);

const REPORT: Flow<SystemTime, ()> = Flow::new("report");

pub(crate) fn past(name: &str, cron: &str, zone: &str) -> Schedule {
    Schedule::new(name, cron, zone).unwrap().since(SystemTime::UNIX_EPOCH)
}

async fn runs(durable: &Durable, at_least: usize) -> Vec<RunRow> {
    until(async || durable.list(&Query::new()).await.unwrap().len() >= at_least).await;
    durable.list(&Query::new()).await.unwrap()
}

fn keys(rows: Vec<RunRow>) -> Vec<String> {
    rows.into_iter().filter_map(|row| row.key).collect()
}

async fn each_tick_has_one_run_among_workers_and_they_take_turns(backend: Backend) {
    let journal = backend.journal().await;
    let durable = Durable::shared(journal.clone());
    let worker = |days: &str| {
        let schedule = past("daily", &format!("0 30 2 {days} 3 * 2024"), "Europe/Paris");
        brisk(&durable).schedule(schedule, REPORT, |tick| tick).flow(REPORT, |_| receive("go")).start()
    };
    let workers = [(); 3].map(|()| worker("29-31"));
    let rows = runs(&durable, 3).await;
    for (index, row) in rows.iter().enumerate() {
        let run = durable.handle::<()>(row.id);
        reaches(&run, Status::Waiting).await;
        assert_eq!(durable.list(&Query::new().status(Status::Queued)).await.unwrap().len(), 2 - index);
        run.signal("go", &()).await.unwrap();
        assert_eq!(ending(&run).await, Ending::Completed(()));
        Replay::of(&from_spans(&run).await).job(|_: SystemTime| REPORT.saga(receive("go"))).unwrap();
    }
    // On the 31st, clocks went from 2:00 to 3:00.
    let ticks = ["daily 2024-03-29T01:30:00Z", "daily 2024-03-30T01:30:00Z", "daily 2024-03-31T01:00:00Z"];
    assert_eq!(keys(runs(&durable, 3).await), ticks);
    futures_util::future::join_all(workers.map(|worker| worker.shutdown())).await;

    // Ticks stay done when their runs have expired, and under another expression.
    assert_eq!(journal.expire(Duration::ZERO, 9).await.unwrap(), 3);
    let later = past("daily", "0 30 2 29 3,4 * 2024", "Europe/Paris");
    let _worker = brisk(&durable).schedule(later, REPORT, |tick| tick).start();
    assert_eq!(keys(runs(&durable, 1).await), ["daily 2024-04-29T00:30:00Z"]);
}

/// The keys of the runs that a schedule starts while none ends. The clock is paused, so the sleep outlasts all the
/// ticks.
async fn started(schedule: Schedule) -> Vec<String> {
    started_in(&Durable::in_memory(), schedule).await
}

async fn started_in(durable: &Durable, schedule: Schedule) -> Vec<String> {
    let _worker =
        durable.worker().schedule(schedule, REPORT, |tick| tick).flow(REPORT, |_| receive::<()>("go")).start();
    tokio::time::sleep(Duration::from_secs(5)).await;
    let rows = durable.list(&Query::new()).await.unwrap();
    rows.into_iter().map(|row| format!("{} {}", &row.key.unwrap()[13..18], row.status)).collect()
}

#[tokio::test(start_paused = true)]
async fn the_rules_for_missed_ticks_and_for_overlap() {
    let hourly = || past("h", "0 0 1-3 1 1 * 2020", "UTC");
    assert_eq!(started(hourly()).await, ["01:00 waiting", "02:00 queued", "03:00 queued"]);
    assert_eq!(started(hourly().overlap(Overlap::Allow)).await, ["01:00 waiting", "02:00 waiting", "03:00 waiting"]);
    assert_eq!(started(hourly().overlap(Overlap::Skip)).await, ["03:00 waiting"]);
    let durable = Durable::in_memory();
    for hours in ["1", "1-3"] {
        let schedule = past("h", &format!("0 0 {hours} 1 1 * 2020"), "UTC").overlap(Overlap::Skip);
        assert_eq!(started_in(&durable, schedule).await, ["01:00 waiting"]);
    }
    assert_eq!(started(hourly().missed(Missed::Latest)).await, ["03:00 waiting"]);
    assert_eq!(started(Schedule::new("h", "0 0 1-3 1 1 * 2020", "UTC").unwrap()).await, [""; 0]);
    // That night 2:30 came twice.
    assert_eq!(started(past("h", "0 30 2,4 27 10 * 2024", "Europe/Paris")).await, ["00:30 waiting", "03:30 queued"]);
}

#[tokio::test]
async fn a_tick_to_come_is_waited_for() {
    let durable = Durable::in_memory();
    let report =
        |tick: SystemTime| async move { tower_replay::now().duration_since(tick).map(drop).map_err(Fault::of) };
    let _worker = brisk(&durable)
        .schedule(Schedule::new("s", "* * * * * *", "UTC").unwrap(), REPORT, |tick| tick)
        .flow(REPORT, report)
        .start();
    for row in &runs(&durable, 2).await[..2] {
        assert_eq!(ending(&durable.handle(row.id)).await, Ending::Completed(()));
    }
}

#[test]
fn a_bad_schedule_is_named() {
    for (name, cron, zone, cause) in [
        ("a", "61 * * * *", "UTC", "is no cron expression"),
        ("a", "0 0 30 2 *", "UTC", "matches no time"),
        ("a", "* * * * *", "Mars/Olympus", "is no time zone"),
        (&"a".repeat(500), "* * * * *", "UTC", "a schedule's name"),
    ] {
        let error = Schedule::new(name, cron, zone).unwrap_err();
        assert!(error.kind() == ErrorKind::Invalid && error.to_string().contains(cause), "{error}");
    }
}
