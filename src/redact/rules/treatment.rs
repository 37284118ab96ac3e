//! How a value is treated, and what its members inherit.

use std::sync::LazyLock;

use super::class::Class;

/// How a value is treated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Searched for secrets.
    Text,
    /// Searched, but digits in it are no card number.
    Reference,
    /// Searched, but a single word is an enum's label, and stays even if it equals a weak secret.
    Label,
    /// Searched. Its `name` is no person's.
    Thing,
    /// Searched. Its members `first` and `last` are a person's name.
    Named,
    /// Searched. Its `name` is a person's.
    AboutPerson,
    /// The same, and as a scalar it is a person's name if it looks like one.
    Person,
    /// It and its `name` are personal if they look like a phone, or like the name of a person rather than a place.
    Party,
    /// Searched, and personal if it looks like a mistyped email address.
    Email,
    /// Searched, and personal if it is an IBAN.
    Account,
    /// Searched. It belongs to a login, so its `token` is a credential whatever it looks like.
    Login,

    /// Secret if it looks random.
    Opaque,
    /// Secret if it looks random or is a UUID.
    Link,
    /// Secret unless it is too short, a UUID or an id.
    Token,
    /// Secret, and so are its members, except for details.
    Secret,
    /// The same, even if it is `null` or `true`.
    Password,
    /// What a command such as `issue_token` returns: secret if it is a scalar.
    Returned,
    /// Secret, except for labels such as `sha256=`.
    Signature,
    /// Secret unless it is a row's id. Of its members, only the id and the token are.
    Session,
    /// Secret if it is a card number. Of its members, only the number is.
    Card,
    /// A scheme word and a secret. As an object, it is a record about a payment.
    Authorization,
    /// Names with a value each.
    Cookies,
    /// One name with a value, then attributes.
    SetCookie,
    /// A URL with a token in its path.
    Webhook,
    /// The output of `random()`, from which a credential was made.
    Drawn,

    /// Holds a client's IP address.
    Ip,
    PersonName,
    Phone,
    /// A street address, or its parts.
    Address,
    Street,
    Coordinate,
    Birth,
    /// One number of a birth date that is given as three: its index in the year, the month and the day.
    BirthPart([u16; 3], u8),
    /// A bank's number if it has only digits, or holds some.
    Bank,
    /// A government's or a bank's number.
    Identifier,

    /// Declared secret, with all its members except for times and tags.
    Marked,
    /// The same, but for its scheme word.
    MarkedAuthorization,
    /// Cookies that are declared secret, whatever their names. It says whether attributes follow the first.
    MarkedCookies(bool),
    /// Not on the allow-list.
    Unlisted,
    /// On the allow-list, so only the other rules apply.
    Allowed,
    /// Left alone, unless it holds what a name or a mark shows to be secret elsewhere.
    Exempt,
}

impl Rule {
    /// The rule for a member whose name has `class`. `base` is the rule for a value of which nothing is known.
    #[inline]
    pub(crate) fn member(self, class: Class, base: Self) -> Self {
        // Nearly every member is one of these, and working its rule out takes a hundred instructions.
        static IN_TEXT: LazyLock<Vec<Rule>> =
            LazyLock::new(|| Class::ALL.iter().map(|&class| Rule::Text.work_out_member(class, Rule::Text)).collect());
        if let (Self::Text, Self::Text) = (self, base) {
            IN_TEXT[class as usize]
        } else {
            self.work_out_member(class, base)
        }
    }

    fn work_out_member(self, class: Class, base: Self) -> Self {
        match (self, class) {
            (_, Class::Exempt) => Self::Exempt,
            (Self::Marked, Class::Authorization | Class::Cookies | Class::SetCookie | Class::Signature) => {
                base.member(class, base).marked()
            }
            (_, Class::Authorization) => Self::Authorization,
            (_, Class::Cookies) => Self::Cookies,
            (_, Class::SetCookie) => Self::SetCookie,
            (Self::Marked, Class::Time) => base,
            (Self::Marked, Class::Tag) if base == Self::Text => Self::Label,
            (Self::Marked, Class::Tag) => base,
            (Self::Marked | Self::MarkedAuthorization | Self::MarkedCookies(_), _) => Self::Marked,
            (Self::Drawn, _) => self,
            (_, Class::Allowed) => Self::Allowed,
            _ => self.handed_down(class).or_else(|| Self::by_name(class)).unwrap_or(match (self, class) {
                (Self::Allowed | Self::Exempt, _) => self,
                _ if base == Self::Unlisted => base,
                (Self::Person | Self::AboutPerson | Self::Thing | Self::Login, Class::Value | Class::Wrapper) => self,
                (_, Class::Id | Class::Reference) => Self::Reference,
                (_, Class::Tag | Class::State) => Self::Label,
                (_, Class::Email) => Self::Email,
                (_, Class::Account) => Self::Account,
                (_, Class::Thing) => Self::Thing,
                (_, Class::Party) | (Self::Party, Class::Name) => Self::Party,
                (_, Class::Name) => Self::Named,
                (_, Class::Person) => Self::Person,
                _ => Self::Text,
            }),
        }
    }

    /// The rule for a member that means more inside this value than it would alone.
    fn handed_down(self, class: Class) -> Option<Self> {
        use Class as C;
        let is_content = matches!(class, C::Value | C::Substance | C::Number);
        let is_unknown = is_content
            || matches!(class, C::Plain | C::Wrapper | C::Thing | C::Line | C::Account | C::NamePart | C::Party);
        Some(match (self, class) {
            (Self::Password | Self::Signature, _) if is_unknown => self,
            (Self::Secret | Self::Password, C::Key | C::Token) => Self::Secret,
            (Self::Secret | Self::Password, C::Opaque) => Self::Session,
            (Self::Secret, _) if is_unknown => Self::Secret,
            (Self::Returned, _) if is_content => Self::Secret,
            (Self::Returned | Self::Session | Self::Authorization | Self::Login, C::Token) => Self::Secret,
            (Self::Returned | Self::Session, C::Key | C::Opaque) => Self::Session,
            (Self::Returned | Self::Session, C::Id) | (Self::Authorization, C::Value) => Self::Session,
            (Self::Session | Self::Token, _) if is_content => self,
            (Self::Login, C::Key | C::Opaque) => Self::Link,
            (Self::Cookies | Self::SetCookie, C::Id | C::Token | C::Opaque | C::Session) => Self::Secret,
            (Self::Token, C::Id) => Self::Token,
            (Self::Opaque | Self::Token | Self::Cookies | Self::SetCookie, _) if is_unknown => Self::Opaque,
            (Self::Card, C::Number) => Self::Secret,
            (Self::Card, C::Substance | C::Value) => Self::Token,
            (Self::Webhook, C::Detail | C::Path) => Self::Webhook,

            (Self::Person | Self::AboutPerson | Self::Address, C::Name) => Self::PersonName,
            (Self::Named | Self::PersonName | Self::Person | Self::Party, C::NamePart) => Self::PersonName,
            (Self::Address | Self::Street, C::Line | C::Address | C::Number) | (Self::Street, C::Name) => Self::Street,
            (Self::Address, C::Coordinate) => Self::Coordinate,
            (Self::Address, C::NamePart) => self,
            (Self::Bank, C::Account | C::Number) | (Self::Birth, C::Time) => self,
            (Self::Phone, C::Plain) | (Self::Identifier, C::Id) => self,
            (Self::PersonName | Self::Phone | Self::Address | Self::Street | Self::Birth | Self::Identifier, _)
                if is_content =>
            {
                self
            }
            (Self::Ip, _) if is_content || class == C::Address => self,
            _ => return None,
        })
    }

    fn by_name(class: Class) -> Option<Self> {
        Some(match class {
            Class::Key | Class::Opaque => Self::Opaque,
            Class::Token => Self::Token,
            Class::Secret => Self::Secret,
            Class::Password => Self::Password,
            Class::Signature => Self::Signature,
            Class::Session => Self::Session,
            Class::Card => Self::Card,
            Class::Webhook => Self::Webhook,
            Class::Ip => Self::Ip,
            Class::PersonName => Self::PersonName,
            Class::Phone => Self::Phone,
            Class::Address => Self::Address,
            Class::Street => Self::Street,
            Class::Birth => Self::Birth,
            Class::Bank => Self::Bank,
            Class::Identifier => Self::Identifier,
            _ => return None,
        })
    }

    /// The rule for a value that is declared secret. A scheme word, labels and the names of cookies still stay.
    pub(crate) fn marked(self) -> Self {
        match self {
            Self::Signature => self,
            Self::Authorization => Self::MarkedAuthorization,
            Self::Cookies | Self::SetCookie => Self::MarkedCookies(self == Self::SetCookie),
            _ => Self::Marked,
        }
    }

    /// Whether a value is left alone unless something in it looks like a secret.
    #[inline]
    pub(crate) fn is_open(self) -> bool {
        matches!(self, Self::Text | Self::Reference | Self::Label)
    }

    /// Whether it is open, or would be but for what it says about its members.
    pub(crate) fn is_searched(self) -> bool {
        self.is_open() || matches!(self, Self::Thing | Self::Named | Self::AboutPerson | Self::Login)
    }

    /// Whether no name, mark or setting has made all of the value secret, or exempt.
    pub(crate) fn is_undecided(self) -> bool {
        self.is_searched() || matches!(self, Self::Person | Self::Party | Self::Email | Self::Account)
    }

    /// Whether it says that the value itself may be a credential.
    pub(crate) fn is_credential(self) -> bool {
        use Rule::*;
        matches!(self, Opaque | Link | Token | Secret | Password | Returned | Signature | Session | Marked | Drawn)
    }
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
}
