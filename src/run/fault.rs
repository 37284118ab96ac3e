use std::error::Error;
use std::{fmt, iter};

use super::Value;

/// An error's stored form: type name, message, source chain, and optional code and data.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault(pub(crate) Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Parts {
    pub(crate) type_name: String,
    pub(crate) message: String,
    pub(crate) source: Option<Fault>,
    pub(crate) code: Option<String>,
    pub(crate) data: Option<Value>,
    pub(crate) backtrace: Option<String>,
}

impl Fault {
    /// A fault with a message and nothing else.
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(Parts { type_name: "Fault".to_owned(), message: message.into(), ..Parts::default() }))
    }

    /// Stores any error, with its type's name and its source chain: `result.map_err(Fault::of)`.
    pub fn of<E: Error>(error: E) -> Self {
        Self::chain(&error).with_type_name(std::any::type_name::<E>())
    }

    fn chain(error: &dyn Error) -> Self {
        let mut fault = Self::new(error.to_string());
        fault.0.source = error.source().map(Self::chain);
        fault
    }

    /// Sets the name of the error's type.
    #[must_use]
    pub fn with_type_name(mut self, type_name: impl Into<String>) -> Self {
        self.0.type_name = type_name.into();
        self
    }

    /// Sets a code that programs can match on, such as an SQLSTATE.
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        self.0.code = Some(code.into());
        self
    }

    /// The name of the error's type.
    pub fn type_name(&self) -> &str {
        &self.0.type_name
    }

    /// The error's message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The code, if it has one.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// Where the command failed, if the recorder was asked for backtraces.
    pub fn backtrace(&self) -> Option<&str> {
        self.0.backtrace.as_deref()
    }

    /// This fault's message, then those of its sources.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        iter::successors(Some(self), |fault| fault.0.source.as_ref()).map(Self::message)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl Error for Fault {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.0.source.as_ref().map(|source| source as _)
    }
}
