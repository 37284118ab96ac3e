//! What all of this crate's steps share: how their spans look, and how their errors are stored.

use futures_util::TryFutureExt;
use opentelemetry::KeyValue;
use opentelemetry::trace::SpanKind;
use real::{Database, Error};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tower_replay::run::{Convention, Name, RedactedCall};
use tower_replay::{Command, Fault, StoredError, facade};

use crate::sql::Shape;

/// A command that trace viewers show as a call to `DB`.
pub(crate) fn command<DB: Database>(name: impl Into<Name>) -> Command {
    tower_replay::command(name).convention(const { &convention::<DB>() })
}

pub(crate) const fn convention<DB: Database>() -> Convention {
    Convention::new(SpanKind::Client, describe::<DB>)
}

/// Adds the attributes of OpenTelemetry's conventions for database calls.
fn describe<DB: Database>(call: &RedactedCall<'_>, attributes: &mut Vec<KeyValue>) {
    let system = match DB::NAME {
        "PostgreSQL" => "postgresql",
        "SQLite" => "sqlite",
        "MySQL" => "mysql",
        _ => "other_sql",
    };
    attributes.push(KeyValue::new("db.system.name", system));
    let mut add = |key: &'static str, value: &str| attributes.push(KeyValue::new(key, value.to_owned()));
    match call.args.and_then(|args| args.get("sql")?.to::<String>().ok()) {
        Some(sql) => {
            let shape = Shape::of::<DB>(&sql);
            add("db.operation.name", &shape.operation);
            shape.table.iter().for_each(|table| add("db.collection.name", table));
            add("db.query.summary", &shape.name);
            add("db.query.text", &sql);
        }
        None => add("db.operation.name", call.name),
    }
    if let Some(code) = call.fault.and_then(Fault::code) {
        add("db.response.status_code", code);
        add("error.type", code);
    }
}

/// Gives `step` the statement as its arguments.
pub(crate) fn with_sql<DB: Database>(step: Command, sql: &str) -> Command {
    with_shape(step, &Shape::of::<DB>(sql), facade::current().is_none_or(|run| run.is_in_command))
}

/// Inside a command a query leaves no values, because the command chooses what is recorded of it.
pub(crate) fn with_shape(step: Command, shape: &Shape, is_in_command: bool) -> Command {
    let step = step.arg("sql", &shape.text);
    shape.literals.iter().filter(|_| !is_in_command).fold(step, |step, literals| step.arg("literals", literals))
}

/// Makes `live` a step, unless this is outside any run.
pub(crate) fn run<T: Serialize + DeserializeOwned>(
    step: impl FnOnce() -> Command,
    live: impl Future<Output = Result<T, Error>>,
) -> impl Future<Output = Result<T, Error>> {
    // sqlx's futures are large, and each wrapper would hold another copy, until a debug build overflows its stack.
    let live = Box::pin(live);
    async move {
        if facade::current().is_none() {
            return live.await;
        }
        step().run(|| live.map_err(Failure)).await.map_err(|failure| failure.0)
    }
}

/// sqlx's error, stored so that PostgreSQL's own error type comes back.
pub(crate) struct Failure(pub(crate) Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl StoredError for Failure {
    fn to_fault(&self) -> Fault {
        fault_of(&self.0)
    }

    fn from_fault(fault: Fault) -> Self {
        #[cfg(feature = "postgres")]
        if let Some(error) = crate::backend::postgres::errors::rebuild(&fault) {
            return Self(error);
        }
        Self(Error::from_fault(fault))
    }
}

pub(crate) fn fault_of(error: &Error) -> Fault {
    #[cfg(feature = "postgres")]
    if let Some(fault) = crate::backend::postgres::errors::store(error) {
        return fault;
    }
    error.to_fault()
}

/// The result of a call that works live and cannot be stored. The recording has the reason, and a replay stops with it.
pub(crate) struct Unstored<T>(pub(crate) T, pub(crate) &'static str);

impl<T> Serialize for Unstored<T> {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(self.1))
    }
}

impl<'de, T> serde::Deserialize<'de> for Unstored<T> {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("this call takes no answer: make it inside a command, and answer that"))
    }
}
