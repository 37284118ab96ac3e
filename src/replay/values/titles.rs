//! Says what has happened at a place, in words that are the same for every recording to which it has happened.

use super::patterns::{ancestors, pattern};
use super::rules::Rules;
use super::seen::Site;
use crate::run::Output;
use crate::run::narration::Brief;

impl Rules {
    /// The value as a sentence names it. It has no step number, since those differ between recordings.
    pub(crate) fn subject(&self, site: Site) -> String {
        match site {
            Site::Context(index) => format!("the context `{}`", Brief(&self.run.context[index].name)),
            Site::Step(index) | Site::Timer(index) => format!("the call to `{}`", Brief(&self.run.steps[index].name)),
            Site::Ending if matches!(self.run.output, Output::Response(_)) => "the response".to_owned(),
            Site::Ending => "the result".to_owned(),
        }
    }

    /// The same, with a place in it.
    pub(crate) fn part(&self, site: Site, at: &str) -> String {
        let subject = self.subject(site);
        if at.is_empty() { subject } else { format!("`{}` in {subject}", Brief(&pattern(at))) }
    }

    /// The title of a change. A side is `None` where the place is absent.
    pub(crate) fn title(&self, site: Site, at: &str, before: Option<&str>, after: Option<&str>) -> String {
        let (subject, at) = (self.subject(site), pattern(at));
        // A type's new field shows wherever that type does, so it goes by its own name alone.
        let holder = ancestors(&at).filter(|holder| holder.len() < at.len()).last().unwrap_or_default();
        let field = Brief(at[holder.len()..].strip_prefix('.').unwrap_or(&at));
        match (before, after) {
            (None, _) => format!("{subject} has a new `{field}`"),
            (_, None) => format!("{subject} no longer has `{field}`"),
            (Some(before), Some(after)) if site == Site::Ending && at == "status" => {
                format!("the status is {}, and was {}", Brief(after), Brief(before))
            }
            _ => format!("{} has another value", self.part(site, &at)),
        }
    }
}
