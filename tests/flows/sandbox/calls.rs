//! Files, programs and the network.

use std::io::{ErrorKind, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::{fs, thread};

use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{Connection, PgPool};
use tempfile::{NamedTempFile, tempdir};
use tower_replay::DivergenceKind::{Network, SideEffect};
use tower_replay::replay::unguarded;
use tower_replay::validate::{Mode, Validation};
use tower_replay::{Answers, Fault, Recorder, Replay};

use super::{assert_reported, empty};
use crate::support::{Log, RUNTIME, job, record_with, replay, step};

#[test]
fn a_write_is_refused_on_every_thread_of_the_replay_even_if_its_error_is_ignored() {
    let (run, folder) = (empty(), tempdir().unwrap());
    let file = folder.path().join("upload");
    for result in [
        replay(&run, job!([file] _ = fs::write(file, "x"))),
        replay(&run, job!([file] _ = tokio::fs::write(file, "x").await)),
        replay(&run, job!([file] tokio::spawn(async { fs::write(file, "x") });)),
        replay(&run, job!([file] thread::spawn(|| thread::spawn(|| fs::write(file, "x")));)),
    ] {
        assert_reported(result, SideEffect, &format!("`open({})` was refused", file.display()));
    }
    assert!(!file.exists());
}

#[test]
fn a_delete_is_refused_in_a_builder_in_a_resolver_and_as_the_replay_is_taken_down() {
    struct Tidy(std::path::PathBuf);
    impl Drop for Tidy {
        fn drop(&mut self) {
            _ = fs::remove_file(&self.0);
        }
    }
    let kept = NamedTempFile::new().unwrap();
    let file = kept.path().to_owned();

    let forgotten =
        job!([file] let tidy = Tidy(file); tokio::spawn(async { (std::future::pending::<()>().await, tidy) }););
    assert_reported(replay(&empty(), forgotten), SideEffect, "`unlink(");

    let path = file.clone();
    let answers = Answers::new().answer_with("a", move |_| Ok::<_, Fault>(u64::from(fs::remove_file(&path).is_ok())));
    assert_reported(answers.run(|| step("a", 0, Ok(1))), SideEffect, "`unlink(");

    let (recorder, app) = (Recorder::in_memory(), axum::Router::new().fallback(async || ()));
    let run = RUNTIME.block_on(async {
        let request = http::Request::new(String::new());
        drop(tower::ServiceExt::oneshot(app.clone().layer(recorder.layer()), request).await);
        recorder.runs().await.unwrap().remove(0)
    });
    let build = move || (Tidy(file.clone()), app.clone()).1;
    assert_reported(Replay::of(&run).service(build), SideEffect, "`unlink(");
    assert!(kept.path().exists());
}

#[test]
fn a_program_is_not_started() {
    let (run, folder) = (empty(), tempdir().unwrap());
    let file = folder.path().join("ran");
    let plain = job!([file] _ = Command::new("touch").arg(file).status());
    let of_tokio = job!([file] _ = tokio::process::Command::new("touch").arg(file).status().await);
    for result in [replay(&run, plain), replay(&run, of_tokio)] {
        assert_reported(result, SideEffect, "`posix_spawnp(touch)` was refused");
    }
    assert!(!file.exists());
}

#[test]
fn nothing_reaches_a_listener() {
    let (run, listener) = (empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = listener.local_addr().unwrap();
    for result in [
        replay(&run, job!(_ = TcpStream::connect(address))),
        replay(&run, job!(tokio::spawn(tokio::net::TcpStream::connect(address));)),
    ] {
        assert_reported(result, Network, &format!("`connect({address})` was refused"));
    }
    assert_reported(
        replay(&run, job!(_ = tokio::net::lookup_host("localhost:1").await)),
        Network,
        "`getaddrinfo(localhost)`",
    );
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn reading_printing_lazy_pools_and_sqlite_in_memory_are_allowed() {
    let (mut settings, listener) = (NamedTempFile::new().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    settings.write_all(b"on").unwrap();
    let (file, url) = (settings.path().to_owned(), format!("postgres://shop@{}/shop", listener.local_addr().unwrap()));
    let job = job! { [file, url]
        assert_eq!(tokio::fs::read_to_string(&file).await.unwrap(), "on");
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::io::stderr().write_all(b" ").unwrap();
        drop(PgPool::connect_lazy(&url).unwrap());
        futures_executor::block_on(async {
            let mut memory = SqliteConnection::connect("sqlite::memory:").await.unwrap();
            sqlx::query("CREATE TABLE books (id)").execute(&mut memory).await.unwrap();
        });
    };
    replay(&empty(), job).unwrap().unwrap();
}

#[test]
fn an_unwrapped_sqlite_file_is_not_made() {
    let folder = tempdir().unwrap();
    let options = SqliteConnectOptions::new().filename(folder.path().join("shop.db")).create_if_missing(true);
    let job = job!([options] _ = futures_executor::block_on(SqliteConnection::connect_with(&options)));
    assert_reported(replay(&empty(), job), SideEffect, "shop.db");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[test]
fn allow_writes_opens_one_folder_and_no_way_out_of_it() {
    let root = tempdir().unwrap();
    let logs = root.path().join("logs");
    let write = |name: &'static str| {
        let job = job! { [logs]
            fs::create_dir_all(logs.join("today")).unwrap();
            tempfile::tempdir_in(&logs).unwrap().close().unwrap();
            _ = fs::write(logs.join(name), "x");
        };
        Replay::of(&empty()).allow_writes(&logs).job(move |()| job())
    };
    write("today/shop.log").unwrap();
    assert_eq!(fs::read_to_string(logs.join("today/shop.log")).unwrap(), "x");

    std::os::unix::fs::symlink(root.path().join("elsewhere"), logs.join("link")).unwrap();
    for name in ["../elsewhere", "link", "../logs-2"] {
        assert_reported(write(name), SideEffect, name);
    }
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
}

#[test]
fn a_test_can_opt_out_wholly_or_for_one_call() {
    let (run, folder) = (empty(), tempdir().unwrap());
    let (first, second) = (folder.path().join("first"), folder.path().join("second"));
    let job = job!([first] _ = Command::new("touch").arg(first).status());
    Replay::of(&run).allow_side_effects().job(move |()| job()).unwrap();
    replay(&run, job!([second] unguarded(|| fs::write(second, "x")).unwrap())).unwrap().unwrap();
    assert!(first.exists() && second.exists());
}

#[test]
fn validation_keeps_the_real_clock_and_entropy() {
    let seen = Log::new();
    let job = job!([seen] _ = seen.push((rand::random::<u128>(), std::time::SystemTime::now())));
    let offline = job.clone();
    let validation = Validation::new(Mode::Quiet).job("job", move |()| offline());
    for _ in 0..2 {
        record_with(&Recorder::builder().validate(&validation).in_memory(), job.clone());
        assert!(RUNTIME.block_on(validation.reports()).is_empty());
    }
    let (mut draws, times): (Vec<_>, Vec<_>) = seen.entries().into_iter().unzip();
    draws.sort_unstable();
    draws.dedup();
    assert_eq!((draws.len(), validation.counts().replayed), (times.len(), 2));
    assert!(times.is_sorted(), "{times:?}");
}

#[test]
fn a_replay_neither_sets_nor_needs_a_panic_hook() {
    const ALONE: &str = "TOWER_REPLAY_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        // The hook belongs to the whole process, so this test gets one of its own.
        let mut alone = Command::new(std::env::current_exe().unwrap());
        let output = alone.arg("a_replay_neither_sets_nor_needs_a_panic_hook").env(ALONE, "1").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let hook: Box<dyn Fn(&std::panic::PanicHookInfo<'_>) + Send + Sync> =
        Box::new(move |_| _ = std::hint::black_box(address));
    let ours = (&raw const *hook).addr();
    std::panic::set_hook(hook);
    let result = replay(&empty(), job!(_ = tokio::spawn(tokio::net::TcpStream::connect(address)).await));
    assert_eq!((&raw const *std::panic::take_hook()).addr(), ours);
    assert_reported(result, Network, "`connect(");
}
