//! Secrets that are told by their looks or by the text around them.

pub(super) mod cards;
pub(super) mod pairs;
pub(super) mod screen;
pub(super) mod shapes;
