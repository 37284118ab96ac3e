//! Decides about names by the default rules and the user's, and remembers the decisions.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;

use super::vocabulary::{Class, by_default, output_by_default, words};

/// The default names and the user's, as [`words`], with a memory of recent decisions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) secret: Vec<String>,
    pub(crate) exempt: Vec<String>,
    pub(crate) allowed: Option<Vec<String>>,
    memo: Memo,
}

impl Names {
    pub(crate) fn class(&self, name: &[u8]) -> Class {
        self.memo.get(self.memo.hasher.hash_one(name), || self.decide(name))
    }

    /// The class of a name of under 16 bytes, given also as a number, which is quicker to hash.
    #[inline]
    pub(crate) fn class_of_packed<'a>(&self, packed: u128, name: impl FnOnce() -> &'a [u8]) -> Class {
        self.memo.get(self.memo.hasher.hash_one(packed), || self.decide(name()))
    }

    /// What the name of a command says about its output.
    pub(crate) fn class_of_output(&self, command: &str) -> Class {
        self.memo.get(self.memo.hasher.hash_one((command, "output")), || {
            let name = words(command.as_bytes());
            self.by_user(&name, output_by_default(&name))
        })
    }

    fn decide(&self, name: &[u8]) -> Class {
        // Bytes are stored under this key, and only a look inside them can tell.
        if name == b"$base64" {
            return Class::Opaque;
        }
        let name = words(name);
        self.by_user(&name, by_default(&name))
    }

    fn by_user(&self, name: &str, by_default: Class) -> Class {
        if self.exempt.iter().any(|exempt| exempt == name) {
            Class::Exempt
        } else if self.secret.iter().any(|secret| name.contains(secret)) {
            Class::Secret
        } else if by_default.is_quiet() && self.allowed.iter().flatten().any(|allowed| allowed == name) {
            Class::Allowed
        } else {
            by_default
        }
    }
}

/// A fixed-size table of decisions. A slot holds the hash of a name, with its class in the low four bits.
struct Memo {
    hasher: RandomState,
    slots: Box<[[AtomicU64; 2]; 1024]>,
}

impl Memo {
    #[inline]
    fn get(&self, hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let pair = &self.slots[(hash >> 54) as usize];
        let known = pair.iter().map(|slot| slot.load(Ordering::Relaxed)).find(|slot| slot ^ hash < 16);
        known.map_or_else(|| Self::learn(pair, hash, decide), |slot| Class::ALL[(slot & 15) as usize])
    }

    #[cold]
    fn learn(pair: &[AtomicU64; 2], hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let class = decide();
        pair[1].store(pair[0].swap(hash & !15 | class as u64, Ordering::Relaxed), Ordering::Relaxed);
        class
    }
}

impl Default for Memo {
    fn default() -> Self {
        Self { hasher: RandomState::default(), slots: Box::new([const { [const { AtomicU64::new(0) }; 2] }; 1024]) }
    }
}

/// A copy starts empty, because it is made in order to change the names.
impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Memo").finish_non_exhaustive()
    }
}
