//! Imports a supplier's catalog into SQLite through a pipeline, then replays the import with both switched off.
//!
//! `cargo run --example catalog`

mod catalog;
mod progress;
mod supplier;

use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::{TryStreamExt, stream};
use serde::Serialize;
use tower_replay::pipeline::{Pipeline, Stage};
use tower_replay::{Recorder, Replay, command};

use crate::catalog::{Catalog, Product};
use crate::progress::Progress;
use crate::supplier::{PRODUCTS, Supplier};

#[derive(Debug, Default, PartialEq, Serialize)]
struct Imported {
    products: i64,
    cents: i64,
}

async fn import(supplier: &Supplier, catalog: &Catalog, brand: String) -> Result<Imported> {
    let pages = command("list_products").arg("brand", &brand).source(|| supplier.pages(&brand));
    let listings = pages.map_ok(|page| stream::iter(page.into_iter().map(anyhow::Ok))).try_flatten();
    Pipeline::new(listings)
        .max_in_flight(200)
        .stage(Stage::new("price").limit(16).unordered(), |listing| supplier.fetch_price(listing.id))
        .beside(Stage::new("specs").limit(8), |listing| supplier.fetch_specs(listing.id))
        .with_item()
        .filter(|(_, (_, specs))| !specs.discontinued)
        .map(|(listing, (cents, specs))| Product { id: listing.id, name: listing.name, cents, grams: specs.grams })
        .batch(Stage::new("save").batches_of(50).timeout(Duration::from_millis(100)), |products| catalog.save(products))
        .reduce(Imported::default(), |sum, cents| Imported { products: sum.products + 1, cents: sum.cents + cents })
        .await
}

#[tokio::main]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let catalog = Catalog::create(&directory.path().join("catalog.db")).await?;
    let (supplier, server) = supplier::serve().await?;

    let recorder = Recorder::in_memory().with_hook(Progress::new(PRODUCTS));
    let live = recorder.run("import", "acme".to_owned(), |brand| import(&supplier, &catalog, brand)).await?;
    let (products, cents) = catalog.totals().await?;
    ensure!(live == Imported { products, cents }, "the import gave {live:?}, but SQLite has {products} for {cents}");
    println!("Imported {products} of {PRODUCTS} products, worth {cents} cents.");

    server.abort();
    directory.close()?;
    let run = recorder.runs().await?.remove(0);
    let replayed =
        Replay::of(&run).job(|brand| async { import(&Supplier::offline()?, &Catalog::offline(), brand).await })?;
    let batches = replayed.commands().iter().filter(|name| **name == "save").count();
    let again = replayed.into_output()?;
    ensure!(again == live, "the replay gave {again:?}, and the import {live:?}");
    println!("Replayed {} steps with no API and no database: the same {batches} batches and totals.", run.steps.len());
    Ok(())
}
