//! The current run's data: named values that its [side flows](crate::Handle::attach) share, and that runs can be
//! [found by](crate::Query::data).
//!
//! Each change happens exactly once, and is not undone. Every function fails if the name is empty, is over 512 bytes or
//! has a NUL, and outside a durable run.
//!
//! ```
//! # use tower_replay::Fault;
//! use tower_replay_durable::data;
//!
//! async fn flow(customer: u64) -> Result<i64, Fault> {
//!     data::set("customer", &customer).await?;
//!     data::increment("reminders", 1).await
//! }
//! ```

use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::Fault;

use super::builtin::builtin;
use crate::engine::Current;
use crate::error::{Error, check_name, decode, encode};
use crate::journal::Effect;
use crate::patience::insist;

fn checked(name: &str) -> Result<String, Error> {
    check_name("the name of a run's data", name).map(str::to_owned)
}

/// Reads an entry.
///
/// # Errors
///
/// If it is no `T`.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn get<T: Serialize + DeserializeOwned>(name: &str) -> impl Future<Output = Result<Option<T>, Fault>> + use<T> {
    let (command, name) = (builtin(format!("get {name}")), checked(name));
    command.run(|| async {
        let (step, name) = (Current::step()?, name?);
        let data = insist(|| step.journal().data(step.owner(), Some(&name))).await.map_err(Error::from)?;
        Ok(data.get(&name).map(|value| decode("the run's data", value)).transpose()?)
    })
}

/// Sets an entry.
///
/// # Errors
///
/// See the [module](self).
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn set<T: Serialize + ?Sized>(name: &str, value: &T) -> impl Future<Output = Result<(), Fault>> + use<T> {
    let (command, name) = (builtin(format!("set {name}")).arg(name, value), checked(name));
    let value = encode("the run's data", value);
    command.run(|| async {
        Current::step()?.finish_with(Effect::Set { name: name?, value: Some(value?) });
        Ok(())
    })
}

/// Deletes an entry, if there is one.
///
/// # Errors
///
/// See the [module](self).
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn delete(name: &str) -> impl Future<Output = Result<(), Fault>> + use<> {
    let (command, name) = (builtin(format!("delete {name}")), checked(name));
    command.run(|| async {
        Current::step()?.finish_with(Effect::Set { name: name?, value: None });
        Ok(())
    })
}

/// Adds to an entry atomically, and gives the sum. No entry counts as 0.
///
/// # Errors
///
/// If the entry is no `i64`, or the sum would overflow. The entry then stays as it is.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn increment(name: &str, by: i64) -> impl Future<Output = Result<i64, Fault>> + use<> {
    let (command, name) = (builtin(format!("increment {name}")).arg("by", &by), checked(name));
    command.run(move || async move {
        let (step, name) = (Current::step()?, name?);
        let reply = format!("sum {}", step.number());
        let sum = step.ask(Effect::Increment { name: name.clone(), by, reply: reply.clone() }, reply).await;
        sum.parse().map_err(|_| Fault::new(format!("cannot add {by} to {name:?}: it is no integer, or would overflow")))
    })
}
