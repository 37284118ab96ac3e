//! A replay cannot change the machine.
#![cfg(any(target_os = "macos", all(target_os = "linux", target_env = "gnu")))]

mod calls;
mod commands;

use std::fmt::Debug;

use tower_replay::{DivergenceKind, ReplayError, Run};

use crate::support::{job, record};

/// The recording of a job that does nothing.
fn empty() -> Run {
    record(job!())
}

#[track_caller]
fn assert_reported<T: Debug>(result: Result<T, ReplayError>, kind: DivergenceKind, text: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.divergence().unwrap().kind(), kind, "{error}");
    assert!(error.to_string().contains(text), "{error}");
}
