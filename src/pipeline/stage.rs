//! The options of a stage.

use std::panic::Location;
use std::time::Duration;

use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::run::{Builtin, Name, Place, StepKind, Suffix};

/// A stage's name and options. By default it works on one item at a time, and keeps the items in order.
///
/// Where the defaults will do, a plain name stands for it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Stage {
    pub(super) name: Name,
    pub(super) limit: usize,
    pub(super) is_ordered: bool,
    /// Its number in the pipeline.
    pub(super) position: u32,
    location: &'static Location<'static>,
}

impl Stage {
    /// A stage whose spans and reports have this name.
    #[track_caller]
    pub fn new(name: impl Into<Name>) -> Self {
        Self { name: name.into(), limit: 1, is_ordered: true, position: 0, location: Location::caller() }
    }

    /// Works on up to `limit` items, or batches, at a time.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn limit(self, limit: usize) -> Self {
        assert!(limit > 0, "a stage's limit must be 1 or more, or no item could ever pass");
        Self { limit, ..self }
    }

    /// Passes each result on as soon as it is ready, ahead of slower items that came earlier.
    pub fn unordered(self) -> Self {
        Self { is_ordered: false, ..self }
    }

    /// Works on batches of up to `size` items.
    ///
    /// # Panics
    ///
    /// If `size` is 0.
    #[track_caller]
    pub fn batches_of(self, size: usize) -> Batches {
        assert!(size > 0, "a batch's size must be 1 or more, or no item could ever pass");
        Batches { stage: self, size, timeout: None }
    }

    /// The scope in which the stage works on its item or batch number `index`.
    pub(super) fn scope(&self, index: u64, items: usize) -> Spec {
        let spec = Spec::at(self.location, StepKind::Scope, self.name.clone(), Role::Stage(items));
        let mut spec = self.numbered(spec, index, Suffix::Branch);
        if items != 1 {
            spec.args.push("items", &items);
        }
        spec
    }

    /// The timer of batch number `index`.
    pub(super) fn timer(&self, index: u64, timeout: Duration) -> Spec {
        let mut spec = Spec::at(self.location, StepKind::Timer, Builtin::BatchTimeout.name(), Role::Wait(timeout));
        spec.args.push("stage", &self.name);
        self.numbered(spec, index, Suffix::Wait)
    }

    fn numbered(&self, mut spec: Spec, index: u64, suffix: fn(u32) -> Suffix) -> Spec {
        // Stages may share a name and a source line, and a replay must still tell their steps apart.
        spec.args.push("position", &self.position);
        spec.args.push("index", &index);
        spec.place = Some(Place { position: Some(self.position), suffix: suffix(index as u32) });
        spec
    }
}

impl From<&'static str> for Stage {
    #[track_caller]
    fn from(name: &'static str) -> Self {
        Self::new(name)
    }
}

/// A [`Stage`] that works on batches.
///
/// A batch starts when it is full, when its [`timeout`](Self::timeout) is up, when no items are left, or when it could
/// never fill because of the pipeline's [cap](super::Pipeline::max_in_flight).
#[derive(Clone, Debug)]
#[must_use]
pub struct Batches {
    pub(super) stage: Stage,
    pub(super) size: usize,
    pub(super) timeout: Option<Duration>,
}

impl Batches {
    /// Starts a batch that is not full once it has waited this long for more items. By default it waits on.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }
}
