//! Which recorded step answers which request, and when. It has no clock and no runtime.

mod asked;
mod cursor;
mod diagnose;
mod divergence;
#[cfg(feature = "replay-core")]
mod doubts;
mod events;
mod pool;
mod requests;
mod state;
mod tasks;
mod tie_break;

pub use self::asked::Asked;
pub use self::cursor::Next;
pub use self::divergence::{Divergence, DivergenceKind};
#[cfg(feature = "replay-core")]
pub(crate) use self::doubts::{Doubts, TIMER_LATENESS};
#[cfg(feature = "replay-core")]
pub(crate) use self::events::details;
pub use self::state::Schedule;
pub use self::tasks::Tasks;
pub use self::tie_break::TieBreak;
