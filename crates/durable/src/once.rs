//! Work that is done once for each key, across processes.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::journal::{Journal, JournalError, Reservation, Reserved};
use crate::retry::{once, until_available};

/// A hash of the parts, which no other list of parts has.
pub(crate) fn digest(parts: &[&[u8]]) -> String {
    let add = |hash: Sha256, part: &&[u8]| hash.chain_update((part.len() as u64).to_le_bytes()).chain_update(part);
    parts.iter().fold(Sha256::new(), add).finalize().iter().fold(String::new(), |mut text, byte| {
        _ = write!(text, "{byte:02x}");
        text
    })
}

#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) journal: Arc<dyn Journal>,
    /// How long a key stays taken after its process has died.
    pub(crate) lease: Duration,
    /// How long a response is kept.
    pub(crate) retention: Duration,
}

/// What a bid for a key finds.
pub(crate) enum Found {
    /// The work is the caller's to do.
    Free(Taken),
    InProgress,
    Done(String),
    /// The key was used for other work.
    Other,
}

impl Keys {
    pub(crate) fn new(journal: Arc<dyn Journal>, retention: Duration) -> Self {
        Self { journal, lease: Duration::from_secs(30), retention }
    }

    pub(crate) async fn bid(&self, key: String, fingerprint: String) -> Result<Found, JournalError> {
        let bid = Reservation { key, fingerprint, token: rand::random() };
        Ok(match once(self.journal.reserve(&bid, self.lease)).await? {
            Reserved::Granted => Found::Free(Taken { keys: self.clone(), bid, is_done: false }),
            Reserved::Held { fingerprint, .. } if fingerprint != bid.fingerprint => Found::Other,
            Reserved::Held { response, .. } => response.map_or(Found::InProgress, Found::Done),
        })
    }
}

pub(crate) struct Taken {
    keys: Keys,
    bid: Reservation,
    is_done: bool,
}

impl Taken {
    /// Keeps the key while `work` is done, then stores the response that it gives, or with `None` frees the key.
    pub(crate) async fn during<T>(mut self, work: impl Future<Output = (T, Option<String>)>) -> T {
        let (Keys { journal, lease, retention }, (done, mut is_done)) = (&self.keys, tokio::sync::oneshot::channel());
        let work = async {
            let result = work.await;
            _ = done.send(());
            result
        };
        // A renewal is never cut short, or it could land after the response and wipe that out.
        let renew = async {
            while tokio::time::timeout(*lease / 3, &mut is_done).await.is_err() {
                _ = once(journal.settle(&self.bid, None, *lease)).await;
            }
        };
        let ((result, response), ()) = tokio::join!(work, renew);
        self.is_done = response.is_some();
        let keep = if response.is_some() { *retention } else { Duration::ZERO };
        let settled =
            tokio::time::timeout(*lease, until_available(|| journal.settle(&self.bid, response.as_deref(), keep)))
                .await;
        if !matches!(settled, Ok(Ok(()))) {
            tracing::error!("work was done and could not be noted in the journal, so a repeat will do it again");
        }
        self.is_done = true;
        result
    }
}

/// Work that is dropped or panics frees its key, so that the next try need not wait out the lease.
impl Drop for Taken {
    fn drop(&mut self) {
        if let (false, Ok(runtime)) = (self.is_done, tokio::runtime::Handle::try_current()) {
            let (journal, bid) = (self.keys.journal.clone(), self.bid.clone());
            runtime.spawn(async move { once(journal.settle(&bid, None, Duration::ZERO)).await });
        }
    }
}
