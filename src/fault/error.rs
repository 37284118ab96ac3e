use std::error::Error;
use std::{fmt, iter};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::row_detail::without_row_details;
use crate::value::{self, Value, ValueError};

/// An error's stored form: type name, message, source chain, and optional code and data.
///
/// It is an error itself, which displays as the original did.
///
/// ```
/// use tower_replay::Fault;
///
/// let parsed = "ten".parse::<u32>().map_err(Fault::of);
/// assert_eq!(parsed.unwrap_err().message(), "invalid digit found in string");
///
/// let declined = Fault::new("card declined").with_code("402").with_data(&["insufficient_funds"]);
/// assert_eq!(Fault::from_value(&declined.to_value())?, declined);
/// # Ok::<(), tower_replay::run::ValueError>(())
/// ```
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
    expected: Expected,
}

/// It is not stored, so it must not set a fault apart from its stored form.
#[derive(Clone, Debug, Default)]
struct Expected(bool);

impl PartialEq for Expected {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Fault {
    /// How many sources of an error are kept. A chain can be endless.
    pub(super) const MAX_SOURCES: usize = 32;

    /// The type name of a fault that was made from no known type.
    const UNTYPED: &str = "Fault";

    /// A fault with a message and nothing else.
    pub fn new(message: impl Into<String>) -> Self {
        let message = without_row_details(message.into());
        Self(Box::new(Parts { type_name: Self::UNTYPED.to_owned(), message, ..Parts::default() }))
    }

    /// The same type and code, with this message and no other text.
    pub(crate) fn reworded(&self, message: &str) -> Self {
        let Parts { type_name, code, expected, .. } = &*self.0;
        let (type_name, code, expected) = (type_name.clone(), code.clone(), expected.clone());
        Self(Box::new(Parts { type_name, code, expected, message: message.to_owned(), ..Parts::default() }))
    }

    /// Stores any error, with its type's name and its source chain: `result.map_err(Fault::of)`.
    pub fn of<E: Error>(error: E) -> Self {
        Self::new(error.to_string()).with_type_name(std::any::type_name::<E>()).with_sources_of(&error)
    }

    /// Stores an error whose type is not known. If it is a `Fault`, nothing of it is lost.
    pub fn of_dyn(error: &(dyn Error + 'static)) -> Self {
        Self::chain(error, Self::MAX_SOURCES)
    }

    fn chain(error: &(dyn Error + 'static), sources: usize) -> Self {
        error.downcast_ref().cloned().unwrap_or_else(|| {
            let mut fault = Self::new(error.to_string());
            fault.0.source = error.source().filter(|_| sources > 0).map(|source| Self::chain(source, sources - 1));
            fault
        })
    }

    /// Sets the sources to those of `error`.
    #[must_use]
    pub fn with_sources_of(mut self, error: &dyn Error) -> Self {
        self.0.source = error.source().map(|source| Self::chain(source, Self::MAX_SOURCES - 1));
        self
    }

    /// Sets the fault that caused this one.
    #[must_use]
    pub fn with_source(mut self, source: Fault) -> Self {
        self.0.source = Some(source);
        self
    }

    /// Sets what else it takes to rebuild the error. Data that cannot be stored becomes an [omission](Value::omission).
    #[must_use]
    pub fn with_data<T: Serialize + ?Sized>(mut self, data: &T) -> Self {
        self.0.data = Some(Value::of(data).unwrap_or_else(|error| Value::omitted(&error.to_string())));
        self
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

    /// Marks it as an ordinary answer, such as "not found", as `#[stored(expected)]` does.
    ///
    /// A command that gives it is recorded and replayed as ever, but does not make its run one that went wrong. The
    /// mark is not stored.
    #[must_use]
    pub fn expected(mut self) -> Self {
        self.0.expected = Expected(true);
        self
    }

    /// Whether it or one of its sources is [`expected`](Self::expected).
    pub fn is_expected(&self) -> bool {
        self.and_sources().any(|fault| fault.0.expected.0)
    }

    /// About the length of its stored form, without the cost of encoding it.
    pub(crate) fn size(&self) -> usize {
        const KEYS_AND_QUOTES: usize = 32;
        let size = |fault: &Self| {
            let optional = [fault.code(), fault.backtrace(), fault.data().map(Value::as_str)];
            KEYS_AND_QUOTES
                + fault.message().len()
                + fault.type_name().len()
                + optional.into_iter().flatten().map(str::len).sum::<usize>()
        };
        self.and_sources().map(size).sum()
    }

    /// The name of the error's type.
    pub fn type_name(&self) -> &str {
        &self.0.type_name
    }

    /// The variants of derived errors in its type name, outermost first. A path to a type starts with its crate
    /// instead.
    #[cfg(feature = "replay-core")]
    pub(crate) fn variants(&self) -> Vec<&str> {
        let names = self.type_name().split(['(', ')']);
        names.filter(|name| name.starts_with(char::is_uppercase) && name.contains("::")).collect()
    }

    /// The error's message.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The code, if it has one.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// The data, if it has any.
    pub fn data(&self) -> Option<&Value> {
        self.0.data.as_ref()
    }

    /// The data, if it has any and it reads as a `T`.
    pub fn data_as<T: DeserializeOwned>(&self) -> Option<T> {
        self.data()?.to().ok()
    }

    /// The fault that caused this one, if any did.
    pub fn source_fault(&self) -> Option<&Fault> {
        self.0.source.as_ref()
    }

    /// Where the command failed, if the recorder was asked for backtraces.
    pub fn backtrace(&self) -> Option<&str> {
        self.0.backtrace.as_deref()
    }

    /// This fault's message, then those of its sources.
    pub fn messages(&self) -> impl Iterator<Item = &str> {
        self.and_sources().map(Self::message)
    }

    fn and_sources(&self) -> impl Iterator<Item = &Self> {
        iter::successors(Some(self), |fault| fault.source_fault())
    }

    /// The fault as an object with `message` and, where it has them, `type`, `code`, `data`, `backtrace` and `sources`,
    /// which is a list of such objects.
    pub fn to_value(&self) -> Value {
        let mut out = Vec::with_capacity(128);
        self.write_members(&mut out);
        for (index, source) in self.and_sources().skip(1).take(Self::MAX_SOURCES).enumerate() {
            out.extend_from_slice(if index == 0 { br#","sources":["# } else { b"," });
            source.write_members(&mut out);
            out.push(b'}');
        }
        out.extend_from_slice(if self.0.source.is_some() { b"]}" } else { b"}" });
        Value::from_encoded(out)
    }

    /// Writes an object, and leaves it open.
    fn write_members(&self, out: &mut Vec<u8>) {
        let texts = [
            (r#"{"message":"#, Some(self.message())),
            (r#","type":"#, Some(self.type_name()).filter(|name| *name != Self::UNTYPED)),
            (r#","code":"#, self.code()),
            (r#","backtrace":"#, self.backtrace()),
        ];
        for (key, text) in texts {
            if let Some(text) = text {
                out.extend_from_slice(key.as_bytes());
                value::encode_or_omit(text, out, usize::MAX);
            }
        }
        if let Some(data) = self.data() {
            out.extend_from_slice(br#","data":"#);
            out.extend_from_slice(data.as_str().as_bytes());
        }
    }

    /// Reads what [`Fault::to_value`] gave.
    pub fn from_value(value: &Value) -> Result<Self, ValueError> {
        #[derive(serde::Deserialize)]
        #[serde(expecting = "a stored error")]
        struct Stored {
            message: String,
            r#type: Option<String>,
            code: Option<String>,
            backtrace: Option<String>,
            #[serde(default)]
            sources: Vec<Stored>,
        }

        let mut stored: Stored = value.to()?;
        let sources = std::mem::take(&mut stored.sources);
        let build = |stored: Stored, value: &Value, source| {
            let Stored { message, code, backtrace, .. } = stored;
            let type_name = stored.r#type.unwrap_or_else(|| Self::UNTYPED.to_owned());
            Self(Box::new(Parts {
                type_name,
                message,
                source,
                code,
                data: value.get("data"),
                backtrace,
                ..Parts::default()
            }))
        };
        let values = value.get("sources").map(|sources| sources.items()).unwrap_or_default();
        let sources = sources.into_iter().zip(&values).take(Self::MAX_SOURCES);
        let source = sources.rev().fold(None, |source, (stored, value)| Some(build(stored, value, source)));
        Ok(build(stored, value, source))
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
