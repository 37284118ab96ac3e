//! A bad deploy parks a run, and the rollback picks it up again. Nothing is undone or repeated.
//!
//! ```sh
//! cargo run -p tower-replay-durable --example deploy
//! ```

use std::time::Duration;

use tower_replay::{Fault, capture, command};
use tower_replay_durable::{Durable, Ending, Error, Flow, Handle, Status, receive};

const ORDER: Flow<(), String> = Flow::new("order");

async fn order((): ()) -> Result<String, Fault> {
    command("charge").run_infallible(|| async { println!("charged") }).await;
    receive("shipped").await
}

/// Reads a setting ahead of the steps that the journal has, with no `changed(..)` around it.
async fn careless_order((): ()) -> Result<String, Fault> {
    let region = capture("region", || "eu".to_owned());
    Ok(format!("{} to {region}", order(()).await?))
}

async fn reach(run: &Handle<String>, status: Status) -> Result<(), Error> {
    while run.status().await? != status {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    println!("the run is {status}");
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    println!("a panic would {} this process", if cfg!(panic = "abort") { "abort" } else { "not abort" });
    let durable = Durable::in_memory();
    let (run, worker) = (durable.start(ORDER, "17", &()).await?, durable.worker().flow(ORDER, order).start());
    reach(&run, Status::Waiting).await?;
    worker.shutdown().await;

    let worker = durable.worker().flow(ORDER, careless_order).start();
    run.signal("shipped", "parcel 9").await?;
    println!("{}", run.ending().await.expect_err("the careless code parks the run"));
    worker.shutdown().await;

    let worker = durable.worker().flow(ORDER, order).start();
    reach(&run, Status::Completed).await?;
    assert_eq!(run.ending().await?, Ending::Completed("parcel 9".to_owned()));
    worker.shutdown().await;
    Ok(())
}
