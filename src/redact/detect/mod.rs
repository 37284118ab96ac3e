//! Secrets that are told by their looks or by the text around them.

pub(super) mod cards;
pub(super) mod code;
pub(super) mod dates;
pub(super) mod encoded;
pub(super) mod links;
pub(super) mod looks;
pub(super) mod pairs;
pub(super) mod personal;
pub(super) mod screen;
mod settings;
pub(super) mod shapes;
mod signs;
