//! A call that would change the machine.

use std::ffi::OsString;
use std::path::PathBuf;

/// A call that a guarded thread is about to make.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// libc's name for it, such as `unlink`.
    pub function: &'static str,
    /// What it would act on.
    pub target: Target,
}

/// What a [`Call`] acts on. The name is empty where the call gives none.
///
/// A watcher must decide about every sort, so this is exhaustive: a new sort is a breaking change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// A file or folder that it would create, write, rename or delete.
    File(PathBuf),
    /// A program that it would start.
    Program(OsString),
    /// An address that it would connect to, send to or listen on, or a name that it would resolve.
    Network(String),
}
