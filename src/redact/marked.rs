//! Lists what a step has marked as secret, for whoever passes its values on to another run.

use super::Redaction;
use super::walk::pass::find_in;
use crate::run::{Answer, Step};

impl Redaction {
    /// **Unstable.** The strings and numbers that these rules hide in the marked parts of `step`. Field names, tags and
    /// times are not among them. Another run hides them too if they are in its [`secrets`](crate::Run::secrets).
    pub fn secrets_in(&self, step: &Step) -> Vec<String> {
        if !step.marks.secret && step.marks.secret_args == 0 {
            return Vec::new();
        }
        let answer = if step.marks.secret { step.answer.clone() } else { Answer::Done };
        find_in(Step { answer, ..step.clone() }, &self.0)
    }
}
