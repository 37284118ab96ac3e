//! Replaces the secrets in a run by stand-ins that keep it replayable.
//!
//! A recorder does this to every run before any exporter sees it. [`Redaction`] holds the rules, and
//! `docs/redaction.md` lists what they catch and what they cannot.

mod config;
mod detect;
mod json;
#[cfg(feature = "resume")]
mod marked;
mod rules;
mod stand_in;
#[cfg(feature = "replay-core")]
mod stand_ins;
mod text;
mod walk;

use std::sync::Arc;

use regex::bytes::RegexBuilder;

use self::config::Rules;
use self::rules::field::Judge;
pub use self::rules::field::{Field, Verdict};
use self::rules::vocabulary::words;
#[cfg(feature = "replay-core")]
pub(crate) use self::stand_ins::Hidden;
use crate::run::Run;

/// The rules that decide what is secret.
///
/// By default that is whatever has a secret name (`password`, `X-Api-Key`), a secret shape (a JWT, a card number, an
/// email address) or a mark, and bodies that cannot be inspected are withheld. Names match as whole words in any case
/// style, so `date_of_birth` also covers `dateOfBirth` and `Date-Of-Birth`.
///
/// ```
/// use tower_replay::Redaction;
///
/// let redaction = Redaction::new()
///     .secret_name("date_of_birth")
///     .secret_pattern(r"\bEMP-\d{6}\b")?
///     .keep("support_email")
///     .keep_bodies_of_type("text/html");
/// # Ok::<(), tower_replay::redact::PatternError>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Redaction(Arc<Rules>);

impl Redaction {
    /// The default rules.
    pub fn new() -> Self {
        Self::default()
    }

    /// No redaction, whatever else is set: runs keep every secret and every body.
    pub fn off() -> Self {
        Self::new().with(|rules| rules.off = true)
    }

    /// Replaces every field, argument, header and parameter whose name has these words in it.
    pub fn secret_name(self, name: &str) -> Self {
        self.with(|rules| rules.names.secret.push(words(name.as_bytes())))
    }

    /// Replaces whatever matches a regular expression, or its first group if it has one.
    ///
    /// The syntax is that of the `regex` crate, with ASCII classes.
    pub fn secret_pattern(self, pattern: &str) -> Result<Self, PatternError> {
        let regex = RegexBuilder::new(pattern).unicode(false).build();
        let regex = regex.map_err(|source| PatternError { pattern: pattern.to_owned(), source })?;
        Ok(self.with(|rules| rules.patterns.push(regex)))
    }

    /// Exempts the fields, arguments, headers, parameters and cookies with exactly this name. The client's address is
    /// named `peer`.
    ///
    /// A value is still replaced if it is secret by another name or by a mark elsewhere in the run.
    pub fn keep(self, name: &str) -> Self {
        self.with(|rules| rules.names.exempt.push(words(name.as_bytes())))
    }

    /// Replaces every string and number, except under these names. The other rules still apply to those.
    ///
    /// List whatever the flow branches on or computes with, or it will take another path on replay.
    pub fn allow_only(self, names: impl IntoIterator<Item: AsRef<str>>) -> Self {
        let names = names.into_iter().map(|name| words(name.as_ref().as_bytes()));
        self.with(|rules| rules.names.allowed.get_or_insert_default().extend(names))
    }

    /// Asks a function about every string and number before the other rules. It replaces an earlier function.
    ///
    /// It may be asked twice, and must answer alike. If it panics, the value that holds the field is withheld.
    ///
    /// ```
    /// use tower_replay::Redaction;
    /// use tower_replay::redact::Verdict;
    ///
    /// let redaction = Redaction::new().decide(|field| match field.name() {
    ///     "note" if field.place() == "request body" => Verdict::Secret,
    ///     _ if field.value().ends_with("@our-shop.example") => Verdict::Keep,
    ///     _ => Verdict::Default,
    /// });
    /// ```
    pub fn decide(self, judge: impl Fn(Field<'_>) -> Verdict + Send + Sync + 'static) -> Self {
        self.with(|rules| rules.judge = Some(Judge(Arc::new(judge))))
    }

    /// Records bodies of this content type though they cannot be inspected. It may end in `*`: `application/grpc*`.
    ///
    /// Secrets that were found elsewhere in the run are still replaced in them, unless they are compressed.
    pub fn keep_bodies_of_type(self, content_type: &str) -> Self {
        self.with(|rules| rules.body_types.push(content_type.to_owned()))
    }

    /// Records the request and response bodies of this route, such as `/files/{id}`, though they cannot be inspected.
    ///
    /// A request with no route goes by its path, and an outgoing call by the name of its command.
    pub fn keep_bodies_on_route(self, route: &str) -> Self {
        self.with(|rules| rules.body_routes.push(route.to_owned()))
    }

    /// Replaces the secrets in `run`, and lists the places in [`Run::redacted`] and [`Run::omitted`].
    ///
    /// A run that is redacted already gets new stand-ins, and stays replayable.
    pub fn apply(&self, run: &mut Run) {
        if !self.0.off {
            walk::pass::redact(run, &self.0);
        }
    }

    fn with(self, change: impl FnOnce(&mut Rules)) -> Self {
        // Only a copy forgets what was decided about names so far.
        let mut rules = Rules::clone(&self.0);
        change(&mut rules);
        Self(Arc::new(rules))
    }
}

/// `run` with other stand-ins for the secrets that its flow is handed. A replay of it shows what depends on them.
#[cfg(feature = "replay-core")]
pub(crate) fn redrawn(run: &Run) -> Run {
    let mut run = run.clone();
    walk::pass::redraw(&mut run, &Redaction::new().keep_bodies_of_type("*").0);
    run
}

/// A pattern that is no regular expression.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the redaction pattern {pattern:?} is not valid")]
pub struct PatternError {
    pattern: String,
    source: regex::Error,
}
