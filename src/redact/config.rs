use regex::bytes::Regex;

use super::detect::screen;
use super::formats::media::MediaType;
use super::formats::protobuf::Schema;
use super::rules::class::Class;
use super::rules::field::Judge;
use super::rules::names::Names;
use super::rules::treatment::Rule;

/// The settings behind a [`Redaction`](super::Redaction).
#[derive(Clone, Debug, Default)]
pub(super) struct Rules {
    pub(super) off: bool,
    pub(super) names: Names,
    pub(super) patterns: Vec<Regex>,
    pub(super) judge: Option<Judge>,
    /// The content types whose bodies are kept as they are where they cannot be read.
    pub(super) body_types: Vec<String>,
    /// The routes on which such bodies are kept.
    pub(super) body_routes: Vec<String>,
    pub(super) schema: Schema,
    pub(super) limits: Bounds,
}

/// How many bytes compressed data may unpack to, and how much memory the secrets of a run may take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub(crate) request: usize,
    pub(crate) response: usize,
    /// For a value, and for a body of an outgoing call.
    pub(crate) value: usize,
    /// For all of them together.
    pub(crate) run: usize,
    /// For the table of secrets.
    pub(crate) secrets: usize,
}

impl Bounds {
    /// How long the opaque bodies of a run may be together. Any one body fits.
    pub(super) fn opaque(&self) -> usize {
        (self.secrets / 4).max(self.request).max(self.response).max(self.value)
    }
}

/// These hold for a loaded run. A recorder puts in its own.
impl Default for Bounds {
    fn default() -> Self {
        Self { request: 16 << 20, response: 16 << 20, value: 16 << 20, run: 16 << 20, secrets: usize::MAX }
    }
}

impl Rules {
    /// The rule for a value of which nothing is known.
    pub(super) fn base(&self) -> Rule {
        if self.names.allowed.is_some() { Rule::Unlisted } else { Rule::Text }
    }

    /// The rule for the member `name` of a value under `rule`.
    pub(super) fn member(&self, rule: Rule, name: &[u8]) -> Rule {
        rule.member(self.names.class(name), self.base())
    }

    /// The rule for the output of a command or a job. `asked_for` is what a `key` among its arguments says.
    pub(super) fn output(&self, name: &str, asked_for: Option<Class>) -> Rule {
        let by_name = self.names.class_of_output(name);
        let class = asked_for.filter(|_| by_name.is_quiet()).unwrap_or(by_name);
        match self.base().member(class, self.base()) {
            // `issue_token` names a bare output. The members of an object have names of their own.
            Rule::Secret | Rule::Password | Rule::Token => Rule::Returned,
            // What the name says about members is looked up only if they are read closely.
            rule if rule.is_undecided() && !rule.is_open() => Rule::Text,
            rule => rule,
        }
    }

    /// What a command or a route is about.
    pub(super) fn topic(&self, name: &str) -> Class {
        match self.names.class_of_topic(name) {
            Class::Person if self.names.keeps_personal_data => Class::Plain,
            class => class,
        }
    }

    pub(super) fn keeps_type(&self, media_type: MediaType<'_>) -> bool {
        self.body_types.iter().any(|pattern| media_type.matches(pattern))
    }

    /// Whether `text` may hold a secret. Patterns and a function must see each value on its own.
    #[inline]
    pub(super) fn suspect(&self, text: &[u8], is_of_person: impl FnOnce() -> bool) -> bool {
        !self.patterns.is_empty() || self.judge.is_some() || screen::suspects(text, &self.names, is_of_person)
    }
}
