//! Record requests as OpenTelemetry spans, and replay them in tests with no database and no network.

#[cfg(feature = "import")]
pub mod import;
pub mod redact;
pub mod run;
mod spans;

#[cfg(feature = "import")]
pub use crate::import::{LoadError, Runs};
pub use crate::redact::Redaction;
pub use crate::run::{Fault, Run, StoredError, Value};
