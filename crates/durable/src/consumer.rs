use std::fmt;
use std::time::Duration;

use tower::BoxError;

use crate::client::Durable;
use crate::once::{Found, Keys, digest};

/// Handles each event once, though it may be delivered many times and to many processes.
///
/// ```
/// use tower_replay_durable::{Consumed, Durable};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let mailer = Durable::in_memory().consumer("mailer");
/// let send_receipt = || async { Ok::<_, std::io::Error>(()) };
/// assert_eq!(mailer.consume("event 1", send_receipt).await?, Consumed::Handled(()));
/// assert_eq!(mailer.consume("event 1", send_receipt).await?, Consumed::Repeat);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Consumer {
    name: String,
    keys: Keys,
}

/// What a [`Consumer`] did with an event. There can be no other case, so a `match` needs no `_` arm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consumed<T> {
    /// It called the handler, which gave this.
    Handled(T),
    /// It dropped the event, having handled it before.
    Repeat,
}

impl Durable {
    /// A consumer that remembers events in this journal. Each name handles each event for itself.
    pub fn consumer(&self, name: impl Into<String>) -> Consumer {
        Consumer { name: name.into(), keys: Keys::new(self.store.journal.clone(), Duration::from_secs(7 * 24 * 3600)) }
    }
}

impl Consumer {
    /// Sets how long an event is remembered. The default is 7 days.
    #[must_use]
    pub fn retention(mut self, retention: Duration) -> Self {
        self.keys.retention = retention;
        self
    }

    /// Calls `handle`, unless that has succeeded for this [event id](crate::Event::id).
    ///
    /// If `handle` fails, panics or is dropped, the next delivery calls it again. If this process dies before success
    /// is noted, one 30 seconds later does.
    ///
    /// # Errors
    ///
    /// If `handle` or the journal fails, or the event is being handled elsewhere. It should then be delivered again.
    pub async fn consume<T, E, Fut>(&self, id: &str, handle: impl FnOnce() -> Fut) -> Result<Consumed<T>, BoxError>
    where
        Fut: Future<Output = Result<T, E>>,
        E: Into<BoxError>,
    {
        let key = digest(&[b"event", self.name.as_bytes(), id.as_bytes()]);
        let taken = match self.keys.bid(key, String::new()).await? {
            Found::Free(taken) => taken,
            Found::Done(_) => return Ok(Consumed::Repeat),
            Found::InProgress | Found::Other => return Err(format!("the event {id:?} is being handled already").into()),
        };
        let work = async {
            let result = handle().await.map(Consumed::Handled).map_err(Into::into);
            let response = result.is_ok().then(String::new);
            (result, response)
        };
        taken.during(work).await
    }
}

impl fmt::Debug for Consumer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Consumer").field("name", &self.name).finish_non_exhaustive()
    }
}
