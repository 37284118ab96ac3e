//! Record requests as OpenTelemetry spans, and replay them in tests with no database and no network.

pub mod redact;
pub mod run;

pub use crate::redact::Redaction;
pub use crate::run::{Fault, Run, StoredError, Value};
