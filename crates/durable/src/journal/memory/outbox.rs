//! The outbox of the journal in memory.

use std::collections::HashSet;
use std::time::Duration;

use super::tables::{StoredEvent, Tables};
use crate::journal::events::{Event, SetAside, Undelivered};

impl Tables {
    pub(super) fn queue_events(&mut self, events: &[Event]) {
        let (now, held): (_, HashSet<_>) = (self.now(), self.outbox.iter().map(|stored| &stored.event.id).collect());
        for event in Vec::from_iter(events.iter().filter(|event| !held.contains(&event.id)).cloned()) {
            self.emitted += 1;
            let (seq, due, error) = (self.emitted, Some(now), String::new());
            self.outbox.push(StoredEvent { event, seq, queued: now, due, failures: 0, error });
        }
    }

    pub(super) fn take_events(&mut self, limit: usize, lease: Duration) -> Vec<Event> {
        let now = self.now();
        let mut due = Vec::from_iter(self.outbox.iter_mut().filter(|stored| stored.due.is_some_and(|due| due <= now)));
        due.sort_by_key(|stored| stored.due);
        let take = |stored: &mut StoredEvent| {
            stored.due = Some(now.saturating_add(lease));
            stored.event.clone()
        };
        due.into_iter().take(limit).map(take).collect()
    }

    pub(super) fn fail_event(&mut self, failure: &Undelivered) -> bool {
        let now = self.now();
        let Some(stored) = self.outbox.iter_mut().find(|it| it.event.id == failure.id && it.due.is_some()) else {
            return false;
        };
        (stored.failures, stored.error) = (stored.failures + 1, failure.error.clone());
        let pause = failure.pause.saturating_mul(stored.failures.min(Undelivered::LONGEST) as u32);
        stored.due = (stored.failures < failure.tries).then(|| now.saturating_add(pause));
        stored.due.is_none()
    }

    pub(super) fn set_aside(&self) -> impl Iterator<Item = SetAside> {
        let aside = self.outbox.iter().filter(|stored| stored.due.is_none()).cloned();
        aside.map(|StoredEvent { event, seq, failures, error, .. }| SetAside { event, seq, failures, error })
    }

    pub(super) fn release_event(&mut self, id: &str, resend: bool) -> bool {
        let now = self.now();
        let Some(index) = self.outbox.iter().position(|it| it.event.id == id && it.due.is_none()) else { return false };
        if resend {
            let stored = &mut self.outbox[index];
            (stored.queued, stored.due, stored.failures) = (now, Some(now), 0);
        } else {
            self.outbox.remove(index);
        }
        true
    }
}
