use std::sync::Arc;

use super::buffer::Finished;
use super::limits::Limits;
use super::sampler::{Keep, KeepRate, Sampler};
use super::validator::Validator;
use crate::export::{Memory, Queue};

/// What all of a recorder's runs have in common.
pub(crate) struct Shared {
    pub(crate) limits: Limits,
    pub(super) sampler: Sampler,
    pub(super) keep: Keep,
    pub(super) keep_rate: KeepRate,
    pub(super) backtraces: bool,
    /// Nothing is recorded or exported. Hooks still work.
    pub(super) disabled: bool,
    pub(super) validator: Option<Arc<dyn Validator>>,
    pub(super) queue: Queue<Finished>,
    pub(super) memory: Option<Memory>,
}
