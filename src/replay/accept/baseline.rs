//! A recording as it stands after the changes that were accepted for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use crate::replay::options::Options;
use crate::replay::values::Accepted;
use crate::review::{Pinned, pins_of};
use crate::run::{Run, printable};
use crate::schedule::{Divergence, DivergenceKind};

/// `options` with all that the recording's file of pins says.
pub(crate) fn load(options: &Options) -> Result<Options, Divergence> {
    let Some(recording) = &options.run.source else { return Ok(options.clone()) };
    let saved = Pinned::load(recording, options.run.id).map_err(|error| {
        let headline = format!("the pins in {} cannot be read: {error}", pins_of(recording).display());
        Divergence::new(DivergenceKind::Setup, printable(&headline))
            .advise("Restore the file, or delete it and pin again.")
    })?;
    let changed = saved.pinned.as_ref().map_or_else(|| options.clone(), |saved| with_changes(options, saved));
    Ok(Options { saved, ..changed })
}

/// `options` with the removed commands and the accepted values of `entry`.
pub(super) fn with_changes(options: &Options, entry: &Pinned) -> Options {
    let mut options = options.clone();
    options.allowances.accepted = Accepted::new(&entry.accepted, &options.allowances.dummies);
    if !entry.removed.is_empty() {
        options.run = Arc::new(without(&options.run, &entry.removed));
    }
    options
}

/// What each step is called in the file: `step 2`, and `step 2#2` for the second with that path.
pub(super) fn step_names(run: &Run) -> Vec<String> {
    let mut counts = HashMap::<&str, usize>::default();
    let names = run.steps.iter().map(|step| step.path.as_str()).map(|path| {
        match *counts.entry(path).and_modify(|count| *count += 1).or_insert(1) {
            1 => format!("step {path}"),
            nth => format!("step {path}#{nth}"),
        }
    });
    names.collect()
}

/// The run as if it had never made these commands, nor the scopes that held nothing else, such as those of a retry.
fn without(run: &Run, removed: &BTreeMap<String, String>) -> Run {
    let mut is_gone: Vec<bool> = step_names(run).iter().map(|name| removed.contains_key(name)).collect();
    // For each step, whether a step inside it goes, and whether one stays.
    let mut inside = vec![(false, false); run.steps.len()];
    for (index, step) in run.steps.iter().enumerate().rev() {
        is_gone[index] |= step.kind.is_scope() && inside[index] == (true, false);
        if let Some(parent) = step.parent {
            inside[parent] = (inside[parent].0 || is_gone[index], inside[parent].1 || !is_gone[index]);
        }
    }
    let (mut kept, mut new_indexes) = (Vec::new(), Vec::new());
    for (index, step) in run.steps.iter().enumerate() {
        is_gone[index] |= step.parent.is_some_and(|parent| is_gone[parent]);
        new_indexes.push(kept.len());
        if !is_gone[index] {
            kept.push(step.clone());
        }
    }

    // The code after a removed command no longer waits for it, so it now runs in the poll that made the command.
    let mut orders: Vec<u32> = kept.iter().flat_map(|step| [step.begin.order, step.end.order]).collect();
    orders.sort_unstable();
    let mut merged = HashMap::<u32, u32>::default();
    for (step, _) in run.steps.iter().zip(&is_gone).filter(|(_, is_gone)| **is_gone) {
        let [first, last] = [step.begin, step.end].map(|moment| orders.partition_point(|&order| order < moment.order));
        if first == last {
            merged.insert(step.end.poll, merged.get(&step.begin.poll).copied().unwrap_or(step.begin.poll));
        }
    }
    for step in &mut kept {
        step.parent = step.parent.map(|parent| new_indexes[parent]);
        for moment in [&mut step.begin, &mut step.end].into_iter().chain(&mut step.start) {
            moment.poll = merged.get(&moment.poll).copied().unwrap_or(moment.poll);
        }
    }
    Run { steps: kept, ..run.clone() }
}
