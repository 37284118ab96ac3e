//! What a name says about its value, and how a value is then treated.
//!
//! The [`vocabulary`] gives a name its [`Class`](class::Class). The class, the rule of whatever holds the value, and
//! the [`Record`](record::Record) of its neighbours give the value its [`Rule`](treatment::Rule). The rule and the
//! value's looks decide whether it is hidden, and as which [`Sort`](sort::Sort) of secret.

pub(super) mod class;
pub(super) mod field;
pub(super) mod grammar;
pub(super) mod names;
pub(super) mod record;
pub(super) mod sort;
pub(super) mod treatment;
pub(super) mod vocabulary;
