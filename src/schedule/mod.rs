//! Which recorded step answers which request, and when. It has no clock and no runtime.
//!
//! # The problem
//!
//! A flow with `join!`, `select!` or tasks must interleave on replay as it did live, or branches that share state come
//! to other results. Answering each request as it is made, in the order in which the answers came, is not enough: the
//! code between two steps then runs at other moments than it did. So the order of the *requests* is repeated too.
//!
//! # Words
//!
//! A **step** is recorded, and a **request** is what the replayed flow asks for; [`state`] keeps a `Waiter` for each. A
//! request **holds** a step once the two are matched. An **event** is a step's beginning, start, finish or drop, with
//! the live poll in which it happened. The flow is **quiet** when none of its tasks has been woken.
//!
//! A **try** is one replay with one [`TieBreak`]. A **doubt** is a mismatch that was let through because a race could
//! explain it, and an **excuse** forgives one that the replay's own delays may have caused. A **stretch** is a row of
//! requests with no wait between them. A task's **age** counts how often it has moved on (rule 5).
//!
//! # Rules
//!
//! 1. All events of a run stand in one order ([`events`]), and a cursor walks them ([`cursor`]). The events of one live
//!    poll stay together, ahead of other tasks' events, since that code ran in one piece.
//! 2. A request waits for the cursor. A beginning goes to the earliest request with its scope, name and arguments. The
//!    source line only breaks ties, so code that has moved still replays. A request takes its step only when it is
//!    polled, because the loser of a `select!` is about to be dropped and must take nothing.
//! 3. A step that was ready at its first poll is answered at once. The other answers are released one at a time, when
//!    the flow is quiet. At a drop, the cursor waits until the flow drops that request.
//! 4. A synchronous step cannot wait. If the run had races, it may take its step ahead of the cursor ([`requests`]).
//! 5. A step that began and was dropped in one live poll is optional, since the coin of a `select!` may fall the other
//!    way. For the same reason a request with no step is let through if it is dropped before its task has moved on,
//!    that is, before a timer has run or an answer of a later live poll has come. A task that has started is not.
//! 6. Rules 4 and 5 would also let changed code pass. So a test keeps what they let through as a doubt, which only a
//!    try that comes out differently can clear (`doubts`).
//! 7. It is a divergence when any other request finds no step, when a request is dropped whose step finished live, or
//!    when the cursor cannot move ([`diagnose`]).
//!
//! Some races leave no event: the coin of a `select!`, tokio's own timers, the order of wakes. For these the owner
//! tries again with another [`TieBreak`], and accepts only a full match.

mod asked;
mod claims;
mod cursor;
mod diagnose;
mod divergence;
mod divergence_kind;
#[cfg(feature = "replay-core")]
mod doubts;
mod events;
mod excuses;
mod leniency;
mod lookalikes;
mod matching;
#[cfg(feature = "replay-core")]
mod outliving;
mod pool;
#[cfg(feature = "replay-core")]
mod races;
mod requests;
mod showing;
mod state;
mod tasks;
mod tie_break;

pub use self::asked::Asked;
pub use self::divergence::Divergence;
pub use self::divergence_kind::DivergenceKind;
#[cfg(feature = "replay-core")]
pub(crate) use self::doubts::{Detour, Doubts, TIMER_LATENESS};
#[cfg(feature = "replay-core")]
pub(crate) use self::events::details;
#[cfg(feature = "replay-core")]
pub(crate) use self::lookalikes::Lookalikes;
pub use self::matching::{Answering, Diagnosing, Next, Pacing};
#[cfg(feature = "replay-core")]
pub(crate) use self::outliving::left_in_flight;
#[cfg(feature = "replay-core")]
pub(crate) use self::showing::{Shown, users_line};
pub use self::state::Schedule;
pub use self::tasks::Tasks;
pub use self::tie_break::TieBreak;
#[cfg(feature = "replay-core")]
pub(crate) use self::{
    pool::{Group, Keys, Pool},
    races::{Race, Races},
};
