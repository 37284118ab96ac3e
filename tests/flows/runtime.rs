//! What a replay's runtime does with code that never ends, or that leaves the run.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::task::yield_now;
use tower::ServiceExt;
use tower_replay::{Answers, DivergenceKind, Replay, Run, command, now};

use crate::support::{Job, Log, RUNTIME, job, kind_of, ms, record, replay, round_trip, step};

fn recording() -> Run {
    record(job!(step("a", 0, Ok(1)).await?))
}

#[tokio::test]
async fn a_replay_works_inside_an_async_test() {
    let run = tokio::task::spawn_blocking(recording).await.unwrap();
    assert_eq!(replay(&run, job!(step("a", 0, Ok(1)).await?)).unwrap(), Ok(1));
}

#[test]
fn a_flow_that_spins_ticks_or_waits_for_ever_is_stuck() {
    #[track_caller]
    fn assert_stuck(job: impl Job<()>) {
        let (strict, lenient) = (job.clone(), job);
        assert_eq!(kind_of(Replay::of(&recording()).patience(ms(300)).job(move |()| strict())), DivergenceKind::Stuck);
        assert_eq!(
            kind_of(Replay::of(&recording()).after_change().patience(ms(300)).job(move |()| lenient())),
            DivergenceKind::Stuck
        );
    }
    assert_stuck(job!(loop {
        yield_now().await
    }));
    assert_stuck(job!(loop {
        tokio::time::sleep(ms(1)).await
    }));
    assert_stuck(job! { step("a", 0, Ok(1)).await?; std::future::pending::<()>().await });
    assert_stuck(job!(
        tokio::spawn(async {
            loop {
                yield_now().await
            }
        })
        .await
        .unwrap()
    ));
}

#[test]
fn a_flow_that_never_gives_its_thread_back_is_stuck() {
    let (run, over) = (recording(), Arc::new(AtomicBool::new(false)));
    let job = job!([over] while !over.load(SeqCst) { std::thread::sleep(ms(10)) });
    assert_eq!(kind_of(Replay::of(&run).patience(ms(100)).job(move |()| job())), DivergenceKind::Stuck);
    over.store(true, SeqCst);
}

#[test]
fn honest_work_that_is_no_command_replays() {
    let (_, output) = round_trip(job! {
        for _ in 0..20_000 {
            yield_now().await;
        }
        let blocking = tokio::task::spawn_blocking(|| std::thread::sleep(ms(20))).await.is_ok();
        let spawned = tokio::spawn(tokio::time::sleep(ms(2))).await.is_ok();
        (blocking, spawned, step("a", 0, Ok(1)).await?)
    });
    assert_eq!(output, Ok((true, true, 1)));
}

#[test]
fn work_on_a_thread_of_the_users_is_waited_for() {
    let job = job! {
        let (send, sum) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || {
            std::thread::sleep(ms(30));
            send.send(42)
        });
        let sum = sum.await.unwrap();
        tokio::time::sleep(ms(1)).await;
        step("a", sum, Ok(1)).await?
    };
    assert_eq!(
        Replay::of(&record(job)).patience(Duration::from_secs(600)).job(move |()| job()).unwrap().into_output(),
        Ok(1)
    );
}

#[test]
fn a_command_in_a_plain_tokio_task_never_runs_and_fails_the_replay() {
    let (run, ran) = (recording(), Log::new());
    let stray = |ran: Log<()>| async move { command("stray").run_infallible(|| async { ran.push(()) }).await };
    let awaited = job!([ran] _ = tokio::spawn(stray(ran)).await; step("a", 0, Ok(1)).await?);
    let forgotten = job!([ran] let one = step("a", 0, Ok(1)).await?; tokio::spawn(stray(ran)); one);
    let blocking = job! { [ran]
        _ = tokio::task::spawn_blocking(move || command("stray").run_sync_infallible(|| ran.push(()))).await;
        step("a", 0, Ok(1)).await?
    };
    for error in
        [replay(&run, awaited), replay(&run, forgotten.clone()), replay(&run, blocking)].map(Result::unwrap_err)
    {
        assert_eq!(error.divergence().unwrap().kind(), DivergenceKind::OutsideRun);
        assert!(error.to_string().contains("tower_replay::spawn"), "{error}");
    }
    Replay::of(&run).allow_outside("stray").job(move |()| forgotten()).unwrap();
    assert_eq!(ran.entries().len(), 0);
}

#[test]
fn a_plain_tokio_task_that_sleeps_before_its_command_fails_the_replay() {
    for pause in [ms(1), Duration::from_secs(90), Duration::from_secs(30 * 24 * 3600)] {
        let job = job! {
            tokio::spawn(async move {
                for _ in 0..3 {
                    tokio::time::sleep(pause).await;
                }
                step("delete_everything", 0, Ok(0)).await
            });
            step("a", 0, Ok(1)).await?
        };
        assert_eq!(kind_of(replay(&recording(), job)), DivergenceKind::OutsideRun, "{pause:?}");
    }
}

#[test]
fn what_the_builders_own_loop_does_after_the_run_is_no_divergence() {
    let routes = || axum::Router::new().route("/", axum::routing::get(async || step("a", 0, Ok(1)).await.map(drop)));
    let recorder = tower_replay::Recorder::in_memory();
    let run = RUNTIME.block_on(async {
        let response = routes().layer(recorder.layer()).oneshot(http::Request::new(String::new())).await;
        response.unwrap().into_body().collect().await.unwrap();
        recorder.runs().await.unwrap().remove(0)
    });
    let build = move || {
        tokio::spawn(tokio::time::sleep(Duration::from_secs(3600)).then(|()| step("clean_up", 0, Ok(0))));
        routes()
    };
    assert_eq!(Replay::of(&run).service(build).unwrap().status(), 200);
}

#[test]
fn a_background_task_may_sleep_and_read_the_clock() {
    let job = job! {
        tokio::spawn(async { loop { now(); tower_replay::sleep(Duration::from_secs(1)).await; } });
        step("a", 0, Ok(1)).await?
    };
    assert_eq!(replay(&recording(), job).unwrap(), Ok(1));
}

#[test]
fn network_use_in_a_plain_tokio_task_fails_the_replay() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let job = job!(_ = tokio::spawn(tokio::net::TcpStream::connect(address)).await; step("a", 0, Ok(1)).await?);
    assert_eq!(kind_of(replay(&recording(), job)), DivergenceKind::Network);
}

#[test]
fn flow_code_cannot_catch_a_divergence() {
    let run = recording();
    let catches_panics = job! {
        _ = std::panic::catch_unwind(|| command("extra").run_sync_infallible(|| ()));
        step("a", 0, Ok(1)).await?
    };
    let ignores_errors =
        job!(AssertUnwindSafe(step("a", 9, Ok(1))).catch_unwind().await.map_or(1, |result| result.unwrap_or(1)));
    let times_out = job!(_ = tokio::time::timeout(ms(5), step("extra", 0, Ok(0))).await; step("a", 0, Ok(1)).await?);
    assert_eq!(kind_of(replay(&run, catches_panics)), DivergenceKind::Extra);
    assert_eq!(kind_of(replay(&run, ignores_errors)), DivergenceKind::Arguments);
    assert_eq!(kind_of(replay(&run, times_out)), DivergenceKind::Extra);
}

#[test]
fn a_synchronous_command_that_has_moved_is_a_divergence() {
    let verify = || command("verify").run_sync_infallible(|| true);
    let run = record(job!((step("a", 0, Ok(1)).await?, verify()).0));
    assert_eq!(kind_of(replay(&run, job!((verify(), step("a", 0, Ok(1)).await?).1))), DivergenceKind::Order);
}

#[test]
fn a_plain_divergence_is_reported_after_two_tries_at_most() {
    let tries = Log::new();
    assert!(replay(&recording(), job!([tries] step("b", tries.push(()) as u64, Ok(1)).await?)).is_err());
    assert!((1..=2).contains(&tries.entries().len()));
}

#[test]
fn running_commands_for_real_is_refused_under_a_replay() {
    let ran = Log::new();
    let job = job!([ran] Answers::new().or_live(|| command("real").run_infallible(|| async { ran.push(()) })).await);
    assert!(replay(&recording(), job).unwrap_err().to_string().contains("cannot be used under a replay"));
    assert_eq!(ran.entries().len(), 0);
}
