//! A flow here takes a number: 0 is the code that was recorded, and any other is a bug.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::Serialize;
pub(crate) use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
pub(crate) use tower_replay::{DivergenceKind, Fault, Recorder, Replay, ReplayError, Run, command};
use uuid::Uuid;

pub(crate) type Ending = Result<Json, Fault>;

pub(crate) trait Flow: Fn(u8) -> Self::Future + Clone + Send + 'static {
    type Future: Future<Output = Ending> + 'static;
}

impl<F: Fn(u8) -> Fut + Clone + Send + 'static, Fut: Future<Output = Ending> + 'static> Flow for F {
    type Future = Fut;
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(future)
}

pub(crate) fn record_with(recorder: &Recorder, flow: impl Flow) -> Run {
    block_on(async {
        _ = recorder.run("job", (), |()| flow(0)).await;
        recorder.shutdown().await.unwrap();
        recorder.runs().await.unwrap().remove(0)
    })
}

pub(crate) fn record(flow: impl Flow) -> Run {
    record_with(&Recorder::in_memory(), flow)
}

pub(crate) fn play(replay: Replay, flow: impl Flow, bug: u8) -> Result<(), ReplayError> {
    replay.job(move |()| flow(bug)).map(drop)
}

#[track_caller]
pub(crate) fn kind(result: Result<(), ReplayError>) -> DivergenceKind {
    result.unwrap_err().divergence().unwrap().kind()
}

#[track_caller]
pub(crate) fn report(result: Result<(), ReplayError>) -> String {
    result.unwrap_err().to_string()
}

/// The recorded code passes with no pin, and none of its bugs does.
#[track_caller]
pub(crate) fn assert_free(flow: impl Flow, bugs: u8) {
    let run = record(flow.clone());
    play(Replay::of(&run), flow.clone(), 0).unwrap();
    for bug in 1..=bugs {
        assert!(play(Replay::of(&run), flow.clone(), bug).is_err(), "bug {bug} passes");
    }
}

/// In the process that pins, the bug that it was asked to run.
pub(crate) fn bug() -> u8 {
    std::env::var("BUG").map_or(0, |bug| bug.parse().unwrap())
}

/// A folder of recordings, which another process of the same test can pin.
pub(crate) struct Folder(TempDir);

const FOLDER: &str = "FOLDER_TO_PIN";

impl Folder {
    /// In the process that pins, this calls `pin` with the folder instead, and gives `None`.
    pub(crate) fn or_pin(pin: impl FnOnce(&Path) -> Result<(), ReplayError>) -> Option<Self> {
        match std::env::var_os(FOLDER) {
            Some(folder) => pin(Path::new(&folder)).map(|()| None).unwrap(),
            None => Some(Self::new()),
        }
    }

    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Saves `run` as `run.json`, and loads it again.
    pub(crate) fn keep(&self, run: &Run) -> Run {
        run.save(self.path("run.json")).unwrap();
        Run::load(self.path("run.json")).unwrap()
    }

    pub(crate) fn try_pin(&self, variables: &[(&str, &str)]) -> Output {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--exact", "--include-ignored", std::thread::current().name().unwrap()]);
        test.env(FOLDER, self.0.path()).env("TOWER_REPLAY", "pin").env_remove("CI").envs(variables.iter().copied());
        test.output().unwrap()
    }

    /// Has the other process accept this bug. Gives what it printed: the changes if it passed, or else the report.
    pub(crate) fn accept(&self, bug: u8) -> Result<String, String> {
        let output = self.try_pin(&[("TOWER_REPLAY", "accept"), ("BUG", &bug.to_string())]);
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        if output.status.success() { Ok(err) } else { Err(out) }
    }

    /// Gives what the pinning printed.
    #[track_caller]
    pub(crate) fn pin(&self) -> String {
        let output = self.try_pin(&[]);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        String::from_utf8(output.stderr).unwrap()
    }
}

/// The recorded code is unchecked until another process has pinned it. No bug passes, before that or after.
#[track_caller]
pub(crate) fn assert_pinned_by(
    record: impl FnOnce() -> Run,
    play: impl Fn(&Run, u8) -> Result<(), ReplayError>,
    bugs: u8,
) {
    let Some(folder) = Folder::or_pin(|folder| play(&Run::load(folder)?, 0)) else { return };
    let run = folder.keep(&record());
    let unpinned = play(&run, 0).unwrap_err();
    assert_eq!(unpinned.divergence().unwrap().kind(), DivergenceKind::Unchecked, "{unpinned}");
    assert!((1..=bugs).all(|bug| play(&run, bug).is_err()));
    folder.pin();
    play(&run, 0).unwrap();
    for bug in 1..=bugs {
        assert!(play(&run, bug).is_err(), "bug {bug} passes");
    }
}

#[track_caller]
pub(crate) fn assert_pinned(flow: impl Flow, bugs: u8) {
    assert_pinned_by(|| record(flow.clone()), |run, bug| play(Replay::of(run), flow.clone(), bug), bugs);
}

pub(crate) async fn load(output: Json) -> Json {
    command("load").run_infallible(|| async { output }).await
}

pub(crate) async fn store(name: &'static str, value: impl Serialize) -> Ending {
    command("store").arg(name, &value).run_infallible(|| async {}).await;
    Ok(Json::Null)
}

/// A command that gives its argument back.
pub(crate) async fn insert(name: &'static str, value: impl Serialize) -> Json {
    command("insert").arg(name, &value).run_infallible(|| async { json!(value) }).await
}

pub(crate) async fn wait(milliseconds: u64) {
    command("wait").run_infallible(|| tokio::time::sleep(Duration::from_millis(milliseconds))).await
}

/// A setting that the live service and the test have different values for.
pub(crate) fn setting(live: &'static str, test: &'static str) -> &'static str {
    if std::thread::current().name() == Some("replay") { test } else { live }
}

pub(crate) fn text(value: &Json) -> &str {
    value.as_str().unwrap()
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(crate) fn sha(text: &str) -> String {
    hex(&Sha256::digest(text))
}

pub(crate) fn base64(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub(crate) fn new_id() -> Uuid {
    uuid::Builder::from_random_bytes(rand::random()).into_uuid()
}

pub(crate) fn new_token() -> String {
    base64(rand::random::<[u8; 24]>())
}
