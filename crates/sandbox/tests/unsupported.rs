//! What the crate says on a target where it does not stand in for libc.
#![cfg(not(interposed))]

use tower_replay_sandbox::{Broken, self_test};

#[test]
fn the_self_test_says_that_nothing_works() {
    assert_eq!(self_test(), Err(Broken::Target));
}
