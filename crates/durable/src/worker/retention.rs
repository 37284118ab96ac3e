//! Deletes the runs that have been over for long enough.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::journal::Journal;
use crate::retry::until_available;

const BATCH: usize = 100;

pub(super) async fn expire_runs(journal: Arc<dyn Journal>, age: Duration, poll_interval: Duration) {
    loop {
        if !matches!(until_available(|| journal.expire(age, BATCH)).await, Ok(BATCH)) {
            sleep((age / 10).min(Duration::from_secs(60)).max(poll_interval)).await;
        }
    }
}
