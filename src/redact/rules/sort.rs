//! The sorts of secret. The sort decides how far a secret is followed through the run, and what its stand-in keeps.

use super::treatment::Reach;

/// Why a value counts as secret, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Unlisted,
    Shape,
    Name,
}

/// What sort of secret a value is. One that is found as several sorts is drawn as the latest of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sort {
    /// Personal data with no form to keep, or a part of another secret.
    Other,
    /// Text that is hidden as a whole, because a password is one of its words.
    Echo,
    /// The user name in a URL, or a number that `random()` gave.
    Local,
    /// What a marked command answered.
    Answer,
    Credential,
    Password,
    /// What the flow marked as it passed it on, or was handed under a mark.
    Marked,
    Coordinate,
    Birth,
    Phone,
    /// The part of an email address after its `@`.
    Domain,
    Name,
    Email,
    /// A key or a token that is not text.
    Bytes,
    /// A body or a part that cannot be read, such as an image.
    Opaque,
}

impl Sort {
    /// Where else in the run `secret` is replaced.
    pub(crate) fn reach(self, secret: &[u8]) -> Reach {
        let least = match (self, secret) {
            (Self::Local, _) if secret.len() < Reach::LONG || !secret.iter().any(u8::is_ascii_digit) => {
                return Reach::Here;
            }
            // Other values that are handed in are far likelier to be these words than the password.
            (Self::Password, b"true" | b"false" | b"null") => return Reach::EchoedText,
            // An equal number is a quantity, and not the house number.
            (Self::Other, [] | [_] | [_, _] | [_, _, _]) => return Reach::EchoedText,
            (Self::Name, [first, _, ..]) if !first.is_ascii_lowercase() => Reach::Word,
            (Self::Marked, [_, _, _, ..]) => Reach::Word,
            (Self::Marked, _) | (Self::Answer, [_, _, _, _, ..]) => Reach::Whole,
            _ => Reach::Here,
        };
        Reach::of(secret).max(least)
    }

    pub(crate) fn is_credential(self) -> bool {
        matches!(self, Self::Credential | Self::Password | Self::Marked | Self::Bytes)
    }

    pub(crate) fn is_personal(self) -> bool {
        (Self::Coordinate..=Self::Email).contains(&self)
    }
}
