//! The calls that the runs of one process have made. They tell a replay's new command from one that was only skipped.

use std::collections::HashMap;
use std::fmt;
use std::time::SystemTime;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::step::{Answer, Step};
use crate::value::Value;

/// For each command that gave a value, when the first run began that made it with those arguments.
#[derive(Default)]
pub(crate) struct Calls(HashMap<u64, SystemTime>);

impl Calls {
    /// Add the oldest run first.
    pub(crate) fn add(&mut self, started: SystemTime, steps: &[Step]) {
        for step in steps.iter().filter(|step| matches!(&step.answer, Answer::Output(it) if it.as_str() != "null")) {
            self.0.entry(key(&step.name, step.args.as_ref())).or_insert(started);
        }
    }

    pub(crate) fn was_made_before(&self, time: SystemTime, name: &str, args: Option<&Value>) -> bool {
        self.0.get(&key(name, args)).is_some_and(|first| *first < time)
    }
}

fn key(name: &str, args: Option<&Value>) -> u64 {
    xxh3_64_with_seed(args.map_or("", Value::as_str).as_bytes(), xxh3_64(name.as_bytes()))
}

impl fmt::Debug for Calls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Calls").finish_non_exhaustive()
    }
}
