//! Replaces the secrets in a run by stand-ins that keep it replayable.
//!
//! A recorder does this to every run before any exporter sees it. [`Redaction`] holds the rules, and
//! the manual's page on redaction lists what they catch and what they cannot.

mod allowance;
mod config;
mod detect;
mod escapes;
mod formats;
mod json;
#[cfg(feature = "resume")]
mod marked;
#[cfg(feature = "replay-core")]
mod parts;
mod rules;
mod stand_in;
#[cfg(feature = "replay-core")]
mod stand_ins;
#[cfg(test)]
mod tests;
mod text;
mod walk;

use std::sync::Arc;

use regex::bytes::RegexBuilder;

use self::allowance::Allowance;
#[cfg(feature = "record")]
pub(crate) use self::config::Bounds;
use self::config::Rules;
use self::rules::field::Judge;
pub use self::rules::field::{Field, Verdict};
use self::rules::grammar::words;
#[cfg(feature = "replay-core")]
pub(crate) use self::stand_ins::Hidden;
use crate::run::Run;

/// The rules that decide what is secret.
///
/// By default that is every credential and all personal data that has a usual name (`password`, `date_of_birth`), a
/// known shape (a JWT, a card number, an email address) or a mark. A body that cannot be read, such as an image,
/// becomes filler. Names match as whole words in any case style, so `blood_type` also covers `bloodType` and
/// `Blood-Type`.
///
/// ```
/// use tower_replay::Redaction;
///
/// let redaction = Redaction::new()
///     .secret_name("blood_type")
///     .secret_pattern(r"\bEMP-\d{6}\b")?
///     .keep("support_email")
///     .keep_bodies_of_type("image/*");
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

    /// Leaves personal data as it is: names, email addresses, phones, street addresses, birth dates, client addresses,
    /// and government and bank numbers. Credentials and card numbers are still hidden.
    pub fn keep_personal_data(self) -> Self {
        self.with(|rules| rules.names.keeps_personal_data = true)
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

    /// Records bodies and parts of this content type as they are where they cannot be read, in place of filler. It may
    /// end in `*`: `image/*`.
    ///
    /// Secrets that were found elsewhere in the run are still replaced in them, and a format that the rules can read is
    /// redacted all the same.
    pub fn keep_bodies_of_type(self, content_type: &str) -> Self {
        self.with(|rules| rules.body_types.push(content_type.to_owned()))
    }

    /// The same for the request and response bodies of this route, such as `/files/{id}`.
    ///
    /// A request with no route goes by its path, and an outgoing call by the name of its command.
    pub fn keep_bodies_on_route(self, route: &str) -> Self {
        self.with(|rules| rules.body_routes.push(route.to_owned()))
    }

    /// Lets the rules read gRPC and protobuf bodies by the names of their fields.
    ///
    /// `descriptor_set` is an encoded `FileDescriptorSet`, as `protoc --include_imports --descriptor_set_out` and
    /// prost-build's `file_descriptor_set_path` write it. The path of a method says which messages it carries.
    pub fn protobuf_descriptors(self, descriptor_set: &[u8]) -> Result<Self, ProtobufError> {
        let mut schema = self.0.schema.clone();
        schema
            .add(descriptor_set)
            .map_err(|error| ProtobufError(format!("the bytes are no `FileDescriptorSet`: {error}")))?;
        Ok(self.with(|rules| rules.schema = schema))
    }

    /// Names the protobuf messages of a route that is no gRPC method, such as `shop.Order` and `shop.Receipt`. Both
    /// must be in the [descriptors](Self::protobuf_descriptors) that were given before.
    pub fn protobuf_route(self, route: &str, request: &str, response: &str) -> Result<Self, ProtobufError> {
        match [request, response].into_iter().find(|name| self.0.schema.message(name).is_none()) {
            Some(name) => Err(ProtobufError(format!("no descriptor set that was given has the message {name:?}"))),
            None => Ok(self.with(|rules| rules.schema.route(route, [request, response]))),
        }
    }

    /// Holds what is unpacked, and the table of secrets, to a recorder's limits.
    #[cfg(feature = "record")]
    pub(crate) fn within(self, limits: Bounds) -> Self {
        self.with(|rules| rules.limits = limits)
    }

    /// Replaces the secrets in `run`, and lists the places in [`Run::redacted`] and [`Run::omitted`].
    ///
    /// A run that is redacted already gets new stand-ins, and stays replayable. A start-up that was loaded with it is
    /// redacted too.
    pub fn apply(&self, run: &mut Run) {
        if let Some(startup) = run.startup.as_mut().and_then(|startup| startup.run.as_mut()) {
            self.apply(Arc::make_mut(startup));
        }
        if !self.0.off {
            walk::pass::redact(run, &self.0, &Allowance::unlimited());
        }
    }

    /// The same, asking `grant` whether it may hold so many bytes beside the table of secrets. A refusal leaves the run
    /// half done, so it is not given back.
    #[cfg(feature = "record")]
    pub(crate) fn apply_within(&self, mut run: Run, grant: &dyn Fn(usize) -> bool) -> Option<Run> {
        let allowance = Allowance::new(grant, self.0.limits.secrets / 4);
        if !self.0.off {
            walk::pass::redact(&mut run, &self.0, &allowance);
        }
        (!allowance.is_refused()).then_some(run)
    }

    fn with(self, change: impl FnOnce(&mut Rules)) -> Self {
        // The rules are always copied, since a copy starts with no cached decisions about names, which may now be
        // wrong.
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

/// A descriptor set that cannot be read, or a message that is not in it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProtobufError(String);
