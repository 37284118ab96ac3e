use regex::bytes::Regex;

use super::detect::screen;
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
    /// The content types whose bodies are kept though they cannot be inspected.
    pub(super) body_types: Vec<String>,
    /// The routes on which such bodies are kept.
    pub(super) body_routes: Vec<String>,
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

    /// The rule for the output of a command or a job.
    pub(super) fn output(&self, name: &str) -> Rule {
        match self.base().member(self.names.class_of_output(name), self.base()) {
            // `issue_token` names a bare output. The members of an object have names of their own.
            Rule::Secret => Rule::Session,
            rule => rule,
        }
    }

    /// Whether `text` may hold a secret. Patterns and a function must see each value on its own.
    pub(super) fn suspect(&self, text: &[u8]) -> bool {
        !self.patterns.is_empty() || self.judge.is_some() || screen::suspects(text, &self.names)
    }
}
