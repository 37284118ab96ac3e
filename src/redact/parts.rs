//! Applies the rules to what belongs to no run: a value that a test gave out, or the answers of a repeated command.

use super::Redaction;
use super::walk::pass::parts;
use crate::value::Value;

impl Redaction {
    /// Whether these rules replace anything in `value`, which has no name to go by.
    pub(crate) fn hides_part_of(&self, mut value: Value) -> bool {
        !self.0.off && parts::redact_value(&mut value, &self.0)
    }

    /// Redacts `steps` together, so that equal secrets in them stay equal and different ones different.
    #[cfg(feature = "validate")]
    pub(crate) fn apply_to_steps(&self, steps: &mut [crate::run::Step]) {
        if !self.0.off {
            parts::redact_steps(steps, &self.0);
        }
    }
}
