//! From a failing request to a proven fix.

use anyhow::{Context, ensure};
use serde_json::json;
use tokio::net::TcpListener;
use tower_replay::run::Outcome;
use tower_replay::{Recorder, Replay, Run, Runs};

use crate::shop::{OrderId, Shop, World, fixed_routes, routes};

pub(crate) async fn run() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let (export, incident) = (folder.path().join("runs.jsonl"), folder.path().join("free-cart.json"));

    println!("1. The shop takes two orders, with SQLite and a payment gateway.\n");
    let (world, recorder) = (World::start().await?, Recorder::to_file(&export)?);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}/checkout", listener.local_addr()?);
    let server = tokio::spawn(axum::serve(listener, routes(world.shop.clone()).layer(recorder.layer())).into_future());
    let client = reqwest::Client::builder().no_proxy().build()?;
    for promo in [json!(null), json!("FREE100")] {
        let order =
            json!({"cart_id": 1, "promo": promo, "email": "customer@example.com", "card_number": "4242424242424242"});
        let response = client.post(&url).json(&order).send().await?;
        println!("promo {promo}: {} {}", response.status(), response.text().await?);
    }
    server.abort();
    recorder.shutdown().await?;

    println!("\n2. The failed run is saved, the gateway is stopped, and the database is closed and deleted.");
    let runs = Runs::load(&export)?;
    runs.iter().find(|run| run.outcome == Outcome::Failure).context("no order failed")?.save(&incident)?;
    world.stop().await?;

    println!("\n3. The same handler replays it from the file. The email and card number are stand-ins.\n");
    let run = Run::load(&incident)?;
    let replayed = Replay::of(&run).narrate().service(|| routes(Shop::offline()))?;
    ensure!(replayed.status() == 502, "the replay did not fail as the request did");

    println!(
        "\n4. The fixed handler passes on the same file. The test answers the commands that the failure never reached.\n"
    );
    let fixed = Replay::of(&run)
        .after_change()
        .answer("begin", ())
        .answer("save_order", OrderId(7))
        .answer("save_lines", ())
        .answer("commit", ())
        .narrate()
        .service(|| fixed_routes(Shop::offline()))?;
    ensure!(fixed.status() == 200 && fixed.skipped() == ["charge_card"], "the fix does not work");
    Ok(())
}
