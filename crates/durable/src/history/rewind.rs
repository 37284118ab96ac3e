//! Takes a run's log back to an earlier moment, from which a worker resumes it as after a crash.
//!
//! The steps that stay keep their idempotency keys, which are written into them. The run gets a new seed, so that no
//! later step has the key of one that was cut off. Its clock is set back too, so that open timers have the time that
//! was left.

use std::time::Duration;

use tower_replay::run::StepKind;
use uuid::Uuid;

use super::entry::{At, Entry};
use super::log::Log;
use super::origin::Origin;
use crate::journal::StepRow;

impl Log {
    /// The step at this place, with its key written into it.
    pub(super) fn keyed(&self, origin: &Origin, index: usize) -> Entry {
        let mut entry = self.entries[index].clone();
        entry.request.key = Some(Uuid::from_u128(self.key(origin, index)));
        entry
    }

    /// How many steps began before the event with this order.
    pub(super) fn count_before(&self, cut: u32) -> usize {
        self.entries.partition_point(|entry| entry.events.begin.0 < cut)
    }

    /// The run as it was before the event with this order. A command that was in flight then keeps its answer.
    pub(super) fn rewind(&self, origin: &Origin, cut: u32) -> (Origin, Vec<StepRow>) {
        let (mut rows, mut micros) = (Vec::new(), 0);
        for index in 0..self.count_before(cut) {
            let mut entry = self.keyed(origin, index);
            let (is_sync, events) = (entry.request.kind == StepKind::Sync, &mut entry.events);
            events.start.take_if(|start| start.0 >= cut);
            if events.end.take_if(|end| end.0 >= cut && !is_sync).is_some() {
                // A message goes back to the run if the step that took it is dropped, and may have gone to another
                // since.
                let is_void = events.dropped && entry.message.is_some();
                (events.instant, events.dropped) = (false, false);
                entry.answer.take_if(|_| is_void || !entry.request.kind.is_command());
            }
            let times = [Some(events.begin), events.start, events.end].into_iter().flatten();
            micros = times.map(|At(.., micros)| micros).fold(micros, u64::max);
            rows.push(entry.row(index, true, true));
        }
        (origin.rewound(Duration::from_micros(micros)), rows)
    }
}
