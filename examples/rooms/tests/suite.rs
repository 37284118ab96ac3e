//! Replays the runs that `tower-replay suite` chose from real traffic, with no database and no network.

use tower_replay::{Replay, ReplayError};

#[test]
fn the_suite_replays() -> Result<(), ReplayError> {
    Replay::all("tests/suite", |replay| replay.try_service(|| rooms::app("sqlite://unused.db")))?;
    Ok(())
}
