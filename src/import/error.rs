use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::run::{RunId, TraceId, printable};
use crate::spans::Damage;

/// An export that cannot be read, or a run in it that cannot be had.
///
/// Its `Debug` is its message, so that a test which returns it prints something to act on.
#[derive(Clone)]
pub struct LoadError(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: LoadErrorKind,
    message: String,
    source: Option<PathBuf>,
    run: Option<(TraceId, RunId)>,
}

/// The sorts of [`LoadError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LoadErrorKind {
    /// The input cannot be opened, read or decompressed.
    Io,
    /// The input is something other than an export of traces.
    NotAnExport,
    /// The input is past a limit on nesting or size.
    Limit,
    /// The input does not hold the run that was asked for.
    NoRun,
    /// The input holds several runs where one was asked for.
    SeveralRuns,
    /// A span of the run, or a piece of a value, is missing.
    Incomplete,
    /// The run is not as it was recorded.
    Edited,
    /// The run says something that no recorder writes.
    Invalid,
    /// The run was written by a later version.
    FutureFormat,
}

impl LoadError {
    pub(super) fn new(kind: LoadErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), source: None, run: None }))
    }

    pub(super) fn io(error: io::Error) -> Self {
        Self::new(LoadErrorKind::Io, error.to_string())
    }

    pub(super) fn not_an_export(message: impl Into<String>) -> Self {
        Self::new(LoadErrorKind::NotAnExport, message)
    }

    pub(super) fn large_message(limit: usize) -> Self {
        let message = format!(
            "one message is over the limit of {limit} bytes. Export JSON lines, which have no limit as a whole, or \
             raise the limit (`Loader::max_message_bytes`, or `--max-message-mib`)"
        );
        Self::new(LoadErrorKind::Limit, message)
    }

    pub(super) fn damaged(run: (TraceId, RunId), flow: Option<&str>, damage: &Damage) -> Self {
        let kind = match damage {
            Damage::Incomplete(_) => LoadErrorKind::Incomplete,
            Damage::Edited(_) => LoadErrorKind::Edited,
            Damage::Invalid(_) => LoadErrorKind::Invalid,
            Damage::Future(_) => LoadErrorKind::FutureFormat,
        };
        let flow = flow.map(|flow| format!(" ({})", excerpt(flow))).unwrap_or_default();
        let mut error = Self::new(kind, format!("run {}{flow} {damage}", run.1));
        error.0.run = Some(run);
        error
    }

    pub(super) fn in_source(mut self, source: Option<&Path>) -> Self {
        self.0.source = source.map(Path::to_owned);
        self
    }

    /// What sort of error it is.
    pub fn kind(&self) -> LoadErrorKind {
        self.0.kind
    }

    /// The damaged run, if the error is about one.
    pub fn run_id(&self) -> Option<RunId> {
        self.0.run.map(|(_, id)| id)
    }

    /// The trace of the damaged run, if the error is about one.
    pub fn trace_id(&self) -> Option<TraceId> {
        self.0.run.map(|(trace_id, _)| trace_id)
    }
}

/// The start of a text from an export, made safe for a terminal.
pub(super) fn excerpt(text: &str) -> String {
    crate::run::excerpt(text, 200)
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(source) = &self.0.source {
            write!(f, "{}: ", printable(&source.to_string_lossy()))?;
        }
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for LoadError {}
