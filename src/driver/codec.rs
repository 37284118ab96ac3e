//! How the result of each form of step is stored, and rebuilt from an answer.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seam::{Encoded, StepEnd};
use crate::fault::{Fault, StoredError};
use crate::run::Answer;
use crate::value::{Probe, Value, ValueError, encode_or_omit};

/// A way to store an output of type `T`: [`AsIs`] or [`As`].
#[diagnostic::on_unimplemented(
    message = "a command cannot store `{T}`",
    note = "derive `Serialize` and `Deserialize` for it, store it as another type with `.stored_as::<U>()`, \
            or acquire it with `resource(..)` if it is a connection or a transaction"
)]
pub trait Store<T> {
    #[doc(hidden)]
    const PROBE: Option<Probe>;

    #[doc(hidden)]
    fn store(output: &T, text: &mut Vec<u8>, limit: usize);

    #[doc(hidden)]
    fn restore(value: &Value) -> Result<T, ValueError>;
}

/// Stores an output through its own serde impls.
#[derive(Debug)]
pub enum AsIs {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Store<T> for AsIs {
    const PROBE: Option<Probe> = Some(Probe::of::<T>());

    #[inline]
    fn store(output: &T, text: &mut Vec<u8>, limit: usize) {
        encode_or_omit(output, text, limit);
    }

    fn restore(value: &Value) -> Result<T, ValueError> {
        value.to()
    }
}

/// Stores an output as a `U`. See [`Command::stored_as`](crate::Command::stored_as).
#[derive(Debug)]
pub struct As<U>(PhantomData<fn() -> U>);

impl<T, U> Store<T> for As<U>
where
    U: Serialize + DeserializeOwned + for<'a> From<&'a T> + Into<T>,
{
    const PROBE: Option<Probe> = Some(Probe::of::<U>());

    fn store(output: &T, text: &mut Vec<u8>, limit: usize) {
        encode_or_omit(&U::from(output), text, limit);
    }

    fn restore(value: &Value) -> Result<T, ValueError> {
        value.to::<U>().map(U::into)
    }
}

/// Relates what a step's future gives to the answer that is recorded.
pub(crate) trait ResultCodec<Out> {
    const FALLIBLE: bool = false;

    fn ending<'a>(result: &Out, text: &'a mut Vec<u8>, limit: usize) -> StepEnd<'a>;

    fn restore(answer: Answer) -> Result<Out, ValueError>;

    /// The stored form of the error in `result`, if it is one.
    fn fault(_result: &Out) -> Option<Fault> {
        None
    }
}

/// A command that cannot fail.
pub(crate) struct Infallible<S>(PhantomData<fn() -> S>);

impl<T, S: Store<T>> ResultCodec<T> for Infallible<S> {
    #[inline]
    fn ending<'a>(output: &T, text: &'a mut Vec<u8>, limit: usize) -> StepEnd<'a> {
        S::store(output, text, limit);
        StepEnd::Output(Encoded { text, probe: S::PROBE })
    }

    fn restore(answer: Answer) -> Result<T, ValueError> {
        match answer {
            Answer::Output(value) => S::restore(&value),
            Answer::Fault(fault) | Answer::Veto(fault) => {
                Err(ValueError(format!("it is the error {:?}, and the command cannot fail", fault.message())))
            }
            _ => Err(no_output()),
        }
    }
}

/// A command that gives a `Result`.
pub(crate) struct Fallible<S>(PhantomData<fn() -> S>);

impl<T, E: StoredError, S: Store<T>> ResultCodec<Result<T, E>> for Fallible<S> {
    const FALLIBLE: bool = true;

    #[inline]
    fn ending<'a>(result: &Result<T, E>, text: &'a mut Vec<u8>, limit: usize) -> StepEnd<'a> {
        match result {
            Ok(output) => Infallible::<S>::ending(output, text, limit),
            Err(error) => StepEnd::Other(Answer::Fault(error.to_fault())),
        }
    }

    fn restore(answer: Answer) -> Result<Result<T, E>, ValueError> {
        match answer {
            Answer::Fault(fault) | Answer::Veto(fault) => Ok(Err(E::from_fault(fault))),
            other => Infallible::<S>::restore(other).map(Ok),
        }
    }

    fn fault(result: &Result<T, E>) -> Option<Fault> {
        result.as_ref().err().map(E::to_fault)
    }
}

/// A step that only takes time: a timer or a join.
pub(crate) enum Unit {}

impl ResultCodec<()> for Unit {
    fn ending<'a>((): &(), _: &'a mut Vec<u8>, _: usize) -> StepEnd<'a> {
        StepEnd::Other(Answer::Done)
    }

    fn restore(_: Answer) -> Result<(), ValueError> {
        Ok(())
    }
}

/// A scope. Its result is not stored, because its code runs again.
pub(crate) enum Scope {}

impl<T> ResultCodec<T> for Scope {
    fn ending<'a>(_: &T, _: &'a mut Vec<u8>, _: usize) -> StepEnd<'a> {
        StepEnd::Other(Answer::Done)
    }

    fn restore(_: Answer) -> Result<T, ValueError> {
        Err(no_output())
    }
}

/// A scope that is marked as failed if it gives an error.
pub(crate) enum TryScope {}

impl<T, E> ResultCodec<Result<T, E>> for TryScope {
    fn ending<'a>(result: &Result<T, E>, _: &'a mut Vec<u8>, _: usize) -> StepEnd<'a> {
        StepEnd::Other(if result.is_ok() { Answer::Done } else { Answer::Failed })
    }

    fn restore(_: Answer) -> Result<Result<T, E>, ValueError> {
        Err(no_output())
    }
}

fn no_output() -> ValueError {
    ValueError("it holds no output".to_owned())
}
