//! What a durable flow can do beyond the library's own steps.
//!
//! Each is a command, so a test replays it with no journal. A value is recorded under the name that the flow gives it,
//! which is what redaction goes by.

mod builtin;
mod children;
pub mod data;
mod events;
mod launch;
mod signals;

pub use self::builtin::run_id;
pub use self::children::{Child, cancel};
pub use self::events::emit;
pub use self::launch::{Launch, child, detach, launch};
pub use self::signals::{receive, receive_within, send};
pub(crate) use self::signals::{signal_message, signal_topic};
