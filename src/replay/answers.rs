use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::resolver::Resolver;
use crate::fault::StoredError;
use crate::run::{Answer, Name};
use crate::schedule::Asked;
use crate::value::Value;

/// Answers by name, to test a flow with no recording and no mocks.
///
/// Several answers under one name are given in turn, and the last one repeats.
///
/// ```
/// use tower_replay::{Answers, Fault, ReplayError, command};
///
/// async fn in_stock(sku: &str) -> Result<bool, Fault> {
///     let count: u32 = command("count_stock").arg("sku", sku).retries(1).run(|| async { Ok::<_, Fault>(0) }).await?;
///     Ok(count > 0)
/// }
///
/// let answers = Answers::new().fail("count_stock", Fault::new("timed out")).answer("count_stock", 3);
/// let tested = answers.run(|| in_stock("tea"))?;
/// assert_eq!(tested.output(), &Ok(true));
/// assert_eq!(tested.commands(), ["count_stock", "count_stock"]);
/// # Ok::<(), ReplayError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Answers {
    by_name: HashMap<Name, Sequence>,
    fallback: Option<Box<dyn CloneResolver>>,
}

type Make = Arc<dyn Fn(&Asked) -> Answer + Send + Sync>;

#[derive(Clone, Default)]
struct Sequence {
    answers: Vec<Make>,
    given: usize,
}

impl Answers {
    /// No answers yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Answers the command with `output`.
    pub fn answer(self, name: impl Into<Name>, output: impl Serialize) -> Self {
        let answer = output_of(&output);
        self.push(name.into(), Arc::new(move |_| answer.clone()))
    }

    /// Makes the command break with `error`. The flow gets it as the command's own error type.
    pub fn fail(self, name: impl Into<Name>, error: impl StoredError) -> Self {
        let answer = Answer::Fault(error.to_fault());
        self.push(name.into(), Arc::new(move |_| answer.clone()))
    }

    /// Answers the command with what `make` gives for it.
    pub fn answer_with<T: Serialize, E: StoredError>(
        self,
        name: impl Into<Name>,
        make: impl Fn(&Asked) -> Result<T, E> + Send + Sync + 'static,
    ) -> Self {
        let make = move |asked: &Asked| {
            make(asked).map_or_else(|error| Answer::Fault(error.to_fault()), |output| output_of(&output))
        };
        self.push(name.into(), Arc::new(make))
    }

    /// Asks `resolver` about commands that have no answer by name, after any resolvers added before.
    pub fn resolver(mut self, resolver: impl Resolver + Clone) -> Self {
        self.fallback = Some(match self.fallback {
            Some(earlier) => Box::new(earlier.or(resolver)),
            None => Box::new(resolver),
        });
        self
    }

    fn push(mut self, name: Name, make: Make) -> Self {
        self.by_name.entry(name).or_default().answers.push(make);
        self
    }

    pub(super) fn by_name(&mut self, asked: &Asked) -> Option<Answer> {
        let sequence = self.by_name.get_mut(&asked.name)?;
        sequence.given = sequence.answers.len().min(sequence.given + 1);
        Some(sequence.answers[sequence.given - 1](asked))
    }

    pub(super) fn by_fallback(&mut self, asked: &Asked) -> Option<Answer> {
        self.fallback.as_mut()?.resolve(asked)
    }
}

pub(super) fn output_of(output: &impl Serialize) -> Answer {
    Answer::Output(
        Value::of(output)
            .unwrap_or_else(|error| Value::omitted(&format!("the test's answer cannot be stored: {error}"))),
    )
}

impl Resolver for Answers {
    fn resolve(&mut self, asked: &Asked) -> Option<Answer> {
        self.by_name(asked).or_else(|| self.by_fallback(asked))
    }
}

impl fmt::Debug for Answers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.by_name.keys()).finish()
    }
}

/// A boxed resolver, of which each rerun of a flow gets a fresh copy.
trait CloneResolver: Resolver {
    fn clone_box(&self) -> Box<dyn CloneResolver>;
}

impl<R: Resolver + Clone> CloneResolver for R {
    fn clone_box(&self) -> Box<dyn CloneResolver> {
        Box::new(self.clone())
    }
}

impl Clone for Box<dyn CloneResolver> {
    fn clone(&self) -> Self {
        (**self).clone_box()
    }
}

impl Resolver for Box<dyn CloneResolver> {
    fn resolve(&mut self, asked: &Asked) -> Option<Answer> {
        (**self).resolve(asked)
    }
}
