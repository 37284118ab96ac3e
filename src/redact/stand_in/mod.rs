//! The secrets that were found in a run, and what replaces each.
//!
//! The [`table`] collects them. Once all are known, it adds those that a flow may [derive](derived) from them, and a
//! [`recipe`] makes each stand-in from those of its parts. So whatever the flow did to a secret, it does the same to
//! the stand-in on replay.

mod birth;
pub(super) mod derived;
pub(super) mod dictionary;
pub(super) mod draw;
pub(super) mod filler;
mod order;
mod personal;
mod provenance;
pub(super) mod recipe;
mod room;
pub(super) mod secret;
pub(super) mod table;
