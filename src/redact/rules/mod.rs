//! What a name says about its value, and how a value is then treated.

pub(super) mod field;
pub(super) mod names;
pub(super) mod treatment;
pub(super) mod vocabulary;
