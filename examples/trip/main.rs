//! Books a flight, a hotel and a car as a saga, and then shows that no failure leaves a trip silently half booked.
//!
//! Run it with `cargo run --example trip`.

mod agency;

use anyhow::{Context, ensure};
use tower_replay::replay::Explored;
use tower_replay::run::{Answer, Step};
use tower_replay::{Recorder, Replay, Run, SagaError, parallel, saga, undoable};

use self::agency::{Agency, BookingId};

type Ending = Result<Vec<BookingId>, SagaError<sqlx::Error>>;

async fn book_trip(agency: Agency, traveller: String) -> Ending {
    let book = |item| {
        let agency = agency.clone();
        undoable(item, agency.clone().book(traveller.clone(), item), |booking| agency.cancel(booking))
    };
    let body = async {
        let mut bookings = vec![book("flight").await?];
        bookings.extend(parallel(["hotel", "car"]).run(book).await?);
        // The payment has no undo, so it comes last.
        agency.pay(&traveller, 125_000).await?;
        Ok(bookings)
    };
    saga("trip").run(body).await
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let agency = Agency::create(&folder.path().join("agency.db")).await?;
    let recorder = Recorder::in_memory();

    // Ada can pay. Bob cannot, so his recording has every undo in it.
    let trips = [("Ada", "completed", &["car", "flight", "hotel"][..]), ("Bob", "compensated", &[])];
    for (traveller, expected, items) in trips {
        let ending = recorder.run(traveller, traveller.to_owned(), |name| book_trip(agency.clone(), name)).await;
        let booked = agency.booked_for(traveller).await?;
        println!("{traveller}'s trip is {}, with {booked:?} in the database", word(&ending));
        ensure!(word(&ending) == expected && booked == items, "the trip ended as {ending:?}");
    }
    recorder.shutdown().await?;
    // A replay runs no command, so it needs no database.
    agency.close().await;

    let mut broken = Vec::new();
    for run in recorder.runs().await? {
        println!("\n{}'s trip again, with each command breaking in turn:", run.flow);
        let agency = agency.clone();
        let flow = move |traveller| book_trip(agency.clone(), traveller);
        Replay::of(&run).job(flow.clone())?;
        for case in Replay::of(&run).explore().answer("cancel", ()).job(flow)? {
            check(&case)?;
            broken.push(case.broken.name);
        }
    }
    let cases = ["book", "pay", "cancel"].map(|name| broken.iter().filter(|broken| *broken == name).count());
    ensure!(cases == [6, 1, 3], "not every command was explored: {broken:?}");
    println!("\nIn all {} cases, nothing stays booked or the ending is `failed`.", broken.len());
    Ok(())
}

fn word(ending: &Ending) -> &'static str {
    ending.as_ref().map_or_else(SagaError::ending, |_| "completed")
}

/// Each booking that is left must be one that the ending owns up to.
fn check(case: &Explored<Ending>) -> anyhow::Result<()> {
    let (ending, left) = (case.replayed.output(), still_booked(case.replayed.run())?);
    let Step { name, args, .. } = &case.broken;
    let call = format!("{name} {}", args.as_ref().map_or("", |args| args.as_str()));
    println!("  {call:<42} {:<12} {} left booked", word(ending), left.len());

    let error = ending.as_ref().err().with_context(|| format!("the trip completed {case:?}"))?;
    ensure!(left.len() == error.undo_errors().len(), "{left:?} stayed booked {case:?}");
    ensure!((error.ending() == "failed") == (name == "cancel"), "the trip is {} {case:?}", error.ending());
    Ok(())
}

fn still_booked(run: &Run) -> anyhow::Result<Vec<BookingId>> {
    let mut booked = Vec::new();
    for step in &run.steps {
        match (&*step.name, &step.answer) {
            ("book", Answer::Output(booking)) => booked.push(booking.to()?),
            ("cancel", Answer::Output(_)) => {
                let cancelled = step.args.as_ref().and_then(|args| args.get("booking")).context("no booking")?.to()?;
                booked.retain(|booking| *booking != cancelled);
            }
            _ => {}
        }
    }
    Ok(booked)
}
