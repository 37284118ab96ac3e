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
use tower_replay::{Fault, idempotency_key};

use super::builtin::own_step;
use crate::engine::Current;
use crate::error::{Error, check_name, decode, encode};
use crate::history::{Verb, read_list, secrets_entry, write_list};
use crate::journal::{Datum, Effect};
use crate::retry::until_available;

fn checked(name: &str) -> Result<String, Error> {
    check_name("the name of a run's data", name).map(str::to_owned)
}

async fn read(step: &Current, name: &str) -> Result<Option<Datum>, Error> {
    Ok(until_available(|| step.journal().data(step.owner(), Some(name))).await?.remove(name))
}

/// Reads an entry. One that is no `T` parks the run.
///
/// # Errors
///
/// See the [module](self).
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn get<T: Serialize + DeserializeOwned>(name: &str) -> impl Future<Output = Result<Option<T>, Fault>> + use<T> {
    let (command, name) = (own_step(Verb::Get, name), checked(name));
    command.run(|| async {
        let (step, name) = (Current::step()?, name?);
        let Some(Datum { value, secrets }) = read(&step, &name).await? else { return Ok(None) };
        let secrets = match secrets {
            None => read(&step, &secrets_entry(&value)).await?.map(|list| list.value),
            listed => listed,
        };
        step.keep_secrets(read_list(secrets.as_deref()));
        match decode("the run's data", &value) {
            Ok(value) => Ok(Some(value)),
            Err(error) => {
                step.park(error, "Deploy code that reads it, or give the step its output with `Handle::resume_with`.")
                    .await
            }
        }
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
    let (command, name) = (own_step(Verb::Set, name).arg(name, value), checked(name));
    let value = encode("the run's data", value);
    command.run(|| async {
        let (step, name, value) = (Current::step()?, name?, value?);
        let secrets = write_list(&step.secrets_in(&value));
        step.finish_with([Effect::Set { name, datum: Some(Datum { value, secrets }) }]);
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
    let (command, name) = (own_step(Verb::Delete, name), checked(name));
    command.run(|| async {
        Current::step()?.finish_with([Effect::Set { name: name?, datum: None }]);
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
    let (command, name) = (own_step(Verb::Increment, name).arg("by", &by), checked(name));
    command.run(move || async move {
        let (step, name) = (Current::step()?, name?);
        // Workers of earlier revisions name the reply by the step's number.
        let reply = Some(format!("sum {}", step.number())).filter(|reply| step.has_heard(reply));
        let reply = reply.unwrap_or_else(|| format!("sum {}", idempotency_key()));
        let sum = step.ask(Effect::Increment { name: name.clone(), by, reply: reply.clone() }, reply).await;
        sum.parse().map_err(|_| Fault::new(format!("cannot add {by} to {name:?}: it is no integer, or would overflow")))
    })
}
