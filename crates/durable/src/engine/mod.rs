//! Runs one flow against its journal.
//!
//! A flow first catches up: the library's `Schedule` answers it from the journal, and nothing runs. Then it is live:
//!
//! 1. A command is held until the journal has its request, and every event before that.
//! 2. It runs, and its answer is written. Only then does the flow see it.
//! 3. The moment at which the flow saw it goes with the next write, as do scopes, drops and synchronous steps.
//!
//! So the journal holds a prefix of what the flow did, and perhaps some answers that the flow has yet to see.
//!
//! | File | Decides |
//! | --- | --- |
//! | `execution`, `watch`, `closing`, `turns`, `children`, `leftovers` | When the flow is polled and written, when it leaves memory, and how the run ends |
//! | `player`, `aside` | How its tasks are polled |
//! | `journalled`, `driver`, `catch_up`, `live`, `carried` | What becomes of each step |
//! | `races`, `leads` | Which the flow sees first: a message, a deadline or a cancel |
//! | `deploys`, `failure` | Which changes of code a run survives, and the report on those that it does not |

mod aside;
mod carried;
mod catch_up;
mod children;
mod closing;
mod code;
mod committer;
mod current;
mod deploys;
mod driver;
mod execution;
mod failure;
mod inbox;
mod journalled;
mod leads;
mod lease;
mod leftovers;
mod live;
mod player;
mod races;
mod setup;
mod state;
mod turns;
mod watch;

pub(crate) use self::closing::children;
pub(crate) use self::committer::Committer;
pub(crate) use self::current::Current;
pub(crate) use self::deploys::beyond_empty_fields;
pub(crate) use self::execution::execute;
pub(crate) use self::leftovers::in_saga;
pub(crate) use self::setup::{Code, Setup};
