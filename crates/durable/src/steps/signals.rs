use std::time::Duration;

use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::run::RunId;
use tower_replay::{Fault, timeout};

use super::builtin::{builtin, find, wait_for};
use crate::ending::Ending;
use crate::engine::Current;
use crate::error::{Cause, Error, check_name, decode, encode};
use crate::history::write_list;
use crate::journal::{Effect, Message};

pub(crate) fn signal_topic(name: &str) -> Result<String, Error> {
    Ok(Message::signal_topic(check_name("a signal's name", name)?))
}

pub(crate) fn signal_message<T: Serialize + ?Sized>(name: &str, payload: &T) -> Result<Message, Error> {
    Ok(Message::new(signal_topic(name)?, encode("the signal's payload", payload)?))
}

/// Waits for the next signal with this name, and gives its payload.
///
/// Signals are kept until they are received, in the order in which they came. Dropping the wait loses none. One whose
/// payload is no `T` parks the run, until code that reads it is deployed or it is
/// [dropped](crate::Handle::drop_signal).
///
/// # Errors
///
/// If the name is not valid, or outside a durable run. Inside `undoable` or `spawn`, where a cancel drops nothing, also
/// if the run is cancelled: the code is then `cancelled`.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn receive<T>(name: &str) -> impl Future<Output = Result<T, Fault>> + use<T>
where
    T: Serialize + DeserializeOwned,
{
    let topic = signal_topic(name);
    let wait = wait_for(format!("receive {name}"), topic.as_ref().cloned().unwrap_or_default());
    wait.run(|| async {
        let read = |message: &Message| decode("the signal's payload", &message.payload);
        let received = Current::step()?.signal(topic?, read).await;
        received.map_or(Ending::Cancelled, Ending::Completed).into_result()
    })
}

/// Like [`receive`], but gives `None` if no signal comes within `limit`. What counts is when the signal was sent, and
/// not when a worker saw it.
///
/// # Errors
///
/// Those of [`receive`].
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn receive_within<T>(name: &str, limit: Duration) -> impl Future<Output = Result<Option<T>, Fault>> + use<T>
where
    T: Serialize + DeserializeOwned,
{
    timeout(limit, receive(name)).map(|received| received.ok().transpose())
}

/// Sends another run a signal, exactly once. A run that has ended ignores it.
///
/// # Errors
///
/// If there is no such run, the name is not valid, or outside a durable run.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn send<T>(run: RunId, name: &str, payload: &T) -> impl Future<Output = Result<(), Fault>> + use<T>
where
    T: Serialize + ?Sized,
{
    let message = signal_message(name, payload);
    builtin(format!("send {name}")).arg("to_run", &run).arg(name, payload).run(move || async move {
        let (step, message) = (Current::step()?, message?);
        if step.earlier::<()>().is_some() {
            return Ok(());
        }
        find(&step, run).await?.ok_or(Error::from(Cause::NotFound(run)))?;
        let secrets = write_list(&step.secrets_in(&message.payload));
        step.finish_with([Effect::Post(run, Message { secrets, ..Message::new(message.topic, message.payload) })]);
        Ok(())
    })
}
