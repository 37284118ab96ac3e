//! A real journal behind a fault.

use std::collections::BTreeMap;
use std::future::pending;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tower_replay::run::RunId;
use tower_replay_durable::journal::{
    Claim, Control, Created, Datum, Event, Flags, Health, Journal, JournalError, Message, NewRun, Posted, Query,
    Receipt, Reservation, Reserved, RunRow, SetAside, StepRow, Then, Tick, Undelivered, Write,
};

type Reply<T> = Result<T, JournalError>;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Mode {
    #[default]
    Sound,
    /// Every call fails.
    Down,
    /// Every other batch of writes is applied, and then reported as failed.
    LosingReplies,
    /// It has one connection, which reading a run's steps holds for a second.
    Slow,
    /// It loses the steps of provisional writes, as a server that crashes may.
    Forgetful,
    /// It takes writes from earlier holders.
    Unfenced,
    /// The process dies before the write with this number, or after it. Its leases run out at once.
    Crash { write: usize, after: bool },
    /// The process dies as a run is about to close.
    CrashBeforeClosing,
    /// The runs that it leases began ten days earlier than they did.
    DaysLater,
    /// The first run to close is cancelled just before, when its worker can no longer hear of that.
    CancelBeforeClosing,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub(crate) mode: Mode,
    pub(crate) writes: usize,
    pub(crate) failures: usize,
    pub(crate) largest_batch: usize,
    /// The answers that the journal is known to have.
    pub(crate) answers: String,
}

pub(crate) struct Tampered {
    inner: Arc<dyn Journal>,
    pub(crate) seen: Mutex<Seen>,
    pub(crate) crashed: Notify,
    lost_last: AtomicBool,
    /// Writes take turns, so that none is half done at a crash.
    turn: tokio::sync::Mutex<()>,
}

impl Tampered {
    pub(crate) fn new(inner: &Arc<dyn Journal>, mode: Mode) -> Arc<Self> {
        let seen = Mutex::new(Seen { mode, ..Seen::default() });
        Arc::new(Self {
            inner: inner.clone(),
            seen,
            crashed: Notify::new(),
            lost_last: false.into(),
            turn: Default::default(),
        })
    }

    fn mode(&self) -> Mode {
        self.seen.lock().mode
    }

    fn lease(&self, lease: Duration) -> Duration {
        if matches!(self.mode(), Mode::Crash { .. } | Mode::CrashBeforeClosing) { Duration::ZERO } else { lease }
    }

    fn fail<T>(&self) -> Reply<T> {
        self.seen.lock().failures += 1;
        Err(JournalError::unavailable("the cable is out"))
    }

    async fn crash_if(&self, mode: Mode) {
        if self.mode() == mode {
            self.crashed.notify_one();
            pending().await
        }
    }

    async fn read<T>(&self, call: impl Future<Output = Reply<T>>) -> Reply<T> {
        if self.mode() == Mode::Down { self.fail() } else { call.await }
    }

    /// A poll that finds nothing is no write.
    async fn change<T>(&self, call: impl Future<Output = Reply<T>>, wrote: fn(&T) -> bool) -> Reply<T> {
        let _turn = self.turn.lock().await;
        let write = self.seen.lock().writes;
        self.crash_if(Mode::Crash { write, after: false }).await;
        let reply = self.read(call).await?;
        if wrote(&reply) {
            self.seen.lock().writes += 1;
            self.crash_if(Mode::Crash { write, after: true }).await;
        }
        Ok(reply)
    }
}

#[async_trait]
impl Journal for Tampered {
    async fn create(&self, run: &NewRun) -> Reply<Created> {
        self.change(self.inner.create(run), |_| true).await
    }

    async fn claim(&self, claim: &Claim) -> Reply<Vec<RunRow>> {
        let claim = Claim { lease: self.lease(claim.lease), ..claim.clone() };
        let mut runs = self.change(self.inner.claim(&claim), |runs| !runs.is_empty()).await?;
        for run in runs.iter_mut().filter(|_| self.mode() == Mode::DaysLater) {
            let mut origin: serde_json::Value = serde_json::from_str(&run.origin).unwrap();
            let started = &mut origin["started"]["secs_since_epoch"];
            *started = (started.as_u64().unwrap() - 10 * 86_400).into();
            run.origin = origin.to_string();
        }
        Ok(runs)
    }

    async fn write(&self, writes: &[Write]) -> Reply<Vec<Option<Flags>>> {
        let mut writes = writes.to_vec();
        for write in &mut writes {
            write.lease = self.lease(write.lease);
            if self.mode() == Mode::Forgetful && write.provisional {
                write.steps.clear();
                self.seen.lock().failures += 1;
            }
            if self.mode() == Mode::Unfenced {
                write.epoch = self.inner.run(write.run).await?.map_or(0, |run| run.epoch);
            }
            if let Then::Close { .. } = write.then {
                self.crash_if(Mode::CrashBeforeClosing).await;
                if self.mode() == Mode::CancelBeforeClosing {
                    self.seen.lock().mode = Mode::Sound;
                    let parent = self.inner.run(write.run).await?.and_then(|run| run.parent);
                    self.inner.control(parent.unwrap_or(write.run), &Control::Cancel).await?;
                }
            }
        }
        let write = async {
            let flags = self.inner.write(&writes).await?;
            let seen = &mut *self.seen.lock();
            seen.largest_batch = seen.largest_batch.max(writes.len());
            seen.answers.extend(writes.iter().flat_map(|write| &write.steps).filter_map(|step| step.answer.as_deref()));
            Ok(flags)
        };
        let flags = self.change(write, |_| true).await?;
        let is_lost = self.mode() == Mode::LosingReplies && !self.lost_last.fetch_xor(true, Relaxed);
        if is_lost { self.fail() } else { Ok(flags) }
    }

    async fn control(&self, run: RunId, control: &Control) -> Reply<Vec<RunId>> {
        self.change(self.inner.control(run, control), |_| true).await
    }

    async fn run(&self, run: RunId) -> Reply<Option<RunRow>> {
        self.read(self.inner.run(run)).await
    }

    async fn steps(&self, run: RunId) -> Reply<Vec<StepRow>> {
        if self.mode() == Mode::Slow {
            let _turn = self.turn.lock().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
        self.read(self.inner.steps(run)).await
    }

    async fn messages(&self, run: RunId, skip: u64) -> Reply<Vec<Message>> {
        self.read(self.inner.messages(run, skip)).await
    }

    async fn data(&self, owner: RunId, name: Option<&str>) -> Reply<BTreeMap<String, Datum>> {
        self.read(self.inner.data(owner, name)).await
    }

    async fn list(&self, query: &Query) -> Reply<Vec<RunRow>> {
        self.read(self.inner.list(query)).await
    }

    async fn expire(&self, age: Duration, limit: usize) -> Reply<usize> {
        self.change(self.inner.expire(age, limit), |&count| count > 0).await
    }

    async fn take_events(&self, limit: usize, lease: Duration) -> Reply<Vec<Event>> {
        self.change(self.inner.take_events(limit, self.lease(lease)), |events| !events.is_empty()).await
    }

    async fn remove_events(&self, ids: &[String]) -> Reply<()> {
        self.change(self.inner.remove_events(ids), |()| true).await
    }

    async fn reserve(&self, reservation: &Reservation, lease: Duration) -> Reply<Reserved> {
        self.change(self.inner.reserve(reservation, self.lease(lease)), |_| true).await
    }

    async fn settle(&self, reservation: &Reservation, response: Option<&str>, keep: Duration) -> Reply<()> {
        self.change(self.inner.settle(reservation, response, keep), |()| true).await
    }

    async fn post_once(&self, run: RunId, message: &Message, receipt: &Receipt) -> Reply<Posted> {
        self.change(self.inner.post_once(run, message, receipt), |_| true).await
    }

    async fn cancel_overdue(&self, limit: usize) -> Reply<Vec<RunId>> {
        self.change(self.inner.cancel_overdue(limit), |runs| !runs.is_empty()).await
    }

    async fn join_schedule(&self, schedule: &str, rule: &str, from: u64) -> Reply<u64> {
        self.change(self.inner.join_schedule(schedule, rule, from), |_| true).await
    }

    async fn tick(&self, tick: &Tick) -> Reply<bool> {
        self.change(self.inner.tick(tick), |_| true).await
    }

    async fn fail_event(&self, failure: &Undelivered) -> Reply<bool> {
        self.change(self.inner.fail_event(failure), |_| true).await
    }

    async fn events_set_aside(&self, after: u64, limit: usize) -> Reply<Vec<SetAside>> {
        self.read(self.inner.events_set_aside(after, limit)).await
    }

    async fn release_event(&self, id: &str, resend: bool) -> Reply<bool> {
        self.change(self.inner.release_event(id, resend), |_| true).await
    }

    async fn health(&self) -> Reply<Health> {
        self.read(self.inner.health()).await
    }
}
