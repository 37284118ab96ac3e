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
use crate::error::{Error, MAX_NAME, check_name, decode, encode};
use crate::history::Secrets;
use crate::journal::Effect;
use crate::once::digest;
use crate::retry::until_available;

fn checked(name: &str) -> Result<String, Error> {
    check_name("the name of a run's data", name).map(str::to_owned)
}

/// The entry that lists the [secrets](Secrets) in a value. Its name is too long to be a flow's, and goes by the value
/// so that it is still there for a reader that another run has overtaken.
fn secrets_entry(value: &str) -> String {
    format!("{:>1$}", digest(&[value.as_bytes()]), MAX_NAME + 1)
}

async fn read(step: &Current, name: &str) -> Result<Option<String>, Error> {
    Ok(until_available(|| step.journal().data(step.owner(), Some(name))).await?.remove(name))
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
        let Some(value) = read(&step, &name).await? else { return Ok(None) };
        let secrets = read(&step, &secrets_entry(&value)).await?;
        let secrets = secrets.map(|list| Effect::Post(step.id(), Secrets::message(list)));
        step.finish_with(secrets);
        Ok(Some(decode("the run's data", &value)?))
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
        let (step, name, value) = (Current::step()?, name?, value?);
        let secrets =
            step.secrets_in(&value).map(|list| Effect::Set { name: secrets_entry(&value), value: Some(list) });
        step.finish_with(secrets.into_iter().chain([Effect::Set { name, value: Some(value) }]));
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
        Current::step()?.finish_with([Effect::Set { name: name?, value: None }]);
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
