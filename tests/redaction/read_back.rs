//! Outputs that their own type cannot read.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde::{Deserialize, Deserializer, Serialize};
use tower_replay::{Fault, Recorder, Replay, command};

#[derive(Serialize, Deserialize)]
struct Account {
    id: u64,
    #[serde(skip_serializing)]
    #[expect(dead_code, reason = "it is only there to go missing")]
    password_hash: String,
}

async fn find(id: u64) -> Result<bool, Fault> {
    let find = || async move { (id > 0).then(|| Account { id, password_hash: "x".into() }) };
    Ok(command("find").run_infallible(find).await.is_some())
}

#[tokio::test]
async fn every_such_run_says_so_and_the_report_names_the_cause() {
    let recorder = Recorder::in_memory();
    for id in [0, 1, 2] {
        recorder.run("job", id, find).await.unwrap();
    }
    let runs = recorder.runs().await.unwrap();
    assert_eq!(runs.iter().map(|run| run.omitted.len()).collect::<Vec<_>>(), [0, 1, 1]);
    assert!(runs[1].omitted[0].reason.contains("missing field `password_hash`"), "{:?}", runs[1].omitted);
    let report = format!("{:?}", Replay::of(&runs[2]).job(find).unwrap_err());
    assert!(report.contains("when it was recorded") && report.contains("skip_serializing"), "{report}");
}

#[tokio::test]
async fn outputs_of_one_site_and_shape_are_read_back_once() {
    static READS: AtomicUsize = AtomicUsize::new(0);
    #[derive(Serialize)]
    struct Counted(u64);
    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            READS.fetch_add(1, Ordering::Relaxed);
            u64::deserialize(deserializer).map(Self)
        }
    }
    let recorder = Recorder::in_memory();
    for id in 0..50 {
        let load = |id| async move { Ok::<_, Fault>(command("load").run_sync_infallible(|| Counted(id)).0) };
        recorder.run("job", id, load).await.unwrap();
    }
    assert_eq!((recorder.runs().await.unwrap().len(), READS.load(Ordering::Relaxed)), (50, 1));
}

#[tokio::test]
async fn an_output_is_read_back_only_if_the_budget_has_room_for_that() {
    static READ: AtomicUsize = AtomicUsize::new(0);

    #[derive(Serialize)]
    struct Counted(serde_json::Value);

    impl<'de> Deserialize<'de> for Counted {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            READ.fetch_add(1, Ordering::Relaxed);
            Deserialize::deserialize(deserializer).map(Self)
        }
    }

    let recorder = Recorder::builder().limits(tower_replay::Limits::new().total_bytes(16 << 20)).in_memory();
    for (rows, is_read) in [(20_000, false), (200, true)] {
        // The password has it read a second time, with the stand-in.
        let output =
            Counted(serde_json::json!({ "rows": vec![serde_json::json!({ "x": 1 }); rows], "password": "Zq7hunter" }));
        let flow = async |()| Ok::<_, Fault>(command("list").run_infallible(|| async { output }).await.0.is_object());
        recorder.run("job", (), flow).await.unwrap();
        recorder.flush().await.unwrap();
        assert_eq!(READ.load(Ordering::Relaxed), if is_read { 2 } else { 0 });
    }
    assert!(recorder.runs().await.unwrap().iter().all(|run| run.omitted.is_empty() && !run.to_json().contains("Zq7")));
}
