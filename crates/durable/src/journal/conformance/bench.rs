//! Short ways to put a journal in a given state.

use std::time::Duration;

use tower_replay::run::RunId;

use crate::journal::contract::Journal;
use crate::journal::error::JournalError;
use crate::journal::events::Event;
use crate::journal::requests::{Claim, NewRun, Pick};
use crate::journal::rows::{Datum, Flags, Limit, Message, RunRow, Status, StepRow};
use crate::journal::writes::{Effect, Then, Write};

pub(super) type Checked<T = ()> = Result<T, JournalError>;

pub(super) const HOUR: Duration = Duration::from_secs(3600);

/// Text that a careless journal would take for code, or would change.
pub(super) const AWKWARD: &str = "'); DROP TABLE durable_runs; -- \"$1\" \\ % {é🦀} ";

/// Half of all ids do not fit a signed integer.
pub(super) fn id(number: u64) -> RunId {
    RunId(if number.is_multiple_of(2) { number } else { u64::MAX - number })
}

pub(super) fn new_run(number: u64) -> NewRun {
    let text = || AWKWARD.to_owned();
    let key = Some(format!("{AWKWARD}{number}"));
    NewRun {
        id: id(number),
        flow: text(),
        queue: text(),
        key,
        input: text(),
        origin: text(),
        parent: None,
        shares_data: false,
        limit: None,
        deadline: None,
        contents: Default::default(),
    }
}

pub(super) fn child(number: u64, parent: u64) -> NewRun {
    NewRun { key: None, parent: Some(id(parent)), ..new_run(number) }
}

pub(super) fn claim(lease: Duration) -> Claim {
    Claim {
        queue: AWKWARD.to_owned(),
        flows: vec![AWKWARD.to_owned()],
        except: Vec::new(),
        limit: 100,
        lease,
        pick: Pick::Due,
        running_at_most: None,
    }
}

pub(super) fn write(run: &RunRow, number: u64) -> Write {
    Write {
        run: run.id,
        epoch: run.epoch,
        number,
        provisional: false,
        is_sound: false,
        lease: HOUR,
        steps: vec![],
        effects: vec![],
        then: Then::Continue,
    }
}

pub(super) fn step(step: u32, request: Option<&str>, answer: Option<&str>, events: &str) -> StepRow {
    StepRow { step, request: request.map(Into::into), answer: answer.map(Into::into), events: events.into() }
}

pub(super) fn message(payload: &str) -> Message {
    Message { topic: AWKWARD.to_owned(), payload: payload.to_owned(), secrets: Some(AWKWARD.to_owned()), sent: 1 << 55 }
}

/// The messages that a journal makes have the time at which it did.
pub(super) fn untimed(messages: impl IntoIterator<Item = Message>) -> Vec<Message> {
    messages.into_iter().map(|message| Message { sent: u64::from(message.sent > 0), ..message }).collect()
}

pub(super) fn datum(value: &str) -> Datum {
    Datum { value: value.to_owned(), secrets: Some(AWKWARD.to_owned()) }
}

pub(super) fn set(name: &str, value: &str) -> Effect {
    Effect::Set { name: name.to_owned(), datum: Some(datum(value)) }
}

pub(super) fn event(run: &RunRow, number: u32) -> Event {
    Event { id: format!("{}-{number}", run.id), run: run.id, name: AWKWARD.to_owned(), payload: AWKWARD.to_owned() }
}

pub(super) fn close(events: Vec<Event>) -> Then {
    Then::Close {
        status: Status::Completed,
        result: AWKWARD.to_owned(),
        events,
        secrets: Some(AWKWARD.to_owned()),
        unless_cancelled: true,
    }
}

pub(super) fn end_as(run: &RunRow, status: Status) -> Write {
    let (result, events) = (AWKWARD.to_owned(), Vec::new());
    Write { then: Then::Close { status, result, events, secrets: None, unless_cancelled: false }, ..write(run, 1) }
}

pub(super) fn limited(number: u64, at_most: u64) -> NewRun {
    NewRun { limit: Some(Limit { key: AWKWARD.to_owned(), at_most, is_firm: false }), ..new_run(number) }
}

/// Lets the journal's clock, which may count milliseconds, move on.
pub(super) async fn a_moment() {
    tokio::time::sleep(Duration::from_millis(3)).await;
}

#[derive(Clone, Copy)]
pub(super) struct Bench<'a>(pub(super) &'a dyn Journal);

impl Bench<'_> {
    /// Creates a run and claims it. No other run may be due.
    pub(super) async fn running(self, new: NewRun, lease: Duration) -> Checked<RunRow> {
        self.0.create(&new).await?;
        let mut claimed = self.0.claim(&claim(lease)).await?;
        assert_eq!(claimed.iter().map(|run| run.id).collect::<Vec<_>>(), [new.id], "a new run is due at once");
        Ok(claimed.remove(0))
    }

    pub(super) async fn write(self, write: Write) -> Checked<Option<Flags>> {
        Ok(self.0.write(&[write]).await?[0])
    }

    pub(super) async fn row(self, number: u64) -> Checked<RunRow> {
        Ok(self.0.run(id(number)).await?.expect("a run stays until it expires"))
    }

    /// Claims the runs that are due.
    pub(super) async fn due(self) -> Checked<Vec<RunId>> {
        Ok(self.0.claim(&claim(HOUR)).await?.into_iter().map(|run| run.id).collect())
    }
}
