//! How the words of a name combine into its class under the default rules.
//!
//! The last word says what a name is about: `token_count` is a count, and `user_pin` a PIN. A last word that adds
//! nothing, such as `hash` or `number`, is passed over. Only if the end decides nothing does a secret word count
//! wherever it stands.

use smallvec::SmallVec;

use super::class::Class;
use super::vocabulary::{EXACT, Entry, List, SECRET_SUFFIXES, Words};

/// The words of a name in any case style: `newAPIKey` has `new`, `API` and `Key`.
fn split(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || !byte.is_ascii();
    let mut rest = name;
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(in_word)?..];
        let is_hump = |at: usize| {
            rest[at].is_ascii_uppercase()
                && (!rest[at - 1].is_ascii_uppercase() || rest.get(at + 1).is_some_and(u8::is_ascii_lowercase))
        };
        let length = (1..rest.len()).find(|&at| !in_word(&rest[at]) || is_hump(at)).unwrap_or(rest.len());
        rest.split_off(..length)
    })
}

/// A name as lower-case words, each between underscores: `newAPIKey` is `_new_api_key_`.
pub(crate) fn words(name: &[u8]) -> String {
    let letters = split(name).flat_map(|word| word.iter().chain(b"_"));
    b"_".iter().chain(letters).map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

/// Whether `text` is `name` as a form would show it: `First name` for `first_name`.
pub(crate) fn is_caption(text: &[u8], name: &[u8]) -> bool {
    let is_near = text.len().abs_diff(name.len()) <= 3 && text.len() <= 40;
    is_near
        && text.first().is_some_and(u8::is_ascii_uppercase)
        && text.iter().all(|&byte| byte.is_ascii_alphabetic() || byte == b' ')
        && words(text) == words(name)
}

/// Whether one of the first words of `name` is on `list`.
pub(crate) fn mentions(name: &[u8], list: List) -> bool {
    split(&name[..name.len().min(128)]).any(|word| list.has(word))
}

#[derive(Clone, Copy)]
struct Word<'a> {
    text: &'a [u8],
    entry: Entry,
}

impl Word<'_> {
    fn is(&self, spellings: &[&str]) -> bool {
        spellings.iter().any(|spelling| spelling.as_bytes().eq_ignore_ascii_case(self.text))
    }

    fn ends_with(&self, suffix: &str) -> bool {
        let start = self.text.len().saturating_sub(suffix.len());
        self.text[start..].eq_ignore_ascii_case(suffix.as_bytes())
    }

    fn is_secret(&self) -> bool {
        self.entry.has(List::Secret) || self.text.len() > 5 && SECRET_SUFFIXES.iter().any(|end| self.ends_with(end))
    }

    fn is_done_by_someone(&self) -> bool {
        self.ends_with("ed") && !Words::BY_A_THING.has(self.text)
    }

    fn adds_nothing(&self) -> bool {
        [List::Substance, List::Number, List::Value].into_iter().any(|list| self.entry.has(list))
    }
}

/// A number after a word, as in `password2`, does not count.
fn look_up(name: &[u8]) -> SmallVec<[Word<'_>; 8]> {
    let words = split(name).map(|text| {
        let entry = Entry::of(&[text]);
        let bare = &text[..text.len() - text.iter().rev().take_while(|byte| byte.is_ascii_digit()).count()];
        if entry.is_known() || bare == text {
            Word { text, entry }
        } else {
            Word { text: bare, entry: Entry::of(&[bare]) }
        }
    });
    words.filter(|word| !word.text.is_empty()).collect()
}

/// The class of the name of a field, an argument, a header or a parameter.
pub(crate) fn class(name: &[u8]) -> Class {
    // The screen reads JSON inside a string as it is, so a key there ends in a backslash.
    let name = name.strip_suffix(b"\\").unwrap_or(name);
    let exact = EXACT.iter().find(|(_, names)| names.split(' ').any(|exact| exact.as_bytes() == name));
    exact.map_or_else(|| class_of(&look_up(name)), |(class, _)| *class)
}

fn class_of(words: &[Word<'_>]) -> Class {
    let Some(last) = words.last() else { return Class::Plain };
    let mut head = words;
    let ending = loop {
        match (by_ending(head), head) {
            (None, [before @ .., last]) if last.adds_nothing() => head = before,
            (ending, _) => break ending,
        }
    };
    let is_flag = words.len() > 1 && words[0].entry.has(List::Flag);
    match ending {
        Some(class) if is_flag && !class.is_quiet() => Class::Opaque,
        Some(class) if !class.is_quiet() => class,
        Some(Class::Tag) | None if last.is(&["value", "values"]) && !words.iter().any(Word::is_secret) => Class::Value,
        Some(class @ (Class::Reference | Class::Id | Class::Time | Class::Tag | Class::State | Class::Detail)) => class,
        Some(Class::Person) if last.is(&["user", "owner"]) => Class::Person,
        _ if words.iter().any(Word::is_secret) => {
            if is_flag {
                Class::Opaque
            } else {
                Class::Secret
            }
        }
        // `customer_email` and `last_seen` are not about whatever holds them.
        Some(Class::Email) if words.len() > 1 && !words[0].is(&["email", "primary"]) => Class::Plain,
        Some(Class::NamePart) if words.len() > 1 => Class::Plain,
        Some(class) => class,
        // `streetAndNumber` and `street_extra`, unlike `street_view`, hold what looks like an address.
        None if words[0].is(&["street"]) => Class::Address,
        None if last.entry.has(List::Value) && head.is_empty() || words[0].is(&["value"]) => Class::Value,
        None if !head.is_empty() => Class::Plain,
        None if last.entry.has(List::Number) => Class::Number,
        None => Class::Substance,
    }
}

/// What the last word says, with the one before it.
fn by_ending(words: &[Word<'_>]) -> Option<Class> {
    let (last, before) = words.split_last()?;
    let previous = before.last();
    let follows = |list| previous.is_some_and(|word| word.entry.has(list));
    let ending = previous.and_then(|word| Entry::of(&[word.text, last.text]).ending);
    Some(match ending.or(last.entry.ending) {
        Some(Class::Address) if follows(List::Place) => Class::Address,
        Some(Class::Ip | Class::Address) if before.iter().rev().take(2).any(|word| word.entry.has(List::Machine)) => {
            Class::Plain
        }
        Some(Class::Reference) if before.is_empty() && last.is(&["id"]) => Class::Id,
        Some(Class::Detail) if last.is(&["url", "uri", "endpoint"]) => {
            if before.iter().any(|word| word.entry.ending == Some(Class::Webhook)) {
                Class::Webhook
            } else {
                Class::Detail
            }
        }
        Some(class) => class,
        None if last.is(&["by"]) && previous.is_some_and(Word::is_done_by_someone) => Class::Person,
        None if last.is(&["name", "names", "key", "keys"]) && follows(List::Labelled) => {
            if last.is(&["key"]) {
                Class::Key
            } else {
                Class::Tag
            }
        }
        None if last.is(&["name", "names"]) => match previous {
            None => Class::Name,
            Some(_) if follows(List::Shown) => Class::Name,
            Some(_) if follows(List::Relation) => Class::PersonName,
            // A `user_name` is mostly a login, so it is hidden only if it is a full name.
            Some(word) if word.is(&["user", "profile"]) => Class::Person,
            Some(word) => match word.entry.ending {
                Some(Class::NamePart | Class::Person) => Class::PersonName,
                Some(Class::Party) => Class::Party,
                _ => Class::Detail,
            },
        },
        None if last.is(&["key", "keys"]) => match previous {
            None => Class::Key,
            Some(_) if before.iter().any(Word::is_secret) || follows(List::SecretKey) => Class::Secret,
            Some(_) if follows(List::Lookup) || follows(List::Position) => Class::Reference,
            Some(_) => Class::Opaque,
        },
        None if last.is(&["token"]) => match previous {
            None => Class::Token,
            Some(_) if follows(List::Position) => Class::Reference,
            Some(_) => Class::Secret,
        },
        None if last.ends_with("password") => Class::Password,
        None => return None,
    })
}

/// The class of a cookie's name, where more words say that it holds a session.
pub(crate) fn class_of_cookie(name: &[u8]) -> Class {
    let words = look_up(name);
    let is_session = |word: &Word<'_>| {
        word.entry.has(List::SessionCookie) && (words.len() == 1 || !word.is(&["id"]))
            || ["sid", "auth", "session"].iter().any(|end| word.ends_with(end))
    };
    match class_of(&words) {
        class if class.is_personal() => class,
        Class::Time | Class::Detail | Class::Tag | Class::State => Class::Opaque,
        class if class.is_credential() && class >= Class::Token => Class::Secret,
        _ if words.iter().any(is_session) || name.trim_ascii().starts_with(b"__Host-") => Class::Secret,
        _ => Class::Opaque,
    }
}

/// The words of a command's name before a clause such as `by_token`.
fn subject<'a>(words: &'a [Word<'a>]) -> &'a [Word<'a>] {
    words.split(|word| word.is(&["by", "for", "with", "from"])).next().unwrap_or_default()
}

/// What the name of a command says about its output. `find_user_by_token` and `verify_token` return no token.
pub(crate) fn class_of_output(command: &[u8]) -> Class {
    let words = look_up(command);
    let class = |words: &[Word<'_>]| match words
        .iter()
        .find(|word| word.entry.has(List::UsingVerb) || word.entry.has(List::GettingVerb))
    {
        Some(verb) if verb.entry.has(List::UsingVerb) => Class::Plain,
        _ => class_of(words),
    };
    // `pin_of_card` and `hash_of_password` have the secret on either side.
    let subject = subject(&words);
    let owned = subject.split(|word| word.is(&["of"])).next().map(class);
    owned.filter(|class| !class.is_quiet()).unwrap_or_else(|| class(subject))
}

/// What a command or a route is about: a [`Class::Person`], a [`Class::Thing`], a [`Class::Session`], or none of them.
pub(crate) fn class_of_topic(name: &[u8]) -> Class {
    // Parameters and ids say nothing: `/users/{id}` and `/users/u7` are about users.
    let is_fixed =
        |part: &&[u8]| part.len() == name.len() || !part.iter().any(|byte| *byte == b'{' || byte.is_ascii_digit());
    let fixed: Vec<u8> = name.split(|&byte| byte == b'/').filter(is_fixed).collect::<Vec<_>>().join(&b'/');
    let words = look_up(&fixed);
    match subject(&words).iter().rfind(|word| !word.adds_nothing()) {
        Some(last) if last.entry.has(List::SignUp) => Class::Person,
        Some(Word { entry: Entry { ending: Some(Class::Person), .. }, .. }) => Class::Person,
        _ if words.iter().any(|word| word.entry.has(List::Login)) => Class::Session,
        Some(Word { entry: Entry { ending: Some(Class::Thing), .. }, .. }) => Class::Thing,
        _ => Class::Plain,
    }
}
