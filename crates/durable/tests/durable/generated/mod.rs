//! Generated flows, with signals and cancels at random moments, on workers that evict a run at every wait.
//!
//! `DURABLE_RUNS` sets how many flows are run, and `DURABLE_SEED` the first seed. A seed fixes a flow and the planned
//! moments, but not how its races go.

mod plan;

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::time::sleep;
use tower_replay_durable::{Durable, Query, Status};

use self::plan::{Ledger, PLAN, flow, generate};
use crate::support::{MILLI, brisk, ending, until};

/// How many flows share a journal.
const BATCH: u64 = 25;

async fn drive(durable: &Durable, seed: u64) {
    let (mut rng, mut signals) = (Rng::with_seed(seed), Some(0));
    let ops = generate(&mut rng, 2, &mut signals);
    let run = durable.start(PLAN, &seed.to_string(), &(seed.to_string(), ops)).await.unwrap();
    let mut moves = [vec!["go"; signals.unwrap() as usize], vec!["maybe"; rng.usize(0..3)]].concat();
    moves.extend(rng.bool().then_some("cancel"));
    rng.shuffle(&mut moves);
    for name in moves {
        match rng.u32(0..3) {
            0 => sleep(rng.u32(0..120) * MILLI).await,
            _ => {
                for _ in 0..rng.u32(0..12) {
                    tokio::task::yield_now().await;
                }
            }
        }
        let sent = if name == "cancel" { run.cancel().await } else { run.signal(name, &()).await };
        assert!(sent.is_ok() || run.status().await.unwrap().has_ended());
    }
    if ending(&run).await.status() == Status::Cancelled {
        let children = durable.list(&Query::new().parent(run.id())).await.unwrap();
        assert!(children.iter().all(|child| child.status.has_ended()), "seed {seed}: it ended before a child");
    }
}

/// Gives how many runs there were, children included, and how many effects.
async fn batch(seeds: std::ops::Range<u64>) -> (usize, usize) {
    let (durable, ledger) = (Durable::in_memory(), Arc::new(Mutex::new(Ledger::default())));
    let shared = ledger.clone();
    let code = move |input| flow(shared.clone(), input);
    // A second worker would pick up a run that the first had parked, and hide that.
    let worker = brisk(&durable).flow(PLAN, code).start();
    futures_util::future::join_all(seeds.map(|seed| drive(&durable, seed))).await;
    let all = async || durable.list(&Query::new().limit(usize::MAX)).await.unwrap();
    until(async || all().await.iter().all(|run| run.status.has_ended() || run.status == Status::Parked)).await;
    worker.shutdown().await;

    let runs: HashMap<_, _> = all().await.into_iter().map(|run| (run.id, run)).collect();
    for run in runs.values() {
        let is_unrevoked = run.status == Status::Completed && run.flags.cancelled && run.parent.is_some();
        assert!(!matches!(run.status, Status::Parked | Status::Failed) && !is_unrevoked, "{run:#?}");
    }
    let ledger = ledger.lock();
    assert_eq!(ledger.claimed.iter().find(|name| !ledger.effects.contains_key(*name)), None, "an effect was lost");
    let (completed, others): (Vec<_>, Vec<_>) =
        ledger.children.iter().partition(|(child, _)| runs[child].status == Status::Completed);
    assert!(others.iter().all(|(_, effect)| effect.undone == 0), "a child was undone twice: {others:?}");
    let children = completed.into_iter().map(|(child, effect)| (&runs[child].input, effect));
    for (name, effect) in ledger.effects.iter().chain(children) {
        let run = &runs[&effect.run];
        let stands =
            run.status == Status::Completed && effect.sagas.iter().all(|saga| ledger.completed_sagas.contains(saga));
        assert_eq!((effect.done, effect.undone), (1, u32::from(!stands)), "{name}: {effect:?} of {run:#?}");
    }
    (runs.len(), ledger.effects.len())
}

#[tokio::test]
async fn no_run_parks_and_each_effect_happens_once_or_is_undone() {
    let setting = |name, default| std::env::var(name).map_or(default, |number| number.parse().unwrap());
    let (first, flows) = (setting("DURABLE_SEED", 0_u64), setting("DURABLE_RUNS", 300));
    let seeds = (first..first + flows).step_by(BATCH as usize).map(|seed| seed..(seed + BATCH).min(first + flows));
    let counts: Vec<_> = stream::iter(seeds).map(batch).buffer_unordered(2).collect().await;
    let (runs, effects) = counts.iter().fold((0, 0), |sum, count| (sum.0 + count.0, sum.1 + count.1));
    println!("{flows} flows made {runs} runs and {effects} effects");
    assert!(runs as u64 >= flows && effects > 0);
}
