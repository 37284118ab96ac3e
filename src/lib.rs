//! Record requests as OpenTelemetry spans, and replay them in tests with no database and no network.

pub mod run;

pub use crate::run::{Fault, Run, StoredError, Value};
