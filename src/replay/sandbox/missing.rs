//! The names of tower-replay-sandbox, for a build without it. Nothing can be entered, so its handles have no values.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(crate) type Broken = Infallible;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seeds {
    pub(crate) entropy: u64,
    pub(crate) hash: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum Clock {}

impl Clock {
    pub(crate) fn race(&self) {
        match *self {}
    }

    pub(crate) fn set(&self, _: SystemTime) {
        match *self {}
    }
}

#[derive(Debug)]
pub(crate) enum World {}

impl World {
    pub(crate) fn enter(_: Seeds, _: SystemTime) -> Option<Self> {
        None
    }

    pub(crate) fn clock(&self) -> Clock {
        match *self {}
    }

    pub(crate) fn clock_reads(&self) -> u64 {
        match *self {}
    }

    pub(crate) fn entropy_draws(&self) -> u64 {
        match *self {}
    }
}

/// It sees no read.
pub(crate) struct Stopwatch;

impl Stopwatch {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn racing() -> Self {
        Self
    }

    pub(crate) fn during<R>(&self, body: impl FnOnce() -> R) -> R {
        body()
    }

    pub(crate) fn reads(&self) -> u64 {
        0
    }
}

pub(crate) struct Call {
    pub(crate) function: &'static str,
    pub(crate) target: Target,
}

pub(crate) enum Target {
    File(PathBuf),
    Program(OsString),
    Network(String),
}

pub(crate) trait Watcher: Send + Sync + 'static {
    fn allows(&self, call: &Call) -> bool;

    fn thread_started(self: Arc<Self>, thread: Arc<Thread>);
}

pub(crate) enum Thread {}

impl Thread {
    pub(crate) fn is_ending(&self) -> bool {
        match *self {}
    }

    pub(crate) fn is_released(&self) -> bool {
        match *self {}
    }
}

pub(crate) enum Guard {}

impl Guard {
    pub(crate) fn enter(_: Arc<dyn Watcher>) -> Option<Self> {
        None
    }

    pub(crate) fn follow(&self) {
        match *self {}
    }

    pub(crate) fn hurry(&self) {
        match *self {}
    }

    pub(crate) fn settle(&self, _: Duration, _: Duration) {
        match *self {}
    }
}

pub(crate) fn outside<R>(body: impl FnOnce() -> R) -> R {
    body()
}

#[cfg(feature = "validate")]
pub(crate) use self::outside as forbid;
