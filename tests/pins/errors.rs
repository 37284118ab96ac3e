//! A job's error is compared by more than its message, and so is a context value that the flow sets.

use serde::{Deserialize, Serialize};
use tower_replay::{ContextValue, StoredError, with_context};

use crate::support::*;

#[derive(Debug, thiserror::Error, StoredError)]
enum SyncError {
    #[error("not synced")]
    Later { minutes: u32 },
    #[error("not synced")]
    Never,
    #[error("the disk failed")]
    #[stored(opaque)]
    Disk(std::fmt::Error),
    #[error(transparent)]
    Other(Fault),
}

#[test]
fn another_variant_or_other_data_is_a_divergence() {
    let flow = |bug| async move {
        Err(match bug {
            2 => SyncError::Never,
            _ => SyncError::Later { minutes: 5 + u32::from(bug) },
        }
        .to_fault())
    };
    assert_free(flow, 2);
    assert!(report(play(Replay::of(&record(flow)), flow, 2)).contains("SyncError::Never"));
}

#[test]
fn an_error_that_its_type_cannot_rebuild_may_be_passed_on() {
    let flow = |_| async {
        command("sync").run(|| async { Err(SyncError::Disk(std::fmt::Error)) }).await.map_err(|error| error.to_fault())
    };
    assert_free(flow, 0);
}

#[derive(Clone, Serialize, Deserialize)]
struct Region(String);

impl ContextValue for Region {
    const NAME: &str = "region";
}

#[test]
fn a_context_value_that_the_flow_sets_is_compared() {
    assert_free(|bug| with_context(Region(format!("eu-{bug}")), store("total", 7)), 1);
    assert_free(|bug| async move { with_context(Region(format!("{bug}/{}", new_id())), store("total", 7)).await }, 1);
}

#[test]
fn a_context_value_that_only_the_replay_sets_is_a_divergence() {
    let flow = |bug| async move {
        if bug == 0 { store("total", 7).await } else { with_context(Region("us".to_owned()), store("total", 7)).await }
    };
    assert!(report(play(Replay::of(&record(flow)), flow, 1)).contains("sets the context `region`"));
}

#[test]
fn several_values_of_one_context_need_a_pin() {
    let flow = |bug| async move {
        for region in [["eu", "us"], ["eu", "eu"], ["us", "us"], ["us", "eu"], ["eu", "asia"]][usize::from(bug)] {
            with_context(Region(region.to_owned()), store("total", 7)).await?;
        }
        Ok(Json::Null)
    };
    assert_pinned(flow, 4);
}
