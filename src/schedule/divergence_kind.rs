//! The sorts of divergence, and the advice that ends the report of each.

/// The sorts of [`Divergence`](crate::Divergence).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DivergenceKind {
    /// A command has other arguments.
    Arguments,
    /// The code asked for a step that the recording does not have.
    Extra,
    /// The code never asked for a step that the recording has.
    Missing,
    /// The code asked for a step that the recording has only later: one was removed, or two were swapped.
    Order,
    /// One of the two dropped a step that the other waited for.
    Race,
    /// The response, the result or the panic differs.
    Output,
    /// Every step matched, but the recording cannot check some values, and they are not pinned.
    Unchecked,
    /// Nothing answers a command.
    Unanswered,
    /// A stored value does not read as its type.
    Unreadable,
    /// The replay needs something that the recording left out.
    Omitted,
    /// The code used the network outside any command.
    Network,
    /// The code changed a file, or started a program, outside any command.
    SideEffect,
    /// A command was made outside the run.
    OutsideRun,
    /// The flow spins, or waits for something that never comes.
    Stuck,
    /// The flow waits for one of tokio's timers for much longer than it did live.
    Late,
    /// The replay could not be set up.
    Setup,
}

impl DivergenceKind {
    pub(super) fn advice(self) -> &'static str {
        match self {
            Self::Arguments => {
                "If the change is meant, replay with `.after_change().allow_args(name)`, or record again."
            }
            Self::Extra => {
                "If the change is meant, replay with `.after_change().answer_new(name, value)`, or record again."
            }
            Self::Missing | Self::Order | Self::Late => {
                "If the change is meant, replay with `.after_change()`, or record again."
            }
            Self::Race => {
                "If a timeout or a `select!` was changed on purpose, replay with `.after_change()`, or record again."
            }
            Self::Output => {
                "If the change is meant, replay with `.after_change()` and assert on the result, or record again."
            }
            Self::Unanswered => "Give it an answer with `.answer(name, value)` or `.fail(name, fault)`.",
            Self::Unreadable => {
                "If the type has gained a field, give that field `#[serde(default)]`.\n\
                 Or replay with `.after_change().answer(name, value)`, or record again."
            }
            Self::Omitted => {
                "Record again with that limit or rule changed, or replay with `.after_change()` and supply what is missing."
            }
            Self::Network => {
                "Wrap the call in `command(name).run(..)`, and give the replayed service lazy pools and clients."
            }
            Self::SideEffect => {
                "Wrap the call in `command(name).run(..)`.\n\
                 If the file is only a log or scratch space, replay with `.allow_writes(folder)`."
            }
            Self::OutsideRun => {
                "Start the task with `tower_replay::spawn` or `tower_replay::spawn_blocking`, so that it is part of the run.\n\
                 If it is background work that has nothing to do with the run, replay with `.allow_outside(name)`."
            }
            Self::Stuck => {
                "Look for a loop that never ends, or a wait on a channel, lock or task that a command would feed live.\n\
                 A call that is no command, such as a SQLite query or a pool's `begin`, can also leave the flow waiting: wrap it."
            }
            Self::Unchecked | Self::Setup => "",
        }
    }
}
