use crate::run::{Answer, Run, Step};
use crate::schedule::Asked;

/// Answers commands in place of running them.
///
/// A [`Run`], [`Answers`](super::Answers) and closures are resolvers, and [`or`](Self::or) chains them.
///
/// ```
/// use tower_replay::run::Answer;
/// use tower_replay::{Answers, Asked, Fault, Resolver};
///
/// let everything_else_fails = |asked: &Asked| Some(Answer::Fault(Fault::new(format!("{} is down", asked.name))));
/// let resolver = Answers::new().answer("fetch_stock", 3).or(everything_else_fails);
/// ```
pub trait Resolver: Send + 'static {
    /// The answer to a command, or `None` to leave it to the next resolver.
    fn resolve(&mut self, asked: &Asked) -> Option<Answer>;

    /// Asks `next` about whatever this one does not answer.
    fn or<R: Resolver + Clone>(mut self, mut next: R) -> impl Resolver + Clone
    where
        Self: Clone,
    {
        move |asked: &Asked| self.resolve(asked).or_else(|| next.resolve(asked))
    }
}

impl<F: FnMut(&Asked) -> Option<Answer> + Send + 'static> Resolver for F {
    fn resolve(&mut self, asked: &Asked) -> Option<Answer> {
        self(asked)
    }
}

/// Gives each recorded answer once, to a command with the same name and arguments.
impl Resolver for Run {
    fn resolve(&mut self, asked: &Asked) -> Option<Answer> {
        let is_same = |step: &Step| {
            step.answer != Answer::Dropped
                && step.kind.is_command()
                && step.name == asked.name
                && match (&step.args, &asked.args) {
                    (Some(recorded), Some(actual)) => recorded.diff(actual).is_empty(),
                    (recorded, actual) => recorded == actual,
                }
        };
        let step = self.steps.iter_mut().find(|step| is_same(step))?;
        Some(std::mem::replace(&mut step.answer, Answer::Dropped))
    }
}
