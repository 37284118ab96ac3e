//! `tests/runs/free-cart.json` is in format 1. It must keep loading and replaying, so never record it again.

use tower_replay::{DivergenceKind, Replay, ReplayError, Run};

use crate::shop::{OrderId, Shop, fixed_routes, routes};

#[test]
fn the_incident_replays() -> Result<(), ReplayError> {
    let run = Run::load("tests/runs/free-cart.json")?;
    let replayed = Replay::of(&run).service(|| routes(Shop::offline()))?;
    assert_eq!(replayed.status(), 502);
    assert_eq!(replayed.commands(), ["fetch_cart", "charge_card"]);
    Ok(())
}

#[test]
fn the_same_file_proves_the_fix() -> Result<(), ReplayError> {
    let run = Run::load("tests/runs/free-cart.json")?;
    let strict = Replay::of(&run).service(|| fixed_routes(Shop::offline())).unwrap_err();
    assert_eq!(strict.divergence().unwrap().kind(), DivergenceKind::Extra);

    let readme = include_str!("../../README.md").replace("\r\n", "\n");
    let report = strict.to_string().replace('\\', "/").replace("tests/checkout/../../", "");
    assert!(readme.contains(&report), "the README must show this report:\n{report}");

    let replay = Replay::of(&run).after_change().answer("save_order", OrderId(7));
    let replay = ["begin", "save_lines", "commit"].into_iter().fold(replay, |replay, name| replay.answer(name, ()));
    let fixed = replay.service(|| fixed_routes(Shop::offline()))?;
    assert_eq!(fixed.status(), 200);
    assert_eq!(fixed.skipped(), ["charge_card"]);
    Ok(())
}
