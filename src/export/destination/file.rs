use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use opentelemetry_sdk::Resource;
use same_file::Handle;

use super::sink::{Batches, SendError, Sink, Trouble};
use crate::export::encoded::Encoding;
use crate::export::error::SetupError;
use crate::export::status::{Status, Topic};
use crate::spans::otlp::json::Envelope;

/// When a file is set aside for a new one, and how many of those are kept.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rotation {
    pub(crate) bytes: u64,
    /// `None` keeps them all.
    pub(crate) keep: Option<usize>,
}

impl Default for Rotation {
    fn default() -> Self {
        Self { bytes: 100_000_000, keep: None }
    }
}

/// A file with one line of OTLP/JSON for each batch.
///
/// It is opened and locked anew for each append, so other processes may share it, move it or delete it.
pub(super) struct FileSink {
    path: PathBuf,
    rotation: Rotation,
    envelope: Envelope,
    status: Arc<Status>,
}

impl FileSink {
    pub(super) fn open(
        path: PathBuf,
        rotation: Rotation,
        resource: &Resource,
        status: &Arc<Status>,
    ) -> Result<Self, SetupError> {
        // The process may change its directory later, and rotation must move the file rather than a link to it.
        let resolve =
            |file: File| if file.metadata()?.is_file() { path.canonicalize() } else { std::path::absolute(&path) };
        let path = open(&path).and_then(resolve).map_err(|error| SetupError::file(path, error))?;
        Ok(Self { path, rotation, envelope: Envelope::new(resource), status: Arc::clone(status) })
    }

    /// Appends all of the batches or none, and to one file.
    fn append(&self, batches: Batches<'_, '_>) -> io::Result<()> {
        let mut lines = batches.map(|batch| self.envelope.line(&batch.bytes));
        let Some(first) = lines.next() else { return Ok(()) };
        let (mut file, length) = self.lock_with_room_for(first.len() as u64)?;
        let written = end_last_line(&mut file, length)
            .and_then(|()| file.write_all(&first))
            .and_then(|()| lines.try_for_each(|line| file.write_all(&line)));
        if written.is_err() {
            // A full disk leaves part of a line. If it cannot be taken back, the next append ends it.
            file.set_len(length).ok();
        }
        written
    }

    /// The locked file and its length, after rotating it if `bytes` more would overfill it.
    fn lock_with_room_for(&self, bytes: u64) -> io::Result<(File, u64)> {
        loop {
            let file = open(&self.path)?;
            file.lock()?;
            // Another process may have rotated it while this one waited for the lock.
            if Handle::from_file(file.try_clone()?)? != Handle::from_file(open(&self.path)?)? {
                continue;
            }
            let length = file.metadata()?.len();
            if length == 0 || length + bytes <= self.rotation.bytes {
                return Ok((file, length));
            }
            if let Err(error) = self.rotate() {
                let trouble = format!("cannot rotate {:?}: {error}", self.path);
                self.status.trouble(Topic::Retrying, "the file grows past its limit", &trouble);
                return Ok((file, length));
            }
        }
    }

    /// Renames `runs.jsonl` to `runs.N.jsonl` with the next number, and deletes the oldest of those if asked to.
    fn rotate(&self) -> io::Result<()> {
        let mut numbers = Vec::new();
        for entry in fs::read_dir(self.path.parent().unwrap_or(&self.path))? {
            let path = entry?.path();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let candidates = name.rsplit('.').take(2).filter_map(|part| part.parse::<u32>().ok());
            numbers.extend(candidates.map(u64::from).find(|number| self.numbered(*number) == path));
        }
        numbers.sort_unstable();
        let next = numbers.last().map_or(1, |last| last + 1);
        fs::rename(&self.path, self.numbered(next))?;
        numbers.push(next);

        for number in numbers.iter().rev().skip(self.rotation.keep.unwrap_or(usize::MAX)) {
            let old = self.numbered(*number);
            if let Err(error) = fs::remove_file(&old) {
                self.status.trouble(Topic::Retrying, "an old file stays", &format!("cannot delete {old:?}: {error}"));
            }
        }
        Ok(())
    }

    fn numbered(&self, number: u64) -> PathBuf {
        let mut extension = OsString::from(number.to_string());
        if let Some(original) = self.path.extension() {
            extension.push(".");
            extension.push(original);
        }
        self.path.with_extension(extension)
    }
}

impl Sink for FileSink {
    fn encoding(&self) -> Encoding {
        Encoding::Json
    }

    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError> {
        self.append(batches).map_err(|error| Trouble::Failed.because(format!("cannot write {:?}: {error}", self.path)))
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.read(true).append(true).create(true).open(path)
}

/// Ends a line that a killed process left unfinished, so that it does not spoil the next.
fn end_last_line(file: &mut File, length: u64) -> io::Result<()> {
    let mut last = [b'\n'];
    if length > 0 {
        file.seek(SeekFrom::Start(length - 1))?;
        file.read_exact(&mut last)?;
    }
    if last == [b'\n'] { Ok(()) } else { file.write_all(b"\n") }
}
