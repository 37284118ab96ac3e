//! The secrets that were found in a run, and what replaces each.

pub(super) mod derived;
pub(super) mod dictionary;
pub(super) mod draw;
pub(super) mod recipe;
pub(super) mod table;
