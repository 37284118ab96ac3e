//! The report on a folder: each cause once, with a count and one example.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use super::{Folder, ReplayError};
use crate::review::{Remedy, is_ci};
use crate::run::narration::Brief;
use crate::run::printable;
use crate::schedule::DivergenceKind;

/// How many groups get an example. The others get a line each.
const EXAMPLES: usize = 10;

/// How many flows a group names, and how many files that do not load.
const FLOWS: usize = 3;
const FILES: usize = 10;

/// How many further changes a group lists.
const FURTHER: usize = 8;

/// What a person can do about a group.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Way {
    Accept,
    Record,
    /// The example's own advice says.
    Other,
}

/// A failure, and the name of its flow.
type Member<'a> = (&'a ReplayError, &'a str);

pub(super) fn write(f: &mut Formatter<'_>, folder: &Folder) -> fmt::Result {
    let (mut groups, mut unloaded) = (BTreeMap::<(&str, Way), Vec<Member<'_>>>::new(), Vec::new());
    for (error, flow) in folder.failures.iter().zip(&folder.flows) {
        let Some(failure) = error.failure() else {
            unloaded.push(error);
            continue;
        };
        let way = match failure.pending.as_ref().map(|pending| &pending.remedy) {
            // No value has changed, and the example says how to pin.
            Some(Remedy::Accept(_)) if failure.divergence.kind() == DivergenceKind::Unchecked => Way::Other,
            Some(Remedy::Accept(_)) => Way::Accept,
            Some(Remedy::Record { .. }) => Way::Record,
            None => Way::Other,
        };
        groups.entry((&failure.cause, way)).or_default().push((error, flow.as_deref().unwrap_or_default()));
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| Reverse(members.len()));

    write!(f, "{} of {} recordings failed", folder.failures.len(), folder.total)?;
    if !unloaded.is_empty() {
        write!(f, "\n\n--- {} × the recording does not load ---", unloaded.len())?;
        unloaded.iter().take(FILES).try_for_each(|error| write!(f, "\n{error}"))?;
        if unloaded.len() > FILES {
            write!(f, "\n… and {} more, which `tower-replay check` lists", unloaded.len() - FILES)?;
        }
    }
    for (number, ((cause, way), members)) in groups.iter().enumerate() {
        let need = if *way == Way::Record { " (needs a new recording)" } else { "" };
        write!(f, "\n\n--- {} × {cause}{need} ---\nin {}", members.len(), flows(members))?;
        write_further_changes(f, cause, members)?;
        if let Some(example) = members[0].0.divergence().filter(|_| number < EXAMPLES) {
            let example = example.clone().brief();
            // A value that looks like a secret has a way out of its own.
            let keeps_advice = *way == Way::Other || example.kind() == DivergenceKind::Unchecked;
            write!(f, "\n\n{}", if keeps_advice { example } else { example.advise("") })?;
        }
    }
    let count = |way| groups.iter().filter(|((_, it), _)| *it == way).map(|(_, members)| members.len()).sum::<usize>();
    write_advice(f, folder, count(Way::Accept), count(Way::Record))
}

/// Lists what else accepting the group would accept, since a bug may come along with a change that is meant.
fn write_further_changes(f: &mut Formatter<'_>, cause: &str, members: &[Member<'_>]) -> fmt::Result {
    let mut counts = BTreeMap::<(bool, &str), usize>::new();
    for pending in members.iter().filter_map(|(error, _)| error.pending()) {
        let Remedy::Accept(proposal) = &pending.remedy else { continue };
        let further = proposal.changes.iter().filter(|change| change.title != cause);
        let titles = BTreeSet::from_iter(further.map(|change| (change.is_of_status(), &*change.title)));
        titles.into_iter().for_each(|title| *counts.entry(title).or_default() += 1);
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&((is_status, _), count)| Reverse((is_status, count)));
    counts.iter().take(FURTHER).try_for_each(|((_, title), count)| write!(f, "\nalso, in {count} of them: {title}"))?;
    if counts.len() > FURTHER {
        write!(f, "\nand {} more changes, which `tower-replay review` shows", counts.len() - FURTHER)?;
    }
    Ok(())
}

/// The commonest flows, with their counts.
fn flows(members: &[Member<'_>]) -> String {
    let mut counts = BTreeMap::<&str, usize>::new();
    members.iter().for_each(|(_, flow)| *counts.entry(flow).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    let mut named = Vec::from_iter(counts.iter().take(FLOWS).map(|(flow, count)| format!("{} ({count})", Brief(flow))));
    named.extend((counts.len() > FLOWS).then(|| format!("and {} more", counts.len() - FLOWS)));
    named.join(", ")
}

fn write_advice(f: &mut Formatter<'_>, folder: &Folder, acceptable: usize, outdated: usize) -> fmt::Result {
    if acceptable + outdated == 0 {
        return Ok(());
    }
    write!(f, "\n\nnext, if the change is meant:")?;
    if acceptable > 0 {
        write!(
            f,
            "\n  {acceptable} can be accepted: `tower-replay review`, or all at once with `TOWER_REPLAY=accept cargo test`."
        )?;
    }
    if outdated > 0 {
        write!(f, "\n  {outdated} must be recorded again with the new code: `tower-replay suite SOURCE --replace`.")?;
    }
    match &folder.unwritten {
        _ if is_ci() => write!(f, "\n  Nothing was written, because `CI` is set. Run the tests on your machine first."),
        Some(error) => write!(f, "\n  Nothing was left for the command line: {}", printable(&error.to_string())),
        None => Ok(()),
    }
}
