//! The keys by which something happens once.

/// A bid for a key that stands for work to be done once: an HTTP request, or the handling of an event.
#[derive(Clone, Debug)]
pub struct Reservation {
    /// The key.
    pub key: String,
    /// What tells the same work from other work under the key.
    pub fingerprint: String,
    /// A random number for this bid alone.
    pub token: u64,
}

/// What came of [`Journal::reserve`](super::Journal::reserve).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reserved {
    /// The key is the caller's.
    Granted,
    /// An earlier bid holds it.
    Held {
        /// That bid's fingerprint.
        fingerprint: String,
        /// Its response, once it has one.
        response: Option<String>,
    },
}

/// What a run keeps of a message that it must get only once, until it expires.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Receipt {
    /// The message's key, which is unique within the run.
    pub key: String,
    /// What tells the same message from another under the key.
    pub fingerprint: String,
}

/// What came of [`Journal::post_once`](super::Journal::post_once).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Posted {
    /// The run has the message now.
    New,
    /// It has a receipt with the key and this fingerprint, whether or not it has ended.
    Held(String),
    /// It has ended, or is not there.
    NoRun,
}
