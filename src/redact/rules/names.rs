//! Decides about names by the default rules and the user's, and remembers the decisions.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::fast::RandomState;

use super::class::Class;
use super::grammar::{self, words};
use crate::redact::escapes::Escapes;

/// The default names and the user's, as [`words`], with a memory of recent decisions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    pub(crate) secret: Vec<String>,
    pub(crate) exempt: Vec<String>,
    pub(crate) allowed: Option<Vec<String>>,
    pub(crate) keeps_personal_data: bool,
    memo: Memo,
}

impl Names {
    #[inline]
    pub(crate) fn class(&self, name: &[u8]) -> Class {
        let name = &name[name.len().saturating_sub(MAX_NAME)..];
        self.memo.get(self.memo.hash(name, Use::Field), || self.decide(name))
    }

    /// The class of a name of under 16 bytes, given also as a number, which is quicker to hash.
    #[inline]
    pub(crate) fn class_of_packed<'a>(&self, packed: u128, name: impl FnOnce() -> &'a [u8]) -> Class {
        self.memo.get(self.memo.hasher.hash_one(packed), || self.decide(name()))
    }

    /// Whether `name` says that what it names is a credential or personal data.
    #[inline]
    pub(crate) fn is_private(&self, name: &[u8]) -> bool {
        self.class(name).can_label()
    }

    /// What a value says about the value beside it, as `password` does in `{"name": "password", "value": "x"}`.
    pub(crate) fn class_of_label(&self, label: &[u8]) -> Option<Class> {
        // A product may be called "Secret Garden", and then its price is no secret.
        let last_word = || label.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
        let is_about_something_else =
            || matches!(self.class(last_word()), class if class.is_quiet() && class != Class::Name);
        if label.len() > MAX_LABEL || label.contains(&b'"') || label.contains(&b' ') && is_about_something_else() {
            return None;
        }
        // A cache's key has parts, such as `session:7`.
        label.split(|&byte| byte == b':').map(|part| self.class(part)).filter(|class| class.can_label()).max()
    }

    /// Whether `cells` read as the names of a table's columns, of which one is private or an email address.
    pub(crate) fn are_columns<'a>(&self, mut cells: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
        let is_name = |cell: &[u8]| !cell.contains(&b'@') && !cell.first().is_some_and(u8::is_ascii_digit);
        cells.clone().all(is_name)
            && cells.any(|cell| self.class_of_label(cell).is_some() || self.class(cell) == Class::Email)
    }

    pub(crate) fn class_of_cookie(&self, name: &[u8]) -> Class {
        self.memo.get(self.memo.hash(name, Use::Cookie), || self.by_user(name, grammar::class_of_cookie(name)))
    }

    /// What the name of a command says about its output.
    pub(crate) fn class_of_output(&self, command: &str) -> Class {
        let name = command.as_bytes();
        self.memo.get(self.memo.hash(name, Use::Output), || self.by_user(name, grammar::class_of_output(name)))
    }

    /// What a command or a route is about.
    pub(crate) fn class_of_topic(&self, name: &str) -> Class {
        self.memo.get(self.memo.hash(name.as_bytes(), Use::Topic), || grammar::class_of_topic(name.as_bytes()))
    }

    fn decide(&self, name: &[u8]) -> Class {
        // A backslash may also be just that, as in `App\token`.
        let stripped = Escapes::strip(name);
        let class = self.decide_as_spelled(&stripped);
        if class == Class::Plain && stripped != name { self.decide_as_spelled(name) } else { class }
    }

    fn decide_as_spelled(&self, name: &[u8]) -> Class {
        // Bytes are stored under this key, and only a look inside them can tell.
        if name == b"$base64" { Class::Opaque } else { self.by_user(name, grammar::class(name)) }
    }

    fn by_user(&self, name: &[u8], by_default: Class) -> Class {
        let by_default = if self.keeps_personal_data
            && (by_default.is_personal()
                || matches!(by_default, Class::Person | Class::Party | Class::NamePart | Class::Email | Class::Account))
        {
            Class::Plain
        } else {
            by_default
        };
        if self.exempt.is_empty() && self.secret.is_empty() && self.allowed.is_none() {
            return by_default;
        }
        let name = words(name);
        if self.exempt.contains(&name) {
            Class::Exempt
        } else if self.secret.iter().any(|secret| name.contains(secret)) {
            Class::Secret
        } else if by_default.is_quiet() && self.allowed.iter().flatten().any(|allowed| *allowed == name) {
            Class::Allowed
        } else {
            by_default
        }
    }
}

/// Only so much of the end of a name is read, since each item of a long list may ask about it again.
const MAX_NAME: usize = 512;
/// No longer value is taken for a name.
pub(crate) const MAX_LABEL: usize = 128;

/// What a name is the name of. It may have another class in each use.
enum Use {
    Field,
    Cookie,
    Output,
    Topic,
}

/// The bits of a slot of the [`Memo`] that hold a class.
const CLASS_BITS: u64 = 63;
const _: () = assert!(Class::ALL.len() as u64 <= CLASS_BITS + 1);

/// A fixed-size table of decisions. A slot holds the hash of a name, with its class in the low bits.
struct Memo {
    hasher: RandomState,
    slots: Box<[[AtomicU64; 2]; 1024]>,
}

impl Memo {
    #[inline]
    fn hash(&self, name: &[u8], used_as: Use) -> u64 {
        self.hasher.hash_one((name, used_as as u8))
    }

    #[inline]
    fn get(&self, hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let pair = &self.slots[(hash >> 54) as usize];
        let known = pair.iter().map(|slot| slot.load(Ordering::Relaxed)).find(|slot| slot ^ hash <= CLASS_BITS);
        known.map_or_else(|| Self::learn(pair, hash, decide), |slot| Class::ALL[(slot & CLASS_BITS) as usize])
    }

    #[cold]
    fn learn(pair: &[AtomicU64; 2], hash: u64, decide: impl FnOnce() -> Class) -> Class {
        let class = decide();
        pair[1].store(pair[0].swap(hash & !CLASS_BITS | class as u64, Ordering::Relaxed), Ordering::Relaxed);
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
