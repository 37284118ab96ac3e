//! How often a flow is run, and that matching stays linear.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::SystemTime;

use futures_util::future::join_all;

use crate::support::*;

async fn ordinary(_: u8) -> Ending {
    let user = load(json!({ "id": 7, "email": "grace@navy.example" })).await;
    store("api_key", setting("Fig4Lantern2Oak5Harbour3", "test-key")).await?;
    store("to", &user["email"]).await
}

async fn raw(_: u8) -> Ending {
    let (user, id) = (load(json!({ "id": 7 })).await, new_id());
    insert("order", json!({ "id": id, "user": user["id"], "at": SystemTime::now() })).await;
    store("event", json!({ "order": id, "at": SystemTime::now() })).await?;
    Ok(json!({ "id": id }))
}

fn calls_of(flow: impl Flow) -> usize {
    let (run, calls) = (record(flow.clone()), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let counted = move |bug| {
        counter.fetch_add(1, SeqCst);
        flow(bug)
    };
    play(Replay::of(&run).dummy("test-key"), counted, 0).unwrap();
    calls.load(SeqCst)
}

#[test]
fn an_ordinary_recording_replays_once_and_a_raw_one_seven_times() {
    assert_eq!((calls_of(ordinary), calls_of(raw)), (1, 7));
    let retried = |_| command("load").retries(1).run(|| async { Err::<Json, _>(Fault::new("timed out")) });
    assert_eq!(calls_of(retried), 1);
}

#[test]
fn thousands_of_calls_in_hash_order_find_their_steps() {
    let arguments: [fn(u32) -> Json; 3] = [
        |id| json!({ "id": id, "api_key": setting("Fig4Lantern2Oak5Harbour3", "test-key") }),
        |id| json!(format!("https://stock.example/{id}?api_key={}", setting("Fig4Lantern2Oak5Harbour3", "test-key"))),
        |id| json!({ "id": id, "request": new_id() }),
    ];
    for (arguments, count) in arguments.into_iter().zip([4000, 500, 500]) {
        let flow = move |bug| async move {
            let fetch = async |id: u32| {
                let call = command("fetch").arg("item", &arguments(id + u32::from(bug == 1 && id == 9)));
                assert_eq!(call.run_infallible(|| async { (tokio::task::yield_now().await, id).1 }).await, id);
            };
            Ok(json!(join_all(HashSet::<u32>::from_iter(0..count).into_iter().map(fetch)).await.len()))
        };
        let run = record(flow);
        play(Replay::of(&run).dummy("test-key"), flow, 0).unwrap();
        assert!(count > 500 || play(Replay::of(&run).dummy("test-key"), flow, 1).is_err());
    }
}

#[test]
#[ignore = "it measures"]
fn a_thousand_replays() {
    fn measure(name: &str, flow: impl Flow) {
        let (run, started) = (record(flow.clone()), cpu_time::ProcessTime::now());
        (0..1000).for_each(|_| play(Replay::of(&run).dummy("test-key"), flow.clone(), 0).unwrap());
        println!("{name}: {:.2?} of CPU time", started.elapsed());
    }
    measure("ordinary", ordinary);
    measure("raw ids and clocks", raw);
}
