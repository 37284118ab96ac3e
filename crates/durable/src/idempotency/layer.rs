use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::request::Parts;

use crate::client::Durable;
use crate::once::Keys;

type Owner = dyn Fn(&Parts) -> Option<String> + Send + Sync;

/// Applies [`Idempotency`](super::Idempotency) to a service. See the [module](super).
///
/// | Setting | Default |
/// | --- | --- |
/// | [`retention`](Self::retention) | 24 hours |
/// | [`body_limit`](Self::body_limit) | 2 MiB |
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer {
    pub(super) keys: Keys,
    pub(super) owner: Arc<Owner>,
    pub(super) body_limit: usize,
}

impl IdempotencyLayer {
    /// Keeps responses in the journal of `durable`.
    ///
    /// `owner` says whose key a request has, such as the id of the user that it was authenticated as. Each owner has
    /// keys of their own, and so never gets another's response. An empty owner counts as none.
    pub fn new(durable: &Durable, owner: impl Fn(&Parts) -> Option<String> + Send + Sync + 'static) -> Self {
        let keys = Keys::new(durable.store.journal.clone(), Duration::from_secs(24 * 3600));
        Self { keys, owner: Arc::new(owner), body_limit: 2 << 20 }
    }

    /// Sets how long a response is kept.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.keys.retention = retention;
        self
    }

    /// Sets the largest body, in bytes, of a request with a key and of a response that is stored.
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }
}

impl fmt::Debug for IdempotencyLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("IdempotencyLayer");
        fields.field("retention", &self.keys.retention).field("body_limit", &self.body_limit).finish_non_exhaustive()
    }
}
