//! The macros of `tower-replay`. Use them through that crate.
