//! The names of this crate's own steps. Journals and recordings hold only those, so they are spelled and read here.

use std::fmt;

/// A step whose meaning a run's history must know, with the name of its entry of data, its event or its child's flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OwnStep<'a>(pub(crate) Verb, pub(crate) &'a str);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Get,
    Set,
    Delete,
    Increment,
    Emit,
    StartChild,
}

impl Verb {
    const ALL: [Self; 6] = [Self::Get, Self::Set, Self::Delete, Self::Increment, Self::Emit, Self::StartChild];

    fn word(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::Set => "set",
            Self::Delete => "delete",
            Self::Increment => "increment",
            Self::Emit => "emit",
            Self::StartChild => "start",
        }
    }
}

impl<'a> OwnStep<'a> {
    pub(super) fn named(name: &'a str) -> Option<Self> {
        let (word, subject) = name.split_once(' ')?;
        Some(Self(Verb::ALL.into_iter().find(|verb| verb.word() == word)?, subject))
    }
}

impl fmt::Display for OwnStep<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.word(), self.1)
    }
}
