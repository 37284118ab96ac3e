use std::path::PathBuf;
use std::time::Duration;
use std::{fmt, io};

use super::stats::Dropped;

/// A recorder could not start. The message names the variable, the setting or the file at fault.
#[derive(thiserror::Error)]
#[error(transparent)]
pub struct SetupError(Setup);

#[derive(Debug, thiserror::Error)]
enum Setup {
    #[error("{name}: {problem}")]
    Setting { name: String, problem: String },
    #[error("cannot record to {path:?}: {error}")]
    File { path: PathBuf, error: io::Error },
    #[error("cannot start the export thread: {0}")]
    Thread(io::Error),
}

impl SetupError {
    pub(crate) fn setting(name: &str, problem: impl fmt::Display) -> Self {
        Self(Setup::Setting { name: name.to_owned(), problem: problem.to_string() })
    }

    pub(super) fn file(path: PathBuf, error: io::Error) -> Self {
        Self(Setup::File { path, error })
    }

    pub(super) fn thread(error: io::Error) -> Self {
        Self(Setup::Thread(error))
    }
}

/// `main` prints a returned error with `Debug`.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Runs were lost, or were not out in time. The message has the counts and the last trouble with the destination.
#[derive(Clone)]
pub struct ExportError(Box<Shortfall>);

/// What a flush or a shutdown left undone.
#[derive(Clone, Default)]
pub(super) struct Shortfall {
    pub(super) dropped: Dropped,
    /// The timeout, if it passed before the worker was done.
    pub(super) timed_out: Option<Duration>,
    /// Why the destination could not flush or close.
    pub(super) unfinished: Option<String>,
    pub(super) last_trouble: Option<String>,
}

impl Shortfall {
    pub(super) fn into_result(self) -> Result<(), ExportError> {
        let clean = self.dropped.total() == 0 && self.timed_out.is_none() && self.unfinished.is_none();
        if clean { Ok(()) } else { Err(ExportError(Box::new(self))) }
    }
}

impl ExportError {
    /// The runs that were lost, by reason.
    pub fn dropped(&self) -> Dropped {
        self.0.dropped
    }

    /// Whether the timeout passed while runs were still queued.
    pub fn is_timeout(&self) -> bool {
        self.0.timed_out.is_some()
    }
}

impl fmt::Display for ExportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shortfall { dropped, timed_out, unfinished, last_trouble } = &*self.0;
        let parts = [
            timed_out.map(|timeout| format!("export did not finish within {timeout:?}")),
            (dropped.total() > 0).then(|| format!("runs were dropped ({dropped})")),
            unfinished.clone(),
            last_trouble.as_ref().map(|trouble| format!("last trouble: {trouble}")),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join("; "))
    }
}

/// `main` prints a returned error with `Debug`.
impl fmt::Debug for ExportError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ExportError {}
