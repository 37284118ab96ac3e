use std::fmt;

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;

use crate::value::Value;

/// Makes a command's span one that trace viewers know, by OpenTelemetry's semantic conventions: a call to a database,
/// say.
///
/// Its function is called at export, with the command's values as redaction has left them. So the attributes cost the
/// request nothing, and show no more than the recording does. Loading and replay do not read them.
///
/// ```
/// use opentelemetry::{KeyValue, trace::SpanKind};
/// use tower_replay::run::Convention;
/// use tower_replay::{Fault, command};
///
/// static REDIS: Convention = Convention::new(SpanKind::Client, |call, attributes| {
///     attributes.push(KeyValue::new("db.system.name", "redis"));
///     attributes.push(KeyValue::new("db.operation.name", call.name.to_owned()));
/// });
///
/// async fn get(key: &str) -> Result<Option<String>, Fault> {
///     command("GET").arg("key", key).convention(&REDIS).run(|| async { Ok(None) }).await
/// }
/// ```
pub struct Convention {
    pub(crate) kind: SpanKind,
    pub(crate) describe: fn(&RedactedCall<'_>, &mut Vec<KeyValue>),
    pub(crate) constants: &'static [KeyValue],
}

impl Convention {
    /// Spans of this `kind`, with the attributes that `describe` adds.
    ///
    /// If it adds `error.type`, the span gets the error status. If not, a command that broke gets both by itself.
    pub const fn new(kind: SpanKind, describe: fn(&RedactedCall<'_>, &mut Vec<KeyValue>)) -> Self {
        Self { kind, describe, constants: &[] }
    }

    /// Gives each span these attributes too, such as the address of a server. They are not redacted.
    #[must_use]
    pub const fn with(self, constants: &'static [KeyValue]) -> Self {
        Self { constants, ..self }
    }
}

/// Each is equal only to itself.
impl PartialEq for Convention {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Convention {}

impl fmt::Debug for Convention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Convention").field(&self.kind).finish()
    }
}

/// A command as a [`Convention`] sees it. A value that was over a limit is [omitted](Value::omission).
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RedactedCall<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its arguments, as an object by name.
    pub args: Option<&'a Value>,
    /// What it returned, if it did.
    pub output: Option<&'a Value>,
    /// Its error, if it broke.
    pub fault: Option<&'a crate::fault::Fault>,
}
