//! Gathers the spans of one run, in any order and with repeats, and proves it whole.

use std::collections::{BTreeMap, HashMap};

use super::field::Field;
use super::{Damage, FORMAT, StoredSpan, run, step};
use crate::run::{Path, Run, Step};

/// The spans of one run that have been seen so far.
#[derive(Debug, Default)]
pub(crate) struct Gathered {
    own: Option<StoredSpan>,
    steps: BTreeMap<u64, StoredSpan>,
    /// Copies of spans that a later and shorter copy has replaced. They are tried again if the run is not whole.
    longer: BTreeMap<u64, StoredSpan>,
    checksum: u64,
    bytes: usize,
}

impl Gathered {
    /// Adds a span. Of copies that differ, the latest counts.
    pub(crate) fn add(&mut self, span: StoredSpan) {
        let bytes = span.bytes;
        if let Some(old) = self.replace(span)
            && old.bytes > self.longer.get(&old.id).map_or(bytes, |longer| longer.bytes)
        {
            self.longer.insert(old.id, old);
        }
    }

    fn replace(&mut self, span: StoredSpan) -> Option<StoredSpan> {
        self.checksum = self.checksum.wrapping_add(span.digest);
        self.bytes += span.bytes;
        let old = if span.id == span.run.0 { self.own.replace(span) } else { self.steps.insert(span.id, span) }?;
        self.checksum = self.checksum.wrapping_sub(old.digest);
        self.bytes -= old.bytes;
        Some(old)
    }

    /// Roughly the memory that the run takes.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The name of the flow, once the run's own span is there.
    pub(crate) fn flow(&self) -> Option<&str> {
        self.own.as_ref()?.get(Field::Flow)
    }

    /// Whether every span is there, as it was written.
    pub(crate) fn is_whole(&self) -> bool {
        self.own.as_ref().is_some_and(|own| {
            own.get(Field::Steps).and_then(|steps| steps.parse().ok()) == Some(self.steps.len())
                && own.get(Field::Checksum).and_then(|sum| u64::from_str_radix(sum, 16).ok()) == Some(self.checksum)
        })
    }

    /// Makes the run, once no more spans can come or it is whole.
    pub(crate) fn finish(mut self, accept_edits: bool) -> Result<Run, Damage> {
        if !self.is_whole() {
            // One backend may have cut a span that another kept.
            while let Some((_, span)) = self.longer.pop_first() {
                self.replace(span);
            }
        }
        let whole = self.is_whole();
        let Some(own) = self.own else {
            return Err(Damage::Incomplete(format!("its own span is missing. {LOST_SPANS}")));
        };
        check_format(&own)?;
        if !whole {
            check_damage(&own, &self.steps)?;
        }
        let read = run::read(own).and_then(|mut run| {
            run.steps = read_steps(run.id.0, self.steps)?;
            Ok(run)
        });
        match read {
            Ok(_) if !whole && !accept_edits => Err(Damage::Edited(
                "its checksum differs. A Collector's scrubber or a person probably changed a value. If that was \
                 meant, run `tower-replay seal` on it, or load it with `Loader::accept_edits`"
                    .to_owned(),
            )),
            Err(Damage::Invalid(cause)) if !whole => Err(Damage::Edited(cause)),
            read => read,
        }
    }
}

const LOST_SPANS: &str = "Either the export was taken before all spans had arrived, or they are in another file, or a \
                          sampler, a filter or a full queue dropped them";

fn number(own: &StoredSpan, field: Field) -> Result<i64, Damage> {
    let text = own.get(field).ok_or_else(|| own.lacks(field.key()))?;
    text.parse().ok().filter(|number| *number >= 0).ok_or_else(|| own.invalid(field, text))
}

fn check_format(own: &StoredSpan) -> Result<(), Damage> {
    match number(own, Field::Format)? {
        1..=FORMAT => Ok(()),
        0 => Err(own.invalid(Field::Format, 0)),
        later => Err(Damage::Future(later)),
    }
}

/// Finds missing spans and cut values, which are errors even for a reader that accepts edits.
fn check_damage(own: &StoredSpan, steps: &BTreeMap<u64, StoredSpan>) -> Result<(), Damage> {
    let (expected, found) = (number(own, Field::Steps)?, steps.len() as i64);
    if found < expected {
        return Err(Damage::Incomplete(format!("{found} of its {expected} steps are there. {LOST_SPANS}")));
    }
    if !own.has(Field::Checksum) {
        return Err(own.lacks(Field::Checksum.key()));
    }
    let spans = || [own].into_iter().chain(steps.values());
    let damage = spans().find_map(StoredSpan::missing_piece);
    damage.or_else(|| spans().find_map(StoredSpan::broken_value).map(Damage::Edited)).map_or(Ok(()), Err)
}

/// Reads the steps in the order in which they began, and ties each to its parent.
fn read_steps(run_id: u64, spans: BTreeMap<u64, StoredSpan>) -> Result<Vec<Step>, Damage> {
    let read = spans.into_values().map(|span| Ok((span.parent, step::read(span)?)));
    let mut read = read.collect::<Result<Vec<_>, Damage>>()?;
    read.sort_by_key(|(_, step)| step.begin.order);

    let mut indexes = HashMap::with_capacity(read.len());
    let mut steps: Vec<Step> = Vec::with_capacity(read.len());
    for (parent, mut step) in read {
        step.parent = indexes.get(&parent).copied();
        step.place = step.path.place_under(step.parent.map_or(&Path::default(), |parent| &steps[parent].path));
        let flaw = if step.parent.is_none() && parent != run_id {
            Some("has a parent that is neither the run nor an earlier step")
        } else if steps.last().is_some_and(|last| last.begin.order == step.begin.order) {
            Some("begins at the same place in the order as another step")
        } else {
            None
        };
        if let Some(flaw) = flaw {
            return Err(Damage::Invalid(format!("the step with span id {:016x} {flaw}", step.span_id)));
        }
        indexes.insert(step.span_id, steps.len());
        steps.push(step);
    }
    Ok(steps)
}
