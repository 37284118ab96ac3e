//! Answers commands by name and not in the recorded order, for code that has changed on purpose.

pub(super) mod chooser;
pub(super) mod matcher;
