//! The choices that a run is started with, from outside or by a flow.

use std::time::Duration;

use tower_replay::Value;
use tower_replay::run::RunId;

use crate::engine::beyond_empty_fields;
use crate::error::{Cause, Error, check_name};
use crate::journal::{Limit, NewRun};

#[derive(Clone, Default)]
pub(crate) struct Terms {
    pub(crate) key: Option<String>,
    pub(crate) concurrency: Option<(String, u32)>,
    pub(crate) deadline: Option<Duration>,
}

impl Terms {
    /// The run's key, and that of its concurrency.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &String> {
        self.key.iter().chain(self.concurrency.as_ref().map(|(key, _)| key))
    }

    /// Gives them to a run. One that does an undo's work ignores a cancel, so it must wait for its turn all the same.
    pub(crate) fn apply(self, run: NewRun, is_undo: bool) -> Result<NewRun, Error> {
        let Self { key, concurrency, deadline } = self;
        key.as_deref().map(|key| check_name("a run's key", key)).transpose()?;
        let limit = |(key, runs): (String, u32)| {
            check_name("the key of a run's concurrency", &key)?;
            let limit = Limit { key, at_most: runs.into(), is_firm: is_undo };
            if runs > 0 { Ok(limit) } else { Err(Error::from(Cause::NoRoom)) }
        };
        Ok(NewRun { key, limit: concurrency.map(limit).transpose()?, deadline, ..run })
    }
}

/// Fails unless the run that holds the key of `new` is the same run, started before.
pub(crate) fn check_held(new: &NewRun, held: RunId, parent: Option<RunId>, input: &str) -> Result<(), Error> {
    if parent != new.parent {
        Err(Cause::KeyReused(held, "which has another parent").into())
    } else if !beyond_empty_fields(&Value::from_encoded(input), &Value::from_encoded(&*new.input)).is_empty() {
        Err(Cause::KeyReused(held, "which was started with another input").into())
    } else {
        Ok(())
    }
}
