//! Plain async code interleaves on replay as it did live.

use std::future::pending;
use std::pin::pin;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::task::yield_now;
use tokio::{join, select, try_join};
use tower_replay::run::Outcome;
use tower_replay::{
    Fault, Recorder, Replay, command, now, parallel, random, scope, sleep, spawn, spawn_blocking, timeout,
};

use crate::support::{
    Log, RUNTIME, call, cases, events, job, ms, outline, outside_world, record, record_many, record_paused, replay,
    round_trip, step, wake_once,
};

/// Each flow is recorded many times with random latencies. A strict replay compares its result too.
macro_rules! replays_exactly {
    ($($name:ident { $($body:tt)* })*) => {$(
        #[test]
        fn $name() {
            let job = job!($($body)*);
            let runs = record_many(&Recorder::in_memory(), cases(60) as usize, job);
            let failed: Vec<_> = runs.iter().filter_map(|run| Some((replay(run, job).err()?, run))).collect();
            if let Some((error, run)) = failed.first() {
                panic!("{} of {} diverged, such as:\n{error}\n\n{}", failed.len(), runs.len(), events(run));
            }
        }
    )*};
}

async fn branch(log: &Log<(u64, u64)>, id: u64) {
    log.push((id, 0));
    for _ in 0..3 {
        let answer = call("read", id).await;
        log.push((id, answer));
    }
}

async fn fallible(id: u64) -> Result<u64, u64> {
    let answer = call("try", id).await;
    if answer.is_multiple_of(4) { Err(answer) } else { Ok(answer) }
}

async fn retry_by_hand(id: u64) -> Option<u64> {
    for attempt in 0..4 {
        if let Ok(answer) = fallible(id).await {
            return Some(answer);
        }
        tokio::time::sleep(ms(1 << attempt)).await;
    }
    None
}

async fn slow(millis: u64) {
    command("work").run_infallible(|| tokio::time::sleep(ms(millis + fastrand::u64(0..3)))).await;
}

fn same_call() -> impl Future<Output = u64> {
    call("same", 0)
}

replays_exactly! {
    join_with_shared_state {
        let log = Log::new();
        join!(branch(&log, 1), branch(&log, 2), branch(&log, 3), async { log.push((9, 9)) });
        log.entries()
    }
    join_with_a_tokio_mutex {
        let entries = tokio::sync::Mutex::new(Vec::new());
        let branch = async |id| for _ in 0..2 {
            call("a", id).await;
            let mut entries = entries.lock().await;
            entries.push((id, call("b", id).await));
        };
        join!(branch(1), branch(2), branch(3));
        entries.into_inner()
    }
    select_in_a_loop {
        let mut winners = Vec::new();
        for _ in 0..6 {
            winners.push(select! {
                answer = call("a", 0) => (0, answer),
                answer = call("b", 0) => (1, answer),
                answer = async { call("c", 0).await + call("d", 0).await } => (2, answer),
            });
        }
        winners
    }
    select_inside_a_join {
        let log = Log::new();
        let branch = async |id| for _ in 0..3 {
            let answer = select! { answer = call("a", id) => answer, answer = call("b", id) => answer };
            log.push((id, answer));
        };
        join!(branch(0), branch(1));
        log.entries()
    }
    select_between_scopes {
        let mut winners = Vec::new();
        for _ in 0..4 {
            winners.push(select! { answer = scope("x", call("a", 0)) => (0, answer), answer = scope("y", call("a", 0)) => (1, answer) });
        }
        winners
    }
    try_join_stops_at_the_same_failure {
        let branch = async |id| Ok::<_, u64>(fallible(id).await? + fallible(id).await?);
        (try_join!(branch(1), branch(2), branch(3)), call("after", 0).await)
    }
    buffer_unordered_completes_in_the_same_order {
        stream::iter(0..20).map(|id| call("a", id).map(move |answer| (id, answer))).buffer_unordered(4).collect::<Vec<_>>().await
    }
    buffer_unordered_stops_at_the_same_failure {
        stream::iter(0..20).map(fallible).buffer_unordered(4).try_collect::<Vec<_>>().await
    }
    buffered_stream_whose_consumer_makes_commands {
        stream::iter(0..8).map(|id| call("a", id)).buffered(3).then(|id| call("b", id)).collect::<Vec<_>>().await
    }
    identical_calls_side_by_side {
        let branch = async || (same_call().await, same_call().await);
        join!(branch(), branch())
    }
    identical_calls_in_a_select {
        select! { answer = call("same", 0) => (0, answer), answer = call("same", 0) => (1, answer) }
    }
    identical_calls_from_one_line_in_a_select {
        select! { answer = same_call() => (0, answer), answer = same_call() => (1, answer) }
    }
    select_against_something_ready {
        select! { answer = call("a", 0) => answer, () = async {} => 9999 }
    }
    select_against_a_spinning_future {
        select! { answer = call("a", 0) => answer, () = async { loop { yield_now().await } } => 9999 }
    }
    tokio_timeout_around_a_command {
        tokio::time::timeout(ms(1), call("a", 0)).await.ok()
    }
    tokio_timeout_around_a_sequence {
        let log = Log::new();
        (tokio::time::timeout(ms(2), branch(&log, 1)).await.is_ok(), log.entries(), call("after", 0).await)
    }
    tokio_timeout_around_a_join {
        let log = Log::new();
        let all = async { join!(branch(&log, 0), branch(&log, 1), branch(&log, 2)) };
        (tokio::time::timeout(ms(2), all).await.is_ok(), call("after", 0).await)
    }
    retry_loops_with_tokio_sleep {
        join!(retry_by_hand(0), retry_by_hand(1), retry_by_hand(2))
    }
    concurrent_timeouts {
        stream::iter(0..12).map(|id| timeout(ms(1), call("a", id)).map(Result::ok)).buffer_unordered(4).collect::<Vec<_>>().await
    }
    sleep_ordered_against_commands {
        let log = Log::new();
        join!(branch(&log, 1), async { sleep(ms(1)).await; log.push((7, 7)) });
        log.entries()
    }
    spawned_tasks {
        let task = || spawn(async { (same_call().await, same_call().await) });
        let (first, second) = (task(), task());
        (call("main", 0).await, first.await.unwrap(), second.await.unwrap())
    }
    select_between_spawned_tasks {
        let (first, second) = (spawn(call("a", 0)), spawn(call("b", 0)));
        select! { answer = first => (0, answer.unwrap()), answer = second => (1, answer.unwrap()) }
    }
    synchronous_steps_in_joined_branches_beside_a_task {
        let branch = async |id| (random::<u64>(), call("a", id).await, random::<u64>(), now());
        let task = spawn(join_all((0..4).map(|id| call("busy", id))));
        (join!(branch(0), branch(1), branch(2)), task.await.unwrap())
    }
    synchronous_steps_in_buffer_unordered {
        let draw = || random::<u64>();
        let branch = async |id| (id, draw(), call("a", id).await, draw());
        stream::iter(0..8).map(branch).buffer_unordered(3).collect::<Vec<_>>().await
    }
    futures_that_never_began_behind_two_that_woke_themselves {
        let endless = |id| command("endless").arg("id", &id).run(|| wake_once().then(|()| pending::<Result<(), Fault>>()));
        let fast = || command("fast").run_infallible(wake_once);
        select! { biased; () = fast() => {}, _ = parallel(0..3).run(endless) => {} }
        select! { biased; () = fast() => {}, _ = stream::iter(3..6).map(endless).buffer_unordered(3).count() => {} }
    }
    blocking_work_with_synchronous_steps {
        let work = spawn_blocking(|| (random::<u64>(), random::<u64>()));
        (call("a", 0).await, work.await.unwrap())
    }
}

fn causes(report: &str) -> Vec<&str> {
    report.lines().skip_while(|line| *line != "possible causes:").skip(1).take_while(|line| !line.is_empty()).collect()
}

/// Nothing records these races, so now and then no try matches. The report must then name the race, and no other.
macro_rules! replays_or_names_the_race {
    ($($name:ident: $hint:literal { $($body:tt)* })*) => {$(
        #[test]
        fn $name() {
            let job = job!($($body)*);
            let runs = record_many(&Recorder::in_memory(), cases(60) as usize, job);
            let reports: Vec<_> = runs.iter().filter_map(|run| Some(replay(run, job).err()?.to_string())).collect();
            let unexplained: Vec<_> = reports.iter().filter(|report| causes(report).len() != 1 || !causes(report)[0].contains($hint)).cloned().collect();
            assert!(unexplained.is_empty(), "{} of {}:\n{}", unexplained.len(), reports.len(), unexplained.join("\n\n"));
            assert!(reports.len() < runs.len() / 4, "{} of {} diverged", reports.len(), runs.len());
        }
    )*};
}

replays_or_names_the_race! {
    batches_from_one_producer: "`recv_many`" {
        let (send, mut receive) = tokio::sync::mpsc::channel(8);
        let produce = async move { for id in 0..10 { _ = send.send(call("read", id).await).await } };
        let consume = async {
            let mut batch = Vec::new();
            while receive.recv_many(&mut batch, 4).await > 0 {
                command("write").arg("batch", &std::mem::take(&mut batch)).run_infallible(outside_world).await;
            }
        };
        join!(produce, consume).1
    }
    batches_from_a_channel_in_a_join: "`recv_many`" {
        let (send, mut receive) = tokio::sync::mpsc::unbounded_channel();
        let produce = |id| {
            let send = send.clone();
            async move { for _ in 0..3 { _ = send.send(call("read", id).await) } }
        };
        let (first, second, third) = (produce(0), produce(1), produce(2));
        drop(send);
        let consume = async {
            let mut batch = Vec::new();
            while receive.recv_many(&mut batch, 4).await > 0 {
                command("write").arg("batch", &std::mem::take(&mut batch)).run_infallible(outside_world).await;
            }
        };
        join!(first, consume, second, third).1
    }
    chunks_of_whatever_is_ready: "`ready_chunks`" {
        let answers = stream::iter(0..12).map(|id| call("read", id)).buffer_unordered(4);
        answers.ready_chunks(4).collect::<Vec<_>>().await
    }
    heartbeats_beside_slow_work: "`interval`" {
        let (mut interval, mut work) = (tokio::time::interval(ms(3)), pin!(slow(10)));
        loop {
            select! { () = &mut work => break, _ = interval.tick() => { _ = call("heartbeat", 0).await; } }
        }
    }
    heartbeats_beside_a_sequence: "`interval`" {
        let log = Log::new();
        let (mut interval, mut work) = (tokio::time::interval(ms(2)), pin!(async { for _ in 0..3 { slow(3).await } }));
        loop {
            select! { () = &mut work => break, _ = interval.tick() => { _ = log.push(call("heartbeat", 0).await); } }
        }
        log.entries()
    }
}

#[test]
fn a_tick_that_a_stalled_thread_missed_is_named_though_every_try_ends_alike() {
    let ticking = job! {
        let (mut interval, mut work) = (tokio::time::interval(ms(3)), pin!(slow(500)));
        loop {
            select! { () = &mut work => break, _ = interval.tick() => { _ = call("heartbeat", 0).await; } }
        }
    };
    let report = replay(&record_paused(job!(slow(500).await)), ticking).unwrap_err().to_string();
    assert!(matches!(causes(&report)[..], [cause] if cause.contains("`interval`")), "{report}");
}

#[test]
fn a_new_command_after_a_sleep_is_not_blamed_on_a_race_elsewhere() {
    let job = |is_changed| {
        job! {
            _ = join!(step("left", 0, Ok(0)), step("right", 0, Ok(0)));
            tokio::time::sleep(ms(20)).await;
            step(if is_changed { "delete" } else { "archive" }, 0, Ok(0)).await?
        }
    };
    let report = replay(&record_paused(job(false)), job(true)).unwrap_err().to_string();
    assert!(report.contains("asks for `delete`") && causes(&report).is_empty(), "{report}");
}

#[test]
fn a_changed_constant_is_not_blamed_on_a_race() {
    let job = |id| {
        job! {
            let (mut interval, mut work) = (tokio::time::interval(ms(20)), pin!(slow(110)));
            loop {
                select! { () = &mut work => break, _ = interval.tick() => { _ = step("heartbeat", id, Ok(0)).await; } }
            }
        }
    };
    let report = replay(&record_paused(job(0)), job(1)).unwrap_err().to_string();
    assert!(report.contains("has other arguments") && causes(&report).is_empty(), "{report}");
}

#[test]
fn futures_that_never_began_because_others_were_ready_first() {
    let takes =
        |name, millis| command(name).arg("millis", &millis).run_infallible(move || tokio::time::sleep(ms(millis)));
    let job = job! {
        let reads = stream::iter([5, 1, 2, 3, 4]).map(|millis| takes("read", millis)).buffer_unordered(3);
        reads.take(3).for_each(|()| takes("write", 10)).await
    };
    let run = record_paused(job);
    assert_eq!(run.steps.iter().filter(|step| step.name == "read").count(), 3);
    replay(&run, job).unwrap().unwrap();
}

#[test]
fn a_first_tick_that_lost_on_a_busy_thread() {
    // Live, the tick was not up at the first poll, and the work was done by the second.
    let run = record_paused(job!(slow(10).map(|()| 0).await));
    let ticking = job! {
        let (mut interval, mut work, mut ticks) = (tokio::time::interval(ms(3)), pin!(slow(10)), 0);
        loop {
            select! { () = &mut work => break ticks, _ = interval.tick() => ticks += 1 }
        }
    };
    assert_eq!(replay(&run, ticking).unwrap(), Ok(0));
}

#[test]
fn ticks_that_make_no_command_are_counted_as_they_were_live() {
    for (period, work) in [(3, 10), (3, 14), (7, 50), (40, 300)] {
        let job = job! {
            let mut work = pin!(command("work").run_infallible(|| tokio::time::sleep(ms(work))));
            let (mut interval, mut ticks) = (tokio::time::interval(ms(period)), 0);
            loop {
                select! { () = &mut work => break ticks, _ = interval.tick() => ticks += 1 }
            }
        };
        assert_eq!(replay(&record_paused(job), job).unwrap(), Ok(work / period + 1));
    }
}

#[test]
fn a_task_that_outlives_the_flow_is_part_of_the_run() {
    let job = job!(drop(spawn(async { (sleep(ms(5)).await, step("late", 1, Ok(1)).await) })));
    let (run, _) = round_trip(job);
    assert_eq!(outline(&run), ["0 spawn", "0/0 sleep", "0/1 late"]);
    assert!(replay(&run, job!(drop(spawn(sleep(ms(5)))))).is_err());
}

#[test]
fn a_task_that_panics_or_is_aborted_gives_the_same_error_on_replay() {
    let (_, errors) = round_trip(job! {
        let panicking = spawn(async { std::panic::resume_unwind(Box::new("no stock")) });
        let (started, has_started) = tokio::sync::oneshot::channel();
        let endless = spawn(async { join!(sleep(ms(60_000)), async { started.send(()) }).0 });
        has_started.await.unwrap();
        endless.abort();
        [panicking.await, endless.await].map(|result| result.unwrap_err().to_string())
    });
    assert_eq!(errors.unwrap(), ["the task panicked: no stock", "the task was aborted"]);
}

#[test]
fn a_task_is_aborted_on_a_wake_that_is_no_step() {
    let job = job! {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let endless = spawn(async { join!(sleep(ms(60_000)), async { started.send(()) }).0 });
        has_started.await.unwrap();
        let late = spawn(sleep(ms(5)));
        endless.abort();
        (late.await.is_ok(), endless.await.is_ok())
    };
    assert_eq!(replay(&record_paused(job), job).unwrap(), Ok((true, false)));
}

#[test]
fn the_drops_of_one_poll_may_come_in_another_order() {
    let runs = Log::new();
    let (run, _) = round_trip(job! { [runs]
        let endless = || tower_replay::command("endless").run(std::future::pending::<Result<(), tower_replay::Fault>>);
        let mut both = vec![endless().map(drop).boxed(), tower_replay::saga("trip").run(endless()).map(drop).boxed()];
        assert!(join_all(&mut both).now_or_never().is_none());
        if runs.push(()) > 1 {
            both.reverse();
        }
    });
    assert!(outline(&run).contains(&"1u undo".to_owned()), "{run}");
}

#[test]
fn a_job_that_its_caller_dropped_stops_at_the_same_place() {
    let reached = Log::new();
    let job = job! { [reached]
        reached.push(step("first", 0, Ok(1)).await?);
        tower_replay::command("endless").run_infallible(std::future::pending::<()>).await;
        reached.push(2)
    };
    let recorder = Recorder::in_memory();
    let run = RUNTIME.block_on(async {
        let mut running = Box::pin(recorder.run("job", (), |()| job()));
        while reached.entries().is_empty() {
            assert!(futures_util::poll!(&mut running).is_pending());
        }
        drop(running);
        recorder.runs().await.unwrap().remove(0)
    });
    assert_eq!(run.outcome, Outcome::Cancelled);
    assert_eq!(Replay::of(&run).job(move |()| job()).unwrap().outcome(), Outcome::Cancelled);
    assert_eq!(reached.entries(), [1, 1]);
}

#[test]
fn identical_commands_whose_lines_have_moved_onto_each_other_still_replay() {
    let job = job! {
        let first = step("same", 0, Ok(1)).await?;
        let other = step("same", 0, Ok(2)).await?;
        (first, other)
    };
    let mut run = record(job);
    run.steps.iter_mut().for_each(|step| step.site.line -= 1);
    assert_eq!(replay(&run, job).unwrap(), Ok((1, 2)));
}
