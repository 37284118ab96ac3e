//! Marked values that go from one run to another.

use tower_replay::{Fault, Recorder, Replay, command};
use tower_replay_durable::{Durable, Ending, Flow, Status, child, data, emit, receive, send};

use crate::support::{Backend, brisk, ending, reaches, report};

on_each_journal!(a_mark_follows_its_value_into_other_runs_and_they_replay);

const PARENT: Flow<(), ()> = Flow::new("parent");
const CHILD: Flow<Vec<String>, String> = Flow::new("child");
const LEAF: Flow<String, ()> = Flow::new("leaf");
const SIDE: Flow<(), ()> = Flow::new("side");

/// In a child's input, a signal, data, a child's result, and a child's error.
const SECRETS: [&str; 5] = ["ultramarine", "vermilion red", "chartreuse", "aquamarine", "heliotrope"];

async fn mint(number: usize) -> String {
    command("pick").secret().run_infallible(|| async { SECRETS[number].to_owned() }).await
}

async fn paint(shade: &str) {
    command("paint").arg("shade", shade).run_infallible(|| async {}).await;
}

async fn parent((): ()) -> Result<(), Fault> {
    let started = child(CHILD, &vec![format!("a tin of {}", mint(0).await), "turpentine".to_owned()]).await?;
    send(started.id(), "more", &mint(1).await).await?;
    command("mix").secret_arg("shade", SECRETS[2]).run_infallible(|| async {}).await;
    data::set("note", SECRETS[2]).await?;
    paint(&started.result().await?).await;
    receive("go").await
}

async fn middle(input: Vec<String>) -> Result<String, Fault> {
    paint(&receive::<String>("more").await?).await;
    child(LEAF, &input[0]).await?.result().await.unwrap_err();
    Ok(mint(3).await)
}

async fn leaf(shade: String) -> Result<(), Fault> {
    paint(&shade).await;
    Err(Fault::new(format!("out of {}", mint(4).await)))
}

async fn side((): ()) -> Result<(), Fault> {
    paint(&data::get::<String>("note").await?.unwrap()).await;
    Ok(())
}

async fn a_mark_follows_its_value_into_other_runs_and_they_replay(backend: Backend) {
    let recorder = Recorder::in_memory();
    let durable = backend.durable().await.with_recorder(&recorder);
    let worker = brisk(&durable).flow(PARENT, parent).flow(CHILD, middle).flow(LEAF, leaf).flow(SIDE, side).start();
    let run = durable.start(PARENT, "1", &()).await.unwrap();
    reaches(&run, Status::Waiting).await;
    assert_eq!(ending(&run.attach(SIDE, "1", &()).await.unwrap()).await, Ending::Completed(()));
    run.signal("go", &()).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(()));
    assert_eq!(Vec::from_iter(run.data().await.unwrap().into_keys()), ["note"]);
    worker.shutdown().await;

    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.len(), 4);
    for run in &runs {
        recorder.submit(durable.handle::<()>(run.id).recording().await.unwrap(), true);
        let replay = SECRETS.iter().fold(Replay::of(run), Replay::dummy);
        match &*run.flow {
            "parent" => replay.job(|input| PARENT.saga(parent(input))).map(drop),
            "child" => replay.job(|input| CHILD.saga(middle(input))).map(drop),
            "leaf" => replay.job(|input| LEAF.saga(leaf(input))).map(drop),
            _ => replay.job(|input| SIDE.saga(side(input))).map(drop),
        }
        .unwrap();
    }
    let spans = format!("{:?}", recorder.spans().await);
    assert_eq!(SECRETS.iter().find(|secret| spans.contains(**secret)), None);
    assert!(spans.contains("turpentine") && spans.contains("a tin of"));
}

#[tokio::test]
async fn a_name_a_signal_of_another_type_and_a_short_mark_leak_nothing() {
    const CHECK: Flow<(String, u32), ()> = Flow::new("check");
    let recorder = Recorder::in_memory();
    let durable = Durable::in_memory().with_recorder(&recorder);
    let parent = |()| async {
        data::set("seen ada@example.org", &1).await?;
        emit("mailed bob@example.org", &1)?;
        let marked = command("pick").secret().run_infallible(|| async { ("q7z".to_owned(), 4821) }).await;
        child(CHECK, &marked).await?.result().await?;
        receive::<u8>("count").await.map(drop)
    };
    let check = |(word, number): (String, u32)| {
        command("try").arg("word", &word).arg("n", &number).run(|| async { Ok::<_, Fault>(()) })
    };
    let worker = brisk(&durable).flow(PARENT, parent).flow(CHECK, check).start();
    let run = durable.start(PARENT, "1", &()).await.unwrap();
    run.signal("count", "correct horse").await.unwrap();
    report(&run).await;
    run.terminate().await.unwrap();
    worker.shutdown().await;

    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.len(), 2);
    let steps =
        runs.iter().flat_map(|run| &run.steps).map(|step| format!("{} {:?} {:?}", step.name, step.args, step.answer));
    let text: String = steps.chain(runs.iter().map(|run| format!("{:?} {:?}", run.input, run.output))).collect();
    for secret in ["ada@example.org", "bob@example.org", "correct horse", "\"q7z", ",4821]", ":4821}"] {
        assert!(!text.contains(secret), "{secret} in {text}");
    }
}
