use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tower_replay::{Limits, Recorder, Runs};

use crate::support::{builder, fail, read, replay_all, rerun, rerun_argument, succeed};

fn scratch() -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("runs.jsonl");
    (folder, path)
}

fn count(path: impl AsRef<Path>) -> usize {
    Runs::load(path).unwrap().all().unwrap().len()
}

fn names(folder: &TempDir) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

async fn append(recorder: &Recorder, runs: usize) {
    for _ in 0..runs {
        succeed(recorder, 1000).await;
        recorder.flush().await.unwrap();
    }
}

#[tokio::test]
async fn a_file_is_for_its_owner_only_and_is_appended_to() {
    let (_folder, path) = scratch();
    for _ in 0..2 {
        fail(&builder(&[]).service_name("shop").to_file(&path).unwrap(), 10).await;
    }
    let runs = Runs::load(&path).unwrap().all().unwrap();
    assert_eq!((runs.len(), runs[0].service.as_deref()), (2, Some("shop")));
    replay_all(&runs);
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&fs::metadata(&path).unwrap()) & 0o777, 0o600);
}

#[test]
fn a_file_that_cannot_be_made_is_an_error_that_names_it() {
    let (folder, _) = scratch();
    let error = builder(&[]).to_file(folder.path().join("missing/runs.jsonl")).unwrap_err().to_string();
    assert!(error.contains("missing/runs.jsonl"), "{error}");
}

#[test]
fn a_disabled_recorder_makes_no_file() {
    let (_folder, path) = scratch();
    builder(&[("OTEL_SDK_DISABLED", "true")]).to_file(&path).unwrap();
    assert!(!path.exists());
}

#[tokio::test]
async fn rotation_keeps_every_run_and_each_file_within_its_size() {
    let (folder, path) = scratch();
    append(&builder(&[]).rotate_at(10_000).to_file(&path).unwrap(), 12).await;
    let files: Vec<_> = names(&folder).iter().map(|name| folder.path().join(name)).collect();
    assert!(files.len() > 2 && files[0].ends_with("runs.1.jsonl"), "{files:?}");
    assert!(files.iter().all(|file| fs::metadata(file).unwrap().len() <= 10_000));
    assert_eq!(files.iter().map(count).sum::<usize>(), 12);
}

#[tokio::test]
async fn a_run_of_many_batches_stays_in_one_file() {
    let (folder, path) = scratch();
    let recorder = builder(&[]).limits(Limits::new().total_bytes(1 << 20)).rotate_at(50_000).to_file(&path).unwrap();
    append(&recorder, 1).await;
    recorder.run("read", (10, 20_000, false), read).await.unwrap();
    append(&recorder, 1).await;
    assert_eq!(names(&folder).iter().map(|name| count(folder.path().join(name))).sum::<usize>(), 3);
}

#[tokio::test]
async fn only_the_oldest_rotated_files_are_deleted_and_only_when_asked() {
    let (folder, path) = scratch();
    for bystander in ["other.1.jsonl", "runs.01.jsonl", "runs.1.jsonl.gz"] {
        fs::write(folder.path().join(bystander), "mine").unwrap();
    }
    append(&builder(&[]).rotate_at(1).keep_rotated(2).to_file(&path).unwrap(), 5).await;
    let left = ["other.1.jsonl", "runs.01.jsonl", "runs.1.jsonl.gz", "runs.3.jsonl", "runs.4.jsonl", "runs.jsonl"];
    assert_eq!(names(&folder), left);
}

#[tokio::test]
async fn a_line_torn_by_a_crash_spoils_no_other() {
    let (_folder, path) = scratch();
    append(&builder(&[]).to_file(&path).unwrap(), 2).await;
    let text = fs::read(&path).unwrap();
    fs::write(&path, &text[..text.len() - 500]).unwrap();
    append(&builder(&[]).to_file(&path).unwrap(), 1).await;
    assert_eq!(Runs::load(&path).unwrap().len(), 2);
}

#[cfg(unix)]
#[tokio::test]
async fn two_processes_share_a_file_and_its_rotation() {
    if let Some(path) = rerun_argument() {
        return append(&builder(&[]).rotate_at(20_000).to_file(path).unwrap(), 200).await;
    }
    let (folder, path) = scratch();
    for mut child in [(); 2].map(|()| rerun("", &path).spawn().unwrap()) {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(names(&folder).iter().map(|name| count(folder.path().join(name))).sum::<usize>(), 400);
}

/// A limit on the size of files makes a write stop halfway, as a full disk does.
#[cfg(unix)]
#[tokio::test]
async fn a_write_that_runs_out_of_space_is_taken_back() {
    if let Some(path) = rerun_argument() {
        let recorder = builder(&[]).to_file(path).unwrap();
        append(&recorder, 1).await;
        fail(&recorder, 200_000).await;
        let error = recorder.flush().await.unwrap_err();
        assert!(error.dropped().undelivered == 1 && error.to_string().contains("runs.jsonl"), "{error}");
        return append(&recorder, 1).await;
    }
    let (_folder, path) = scratch();
    assert!(rerun("trap '' XFSZ; ulimit -f 100", &path).status().unwrap().success());
    assert_eq!((count(&path), fs::read_to_string(&path).unwrap().lines().count()), (2, 2));
}
