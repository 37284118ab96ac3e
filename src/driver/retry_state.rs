//! What a retried block remembers about its commands: which of them broke, and their idempotency keys.
//!
//! A block is tried again only if its error comes from a command that broke, and not for an error of its own logic. And
//! a command that the next attempt makes again, with the same arguments, must carry the same key as before.

use std::iter;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::fault::Fault;
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct RetryState {
    outer: Option<Arc<RetryState>>,
    seed: OnceLock<u128>,
    salt: u128,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The messages of the commands that broke in this attempt.
    broken: HashSet<String>,
    /// For each name and arguments, the keys given out by any attempt.
    keys: HashMap<u128, Vec<u128>>,
    /// How many of those this attempt has used.
    used: HashMap<u128, usize>,
}

impl RetryState {
    pub(crate) fn new(outer: Option<Arc<Self>>) -> Arc<Self> {
        Self::salted(outer, 0)
    }

    /// One whose calls have the keys of earlier attempts only if they were made under the same `salt`.
    pub(crate) fn salted(outer: Option<Arc<Self>>, salt: u128) -> Arc<Self> {
        Arc::new(Self { outer, seed: OnceLock::new(), salt, state: Mutex::default() })
    }

    pub(crate) fn begin_attempt(&self, seed: u128) {
        self.seed.get_or_init(|| seed);
        let mut state = self.state.lock();
        state.broken.clear();
        state.used.clear();
    }

    pub(crate) fn note_broken(&self, fault: &Fault) {
        for retry_state in iter::successors(Some(self), |retry_state| retry_state.outer.as_deref()) {
            retry_state.state.lock().broken.insert(fault.message().to_owned());
        }
    }

    /// Whether the block's error is, wraps or quotes that of a command that broke in this attempt.
    pub(crate) fn explains(&self, error: &Fault) -> bool {
        let state = self.state.lock();
        let quotes = |message: &str| state.broken.iter().any(|broken| !broken.is_empty() && message.contains(broken));
        error.messages().any(|message| state.broken.contains(message) || quotes(message))
    }

    /// The key that the same call had in earlier attempts, or else a new one.
    pub(crate) fn key_for(&self, name: &str, args: &[u8]) -> u128 {
        let args = if args.is_empty() { 0 } else { Value::from_encoded(args).fingerprint() };
        self.take(u128::from(xxh3_64(name.as_bytes())) << 64 | u128::from(args))
    }

    /// A number that stands for all the keys that were given out, if any were.
    pub(crate) fn fingerprint(&self) -> Option<u128> {
        self.state.lock().keys.values().flatten().copied().reduce(u128::wrapping_add)
    }

    fn take(&self, call: u128) -> u128 {
        let State { keys, used, .. } = &mut *self.state.lock();
        let (keys, used) = (keys.entry(call).or_default(), used.entry(call).or_default());
        if *used == keys.len() {
            keys.push(match &self.outer {
                Some(outer) => outer.take(call.wrapping_add(self.salt)),
                None => derive_key(derive_key(self.seed.get().copied().unwrap_or_default(), call), *used as u128),
            });
        }
        *used += 1;
        keys[*used - 1]
    }
}

/// A key that depends on both numbers and on nothing else.
pub(crate) fn derive_key(seed: u128, distinction: u128) -> u128 {
    xxh3_128([seed.to_le_bytes(), distinction.to_le_bytes()].as_flattened())
}
