//! What happens once in the journal in memory: reserved work, messages with a receipt, and the ticks of schedules.

use std::time::Duration;

use tower_replay::run::RunId;

use super::tables::{Key, Tables};
use crate::journal::error::JournalError;
use crate::journal::keys::{Posted, Receipt, Reservation, Reserved};
use crate::journal::requests::{Created, Tick};
use crate::journal::rows::Message;

impl Tables {
    pub(super) fn reserve(&mut self, reservation: &Reservation, lease: Duration) -> Reserved {
        let (Reservation { key, fingerprint, token }, now) = (reservation.clone(), self.now());
        if let Some(held) = self.keys.get(&key).filter(|held| held.due > now) {
            return Reserved::Held { fingerprint: held.fingerprint.clone(), response: held.response.clone() };
        }
        self.keys.insert(key, Key { fingerprint, token, response: None, due: now.saturating_add(lease) });
        Reserved::Granted
    }

    pub(super) fn settle(&mut self, reservation: &Reservation, response: Option<&str>, keep: Duration) {
        let due = self.now().saturating_add(keep);
        if let Some(held) = self.keys.get_mut(&reservation.key).filter(|held| held.token == reservation.token) {
            (held.response, held.due) = (response.map(str::to_owned), due);
        }
    }

    pub(super) fn post_once(&mut self, id: RunId, message: &Message, receipt: &Receipt) -> Posted {
        if let Some(held) = self.runs.get(&id).and_then(|run| run.receipts.get(&receipt.key)) {
            return Posted::Held(held.clone());
        } else if self.post(id, message.clone()).is_none() {
            return Posted::NoRun;
        }
        self.get(id).receipts.insert(receipt.key.clone(), receipt.fingerprint.clone());
        Posted::New
    }

    pub(super) fn join_schedule(&mut self, schedule: &str, rule: &str, from: u64) -> u64 {
        let (held, mark) = self.schedules.entry(schedule.to_owned()).or_insert((rule.to_owned(), from));
        if held != rule {
            (*held, *mark) = (rule.to_owned(), from.max(*mark));
        }
        *mark
    }

    pub(super) fn tick(&mut self, tick: &Tick) -> Result<bool, JournalError> {
        let Some((_, mark)) = self.schedules.get_mut(&tick.schedule).filter(|(_, mark)| *mark < tick.at) else {
            return Ok(false);
        };
        *mark = tick.at;
        let is_busy = tick.run.limit.as_ref().is_some_and(|limit| self.limited.contains_key(&limit.key));
        Ok(!(tick.unless_busy && is_busy) && self.create(&tick.run)? == Created::New)
    }
}
