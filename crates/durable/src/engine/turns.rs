//! Begins a run again, after its flow has continued as new.

use std::collections::{BTreeMap, BTreeSet};

use super::execution::Execution;
use super::player::Player;
use crate::journal::Then;

impl Execution {
    /// The journal is told which messages to forget, and not which to keep, so it keeps those that came meanwhile.
    pub(super) fn next_turn(&self, player: &Player, input: String, unless_cancelled: bool) -> Then {
        let (run, state) = (&player.run, &mut *player.state());
        let kept: BTreeMap<_, _> = state.inbox.unread().filter(|(_, message)| message.is_signal()).collect();
        let forget = (0..state.inbox.len()).filter(|number| !kept.contains_key(number)).collect();
        let keys = self.row.key.iter().chain(self.row.limit.as_ref().map(|limit| &limit.key));
        let payloads = kept.values().map(|message| &message.payload);
        let values = payloads.chain(run.origin.context.values()).chain([&input]).chain(keys);
        let secrets: BTreeSet<_> = values.flat_map(|value| state.log.secrets_in(value)).collect();
        let origin = run.origin.continued(input, Vec::from_iter(secrets)).text();
        Then::Restart { origin, events: state.log.events(run.id, &run.origin), forget, unless_cancelled }
    }
}
