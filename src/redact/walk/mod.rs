//! Goes over a run: [`pass`] visits each stored value, and [`scrub`] reads one.

pub(super) mod pass;
pub(super) mod scrub;
