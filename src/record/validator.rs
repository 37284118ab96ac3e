//! What a recorder needs of validation, which is built on replay and so cannot be named here.

use std::fmt::Debug;
use std::sync::Arc;

use crate::driver::Repeats;
use crate::redact::Redaction;
use crate::run::Run;

/// A run that is put together on the thread that needs it.
pub(crate) type LazyRun = Box<dyn FnOnce() -> Run + Send>;

pub(crate) trait Validator: Repeats + Debug {
    fn with_redaction(&self, redaction: Redaction) -> Arc<dyn Validator>;

    /// A run of about `bytes` has ended. This is called on the flow's thread, so it must not wait.
    fn run_ended(&self, bytes: usize, copy: Box<dyn FnOnce() -> LazyRun + '_>);
}
