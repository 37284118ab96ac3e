//! A run's steps, and which of their changes the journal has yet to get.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, SystemTime};
use std::{iter, mem};

use tower_replay::Value;
use tower_replay::driver::current_poll;
use tower_replay::run::{Answer, Path, Place, Probe, StepKind};
use uuid::Uuid;

use super::entry::{At, Entry, Events, StoredRequest};
use super::origin::Origin;
use super::secrets::Secrets;
use crate::error::{Cause, Error};
use crate::journal::{Effect, Message, Status, StepRow};

/// Changes gather here until a write takes them all. So the journal always holds a prefix of the run's events.
pub(crate) struct Log {
    pub(crate) entries: Vec<Entry>,
    pub(crate) secrets: Secrets,
    started: SystemTime,
    /// For each [`Entry::once`], the last step that succeeded with it.
    succeeded: HashMap<Uuid, usize>,
    /// The order of the next event, and the poll and time of the last.
    pub(super) clock: At,
    changed: BTreeMap<usize, Changed>,
    effects: Vec<Effect>,
    /// How many times changes were taken.
    taken: u64,
    is_awaited: bool,
    /// The next take may not be provisional.
    must_flush: bool,
}

/// Changes for one write.
#[derive(Default)]
pub(crate) struct Take {
    pub(crate) steps: Vec<StepRow>,
    pub(crate) effects: Vec<Effect>,
    pub(crate) provisional: bool,
}

#[derive(Default)]
struct Changed {
    request: bool,
    answer: bool,
}

fn success(entry: &Entry) -> Option<Uuid> {
    entry.once.filter(|_| matches!(entry.answer, Some(Answer::Output(_))))
}

impl Log {
    pub(crate) fn read(origin: &Origin, rows: &[StepRow], messages: &[Message]) -> Result<Self, Error> {
        let (mut entries, mut clock) = (Vec::<Entry>::with_capacity(rows.len()), At::default());
        let mut secrets = Secrets::default();
        secrets.hand(origin.secrets.iter().cloned());
        messages.iter().for_each(|message| secrets.hear(message));
        for (index, row) in rows.iter().enumerate() {
            let mut entry = Entry::read(row)?;
            if row.step as usize != index || entry.request.parent.is_some_and(|parent| parent >= index) {
                return Err(Cause::Unreadable("the journal", format!("step number {index} is missing")).into());
            }
            let outer = entry.request.parent.map(|parent| entries[parent].request.path.clone()).unwrap_or_default();
            entry.request.place = Path::from(entry.request.path.clone()).place_under(&outer.into());
            let Events { begin, start, end, .. } = entry.events;
            for At(order, poll, micros) in [Some(begin), start, end].into_iter().flatten() {
                clock = At(clock.0.max(order.saturating_add(1)), clock.1.max(poll), clock.2.max(micros));
            }
            secrets.note(index, &entry);
            entries.push(entry);
        }
        let succeeded =
            entries.iter().enumerate().filter_map(|(index, entry)| Some((success(entry)?, index))).collect();
        Ok(Self {
            succeeded,
            entries,
            secrets,
            started: origin.started,
            clock,
            changed: BTreeMap::new(),
            effects: Vec::new(),
            taken: 0,
            is_awaited: false,
            must_flush: false,
        })
    }

    /// The highest number that a poll has had.
    pub(crate) fn last_poll(&self) -> u32 {
        self.clock.1
    }

    /// The time since the run began. It never goes back, though workers' clocks may differ.
    pub(crate) fn now(&self) -> Duration {
        self.started.elapsed().unwrap_or_default().max(Duration::from_micros(self.clock.2))
    }

    /// When a message was sent, as the time since the run began. One from a clock that is ahead counts as sent now.
    pub(crate) fn time_of(&self, message: &Message) -> Duration {
        let sent = SystemTime::UNIX_EPOCH + Duration::from_micros(message.sent);
        sent.duration_since(self.started).unwrap_or_default().min(self.now())
    }

    /// The moment of an event that is happening.
    fn tick(&mut self) -> At {
        let at = At(self.clock.0, current_poll(), self.now().as_micros() as u64);
        self.clock = At(at.0 + 1, self.clock.1.max(at.1), at.2);
        at
    }

    fn change(&mut self, index: usize) -> (&mut Entry, &mut Changed) {
        (&mut self.entries[index], self.changed.entry(index).or_default())
    }

    pub(crate) fn begin(&mut self, request: StoredRequest) -> usize {
        let (index, events) = (self.entries.len(), Events { begin: self.tick(), ..Events::default() });
        self.entries.push(Entry::new(request, events));
        self.change(index).1.request = true;
        self.secrets.note(index, &self.entries[index]);
        index
    }

    pub(crate) fn start(&mut self, index: usize) {
        let at = self.tick();
        self.change(index).0.events.start = Some(at);
    }

    pub(crate) fn answer(&mut self, index: usize, answer: Answer, probe: Option<Probe>) {
        let (entry, changed) = self.change(index);
        (entry.answer, entry.probe, changed.answer) = (Some(answer), probe, true);
        self.secrets.note(index, &self.entries[index]);
        self.succeeded.extend(success(&self.entries[index]).map(|key| (key, index)));
    }

    /// The output of the last step that had this [key](Entry::once).
    pub(crate) fn output_with(&self, key: Uuid) -> Option<&Value> {
        match &self.entries[*self.succeeded.get(&key)?].answer {
            Some(Answer::Output(output)) => Some(output),
            _ => None,
        }
    }

    /// The key of the step at this place.
    pub(crate) fn key(&self, origin: &Origin, index: usize) -> u128 {
        self.entries[index].request.key.map_or_else(|| origin.key(index), |key| key.as_u128())
    }

    /// The place of a step, and those of the steps around it, from the inside out.
    pub(crate) fn and_outer(&self, index: Option<usize>) -> impl Iterator<Item = usize> {
        iter::successors(index, |&index| self.entries[index].request.parent)
    }

    /// Like a step's path, but each undo counts its steps from 0. So it stays when an earlier undo makes more or fewer.
    pub(crate) fn address(&self, request: &StoredRequest) -> String {
        let outer = self.and_outer(request.parent).map(|index| &self.entries[index].request);
        let join = |path: Path, request: &StoredRequest| match request.undo {
            Some((undo, position)) => path
                .join(Place { position: Some(undo), ..Place::default() })
                .join(Place { position: Some(position), ..request.place }),
            None => path.join(request.place),
        };
        Vec::from_iter(iter::once(request).chain(outer))
            .into_iter()
            .rev()
            .fold(Path::default(), join)
            .as_str()
            .to_owned()
    }

    /// The flow sees the step's answer, which was ready at the first poll if `instant`.
    pub(crate) fn end(&mut self, index: usize, instant: bool) {
        let at = self.tick();
        let events = &mut self.change(index).0.events;
        // The first poll of a step that was held, or resumed, is not the one that began it.
        (events.end, events.instant) = (Some(at), instant && events.start.unwrap_or(events.begin).1 == at.1);
    }

    pub(crate) fn drop_step(&mut self, index: usize) {
        self.end(index, false);
        self.entries[index].events.dropped = true;
    }

    /// The [secrets](Secrets) in an encoded value that is about to leave the run.
    pub(crate) fn secrets_in(&mut self, value: &str) -> Vec<String> {
        self.secrets.within(&self.entries, value)
    }

    /// Keeps what the flow gave, for its recording, because the run is about to end otherwise.
    pub(crate) fn keep_conclusion(&mut self, status: Status, result: String) {
        let (saga, changed) = self.change(0);
        saga.conclusion.get_or_insert((status.as_str().to_owned(), result));
        changed.answer = true;
    }

    /// The synchronous steps that the journal may not have yet, by their addresses.
    pub(crate) fn unwritten_sync(&self) -> Vec<(String, Entry)> {
        let entries = self.changed.keys().map(|&index| &self.entries[index]);
        let entries = entries.filter(|entry| entry.request.kind == StepKind::Sync && !entry.request.detail);
        entries.map(|entry| (self.address(&entry.request), entry.clone())).collect()
    }

    /// The numbers of the messages that steps have used up.
    pub(crate) fn taken_messages(&self) -> impl Iterator<Item = u64> {
        self.entries.iter().filter(|entry| !entry.events.dropped).filter_map(|entry| entry.message)
    }

    pub(crate) fn add_effect(&mut self, effect: Effect) {
        self.effects.push(effect);
    }

    /// Asks for every change so far to be written, and gives the number of the [take](Self::take) that covers them.
    pub(crate) fn ticket(&mut self) -> u64 {
        self.is_awaited = !(self.changed.is_empty() && self.effects.is_empty());
        self.taken + u64::from(self.is_awaited)
    }

    /// Whether something waits for changes that have not been taken.
    pub(crate) fn is_awaited(&self) -> bool {
        self.is_awaited
    }

    /// The changes so far must be on disk, not just written, when their ticket is confirmed.
    pub(crate) fn flush(&mut self) {
        self.must_flush = true;
    }

    /// How many times changes have been [taken](Self::take) for a write.
    pub(crate) fn taken(&self) -> u64 {
        self.taken
    }

    /// Takes the changes for a write.
    ///
    /// Answers that only the flow waits for are taken provisionally, and again by the next take, which follows as soon
    /// as the flow has acted on them. So an answer and the next request share one wait for the disk.
    pub(crate) fn take(&mut self) -> Take {
        let has_answers = self.changed.values().any(|changed| changed.answer);
        let provisional = self.is_awaited && has_answers && !self.must_flush && self.effects.is_empty();
        let row =
            |(&index, changed): (&usize, &Changed)| self.entries[index].row(index, changed.request, changed.answer);
        let steps = self.changed.iter().map(row).collect();
        if !provisional {
            self.changed.clear();
        }
        (self.taken, self.is_awaited, self.must_flush) = (self.taken + 1, provisional, provisional);
        Take { steps, effects: mem::take(&mut self.effects), provisional }
    }

    /// The row that gives the command at `path` another output.
    pub(crate) fn amendment(mut self, path: &str, output: Value) -> Result<StepRow, Error> {
        let is_it = |Entry { request, .. }: &Entry| request.path == path && request.kind.is_command();
        let index = self.entries.iter().position(is_it).ok_or_else(|| Cause::NoCommand(path.to_owned()))?;
        self.entries[index].answer = Some(Answer::Output(output));
        Ok(self.entries[index].row(index, false, true))
    }
}
