//! Where the first revision of the journal keeps marked secrets, having no columns for them. This is only read.

use super::secrets::{Secrets, read_list};
use crate::error::MAX_NAME;
use crate::journal::Message;
use crate::once::digest;

impl Secrets {
    /// The secrets in a value that a run was given came as a message of their own.
    pub(crate) fn hear(&mut self, message: &Message) {
        if message.topic == "secrets" {
            self.hand(read_list(Some(&message.payload)));
        }
    }
}

/// The name of the entry that lists the secrets in a value of a run's data. It is too long to be a flow's.
pub(crate) fn secrets_entry(value: &str) -> String {
    format!("{:>1$}", digest(&[value.as_bytes()]), MAX_NAME + 1)
}
