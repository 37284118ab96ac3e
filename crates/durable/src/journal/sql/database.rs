//! The little that the journal's statements need of a database.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use tower_replay::run::RunId;

use crate::journal::error::JournalError;
use crate::journal::writes::Write;

/// A statement in each dialect. It is fixed at compile time, so stored text can only ever be a parameter.
#[derive(Clone, Copy)]
pub(super) struct Sql {
    #[cfg_attr(not(feature = "sqlite"), expect(dead_code))]
    pub(super) sqlite: &'static str,
    #[cfg_attr(not(feature = "postgres"), expect(dead_code))]
    pub(super) postgres: &'static str,
}

/// Joins literals and the parts that [`part`] names into an [`Sql`].
macro_rules! sql {
    ($($part:tt)*) => {
        $crate::journal::sql::database::Sql {
            sqlite: concat!($($crate::journal::sql::database::part!(sqlite $part), " "),*),
            postgres: concat!($($crate::journal::sql::database::part!(postgres $part), " "),*),
        }
    };
}

/// SQLite has one writer at a time, so it needs no row locks, and no `EXCLUDE`, which keeps other transactions that
/// name the same text out. Lists are passed as JSON. PostgreSQL evaluates an `ARRAY(..)` once, whatever the plan, where
/// it may rerun an `IN (..)` for each row.
macro_rules! part {
    (sqlite NOW) => {
        "CAST(unixepoch('subsec') * 1000 AS INTEGER)"
    };
    (postgres NOW) => {
        "(extract(epoch FROM statement_timestamp()) * 1000)::bigint"
    };
    (sqlite LOCK) => {
        ""
    };
    (postgres LOCK) => {
        "FOR UPDATE"
    };
    (sqlite SKIP_LOCKED) => {
        ""
    };
    (postgres SKIP_LOCKED) => {
        "FOR UPDATE SKIP LOCKED"
    };
    (sqlite [EXCLUDE $name:literal]) => {
        concat!("SELECT ", $name)
    };
    (postgres [EXCLUDE $name:literal]) => {
        concat!("SELECT pg_advisory_xact_lock(hashtext(current_schema() || ' ' || ", $name, "))")
    };
    (sqlite [IN $list:literal]) => {
        concat!("IN (SELECT value FROM json_each(", $list, "))")
    };
    (postgres [IN $list:literal]) => {
        concat!("= ANY (ARRAY(SELECT json_array_elements_text(", $list, "::json)))")
    };
    (sqlite [IN_IDS $list:literal]) => {
        concat!("IN (SELECT value FROM json_each(", $list, "))")
    };
    (postgres [IN_IDS $list:literal]) => {
        concat!("= ANY (ARRAY(SELECT json_array_elements_text(", $list, "::json)::bigint))")
    };
    (sqlite [IN_QUERY $($part:tt)*]) => { concat!("IN (", $($crate::journal::sql::database::part!(sqlite $part), " "),*, ")") };
    (postgres [IN_QUERY $($part:tt)*]) => {
        concat!("= ANY (ARRAY(", $($crate::journal::sql::database::part!(postgres $part), " "),*, "))")
    };
    ($dialect:ident RUN) => {
        "id, seq, flow, queue, key, input, origin, parent, owner, status, result, cancelled, mail, epoch, takeovers, \
         parked_by, began, moved, ended, deadline, limit_key, limit_runs, limit_firm, admitted"
    };
    ($dialect:ident NEVER) => {
        "4611686018427387904"
    };
    ($dialect:ident TAKEOVERS) => {
        "takeovers + CASE status WHEN 'running' THEN 1 ELSE 0 END"
    };
    ($dialect:ident MERGE_STEP) => {
        "ON CONFLICT (run, step) DO UPDATE SET events = excluded.events, \
         request = coalesce(excluded.request, durable_steps.request), \
         answer = coalesce(excluded.answer, durable_steps.answer)"
    };
    ($dialect:ident $text:literal) => {
        $text
    };
}

pub(super) use {part, sql};

/// Makes the parameters of a statement.
macro_rules! params {
    ($($param:expr),*) => { &[$($crate::journal::sql::database::Param::from($param)),*] };
}

pub(super) use params;

#[derive(Clone, Copy)]
pub(super) enum Param<'a> {
    Int(Option<i64>),
    Text(Option<&'a str>),
}

macro_rules! param_from {
    ($($type:ty => |$value:ident| $param:expr;)*) => {$(
        impl<'a> From<$type> for Param<'a> {
            fn from($value: $type) -> Self {
                $param
            }
        }
    )*};
}

param_from! {
    &'a str => |text| Self::Text(Some(text));
    &'a String => |text| Self::Text(Some(text));
    Option<&'a str> => |text| Self::Text(text);
    u64 => |number| Self::Int(Some(number.cast_signed()));
    usize => |limit| Self::Int(Some(limit.try_into().unwrap_or(i64::MAX)));
    Option<u64> => |number| Self::Int(number.map(|number| number.try_into().unwrap_or(i64::MAX)));
    SystemTime => |time| Self::from(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default());
    bool => |flag| Self::Int(Some(flag.into()));
    RunId => |id| Self::from(id.0);
    Option<RunId> => |id| Self::Int(id.map(|id| id.0.cast_signed()));
    Duration => |duration| Self::Int(Some(millis(duration)));
    Option<Duration> => |duration| Self::Int(duration.map(millis));
}

/// Rounded up, and small enough to multiply a little and add to the time.
pub(super) fn millis(duration: Duration) -> i64 {
    duration.as_nanos().div_ceil(1_000_000).min(1 << 50) as i64
}

/// A parameter for `IN_IDS`.
pub(super) fn id_list(ids: impl IntoIterator<Item = RunId>) -> String {
    serde_json::Value::from_iter(ids.into_iter().map(|id| id.0.cast_signed())).to_string()
}

/// A row that a statement gave.
pub(super) trait Row: Send + Sync {
    fn int(&self, column: usize) -> sqlx::Result<Option<i64>>;

    fn optional_text(&self, column: usize) -> sqlx::Result<Option<String>>;

    fn text(&self, column: usize) -> sqlx::Result<String> {
        self.optional_text(column).map(Option::unwrap_or_default)
    }

    fn number(&self, column: usize) -> sqlx::Result<u64> {
        Ok(self.int(column)?.unwrap_or_default().cast_unsigned())
    }

    fn time(&self, column: usize) -> sqlx::Result<Option<SystemTime>> {
        let time = |millis: i64| SystemTime::UNIX_EPOCH.checked_add(Duration::from_millis(millis.try_into().ok()?));
        Ok(self.int(column)?.and_then(time))
    }

    fn id(&self, column: usize) -> sqlx::Result<RunId> {
        self.number(column).map(RunId)
    }

    fn optional_id(&self, column: usize) -> sqlx::Result<Option<RunId>> {
        Ok(self.int(column)?.map(|id| RunId(id.cast_unsigned())))
    }
}

impl<R: sqlx::Row> Row for R
where
    usize: sqlx::ColumnIndex<R>,
    i64: for<'r> sqlx::Decode<'r, R::Database> + sqlx::Type<R::Database>,
    String: for<'r> sqlx::Decode<'r, R::Database> + sqlx::Type<R::Database>,
{
    fn int(&self, column: usize) -> sqlx::Result<Option<i64>> {
        self.try_get(column)
    }

    fn optional_text(&self, column: usize) -> sqlx::Result<Option<String>> {
        self.try_get(column)
    }
}

pub(super) type Rows = Vec<Box<dyn Row>>;

/// Whether opening a database may change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Opening {
    Migrate,
    AsItIs,
}

/// What a session is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Read,
    Write,
}

#[async_trait]
pub(super) trait Database: Send + Sync + 'static {
    /// The script that makes the first revision, then those that add each later one.
    fn migrations(&self) -> &'static [&'static str];

    async fn session(&self, access: Access) -> sqlx::Result<Box<dyn Session>>;

    /// Does [`Session::append`] as a transaction of its own, if there is a quicker way than a session. With `None`, the
    /// writes may or may not have been applied.
    async fn append_alone(&self, _: &[Write]) -> Option<Rows> {
        None
    }
}

/// A connection. Dropping it without a [commit](Self::commit) rolls back its transaction.
#[async_trait]
pub(super) trait Session: Send {
    async fn query(&mut self, sql: Sql, params: &[Param<'_>]) -> sqlx::Result<Rows>;

    /// Runs a statement that both dialects read, and that was joined from fixed parts.
    async fn query_joined(&mut self, sql: String, params: &[Param<'_>]) -> sqlx::Result<Rows>;

    async fn script(&mut self, script: &'static str) -> sqlx::Result<()>;

    /// For each write that is its run's next, renews the lease and stores the steps, and gives a row of
    /// `id, epoch, writes, cancelled, mail, owner`. This is all that most writes do, so each dialect has its fastest
    /// way.
    async fn append(&mut self, writes: &[Write]) -> sqlx::Result<Rows>;

    async fn commit(self: Box<Self>) -> sqlx::Result<()>;
}

/// Runs a statement on a connection of sqlx's.
macro_rules! fetch {
    ($connection:expr, $query:expr, $params:expr) => {{
        let query = $params.iter().fold($query, |query, param| match *param {
            Param::Int(int) => query.bind(int),
            Param::Text(text) => query.bind(text),
        });
        query.fetch_all($connection).await.map($crate::journal::sql::database::boxed)
    }};
}

pub(super) use fetch;

pub(super) fn boxed(rows: Vec<impl Row + 'static>) -> Rows {
    rows.into_iter().map(|row| Box::new(row) as _).collect()
}

/// PostgreSQL breaks a deadlock by rolling one side back, which should try again.
pub(super) fn is_deadlock(error: &sqlx::Error) -> bool {
    has_code(error, "40P01")
}

pub(super) fn has_code(error: &sqlx::Error, code: &str) -> bool {
    error.as_database_error().is_some_and(|error| error.code().as_deref() == Some(code))
}

/// What the database will never take is a refusal: bad data, a broken constraint, something too large, or anything if
/// it is no database.
pub(super) fn journal_error(error: sqlx::Error) -> JournalError {
    const SQLITE_TOOBIG: &str = "18";
    const SQLITE_NOTADB: &str = "26";
    let is_refusal = match &error {
        sqlx::Error::Database(error) => {
            let code = error.code().unwrap_or_default();
            let is_bad_data = code.len() == 5 && (code.starts_with("22") || code.starts_with("54"));
            error.is_unique_violation() || is_bad_data || [SQLITE_TOOBIG, SQLITE_NOTADB].contains(&&*code)
        }
        sqlx::Error::Encode(_) | sqlx::Error::Configuration(_) => true,
        _ => false,
    };
    if is_refusal { JournalError::refusal(error) } else { JournalError::unavailable(error) }
}
