//! The contract of a [`Journal`], as tests.
//!
//! ```
//! use tower_replay_durable::journal::{MemoryJournal, conformance};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! conformance::check(async || MemoryJournal::new()).await;
//! # }
//! ```

mod bench;
mod outside;
mod recovery;
mod writes;

use self::bench::Bench;
use super::contract::Journal;

/// Checks each rule on a journal of its own, which `empty` makes. No check waits for the clock.
///
/// # Panics
///
/// If the journal breaks a rule, or gives an error. The message names the rule.
pub async fn check<J: Journal>(mut empty: impl AsyncFnMut() -> J) {
    macro_rules! rules {
        ($($rule:path,)*) => {$(
            if let Err(error) = $rule(Bench(&empty().await)).await {
                panic!("{}: {error}", stringify!($rule));
            }
        )*};
    }
    rules! {
        outside::a_held_key_is_refused,
        outside::a_claim_takes_only_what_it_asks_for,
        outside::a_run_has_one_holder,
        outside::stopping_a_run_reaches_its_descendants,
        outside::a_parked_run_stays_until_it_is_resumed,
        outside::runs_are_found_by_flow_status_and_data,
        outside::only_ended_runs_expire,
        outside::a_key_is_granted_once,
        writes::a_step_has_one_row,
        writes::a_write_gives_the_flags,
        writes::an_earlier_holder_can_write_nothing,
        writes::a_repeated_write_changes_nothing,
        writes::no_wake_up_is_lost,
        writes::data_is_shared_with_side_flows,
        writes::closing_and_queueing_events_are_one_write,
        writes::a_cancel_that_came_first_stops_a_close,
        recovery::takeovers_are_counted_until_a_run_is_sound,
        recovery::each_worker_may_try_a_parked_run_once,
        recovery::a_parked_runs_message_can_be_discarded,
    }
}
