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
mod events;
mod limits;
mod listing;
mod once;
mod outside;
mod recovery;
mod rewinds;
mod writes;

use self::bench::Bench;
use super::contract::Journal;

/// Checks each rule on a journal of its own, which `empty` makes. No check waits for a lease to run out.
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
        listing::runs_are_found_by_flow_status_and_data,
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
        listing::runs_are_found_by_key_and_time_in_either_order,
        listing::a_run_has_its_times,
        once::a_message_with_a_receipt_is_sent_once,
        once::a_tick_has_one_run,
        once::a_flow_hears_what_came_of_a_start,
        once::a_flow_cancels_another_run_once,
        rewinds::a_run_begins_with_its_contents,
        rewinds::a_restart_keeps_the_messages_that_it_does_not_forget,
        rewinds::only_a_failed_run_is_reopened,
        rewinds::a_failed_run_stays_until_it_is_terminated,
        limits::a_cancelled_run_gives_up_its_place_in_line,
        limits::a_queue_has_room_for_so_many,
        limits::runs_with_one_key_take_turns,
        limits::a_backlog_gets_a_limit_that_was_raised,
        limits::a_cancelled_run_waits_only_under_a_firm_limit,
        limits::a_run_past_its_deadline_is_cancelled,
        events::an_event_that_keeps_failing_is_set_aside,
        events::runs_and_events_are_counted,
    }
}
