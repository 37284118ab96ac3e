//! Decides whether the values that a replayed flow gives out are the recorded ones.
//!
//! Most are simply equal. Three things may differ freely: a time within its bracket, a fresh UUID that is used
//! consistently, and a declared dummy in place of a hidden value. Anything else that the recording cannot check is
//! *unchecked*, and must equal its pin.
//!
//! One try cannot tell these apart, since a fresh UUID and a wrong one look alike. So the work has two halves:
//!
//! 1. During a try, the [`Comparer`] lets a difference through only at a [`Loose`] place, and writes it down as a
//!    [`Sighting`]. Any other difference is a divergence at once.
//! 2. After several [trials](super::trials), [`verdict`] lays their sightings of each place side by side.

mod accepted;
mod comparer;
mod echo;
mod endings;
mod faults;
mod fresh;
mod handed;
mod loose;
mod marks;
mod multipart;
mod packed;
mod pairs;
mod patterns;
mod rules;
mod seen;
mod template;
mod timers;
mod titles;
pub(super) mod verdict;

pub(super) use self::accepted::{Accepted, Treatment, inside, names, without_dummies};
pub(super) use self::comparer::Comparer;
pub(super) use self::endings::endings;
pub(super) use self::loose::Loose;
pub(super) use self::marks::tokens;
pub(super) use self::pairs::{Pairs, follows_draws};
pub(super) use self::patterns::{Within, pattern, within};
pub(super) use self::rules::{Allowances, Rules};
pub(super) use self::seen::{Compared, Gap, Given, Seen, Sighting, Site, Sort, digest};
