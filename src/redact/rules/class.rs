//! What a name can say about its value.

macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident,)*) => {
        /// What a name says about its value. The order matters: see [`Class::is_quiet`] and [`Class::is_hint`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Class { $($(#[$doc])* $class,)* }

        impl Class {
            pub(crate) const ALL: &[Self] = &[$(Self::$class,)*];
        }
    };
}

classes! {
    Plain,
    /// Refers to something else: `user_id`, `sku`, `page_token`.
    Reference,
    /// Just `id`, which is secret inside a session.
    Id,
    /// Is as secret as whatever holds it: `hash`, `code`.
    Substance,
    /// A fact about a secret that is not itself one: `token_count`.
    Detail,
    /// The label of an enum: `status`, `role`.
    State,
    /// A time, which stays even inside a marked value.
    Time,
    /// Only groups the members of whatever holds it: `items`, `attributes`.
    Wrapper,
    /// Something whose name is no person's: `product`, `repository`.
    Thing,
    /// Part of a street address, inside one.
    Line,
    /// `latitude`, which is personal in a street address.
    Coordinate,
    /// The parts of a date, which are personal inside a birth date.
    Day,
    Month,
    Year,

    /// The value of a name and value pair.
    Value,
    /// May name the value beside it: `type`, `field`. It stays even inside a marked value.
    Tag,
    /// Only names the value beside it: a JSON Patch's `path`, a survey's `question`.
    Path,
    /// Just `name`, which may be a person's, or may name the value beside it.
    Name,
    /// Just `number`, which is secret inside a card, or if it starts as a card's does.
    Number,
    /// `account`, which is a bank account beside a routing number, or if it is an IBAN.
    Account,
    /// A person's own email address, by which a `name` beside it is theirs.
    Email,
    /// `given`, which is personal inside a name, or beside an email address.
    NamePart,
    /// One end of something, which may be a person, a place or a time: `to`, `from`.
    Party,
    Person,

    /// Just `key`: [`Class::Opaque`], or the name of the value beside it.
    Key,
    /// Secret if the value looks random: `sid`, `task_key`.
    Opaque,
    /// Just `token`: secret unless the value is plainly something else.
    Token,
    Secret,
    Password,
    Signature,
    Session,
    Card,
    Authorization,
    Cookies,
    SetCookie,
    Webhook,

    /// A client's address.
    Ip,
    PersonName,
    Phone,
    /// Holds a street address, or is one if it looks so.
    Address,
    Street,
    Birth,
    BirthMonth,
    BirthYear,
    /// Holds a bank's numbers, or is one if it has only digits.
    Bank,
    /// A government's or a bank's number.
    Identifier,

    /// On the user's allow-list.
    Allowed,
    /// Exempted by the user.
    Exempt,
}

impl Class {
    /// Whether the name alone gives no reason to look at the value.
    #[inline]
    pub(crate) fn is_quiet(self) -> bool {
        self < Self::Key
    }

    /// Whether it is quiet, but gives such a reason together with another name.
    #[inline]
    pub(crate) fn is_hint(self) -> bool {
        (Self::Value..Self::Key).contains(&self)
    }

    pub(crate) fn is_credential(self) -> bool {
        (Self::Key..=Self::Webhook).contains(&self)
    }

    pub(crate) fn is_personal(self) -> bool {
        (Self::Ip..=Self::Identifier).contains(&self)
    }

    /// Whether a value that is labelled with such a name, as in `["password", "x"]`, goes by that label.
    pub(crate) fn can_label(self) -> bool {
        self.is_credential() || self.is_personal()
    }
}
