//! Which recorded step answers which request, and when. It has no clock and no runtime.

mod asked;
mod cursor;
mod diagnose;
mod divergence;
mod events;
mod pool;
mod requests;
mod state;
mod tasks;

pub use self::asked::Asked;
pub use self::cursor::Next;
pub use self::divergence::{Divergence, DivergenceKind};
#[cfg(feature = "replay-core")]
pub(crate) use self::events::details;
pub use self::state::{Schedule, TieBreak};
pub use self::tasks::Tasks;
