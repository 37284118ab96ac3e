//! How a value is treated, and what its members inherit.

use super::vocabulary::Class;

/// How a value is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Searched for secrets.
    Text,
    /// Searched, but digits in it are no card number.
    Reference,
    /// Secret if it looks random.
    Opaque,
    /// Secret, and so are its members, except for details.
    Secret,
    /// Secret if it is a scalar. Of its members, only the id is.
    Session,
    /// Secret if it is a scalar. Of its members, only the number is.
    Card,
    /// A scheme word and a secret.
    Authorization,
    /// Names with a [`Rule::Cookie`] each.
    Cookies,
    /// One name with a [`Rule::Cookie`], then attributes.
    SetCookie,
    /// Secret, though often only a preference.
    Cookie,
    /// Holds a client's IP address.
    Address,
    /// Declared secret, with all its members except for times and tags.
    Marked,
    /// Not on the allow-list.
    Unlisted,
    /// On the allow-list, so only the other rules apply.
    Allowed,
    /// Left alone, unless it holds what a name or a mark shows to be secret elsewhere.
    Exempt,
}

impl Rule {
    /// The rule for a member whose name has `class`. `base` is the rule for a value of which nothing is known.
    pub(crate) fn member(self, class: Class, base: Self) -> Self {
        match (self, class) {
            (_, Class::Exempt) => Self::Exempt,
            (_, Class::Authorization) => Self::Authorization,
            (_, Class::Cookies) => Self::Cookies,
            (_, Class::SetCookie) => Self::SetCookie,
            (Self::Marked, Class::Fixed) => base,
            (Self::Marked, _) => Self::Marked,
            (_, Class::Secret) | (Self::Session, Class::Id | Class::Substance) | (Self::Card, Class::Substance) => {
                Self::Secret
            }
            (_, Class::Address) => Self::Address,
            (_, Class::Session) => Self::Session,
            (_, Class::Card) => Self::Card,
            (_, Class::Allowed) => Self::Allowed,
            (Self::Secret | Self::Authorization, Class::Plain | Class::Substance | Class::Opaque) => Self::Secret,
            (Self::Cookies | Self::SetCookie | Self::Cookie, _) if class != Class::Fixed => Self::Cookie,
            (Self::Allowed | Self::Exempt, _) if class != Class::Opaque => self,
            _ if base == Self::Unlisted => base,
            (_, Class::Opaque) | (Self::Opaque, Class::Plain | Class::Substance) => Self::Opaque,
            (_, Class::Id | Class::Reference) => Self::Reference,
            _ => Self::Text,
        }
    }

    /// The rule for a value that is declared secret. A scheme word and the names of cookies still stay.
    pub(crate) fn marked(self) -> Self {
        if matches!(self, Self::Authorization | Self::Cookies | Self::SetCookie) { self } else { Self::Marked }
    }

    /// Whether a value is left alone unless something in it looks like a secret.
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Text | Self::Reference)
    }
}

/// Why a value counts as secret, from the weakest reason to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reason {
    Unlisted,
    Shape,
    Name,
}

/// Where else in the run a secret is replaced. The shorter it is, the likelier an equal value is a coincidence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    /// Nowhere.
    Here,
    /// Where the flow gives it out as a whole string or a word.
    EchoedText,
    /// Also where the flow gives it out as a number.
    Echoed,
    /// Also where the flow is handed it as a whole value.
    Whole,
    /// Wherever it is a whole value or a word.
    Word,
    /// Also inside longer text.
    Anywhere,
}

impl Reach {
    /// The length from which a secret is replaced anywhere.
    pub(crate) const LONG: usize = 8;

    pub(crate) fn of(secret: &[u8]) -> Self {
        let digits = secret.iter().take(Self::LONG).filter(|byte| byte.is_ascii_digit()).count();
        match secret.len() {
            Self::LONG.. => Self::Anywhere,
            6.. if digits > 0 => Self::Word,
            length @ 4.. if digits < length => Self::Whole,
            _ => Self::Echoed,
        }
    }

    /// Short cookies such as `consent=1` and `lang=en` come with most requests, and mean nothing elsewhere.
    pub(crate) fn of_cookie(secret: &[u8]) -> Self {
        match Self::of(secret) {
            _ if secret.len() < 2 => Self::Here,
            reach @ (Self::Anywhere | Self::Word) => reach,
            _ => Self::EchoedText,
        }
    }
}
