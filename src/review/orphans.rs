//! Finds the pins that were left behind when a recording was replaced by another under the same name.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;

use crate::import::{Loader, PINS_EXTENSION, is_named_as_export};
use crate::run::RunId;

/// The runs that were last found beside a file of pins. Without it, a file of many runs would be read once for each.
static LAST: Mutex<Option<(PathBuf, BTreeSet<RunId>)>> = Mutex::new(None);

/// Those of the `pinned` runs that no recording beside `pins` holds. The run `own` is known to be there.
pub(super) fn orphans(pins: &Path, own: RunId, pinned: impl Iterator<Item = RunId>) -> Vec<RunId> {
    let mut others: Vec<_> = pinned.filter(|&run| run != own).collect();
    let is_known = |(path, runs): &(PathBuf, BTreeSet<RunId>)| {
        path == pins && runs.contains(&own) && others.iter().all(|run| runs.contains(run))
    };
    if others.is_empty() || LAST.lock().as_ref().is_some_and(is_known) {
        return Vec::new();
    }
    let Some(recorded) = recorded_beside(pins) else { return Vec::new() };
    others.retain(|run| !recorded.contains(run));
    *LAST.lock() = Some((pins.to_owned(), recorded));
    others
}

/// The runs of all the files that share `pins`, as `a.json` and `a.jsonl` do. `None` if a damaged one may be among
/// them.
fn recorded_beside(pins: &Path) -> Option<BTreeSet<RunId>> {
    let (pins, mut runs, mut is_whole) = (std::path::absolute(pins).ok()?, BTreeSet::new(), true);
    let files = fs::read_dir(pins.parent()?).ok()?.flatten().map(|entry| entry.path());
    for file in files.filter(|file| *file != pins && file.with_extension(PINS_EXTENSION) == pins && file.is_file()) {
        let may_be_unread = !is_named_as_export(&file);
        let read = Loader::new().path(file).accept_edits(true).for_each(|run| match run {
            Ok(run) => _ = runs.insert(run.id),
            Err(_) => is_whole = false,
        });
        // A file such as `a.md` has no runs, but an export that is cut or has a merge conflict may have any.
        is_whole &= read.map_or(may_be_unread, |contents| contents.flaws.is_empty());
    }
    is_whole.then_some(runs)
}
