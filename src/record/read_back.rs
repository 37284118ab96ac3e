//! Finds the outputs that a replay could not read, such as a struct with `#[serde(skip_serializing)]` on a required
//! field. Otherwise that would show only when the recording is needed.
//!
//! Reading every output back would double the cost of recording. So once an output has been read back, those of the
//! same call site and the same rough shape are trusted.

use std::cell::RefCell;

use foldhash::{HashMap, HashSet};

use crate::run::{Answer, Omission, Part, Run, Site};

/// A site with more shapes than this has data for keys, and is trusted from then on.
const MOST_SHAPES: usize = 128;

#[derive(Default)]
struct Seen {
    readable: HashSet<Shape>,
    has_warned: bool,
}

thread_local! {
    /// By the type and the call site. Each export thread keeps its own, and so needs no lock.
    static SEEN: RefCell<HashMap<(usize, Site), Seen>> = RefCell::default();
}

/// What tells one variant from another, and an empty list or a `None` from one with something in it, without parsing.
#[derive(PartialEq, Eq, Hash)]
struct Shape {
    start: u64,
    objects: usize,
    members: usize,
}

impl Shape {
    fn of(output: &[u8]) -> Self {
        let is_in_name = |byte: &&u8| {
            byte.is_ascii_alphabetic() || matches!(byte, b'{' | b'[' | b'_') || **byte == b'"' && output[0] != b'"'
        };
        let start = output.iter().take(32).take_while(is_in_name).count();
        // Small counts are exact, and large ones go by their order of magnitude. A long list is not read to its end.
        let (mut objects, mut members, mut blocks) = (0, 0, output.chunks(224));
        while let Some(block) = blocks.next().filter(|_| members < 256) {
            let count = |sign| usize::from(block.iter().fold(0, |count, byte| count + u8::from(*byte == sign)));
            (objects, members) = (objects + count(b'{'), members + count(b':'));
        }
        let magnitude = if members < 256 { 0 } else { output.len().ilog2() as usize };
        let rough = |count: usize| if count < 32 { count } else { 32 + magnitude + count.ilog2() as usize };
        Self {
            start: xxhash_rust::xxh3::xxh3_64(&output[..start]),
            objects: rough(objects),
            members: if objects == 0 { 0 } else { rough(members) },
        }
    }
}

/// Lists each such output among the run's omissions. The output itself stays, so that a mended type can read it.
/// `room` is the worker's share of the budget.
pub(super) fn check(run: &mut Run, room: usize) {
    for step in &run.steps {
        let (Some(probe), Answer::Output(output)) = (step.probe, &step.answer) else { continue };
        let (site, shape) = ((probe.id(), step.site), Shape::of(output.0.as_bytes()));
        let is_trusted =
            |seen: &Seen| seen.readable.contains(&shape) || seen.readable.len() >= MOST_SHAPES && !seen.has_warned;
        if SEEN.with_borrow(|seen| seen.get(&site).is_some_and(is_trusted)) || output.is_omitted() {
            continue;
        }
        let Some(result) = probe.check_within(output, room) else { continue };
        let Err(error) = result else {
            SEEN.with_borrow_mut(|seen| seen.entry(site).or_default().readable.insert(shape));
            continue;
        };
        let reason = format!(
            "its type does not read what it wrote ({error}). If a field has `#[serde(skip_serializing)]`, give it \
             `#[serde(default)]` too, or store the output as another type with `.stored_as::<U>()`"
        );
        run.omitted.push(Omission { place: Part::reading_of(&step.path), reason });
        if !SEEN.with_borrow_mut(|seen| std::mem::replace(&mut seen.entry(site).or_default().has_warned, true)) {
            // The error and the command's name may quote values, which are not redacted yet.
            tracing::warn!(
                target: "tower_replay::record",
                line = step.site.line,
                "the output of a command cannot be read back as its type, so its runs will not replay; their omissions say why"
            );
        }
    }
}
