//! Values that a flow would otherwise take from nowhere.

use rand::distr::{Distribution, StandardUniform};
use serde::Serialize;
use serde::de::DeserializeOwned;
use uuid::Uuid;

use super::command::command;
use crate::driver::codec::{AsIs, Infallible};
use crate::driver::open_step::call_sync;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::run::{Builtin, Name, StepKind};

/// A random number, `bool` or array of them. A replay gets the one that was recorded.
///
/// Redaction hides it if the flow then makes a credential that it could be part of.
#[track_caller]
pub fn random<T: Serialize + DeserializeOwned>() -> T
where
    StandardUniform: Distribution<T>,
{
    call_sync::<T, Infallible<AsIs>>(Spec::new(StepKind::Sync, Builtin::Random.name(), Role::Harmless), rand::random)
}

/// A random (version 4) UUID. A replay gets the one that was recorded.
#[track_caller]
pub fn uuid() -> Uuid {
    let draw = || uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    call_sync::<_, Infallible<AsIs>>(Spec::new(StepKind::Sync, "uuid", Role::Harmless), draw)
}

/// Any value that may differ in a replay, such as an environment variable or a cache's content.
///
/// ```
/// let region = tower_replay::capture("region", || std::env::var("REGION").ok());
/// ```
#[track_caller]
pub fn capture<T: Serialize + DeserializeOwned>(name: impl Into<Name>, read: impl FnOnce() -> T) -> T {
    command(name).run_sync_infallible(read)
}
