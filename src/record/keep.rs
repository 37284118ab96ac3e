//! Which runs are exported against the sampler's decision: the keep rule, and the limit on how many a second.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::export::Worth;
use crate::hook::{Summary, guarded};

type Rule = dyn Fn(&Summary<'_>) -> bool + Send + Sync;

/// Decides as a run ends whether it matters.
#[derive(Clone, Default)]
pub(crate) struct Keep(pub(crate) Option<Arc<Rule>>);

impl Keep {
    pub(crate) fn keeps(&self, summary: &Summary<'_>) -> bool {
        self.0.as_ref().and_then(|rule| guarded(|| rule(summary))).unwrap_or_else(|| summary.went_wrong())
    }
}

impl fmt::Debug for Keep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Custom" } else { "Default" })
    }
}

/// Shares out each second's allowance of kept runs.
///
/// A run competes only with runs of its own worth or more. And when those have used the allowance up, it is still
/// admitted while its group has had less than an equal share. A run that was admitted cannot be called back, so both
/// rules can overspend a second. The group that had the most pays for that in the next.
pub(super) struct KeepRate {
    per_second: u32,
    second: Mutex<Second>,
}

struct Second {
    began: Instant,
    /// By [`Worth`].
    spent: [Spent; Worth::COUNT],
}

#[derive(Default)]
struct Spent {
    runs: u32,
    /// Holds no more groups than a second has runs.
    by_group: HashMap<u64, u32>,
}

impl KeepRate {
    pub(super) fn new(per_second: u32) -> Self {
        Self { per_second, second: Mutex::new(Second { began: Instant::now(), spent: Default::default() }) }
    }

    pub(super) fn admits(&self, worth: Worth, group: u64) -> bool {
        let Second { began, spent } = &mut *self.second.lock();
        let seconds = began.elapsed().as_secs();
        if seconds > 0 {
            *began += Duration::from_secs(seconds);
            let mut allowance = self.per_second;
            for Spent { runs, by_group } in spent.iter_mut().rev() {
                let covered = allowance.min(*runs);
                allowance -= covered;
                *runs = if seconds == 1 { (*runs - covered).min(self.per_second) } else { 0 };
                let greediest = by_group.drain().max_by_key(|(_, runs)| *runs).filter(|_| *runs > 0);
                by_group.extend(greediest.map(|(group, _)| (group, *runs)));
            }
        }
        let worthier = spent[worth as usize + 1..].iter().map(|spent| spent.runs).sum();
        let allowance = self.per_second.saturating_sub(worthier);
        let Spent { runs, by_group } = &mut spent[worth as usize];
        let own = by_group.get(&group).copied();
        let share = allowance / (by_group.len() as u32 + u32::from(own.is_none()));
        let admits = *runs < allowance || own.unwrap_or(0) < share;
        if admits {
            *runs += 1;
            *by_group.entry(group).or_default() += 1;
        }
        admits
    }
}
