//! Random flows, recorded with random latencies, replay to the same result; changed ones never do.
//!
//! `TOWER_REPLAY_CASES` sets how many flows each test makes.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::{BoxFuture, join_all, try_join_all};
use futures_util::{FutureExt, StreamExt, stream};
use serde::{Deserialize, Serialize};
use tower_replay::run::{Answer, Input};
use tower_replay::{
    CancelHandle, ContextValue, Fault, Recorder, Replay, Retry, Run, command, context, parallel, random, resource,
    saga, scope, sleep, spawn, timeout, with_context,
};

use crate::random_pipelines::random_pipeline;
use crate::support::{self, Log, RUNTIME, events, ms, outside_world};

#[derive(Clone, Debug)]
enum Node {
    Call { id: u64, arg: u64, kind: CallKind },
    Draw,
    Sleep,
    ReadTenant,
    Group(Shape, Vec<Node>),
}

#[derive(Clone, Copy, Debug)]
enum CallKind {
    Sure,
    Flaky,
    Retried,
    Cancellable,
    InTransaction,
    WithUndo,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Shape {
    Sequence,
    Scope,
    Tenant,
    Join,
    TryJoin,
    Select,
    Unordered,
    Parallel,
    Settled,
    /// With the seed of its stages and options.
    Pipeline(u64),
    Retry,
    Timeout,
    Saga,
    CancelledSaga,
    Spawn,
}

#[derive(Clone, Serialize, Deserialize)]
struct Tenant(usize);

impl ContextValue for Tenant {
    const NAME: &str = "tenant";
}

struct Generator {
    rng: Rng,
    /// Whether calls may be identical. If not, each has its own id.
    twins: bool,
    calls: u64,
    in_saga: bool,
}

impl Generator {
    fn call(&mut self) -> Node {
        use CallKind::{Cancellable, Flaky, InTransaction, Retried, Sure};
        self.calls += 1;
        let id = if self.twins { self.rng.u64(0..3) } else { self.calls };
        if self.in_saga && self.rng.bool() {
            return Node::Call { id, arg: 0, kind: CallKind::WithUndo };
        }
        Node::Call {
            id,
            arg: 0,
            kind: self.rng.choice([Sure, Sure, Sure, Flaky, Retried, Cancellable, InTransaction]).unwrap(),
        }
    }

    fn node(&mut self, depth: u32) -> Node {
        use Shape::*;
        match self.rng.u32(0..10 + 6 * depth) {
            0..=6 => self.call(),
            7 => Node::Draw,
            8 => Node::Sleep,
            9 => Node::ReadTenant,
            _ => {
                let shapes = [
                    Sequence,
                    Sequence,
                    Scope,
                    Tenant,
                    Join,
                    TryJoin,
                    Select,
                    Unordered,
                    Parallel,
                    Settled,
                    Pipeline(self.rng.u64(..)),
                    Retry,
                    Timeout,
                    Saga,
                    CancelledSaga,
                    Spawn,
                ];
                let shape = self.rng.choice(shapes).unwrap();
                let count = if shape == Select { 2 } else { self.rng.usize(1..5) };
                let was_in_saga = self.in_saga;
                self.in_saga |= matches!(shape, Saga | CancelledSaga);
                let mut children: Vec<_> = (0..count).map(|_| self.node(depth - 1)).collect();
                self.in_saga = was_in_saga;
                // Which side of a `select!` is polled first is tokio's coin, so each must start with a command of its
                // own.
                for child in children.iter_mut().filter(|_| shape == Select) {
                    self.calls += 1;
                    let first = Node::Call { id: 1000 + self.calls, arg: 0, kind: CallKind::Sure };
                    *child = Node::Group(Sequence, vec![first, child.clone()]);
                }
                // Nothing records when `buffer_unordered` first polls a future, so each must start with a step.
                for child in children.iter_mut().filter(|_| shape == Unordered) {
                    let is_scoped = self.rng.bool();
                    let first = (!is_scoped).then(|| self.call());
                    *child = Node::Group(
                        if is_scoped { Scope } else { Sequence },
                        first.into_iter().chain([child.clone()]).collect(),
                    );
                }
                Node::Group(shape, children)
            }
        }
    }
}

fn generate(seed: u64, twins: bool) -> Node {
    let mut generator = Generator { rng: Rng::with_seed(seed), twins, calls: 0, in_saga: false };
    Node::Group(Shape::Sequence, (0..generator.rng.usize(1..4)).map(|_| generator.node(3)).collect())
}

async fn flaky() -> Result<u64, Fault> {
    let answer = outside_world().await;
    if answer < 200 { Err(Fault::new(format!("broke with {answer}"))) } else { Ok(answer) }
}

/// What the leaves of one task saw, in order, each with its place in the tree.
type Seen = Log<(u64, u64)>;

fn retry() -> Retry<Fault> {
    Retry::times(2).delay(ms(1) / 2)
}

async fn leaf(id: u64, arg: u64, kind: CallKind) -> Result<u64, Fault> {
    let call = || command("call").arg("id", &id).arg("arg", &arg);
    match kind {
        CallKind::Sure => Ok(call().run_infallible(outside_world).await),
        CallKind::Flaky => call().run(flaky).await,
        CallKind::Retried => call().retry(retry()).run(flaky).await,
        CallKind::Cancellable => call().cancellable().run(flaky).await,
        CallKind::WithUndo => {
            let undo = |answer: u64| command("take_back").arg("answer", &answer).retry(retry()).run(flaky);
            call().undo(undo).run(flaky).await
        }
        CallKind::InTransaction => {
            let mut transaction = resource("begin", flaky).await?;
            call().run_with(&mut transaction, |_| flaky()).await
        }
    }
}

fn play(node: Node, place: u64, seen: Seen) -> BoxFuture<'static, Result<(), Fault>> {
    async move {
        let answer = match node {
            Node::Call { id, arg, kind } => leaf(id, arg, kind).await?,
            Node::Draw => random::<u16>().into(),
            Node::Sleep => sleep(ms(1)).map(|()| 0).await,
            Node::ReadTenant => context::<Tenant>().map_or(0, |tenant| tenant.0 as u64),
            Node::Group(shape, children) => group(shape, children, place, &seen).await?,
        };
        seen.push((place, answer));
        Ok(())
    }
    .boxed()
}

async fn group(shape: Shape, children: Vec<Node>, place: u64, seen: &Seen) -> Result<u64, Fault> {
    let count = children.len();
    let branches = |seen: &Seen| -> Vec<_> {
        children.iter().zip(1..).map(|(child, index)| play(child.clone(), place * 10 + index, seen.clone())).collect()
    };
    let in_turn = |seen: &Seen| {
        let branches = branches(seen);
        async move {
            for branch in branches {
                branch.await?;
            }
            Ok::<u64, Fault>(0)
        }
    };
    let failures =
        |results: Vec<Result<(), Fault>>| results.iter().fold(0, |bits, result| 2 * bits + u64::from(result.is_err()));
    Ok(match shape {
        Shape::Sequence => in_turn(seen).await?,
        Shape::Scope => scope("scope", in_turn(seen)).await?,
        Shape::Tenant => with_context(Tenant(count), in_turn(seen)).await?,
        Shape::Join if count == 2 => {
            let [left, right] = branches(seen).try_into().ok().unwrap();
            failures(<[_; 2]>::from(tokio::join!(left, right)).into())
        }
        Shape::Join => failures(join_all(branches(seen)).await),
        Shape::TryJoin => try_join_all(branches(seen)).await?.len() as u64,
        Shape::Select => {
            let [left, right] = branches(seen).try_into().ok().unwrap();
            tokio::select! { result = left => failures(vec![result]), result = right => 2 + failures(vec![result]) }
        }
        Shape::Unordered => failures(stream::iter(branches(seen)).buffer_unordered(2).collect().await),
        Shape::Parallel => parallel(branches(seen)).limit(3).run(std::convert::identity).await?.len() as u64,
        Shape::Settled => failures(parallel(branches(seen)).limit(2).settled(std::convert::identity).await),
        Shape::Pipeline(seed) => random_pipeline(seed, branches(seen)).await?,
        Shape::Retry => retry().run_or_else(|| in_turn(seen), |_| async { Ok(1) }).await?,
        Shape::Timeout => timeout(ms(1), in_turn(seen)).await.unwrap_or(Ok(1))?,
        Shape::Saga => saga("saga").run(in_turn(seen)).await?,
        Shape::CancelledSaga => {
            let handle = CancelHandle::new();
            let trip = saga("saga").cancelled_by(&handle).run(in_turn(seen));
            RUNTIME.spawn(outside_world().then(|_| outside_world()).map(move |_| handle.cancel()));
            trip.await.unwrap_or_else(|error| error.to_string().len() as u64)
        }
        Shape::Spawn => {
            let own = Seen::new();
            spawn(in_turn(&own)).await.unwrap()?;
            own.entries()
                .iter()
                .fold(0, |hash: u64, (place, answer)| hash.wrapping_mul(31).wrapping_add(place ^ answer) % 1_000_003)
        }
    })
}

async fn flow(node: Node) -> Result<(Vec<(u64, u64)>, Option<String>), Fault> {
    let seen = Seen::new();
    let error = play(node, 1, seen.clone()).await.err();
    Ok((seen.entries(), error.map(|fault| fault.to_string())))
}

/// Records the flow of each seed, and hands it to `check` with its run.
fn for_each_flow(cases: u64, twins: bool, mut check: impl FnMut(u64, Node, Run)) {
    let cases = support::cases(cases);
    for first in (0..cases).step_by(500) {
        let recorder = Recorder::in_memory();
        let runs = RUNTIME.block_on(async {
            let start = |seed| tokio::spawn(recorder.run("flow", seed, move |seed| flow(generate(seed, twins))));
            stream::iter(first..cases.min(first + 500)).map(start).buffer_unordered(32).count().await;
            recorder.shutdown().await.unwrap();
            recorder.runs().await.unwrap()
        });
        assert_eq!(runs.len() as u64, 500.min(cases - first));
        for run in runs {
            let Input::Value(seed) = &run.input else { unreachable!() };
            let seed = seed.to().unwrap();
            check(seed, generate(seed, twins), run);
        }
    }
}

fn replay(run: &Run, node: &Node) -> Result<(), tower_replay::ReplayError> {
    let node = Arc::new(node.clone());
    // Several tenants would need a pin, but the flow's result shows each one that was read.
    let has_several = run.context.iter().any(|entry| entry.varied);
    let replay = if has_several { Replay::of(run).ignore("context tenant") } else { Replay::of(run) };
    replay.job(move |_: u64| flow((*node).clone())).map(drop)
}

#[test]
fn random_flows_replay_to_the_same_result() {
    let mut failures = Vec::new();
    for_each_flow(600, true, |seed, node, run| {
        if let Err(error) = replay(&run, &node) {
            failures.push(format!("seed {seed}: {node:?}\n{error}\n{}", events(&run)));
        }
    });
    assert!(
        failures.is_empty(),
        "{} false divergences, such as:\n{}",
        failures.len(),
        failures[..failures.len().min(5)].join("\n")
    );
}

/// Changes the flow at the call with this id. Gives `false` if that cannot be done there.
fn mutate(node: &mut Node, target: u64, change: u8, awaited: &[u64]) -> bool {
    match node {
        Node::Call { id, arg, .. } if *id == target => {
            match change {
                0 => *arg += 1,
                1 => *node = Node::Group(Shape::Sequence, Vec::new()),
                2 => {
                    *node = Node::Group(
                        Shape::Sequence,
                        vec![Node::Call { id: 9999, arg: 0, kind: CallKind::Sure }, node.clone()],
                    )
                }
                _ => return false,
            }
            true
        }
        Node::Group(shape, children) => {
            let is_pair = |pair: &[Node]| matches!(pair, [Node::Call { id, .. }, Node::Call { id: next, .. }] if *id == target && awaited.contains(next));
            let in_turn = matches!(
                shape,
                Shape::Sequence | Shape::Scope | Shape::Tenant | Shape::Retry | Shape::Timeout | Shape::Spawn
            );
            match children.windows(2).position(is_pair).filter(|_| change == 3 && in_turn) {
                Some(index) => {
                    children.swap(index, index + 1);
                    true
                }
                None => children.iter_mut().any(|child| mutate(child, target, change, awaited)),
            }
        }
        _ => false,
    }
}

#[test]
fn adding_dropping_swapping_or_changing_an_awaited_command_always_diverges() {
    let mut changed = [0; 4];
    for_each_flow(150, false, |seed, node, run| {
        let finished = run.steps.iter().filter(|step| step.name == "call" && step.answer != Answer::Dropped);
        let awaited: Vec<u64> =
            finished.map(|step| step.args.as_ref().unwrap().get("id").unwrap().to().unwrap()).collect();
        let mut rng = Rng::with_seed(seed);
        let (change, mut targets, mut mutant) = (rng.u8(0..4), awaited.clone(), node.clone());
        rng.shuffle(&mut targets);
        if targets.into_iter().any(|target| mutate(&mut mutant, target, change, &awaited)) {
            assert!(
                replay(&run, &mutant).is_err(),
                "seed {seed} passed as\n{mutant:?}\nthough recorded as\n{node:?}\n{run}"
            );
            changed[usize::from(change)] += 1;
        }
    });
    println!("changed, dropped, added, swapped: {changed:?}");
    assert!(changed.iter().all(|&count| count > 0), "{changed:?}");
}
