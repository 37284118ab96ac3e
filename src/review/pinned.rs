//! The file of pins beside a recording: JSON, with one entry for each run that the recording's file holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, process};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::orphans::orphans;
use crate::import::PINS_EXTENSION;
use crate::run::RunId;

/// What was pinned and accepted for one run. Each part goes by the names of places, such as `step 2 args.to`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Pinned {
    /// The recorded commands that the code no longer makes, with their names.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) removed: BTreeMap<String, String>,
    /// The places that were changed on purpose.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) accepted: BTreeMap<String, AcceptedValue>,
    /// What the replay gave at each place that the recording cannot check.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) pins: BTreeMap<String, String>,
    /// The places that had a time or a fresh UUID. No other may have one from now on.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) free: BTreeSet<String>,
    /// Which dummies each place had. They go by their numbers, since a test may declare a real key as one.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) dummies: BTreeMap<String, Vec<usize>>,
}

/// One place before and after a change. A side is `None` where the place is absent, which is not the same as `null`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AcceptedValue {
    /// What the recording has. A replay only asks whether there is something, so a long value is cut.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub(crate) was: Option<Box<RawValue>>,
    /// What the replay must give.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
    pub(crate) now: Option<Box<RawValue>>,
}

fn present<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Box<RawValue>>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

impl PartialEq for AcceptedValue {
    fn eq(&self, other: &Self) -> bool {
        self.was.is_some() == other.was.is_some()
            && self.now.as_deref().map(RawValue::get) == other.now.as_deref().map(RawValue::get)
    }
}

/// The path of a recording's file of pins.
pub fn pins_of(recording: &Path) -> PathBuf {
    recording.with_extension(PINS_EXTENSION)
}

fn text_of(path: &Path) -> io::Result<String> {
    io::read_to_string(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(fs::File::open(path)?))
}

fn read(path: &Path) -> io::Result<BTreeMap<RunId, Pinned>> {
    let runs: BTreeMap<String, Pinned> = match text_of(path) {
        Ok(text) if text.lines().any(|line| line.starts_with("<<<<<<<")) => {
            return Err(io::Error::other("the file has a merge conflict"));
        }
        Ok(text) if text.trim().is_empty() => return Err(io::Error::other("the file is empty")),
        Ok(text) => serde_json::from_str(&text).map_err(|error| {
            io::Error::other(format!("it is not {}: {error}", if error.is_data() { "a file of pins" } else { "JSON" }))
        })?,
        Err(error) if error.kind() == ErrorKind::NotFound => BTreeMap::new(),
        Err(error) => return Err(error),
    };
    let id = |run: &str| run.parse().map_err(|_| io::Error::other(format!("{run:?} is no run's id")));
    runs.into_iter().map(|(run, pinned)| Ok((id(&run)?, pinned))).collect()
}

/// What the file has for one run.
#[derive(Clone, Debug, Default)]
pub(crate) struct Found {
    pub(crate) pinned: Option<Pinned>,
    /// If it has no pins for that run: the runs that it has pins for, and that are no longer recorded beside it.
    pub(crate) orphans: Vec<RunId>,
}

impl Pinned {
    pub(crate) fn load(recording: &Path, run: RunId) -> io::Result<Found> {
        let path = pins_of(recording);
        let mut runs = read(&path)?;
        Ok(match runs.remove(&run) {
            Some(pinned) => Found { pinned: Some(pinned), orphans: Vec::new() },
            None => Found { pinned: None, orphans: orphans(&path, run, runs.into_keys()) },
        })
    }

    /// Changes one run's entry, and removes those of runs that are gone. Tests in other threads and processes may be
    /// reading the file, or saving other runs.
    pub(crate) fn update(recording: &Path, run: RunId, change: impl FnOnce(Option<Self>) -> Self) -> io::Result<()> {
        // `a.json` and `a.jsonl` share one file of pins, so the lock is on their folder, where that can be opened.
        let recording = std::path::absolute(recording)?;
        let turn = fs::File::open(recording.parent().filter(|_| cfg!(unix)).unwrap_or(&recording))?;
        turn.lock()?;
        let path = pins_of(&recording);
        let mut runs = read(&path)?;
        orphans(&path, run, runs.keys().copied()).iter().for_each(|orphan| _ = runs.remove(orphan));
        let changed = change(runs.remove(&run));
        runs.insert(run, changed);
        let draft = path.with_file_name(format!(".{run}-{}.{PINS_EXTENSION}", process::id()));
        fs::write(&draft, serde_json::to_string_pretty(&runs)? + "\n")?;
        fs::rename(draft, path)
    }

    /// Takes over all that `other` says of one place.
    pub(super) fn copy(&mut self, place: &str, other: &Self) {
        fn copy<V: Clone>(place: &str, to: &mut BTreeMap<String, V>, from: &BTreeMap<String, V>) {
            to.remove(place);
            to.extend(from.get(place).map(|value| (place.to_owned(), value.clone())));
        }
        copy(place, &mut self.removed, &other.removed);
        copy(place, &mut self.accepted, &other.accepted);
        copy(place, &mut self.pins, &other.pins);
        copy(place, &mut self.dummies, &other.dummies);
        // An accepted value may have a time or a fresh UUID anywhere inside it.
        let is_inside =
            |name: &str| name.strip_prefix(place).is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']));
        self.free.retain(|name| !is_inside(name));
        self.free.extend(other.free.iter().filter(|name| is_inside(name)).cloned());
    }
}
