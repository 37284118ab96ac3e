//! `tower-replay journal`, beside a worker in this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;
use tower_replay::{Fault, Replay, Run, command, undoable};
use tower_replay_durable::{Durable, Ending, Flow, Handle, Next, Status, data, emit, launch, receive};

use crate::support::{Folder, Ran};

const ORDER: Flow<String, String> = Flow::new("order");
const SECRETS: [&str; 3] = ["ultramarine", "ada@lovelace.org", "hunter2-hunter2"];

/// Its refund works once the bank is up. Each signal says how it goes on.
async fn order(bank: Arc<AtomicBool>, _: String) -> Result<String, Fault> {
    let colour = command("pick").secret().run_infallible(|| async { SECRETS[0].to_owned() }).await;
    let charge = command("charge").arg("password", SECRETS[2]).run(|| async { Ok::<_, Fault>(()) });
    let refund = move |()| {
        command("refund").run(move || async move { bank.load(Relaxed).then_some(()).ok_or(Fault::new("503")) })
    };
    undoable("charge", charge, refund).await?;
    data::set("stage", "paid").await?;
    match receive::<u128>("go").await? {
        0 => Err(Fault::new("no stock")),
        1 => std::panic::resume_unwind(Box::new(format!("no {colour} \u{1b}[2Jpaint"))),
        number => emit("painted", &colour).map(|()| number.to_string()),
    }
}

struct Shop {
    folder: Folder,
    url: String,
    durable: Durable,
}

impl Shop {
    fn run(&self, command: &str, rest: &str) -> Ran {
        self.folder.run(format!("journal {command} {} {rest}", self.url).trim_end())
    }

    async fn waiting(&self, key: &str) -> Handle<String> {
        let run = self.durable.start(ORDER, key, &SECRETS[1].to_owned()).await.unwrap();
        reaches(&run, Status::Waiting).await;
        run
    }
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(300), wait).await.expect("it never came about");
}

async fn reaches(run: &Handle<String>, status: Status) {
    until(async || run.status().await.unwrap() == status).await;
}

#[track_caller]
fn private(text: String) -> String {
    assert!(SECRETS.iter().all(|secret| !text.contains(secret)) && !text.contains('\u{1b}'), "{text}");
    text
}

async fn operate(folder: Folder, url: String) {
    let (shop, bank) =
        (Shop { durable: Durable::open(&url).await.unwrap(), folder, url }, Arc::new(AtomicBool::new(false)));
    let (flows, broker) = (bank.clone(), bank.clone());
    let worker =
        shop.durable.worker().linger(Duration::ZERO).poll_interval(Duration::from_millis(20)).delivery_tries(1);
    let worker =
        worker.deliver(move |event| std::future::ready(broker.load(Relaxed).then_some(()).ok_or(event.payload)));
    let _worker = worker.flow(ORDER, move |input| order(flows.clone(), input)).start();
    let (done, failed) = (shop.waiting("done").await, shop.waiting("failed").await);
    let (parked, stopped) = (shop.waiting(SECRETS[1]).await, shop.waiting("stopped").await);

    let listed = shop.run("list", "--json --flow order --status waiting --since 1h --data stage=\"paid\" --limit 3");
    assert!(listed.err.contains(&format!("--after {}", failed.id())), "{listed:?}");
    let rows = listed.json();
    assert_eq!(
        (&rows[0]["key"], &rows[0]["ended"], &rows[1]["id"]),
        (&json!("stopped"), &json!(null), &json!(parked.id()))
    );
    assert!(rows[0]["moved"].as_str() >= rows[0]["began"].as_str());
    assert_eq!(shop.run("list", &format!("--json --after {}", failed.id())).json()[0]["id"], json!(done.id()));
    assert_eq!(shop.run("list", "--json --until 1h").json(), json!([]));
    assert_eq!(private(shop.run("list", "").ok()).lines().count(), 5);
    assert!(shop.run("list", "--reveal").ok().contains(SECRETS[1]));
    assert!(private(shop.run("show", "--flow order --key done").ok()).contains("receive go → open"));

    // An unfinished run is exported as far as it has got.
    let export = |name: &str| {
        let path = shop.run("export", &format!("--run {} --out {name}", done.id())).ok();
        private(shop.folder.read(path.trim_end()));
        let (run, bank) = (Run::load(shop.folder.path(name)).unwrap(), bank.clone());
        Replay::of(&run).dummy(SECRETS[2]).job(move |input| ORDER.saga(order(bank.clone(), input))).map(drop)
    };
    let unfinished = std::thread::scope(|scope| scope.spawn(|| export("so_far.json")).join().unwrap());
    assert!(unfinished.unwrap_err().to_string().contains("the run is waiting"));
    for _ in 0..2 {
        shop.run("signal", &format!("--flow order --key done go {} --once a", u128::MAX)).ok();
    }
    assert_eq!(done.ending().await.unwrap(), Ending::Completed(u128::MAX.to_string()));
    std::thread::scope(|scope| scope.spawn(|| export("whole.json")).join().unwrap()).unwrap();
    shop.run("signal", "--flow order --key done go 2").assert_fails(1, "has ended");

    let by_id = format!("--run {}", parked.id());
    shop.run("signal", &format!("{by_id} go \"{}\"", SECRETS[2])).ok();
    reaches(&parked, Status::Parked).await;
    assert!(private(shop.run("show", &by_id).ok()).contains("does not read as its type"));
    shop.run("resume", &format!("{by_id} --drop-signal go")).ok();
    shop.run("signal", &format!("{by_id} go 1")).ok();
    reaches(&parked, Status::Parked).await;
    let shown = shop.run("show", &format!("{by_id} --json"));
    assert!(shown.json()["parked"].as_str().unwrap().starts_with("the flow panicked: no "), "{shown:?}");
    private(shown.ok());
    assert!(shop.run("show", &format!("{by_id} --reveal")).ok().contains("panicked: no ultramarine"));
    shop.run("resume", &by_id).ok();
    shop.run("terminate", &by_id).ok();
    assert_eq!(parked.status().await.unwrap(), Status::Terminated);

    shop.run("signal", "--flow order --key failed go 0").ok();
    reaches(&failed, Status::Failed).await;
    until(async || shop.durable.health().await.unwrap().set_aside == 1).await;
    assert_eq!(shop.run("health", "--json").json()["set_aside"], 1);
    assert!(shop.run("health", "").ok().contains("1  failed       order"));
    assert!(
        private(shop.run("events", "").ok()).contains("painted")
            && shop.run("events", "--reveal").ok().contains(SECRETS[0])
    );
    bank.store(true, Relaxed);
    let events = shop.run("events", "--json");
    shop.run("events", &format!("--resend {}", events.json()[0]["id"].as_str().unwrap())).ok();
    private(events.ok());
    assert_eq!(shop.run("events", "--json").json(), json!([]));
    shop.run("retry-undos", "--flow order --key failed").ok();
    reaches(&failed, Status::Compensated).await;
    shop.run("cancel", "--flow order --key stopped").ok();
    reaches(&stopped, Status::Cancelled).await;

    shop.run("fork", "--flow order --key stopped --step 0/2 --new-key again").assert_fails(2, "fork from 0/1");
    let fork = shop.run("fork", "--flow order --key stopped --step 0/1 --new-key again").ok();
    reaches(&shop.durable.handle(fork.trim_end().parse().unwrap()), Status::Waiting).await;
    shop.run("show", "--flow order --key none").assert_fails(1, "no run with that key");
    shop.run("cancel", "--run 0000000000000001").assert_fails(1, "has no run");
    shop.run("signal", "--flow order --key again go Ada").assert_fails(2, "double quotes");
}

/// The worker goes on in other threads while a command is waited for.
fn block_on(work: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap().block_on(work);
}

#[test]
fn runs_on_sqlite_are_operated() {
    let folder = Folder::new();
    let url = format!("sqlite://{}", folder.path("runs.db").display());
    block_on(operate(folder, url));
}

#[test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
fn runs_on_postgres_are_operated() {
    let (folder, url) = (Folder::new(), std::env::var("TOWER_REPLAY_POSTGRES").unwrap());
    folder.run(&format!("journal list {url}?options[search_path]=none")).assert_fails(2, "no journal's tables");
    block_on(operate(folder, url));
}

#[test]
fn a_journal_is_never_created_or_migrated() {
    let folder = Folder::new();
    folder.run("journal list sqlite://none.db").assert_fails(2, "cannot open");
    assert!(!folder.path("none.db").exists());
    let old = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../durable/tests/format-1.db")).unwrap();
    for (content, cause) in
        [(old, "has revision 1"), (Vec::new(), "no journal's tables"), (vec![b'x'; 999], "not a database")]
    {
        folder.write("runs.db", &content);
        folder.run("journal cancel sqlite://runs.db --run 0000000000000001").assert_fails(2, cause);
        assert!(std::fs::read(folder.path("runs.db")).unwrap() == content, "{cause}");
    }
}

#[test]
fn a_key_is_listed_without_the_secrets_that_its_run_has_marked() {
    const PAINT: Flow<(), ()> = Flow::new("paint");
    const MIX: Flow<u8, ()> = Flow::new("mix");
    let folder = Folder::new();
    let url = format!("sqlite://{}", folder.path("runs.db").display());
    block_on(async {
        let durable = Durable::open(&url).await.unwrap();
        let paint = |()| async {
            let colour = command("pick").secret().run_infallible(|| async { SECRETS[0].to_owned() }).await;
            launch(MIX, &0).key(format!("mix {colour}")).concurrency(colour, 1).child().await?.result().await
        };
        let mix = |turn| async move { Ok::<_, Fault>(if turn == 0 { Next::ContinueAsNew(1) } else { Next::Done(()) }) };
        let _worker = durable.worker().flow(PAINT, paint).continuing_flow(MIX, mix).start();
        let run = durable.start(PAINT, &format!("paint {}", SECRETS[0]), &()).await.unwrap();
        assert_eq!(run.ending().await.unwrap(), Ending::Completed(()));
    });
    let listed = private(folder.run(&format!("journal list {url} --json")).ok());
    assert!(listed.contains(r#""paint "#), "{listed}");
    assert_eq!(folder.run(&format!("journal list {url} --json --reveal")).ok().matches(SECRETS[0]).count(), 3);

    let id = folder.run(&format!("journal list {url} --json")).json()[0]["id"].as_str().unwrap().to_owned();
    folder.run(&format!("journal export {url} --run {id} --reveal --out real.json")).ok();
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&folder.path("real.json").metadata().unwrap()) & 0o777, 0o600);
}

#[test]
fn a_run_that_is_asked_to_stop_is_marked() {
    let folder = Folder::new();
    let url = format!("sqlite://{}", folder.path("runs.db").display());
    block_on(async { drop(Durable::open(&url).await.unwrap().start(ORDER, "1", &String::new()).await.unwrap()) });
    folder.run(&format!("journal cancel {url} --flow order --key 1")).ok();
    assert!(folder.run(&format!("journal list {url}")).ok().contains("queued*"));
}
