//! The file of pins beside a recording: JSON, with one entry for each run that the recording's file holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, process};

use serde::{Deserialize, Serialize};

use super::orphans::orphans;
use crate::import::PINS_EXTENSION;
use crate::run::RunId;

/// What was pinned for one run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Pinned {
    /// What the replay gave at each place that the recording cannot check.
    pub(super) pins: BTreeMap<String, String>,
    /// The places that had a time or a fresh UUID. No other may have one from now on.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) free: BTreeSet<String>,
    /// Which dummies each place had. They go by their numbers, since a test may declare a real key as one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) dummies: BTreeMap<String, Vec<usize>>,
}

pub(super) fn beside(recording: &Path) -> PathBuf {
    recording.with_extension(PINS_EXTENSION)
}

fn read(path: &Path) -> io::Result<BTreeMap<RunId, Pinned>> {
    let runs: BTreeMap<String, Pinned> = match fs::read_to_string(path) {
        Ok(text) if text.lines().any(|line| line.starts_with("<<<<<<<")) => {
            return Err(io::Error::other("the file has a merge conflict"));
        }
        Ok(text) if text.trim().is_empty() => return Err(io::Error::other("the file is empty")),
        Ok(text) => serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            io::Error::other(format!("it is not {}: {error}", if error.is_data() { "a file of pins" } else { "JSON" }))
        })?,
        Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
        Err(error) => return Err(error),
    };
    let id = |run: &str| run.parse().map_err(|_| io::Error::other(format!("{run:?} is no run's id")));
    runs.into_iter().map(|(run, pinned)| Ok((id(&run)?, pinned))).collect()
}

/// What the file has for one run.
#[derive(Default)]
pub(super) struct Found {
    pub(super) pinned: Option<Pinned>,
    /// If it has no pins for that run: the runs that it has pins for, and that are no longer recorded beside it.
    pub(super) orphans: Vec<RunId>,
}

pub(super) fn load(path: &Path, run: RunId) -> io::Result<Found> {
    let mut runs = read(path)?;
    Ok(match runs.remove(&run) {
        Some(pinned) => Found { pinned: Some(pinned), orphans: Vec::new() },
        None => Found { pinned: None, orphans: orphans(path, run, runs.into_keys()) },
    })
}

/// Replaces one run's entry, and removes those of runs that are gone. Tests in other threads and processes may be
/// reading the file, or saving other runs.
pub(super) fn save(recording: &Path, run: RunId, pinned: Pinned) -> io::Result<()> {
    let turn = fs::File::open(recording)?;
    turn.lock()?;
    let path = beside(recording);
    let mut runs = read(&path)?;
    orphans(&path, run, runs.keys().copied()).iter().for_each(|orphan| _ = runs.remove(orphan));
    runs.insert(run, pinned);
    let runs: BTreeMap<_, _> = runs.into_iter().map(|(run, pinned)| (run.to_string(), pinned)).collect();
    let draft = path.with_file_name(format!(".{run}-{}.{PINS_EXTENSION}", process::id()));
    fs::write(&draft, serde_json::to_string_pretty(&runs)? + "\n")?;
    fs::rename(draft, path)
}
