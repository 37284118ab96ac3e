//! Commands on threads of the user's, and in `Drop`.

use std::cell::RefCell;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use std::{fs, future, thread};

use tower_replay::DivergenceKind::{Extra, OutsideRun, SideEffect, Stuck};
use tower_replay::validate::{Mode, Validation};
use tower_replay::{Fault, Recorder, Replay, ReplayError, Run, command};

use super::{assert_reported, empty};
use crate::support::{Job, Log, RUNTIME, job, record_with, replay, step};

const REPORT: &str = "`stray` was made outside the run, and was not run";

const HOUR: Duration = Duration::from_secs(3600);

/// Replays with time to wait for threads, however busy the machine is.
fn patiently(run: &Run, job: impl Job<()>) -> Result<(), ReplayError> {
    Replay::of(run).patience(HOUR).job(move |()| job()).map(drop)
}

fn stray(ran: &Log<()>) {
    command("stray").run_sync_infallible(|| _ = ran.push(()));
}

struct StrayOnDrop(Log<()>);

impl Drop for StrayOnDrop {
    fn drop(&mut self) {
        stray(&self.0);
    }
}

#[test]
fn a_command_on_a_thread_never_runs_and_is_reported() {
    let (run, ran) = (empty(), Log::new());
    let joined = job!([ran] _ = thread::spawn(move || stray(&ran)).join());
    let forgotten = job!([ran] thread::spawn(move || thread::spawn(move || stray(&ran))););
    let on_a_runtime_of_its_own = job! { [ran]
        let work = async move { command("stray").run_infallible(|| async { ran.push(()) }).await };
        thread::spawn(|| tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(work));
    };
    for result in [replay(&run, joined.clone()), replay(&run, forgotten), replay(&run, on_a_runtime_of_its_own)] {
        assert_reported(result, OutsideRun, REPORT);
    }
    assert_reported(Replay::of(&run).allow_side_effects().job(move |()| joined()), OutsideRun, REPORT);
    assert_eq!(ran.entries().len(), 0);
}

#[test]
fn a_new_thread_that_sleeps_first_is_reported() {
    let (run, ran, folder) = (empty(), Log::new(), tempfile::tempdir().unwrap());
    let (file, nap) = (folder.path().join("late"), || (0..3).for_each(|_| thread::sleep(HOUR)));
    assert_reported(patiently(&run, job!([ran] thread::spawn(move || (nap(), stray(&ran)));)), OutsideRun, REPORT);
    let writes = job!([file] thread::spawn(move || (nap(), fs::write(file, "x"))););
    let blocking = job!([file] tokio::task::spawn_blocking(move || (nap(), fs::write(file, "x"))););
    assert_reported(patiently(&run, writes), SideEffect, "late");
    assert_reported(patiently(&run, blocking), SideEffect, "late");
    assert!(ran.entries().is_empty() && !file.exists());
}

#[test]
#[cfg(target_os = "linux")]
fn so_is_one_whose_wait_times_out() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("late");
    let debounce = job! { [file]
        thread::spawn(move || {
            let (_send, changes) = std::sync::mpsc::channel::<()>();
            _ = changes.recv_timeout(Duration::from_millis(500));
            fs::write(file, "x")
        });
    };
    assert_reported(patiently(&empty(), debounce), SideEffect, "late");
    assert!(!file.exists());
}

#[test]
fn a_thread_that_only_ticks_or_is_the_builders_does_not_fail_the_replay() {
    patiently(&empty(), job!(thread::spawn(|| loop { thread::sleep(HOUR) });)).unwrap();
    let (ran, routes) = (Log::new(), axum::Router::<()>::new);
    let recorder = Recorder::in_memory();
    let run = RUNTIME.block_on(async {
        let request = axum::http::Request::new(axum::body::Body::empty());
        drop(tower::ServiceExt::oneshot(routes().layer(recorder.layer()), request).await);
        recorder.runs().await.unwrap().remove(0)
    });
    let with_a_janitor = move || {
        let ran = ran.clone();
        thread::spawn(move || (thread::sleep(HOUR), stray(&ran)));
        routes()
    };
    Replay::of(&run).service(with_a_janitor).unwrap();
}

#[test]
fn a_command_in_a_drop_never_runs_and_is_reported() {
    thread_local!(static KEPT: RefCell<Option<StrayOnDrop>> = const { RefCell::new(None) });
    let (run, ran) = (empty(), Log::new());

    let in_a_forgotten_task = job! { [ran]
        let both = (StrayOnDrop(ran.clone()), StrayOnDrop(ran));
        tokio::spawn(async { (future::pending::<()>().await, both) });
    };
    let in_a_thread_local = job!([ran] _ = thread::spawn(|| KEPT.set(Some(StrayOnDrop(ran)))).join());
    let captured = Arc::new(StrayOnDrop(ran.clone()));
    let in_the_closure = Replay::of(&run).job(move |()| future::ready(Ok::<_, Fault>(_ = captured.clone())));
    assert_reported(in_the_closure, OutsideRun, REPORT);
    assert_reported(replay(&run, in_a_forgotten_task), OutsideRun, REPORT);
    assert_reported(replay(&run, in_a_thread_local), OutsideRun, REPORT);
    assert_reported(replay(&run, job!([ran] drop(StrayOnDrop(ran)))), Extra, "stray");
    assert_eq!(ran.entries().len(), 0);
}

#[test]
fn commands_in_the_drops_of_a_diverged_flow_do_not_hide_the_divergence() {
    let (run, ran) = (empty(), Log::new());
    let halted = job!([ran] let _held = StrayOnDrop(ran); command("first").run_sync_infallible(|| ()));
    let dropped = job!([ran] let _held = [StrayOnDrop(ran.clone()), StrayOnDrop(ran)]; step("first", 0, Ok(1)).await?;);
    assert_reported(replay(&run, halted), Extra, "first");
    assert_reported(replay(&run, dropped), Extra, "first");
    let stuck = job!([ran] let _held = StrayOnDrop(ran); future::pending::<()>().await);
    assert_reported(replay(&run, stuck), Stuck, "");
    assert_eq!(ran.entries().len(), 0);
}

#[test]
fn a_pool_that_a_replay_was_the_first_to_use_serves_other_tests_afterwards() {
    static POOL: OnceLock<rayon::ThreadPool> = OnceLock::new();
    let pool = || POOL.get_or_init(|| rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap());
    let job = job!(assert_eq!(pool().join(|| 1, || 2), (1, 2)));
    Replay::of(&empty()).patience(Duration::from_secs(600)).job(move |()| job()).unwrap();

    let (ran, folder, recorder) = (Log::new(), tempfile::tempdir().unwrap(), Recorder::in_memory());
    pool().broadcast(|_| {
        fs::write(folder.path().join("file"), "x").unwrap();
        stray(&ran);
        RUNTIME.block_on(recorder.run("job", (), |()| step("a", 0, Ok(1)))).unwrap();
    });
    assert_eq!((ran.entries().len(), RUNTIME.block_on(recorder.runs()).unwrap().len()), (2, 2));
}

#[test]
fn without_the_sandbox_tokio_is_still_watched() {
    fn assert_validation_reports(offline: impl Job<()> + Sync, text: &str) {
        let validation = Validation::new(Mode::Quiet).job("job", move |()| offline());
        record_with(&Recorder::builder().validate(&validation).in_memory(), job!());
        let reports = RUNTIME.block_on(validation.reports());
        assert!(reports[0].to_string().contains(text), "{reports:?}");
    }
    let (ran, listener) = (Log::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    assert_validation_reports(job!([ran] _ = tokio::task::spawn_blocking(move || stray(&ran)).await), REPORT);
    assert_validation_reports(job!(_ = tokio::net::TcpStream::connect(address).await), "has no I/O driver");
    assert_eq!(ran.entries().len(), 0);
}
