//! What a failed replay leaves for `tower-replay review` and `tower-replay suite --replace`.
//!
//! Each is a file in the folder `.pending` beside the recording. Loading passes over hidden folders, and this one has
//! a `.gitignore` that hides it from git.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::pinned::Pinned;
use crate::run::{Run, RunId};

const FOLDER: &str = ".pending";
const GITIGNORE: &str = ".gitignore";

/// A recording that failed in the last test run, and what would mend that.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pending {
    /// The recording's file.
    pub recording: PathBuf,
    /// The run in it.
    pub run: RunId,
    /// The name of the run's flow.
    pub flow: String,
    /// What would mend it.
    pub remedy: Remedy,
}

/// What would make a failed recording pass, if the code is right.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// Accepting all of its changes.
    Accept(Proposal),
    /// A new recording.
    Record {
        /// Why, in a line.
        reason: String,
        /// Whether the code now takes other steps. If not, it needs other answers to the same ones.
        has_other_steps: bool,
        /// The command that the code now makes, if the recording has no answer to it.
        lacks: Option<String>,
    },
}

/// Changes with which a recording has been seen to pass.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// The changes, in the order of the run.
    pub changes: Vec<Change>,
    /// The run's entry in the file of pins, with all of them.
    pub(crate) pinned: Pinned,
}

/// One place that differs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// What happened, in words that are the same for every recording to which it happened.
    pub title: String,
    /// The place, such as `response.body.total`.
    pub place: String,
    /// What was expected there, if anything.
    pub before: Option<String>,
    /// What the replay gave, if anything.
    pub after: Option<String>,
}

impl Change {
    /// Whether the response has another status.
    pub fn is_of_status(&self) -> bool {
        self.place == "response.status"
    }
}

impl Pending {
    /// `None` for a run that has no file.
    pub(crate) fn new(run: &Run, remedy: Remedy) -> Option<Self> {
        Some(Self { recording: run.source.clone()?, run: run.id, flow: run.flow.to_string(), remedy })
    }

    /// All that are pending in `folder` and below it, apart from hidden folders and cargo's build folders.
    pub fn find(folder: &Path) -> io::Result<Vec<Self>> {
        let (mut found, mut folders) = (Vec::new(), vec![folder.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in entries(&folder)?.into_iter().filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir())) {
                let (name, path) = (entry.file_name(), entry.path());
                if name == FOLDER {
                    Self::read_all(&folder, &mut found)?;
                } else if !name.as_encoded_bytes().starts_with(b".") && !path.join("CACHEDIR.TAG").exists() {
                    folders.push(path);
                }
            }
        }
        found.sort_by(|a, b| (&a.recording, a.run).cmp(&(&b.recording, b.run)));
        Ok(found)
    }

    fn read_all(folder: &Path, found: &mut Vec<Self>) -> io::Result<()> {
        for path in entries(&folder.join(FOLDER))?.iter().map(fs::DirEntry::path) {
            if path.extension().is_some_and(|extension| extension == "json") {
                let read = fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice::<Self>(&bytes)?));
                let mut pending = read.map_err(|error| {
                    io::Error::other(format!("{}: {error}. Delete it, and run the tests again", path.display()))
                })?;
                // The test may have had another working folder.
                pending.recording = folder.join(pending.recording.file_name().unwrap_or_default());
                found.extend(pending.recording.is_file().then_some(pending));
            }
        }
        Ok(())
    }

    /// Writes the changes that are `wanted` to the recording's file of pins. They are then no longer pending.
    pub fn accept(&mut self, wanted: impl Fn(&Change) -> bool) -> io::Result<()> {
        let Remedy::Accept(Proposal { changes, pinned }) = &mut self.remedy else { return Ok(()) };
        if !changes.iter().any(&wanted) {
            return Ok(());
        }
        Pinned::update(&self.recording, self.run, |saved| {
            // Any entry forbids the times and fresh UUIDs that it does not list, so a new one must list them.
            let first = || Pinned { free: pinned.free.clone(), dummies: pinned.dummies.clone(), ..Pinned::default() };
            let mut entry = saved.unwrap_or_else(first);
            changes.iter().filter(|change| wanted(change)).for_each(|change| entry.copy(&change.place, pinned));
            entry
        })?;
        changes.retain(|change| !wanted(change));
        if changes.is_empty() { Self::discard(&self.recording, self.run) } else { self.save() }
    }

    pub(crate) fn save(&self) -> io::Result<()> {
        let folder = self.recording.with_file_name(FOLDER);
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(GITIGNORE), "*\n")?;
        fs::write(file_of(&self.recording, self.run), serde_json::to_string_pretty(self)?)
    }

    /// Removes what is pending for this run, if anything is.
    pub fn discard(recording: &Path, run: RunId) -> io::Result<()> {
        match fs::remove_file(file_of(recording, run)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            removed => removed?,
        }
        let folder = recording.with_file_name(FOLDER);
        if fs::read_dir(&folder)?.flatten().all(|entry| entry.file_name() == GITIGNORE) {
            // The folder stays if another test has just put a file there.
            _ = fs::remove_file(folder.join(GITIGNORE));
            _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}

fn file_of(recording: &Path, run: RunId) -> PathBuf {
    recording.with_file_name(FOLDER).join(format!("{run}.json"))
}

fn entries(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect);
    entries.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", folder.display())))
}
