//! A flow as data, and the code that runs it and keeps the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::run::RunId;
use tower_replay::{Fault, Retry, command, parallel, saga, sleep, timeout, undoable};
use tower_replay_durable::{Flow, child, data, receive, receive_within, run_id};

use crate::support::MILLI;

pub(super) const PLAN: Flow<(String, Vec<Op>), ()> = Flow::new("plan");

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Op {
    Act,
    /// Its first attempt breaks, with no effect.
    Retried,
    Count,
    Sleep(u32),
    /// With no limit, only in the run that gets the signals.
    Receive(Option<u32>),
    Child(Vec<Op>),
    Unawaited(Vec<Op>),
    /// A child that its parent takes back if it has completed.
    Undoable(Vec<Op>),
    Parallel(Vec<Vec<Op>>),
    /// The rows of a source, each through these steps.
    Pipeline(u32, Vec<Op>),
    /// Its error is handled.
    Saga(Vec<Op>),
    /// Running out is handled.
    Timeout(u32, Vec<Op>),
    Fail,
}

/// Makes up steps, and adds to `signals` how many they may wait for.
pub(super) fn generate(rng: &mut Rng, depth: u32, signals: &mut Option<u32>) -> Vec<Op> {
    let steps = rng.u32(1..=2 + depth);
    let op = |_| match (rng.u32(0..if depth == 0 { 13 } else { 27 }), &mut *signals) {
        (0..=3, _) => Op::Act,
        (4, _) => Op::Retried,
        (5, _) => Op::Count,
        (6..=7, _) => Op::Sleep(rng.u32(0..40)),
        (8..=9, Some(signals)) => {
            *signals += 1;
            Op::Receive(None)
        }
        (8..=11, _) => Op::Receive(Some(rng.u32(0..40))),
        (12, _) => Op::Fail,
        (13..=15, _) => Op::Child(generate(rng, depth - 1, &mut None)),
        (25..=26, _) => Op::Undoable(generate(rng, depth - 1, &mut None)),
        (16, _) => Op::Unawaited(generate(rng, depth - 1, &mut None)),
        (17..=19, signals) => Op::Parallel((0..rng.u32(2..4)).map(|_| generate(rng, depth - 1, signals)).collect()),
        (20..=21, _) => Op::Pipeline(rng.u32(1..4), generate(rng, depth - 1, &mut None)),
        (22..=23, signals) => Op::Saga(generate(rng, depth - 1, signals)),
        (_, signals) => Op::Timeout(rng.u32(0..60), generate(rng, depth - 1, signals)),
    };
    (0..steps).map(op).collect()
}

/// What really happened. Each step of each plan has a name of its own.
#[derive(Default)]
pub(super) struct Ledger {
    pub(super) effects: BTreeMap<String, Effect>,
    /// The effects that a flow was told had happened.
    pub(super) claimed: BTreeSet<String>,
    /// The children that have an undo. Such an effect is done if the child completes.
    pub(super) children: BTreeMap<RunId, Effect>,
    pub(super) completed_sagas: BTreeSet<String>,
    broken: BTreeSet<String>,
}

#[derive(Debug)]
pub(super) struct Effect {
    pub(super) run: RunId,
    /// The inner sagas that it is in.
    pub(super) sagas: Vec<String>,
    pub(super) done: u32,
    pub(super) undone: u32,
}

/// Where a step is.
#[derive(Clone)]
pub(super) struct At {
    ledger: Arc<Mutex<Ledger>>,
    run: RunId,
    name: String,
    sagas: Vec<String>,
}

pub(super) async fn flow(ledger: Arc<Mutex<Ledger>>, (name, ops): (String, Vec<Op>)) -> Result<(), Fault> {
    At { ledger, run: run_id()?, name, sagas: Vec::new() }.all(ops).await
}

impl At {
    fn part(&self, number: impl std::fmt::Display) -> Self {
        Self { name: format!("{}/{number}", self.name), ..self.clone() }
    }

    fn all(self, ops: Vec<Op>) -> BoxFuture<'static, Result<(), Fault>> {
        async move {
            for (number, op) in ops.into_iter().enumerate() {
                self.part(number).one(op).await?;
            }
            Ok(())
        }
        .boxed()
    }

    async fn one(mut self, op: Op) -> Result<(), Fault> {
        match op {
            Op::Act => self.act(false).await?,
            Op::Retried => self.act(true).await?,
            Op::Count => assert_eq!(data::increment(&self.name, 1).await?, 1),
            Op::Sleep(millis) => sleep(millis * MILLI).await,
            Op::Receive(None) => receive("go").await?,
            Op::Receive(Some(millis)) => _ = receive_within::<()>("maybe", millis * MILLI).await?,
            Op::Child(ops) => child(PLAN, &(self.name, ops)).await?.result().await?,
            Op::Unawaited(ops) => _ = child(PLAN, &(self.name, ops)).await?,
            Op::Undoable(ops) => self.undoable_child(ops).await?,
            Op::Parallel(branches) => {
                _ = parallel(branches.into_iter().zip(0..)).run(|(ops, number)| self.part(number).all(ops)).await?
            }
            Op::Pipeline(rows, ops) => {
                let source = command("rows").source(move || stream::iter((0..rows).map(Ok::<_, Fault>)));
                let stage = move |row: u32| self.part(row).all(ops.clone());
                assert_eq!(
                    Pipeline::new(source).stage(Stage::new("row").limit(2), stage).run().await?,
                    u64::from(rows)
                );
            }
            Op::Saga(ops) => {
                self.sagas.push(self.name.clone());
                if saga("inner").run(self.clone().all(ops)).await.is_ok() {
                    self.ledger.lock().completed_sagas.insert(self.name);
                }
            }
            Op::Timeout(millis, ops) => timeout(millis * MILLI, self.all(ops)).await.unwrap_or(Ok(()))?,
            Op::Fail => return Err(Fault::new("refused")),
        }
        Ok(())
    }

    async fn undoable_child(self, ops: Vec<Op>) -> Result<(), Fault> {
        let Self { ledger, run, name, sagas } = self.clone();
        let complete = async move {
            let child = child(PLAN, &(name, ops)).await?;
            let id = child.id();
            ledger.lock().children.entry(id).or_insert(Effect { run, sagas, done: 1, undone: 0 });
            child.result().await.map(|()| id)
        };
        let undo = move |id: RunId| {
            let call = move || async move { self.ledger.lock().children.get_mut(&id).unwrap().undone += 1 };
            command("take back").arg("child", &id).run_infallible(call).map(Ok::<_, Fault>)
        };
        undoable(self.name, complete, undo).await.map(drop)
    }

    async fn act(self, breaks_once: bool) -> Result<(), Fault> {
        let (Self { ledger, run, name, sagas }, undoer) = (self.clone(), self.clone());
        let call = move || {
            let ledger = &mut *ledger.lock();
            let breaks = breaks_once && ledger.broken.insert(name.clone());
            if !breaks {
                ledger
                    .effects
                    .entry(name.clone())
                    .or_insert(Effect { run, sagas: sagas.clone(), done: 0, undone: 0 })
                    .done += 1;
            }
            async move {
                tokio::task::yield_now().await;
                if breaks { Err(Fault::new("busy")) } else { Ok(()) }
            }
        };
        let undo = |()| async move {
            // The run leaves memory in mid-undo too.
            sleep(3 * MILLI).await;
            let call = || async { undoer.ledger.lock().effects.get_mut(&undoer.name).unwrap().undone += 1 };
            command("undo").arg("of", &undoer.name).run_infallible(call).await;
            Ok::<_, Fault>(())
        };
        let act = command("act").arg("name", &self.name).retry(Retry::times(1).delay(10 * MILLI)).run(call);
        undoable(self.name.clone(), act, undo).await?;
        self.ledger.lock().claimed.insert(self.name);
        Ok(())
    }
}
