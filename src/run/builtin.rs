use super::step::StepKind;

/// A step that the library makes itself. Recordings and journals hold its name, which is spelled only here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Builtin {
    /// The timer of [`sleep`](crate::sleep).
    Sleep,
    /// The timer of [`timeout`](crate::timeout).
    Timeout,
    /// The wait between two attempts of a retry.
    Backoff,
    /// The wait for a pipeline's batch to fill.
    BatchTimeout,
    /// The wait, beside a saga's body, until the saga is cancelled.
    Cancellation,
    /// The question whether a saga still takes work from another task.
    Enlist,
    /// A failed saga's wait for its commands in flight, or a durable child's for its tasks.
    Settle,
    /// The mark that a durable run has taken the new side of a change in its code.
    Change,
    /// The command of [`random`](crate::random).
    Random,
    /// The task of [`spawn`](crate::spawn).
    Spawn,
    /// The task of [`spawn_blocking`](crate::spawn_blocking).
    SpawnBlocking,
    /// The task that runs a saga's undos.
    Undo,
    /// The task that keeps a command with an undo running if its caller is dropped.
    Undoable,
}

impl Builtin {
    const TIMERS: [Self; 8] = [
        Self::Sleep,
        Self::Timeout,
        Self::Backoff,
        Self::BatchTimeout,
        Self::Cancellation,
        Self::Enlist,
        Self::Settle,
        Self::Change,
    ];

    /// Which one a stored step is. Users cannot name timers or tasks, so only a command of theirs that is
    /// called `random` is mistaken for one.
    pub fn of(kind: StepKind, name: &str) -> Option<Self> {
        match kind {
            StepKind::Timer => Self::TIMERS.into_iter().find(|timer| timer.name() == name),
            StepKind::Sync if name == Self::Random.name() => Some(Self::Random),
            StepKind::Task if name.ends_with(Self::Undoable.name()) => Some(Self::Undoable),
            StepKind::Task => {
                [Self::Spawn, Self::SpawnBlocking, Self::Undo].into_iter().find(|task| task.name() == name)
            }
            _ => None,
        }
    }

    /// The step's name. That of [`Undoable`](Self::Undoable) follows the name of its command.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sleep => "sleep",
            Self::Timeout => "timeout",
            Self::Backoff => "backoff",
            Self::BatchTimeout => "batch timeout",
            Self::Cancellation => "cancellation",
            Self::Enlist => "enlist",
            Self::Settle => "settle",
            Self::Change => "changed",
            Self::Random => "random",
            Self::Spawn => "spawn",
            Self::SpawnBlocking => "spawn_blocking",
            Self::Undo => "undo",
            Self::Undoable => " (undoable)",
        }
    }
}
