//! Begins a run again, after its flow has continued as new.

use std::collections::{BTreeMap, BTreeSet};

use super::execution::Execution;
use super::player::Player;
use super::setup::Code;
use crate::error::Error;
use crate::journal::{RunRow, Status, Then};

impl Execution {
    /// The turn that is over is exported as a run that has completed with `output`.
    ///
    /// The journal is told which messages to forget, and not which to keep, so it keeps those that came meanwhile.
    pub(super) async fn restart(
        &mut self,
        player: Player,
        code: &Code,
        input: String,
        output: String,
    ) -> Result<(), Error> {
        let run = player.run.clone();
        let then = {
            let state = &mut *player.state();
            let kept: BTreeMap<_, _> = state.inbox.unread().filter(|(_, message)| message.is_signal()).collect();
            let forget = (0..state.inbox.len()).filter(|number| !kept.contains_key(number)).collect();
            let values =
                kept.values().map(|message| &message.payload).chain(run.origin.context.values()).chain([&input]);
            let secrets: BTreeSet<_> = values.flat_map(|value| state.log.secrets_in(value)).collect();
            let origin = run.origin.continued(input, Vec::from_iter(secrets)).text();
            Then::Restart { origin, events: state.log.events(run.id, &run.origin), forget }
        };
        if self.leave(Some(player), then).await? {
            run.export(&RunRow { status: Status::Completed, result: Some(output), ..self.row.clone() }, code);
        }
        Ok(())
    }
}
