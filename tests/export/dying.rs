//! A process that is stopped or dies. Each test runs again in a process of its own.

use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use axum::Router;
use axum::body::Body;
use futures_util::FutureExt;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tower_replay::run::{Answer, Outcome, Output};
use tower_replay::{Fault, Runs, command, scope, shutdown_signal};

use crate::support::{builder, rerun, rerun_argument, succeed, until, whole};

#[tokio::test]
async fn sigterm_and_ctrl_c_leave_time_to_export() {
    if let Some(file) = rerun_argument() {
        let (recorder, stop) = (builder(&[]).to_file(file).unwrap(), shutdown_signal());
        succeed(&recorder, 10).await;
        Command::new("sh").args(["-c", "kill -s $SIGNAL $PPID"]).status().unwrap();
        stop.await;
        return recorder.shutdown().await.unwrap();
    }
    for signal in ["TERM", "INT"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(rerun("", file.path()).env("SIGNAL", signal).status().unwrap().success());
        assert_eq!(Runs::load(file.path()).unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_panic_that_aborts_is_exported_with_the_queue_and_the_runs_in_flight() {
    let flow = |()| scope("pay", command("charge").run(async || -> Result<(), Fault> { panic!("a bug") }));
    if let Some(file) = rerun_argument() {
        // Tests cannot be built to abort. This does the same: the hooks run, and nothing unwinds.
        std::panic::set_hook(Box::new(|_| std::process::abort()));
        let recorder = builder(&[]).fatal_panics(true).to_file(file).unwrap();
        let mut waiting = Box::pin(recorder.run("waiting", (), |()| std::future::pending::<Result<(), Fault>>()));
        assert!(waiting.as_mut().now_or_never().is_none());
        for _ in 0..3 {
            succeed(&recorder, 10).await;
        }
        return recorder.run("buggy", (), flow).await.unwrap();
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    assert_eq!(rerun("ulimit -c 0", file.path()).status().unwrap().signal(), Some(6));
    let runs = Runs::load(file.path()).unwrap().all().unwrap();
    assert_eq!((runs.len(), whole(&runs, "read"), whole(&runs, "buggy")), (5, 3, 1));
    let run = runs.iter().find(|run| run.outcome == Outcome::Panic).unwrap();
    assert_eq!(run.output, Output::Panic("a bug".to_owned()));
    assert!(run.steps.iter().all(|step| step.answer == Answer::Panic("a bug".to_owned())));
    assert_eq!(tower_replay::Replay::of(run).job(flow).unwrap().outcome(), Outcome::Panic);
}

#[tokio::test]
async fn a_server_stops_and_exports_though_a_stream_is_open() {
    if let Some(file) = rerun_argument() {
        let recorder = builder(&[]).to_file(file).unwrap();
        let events = async || Body::from_stream(futures_util::stream::pending::<Result<String, Fault>>());
        let app = Router::new().fallback(events).layer(recorder.layer());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        client.write_all(b"GET / HTTP/1.1\r\nhost: shop\r\n\r\n").await.unwrap();
        let served = recorder.serve(|stop| {
            let stop = stop.map(|()| match std::env::var_os("TWICE") {
                Some(_) => terminate(),
                // The clock then jumps to the end of the server's time.
                None => tokio::time::pause(),
            });
            axum::serve(listener, app).with_graceful_shutdown(stop)
        });
        return tokio::join!(served, until(|| recorder.stats().in_flight == 1).map(|()| terminate())).0.unwrap();
    }
    for setup in ["", "export TWICE=1"] {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert!(rerun(setup, file.path()).status().unwrap().success());
        let runs = Runs::load(file.path()).unwrap().all().unwrap();
        assert_eq!(runs[0].omitted[0].reason, "the recorder was shut down");
    }
}

fn terminate() {
    Command::new("sh").args(["-c", "kill -s TERM $PPID"]).status().unwrap();
}
