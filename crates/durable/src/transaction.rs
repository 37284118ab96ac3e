//! Starting a run in the app's own PostgreSQL transaction.

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::Serialize;
use sqlx::{AssertSqlSafe, Executor, Postgres};
use tower::BoxError;
use tower_replay::run::RunId;
use tower_replay::{Fault, command};

use crate::error::{Cause, Error};
use crate::handle::Handle;
use crate::journal::{Insertion, NewRun};
use crate::start::Start;
use crate::terms::check_held;

/// A statement's text and its one parameter give the text in its first row, if it has one.
type Found<'a> = BoxFuture<'a, Result<Option<String>, BoxError>>;

impl<I: Serialize + 'static, T: 'static> Start<'_, I, T> {
    /// Queues the run in the app's transaction, so that it exists if and only if that commits. Until then no worker and
    /// no handle sees it.
    ///
    /// `connection` is `&mut *transaction`, of sqlx 0.9 or of `tower-replay-sqlx`. This is a command, so a recorded
    /// handler replays it with no database.
    ///
    /// ```
    /// # use tower_replay_durable::{Durable, Flow};
    /// const SHIP: Flow<i64, ()> = Flow::new("ship");
    ///
    /// # async fn order(pool: sqlx::PgPool, durable: Durable) -> Result<(), tower::BoxError> {
    /// let mut transaction = pool.begin().await?;
    /// let id = sqlx::query_scalar("INSERT INTO orders DEFAULT VALUES RETURNING id").fetch_one(&mut *transaction).await?;
    /// durable.prepare(SHIP, &format!("order {id}"), &id).start_in(&mut *transaction).await?;
    /// transaction.commit().await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// Those of [`Durable::start`](crate::Durable::start), with their [kind](crate::ErrorKind) as the code. If the
    /// server refuses the statement, as when the journal is in another database, the code is its SQLSTATE.
    #[track_caller]
    pub fn start_in<'c, C: Send>(self, connection: &'c mut C) -> BoxFuture<'c, Result<Handle<T>, Fault>>
    where
        for<'e> &'e mut C: Executor<'e, Database = Postgres>,
    {
        self.start_through(connection, |connection, statement, parameter| {
            let query = sqlx::query_scalar(AssertSqlSafe(statement)).persistent(false).bind(parameter);
            Box::pin(async move { Ok(query.fetch_optional(connection).await?) })
        })
    }

    /// Like [`start_in`](Self::start_in), for any other driver. `query` runs a statement on `connection` with one
    /// parameter of type `text`, and gives the `text` in the first row, if there is one. It may be called again.
    #[track_caller]
    pub fn start_through<'c, C: Send>(
        self,
        connection: &'c mut C,
        query: for<'q> fn(&'q mut C, String, String) -> Found<'q>,
    ) -> BoxFuture<'c, Result<Handle<T>, Fault>> {
        let command = command(format!("start {}", self.flow.name)).arg("run", &self.terms.key).arg("input", self.input);
        let (store, run) = (self.store.clone(), self.into_run());
        let schema = store.journal.postgres_schema().map(str::to_owned);
        let started = command.run(move || async move {
            let (schema, new) = (schema.ok_or(Error::from(Cause::NotPostgres))?, run()?);
            insert(connection, query, &schema, &new).await
        });
        async move { Ok(Handle::new(store, started.await?)) }.boxed()
    }
}

async fn insert<C>(
    connection: &mut C,
    query: for<'q> fn(&'q mut C, String, String) -> Found<'q>,
    schema: &str,
    new: &NewRun,
) -> Result<RunId, Fault> {
    let Insertion { statement, parameter } = Insertion::new(schema, new);
    // A statement cannot see a run that took the key while it waited, but the next one can.
    for _ in 0..3 {
        let found = query(connection, statement.clone(), parameter.clone()).await.map_err(refused)?;
        if let Some(found) = found {
            let (id, parent, input) = Insertion::read(&found).map_err(Error::from)?;
            return Ok(check_held(new, id, parent, &input).map(|()| id)?);
        }
    }
    Err(refused("it gave no row".into()))
}

/// The transaction is the app's, so the app needs the SQLSTATE to know whether to try it again.
fn refused(error: BoxError) -> Fault {
    let database = error.downcast_ref().and_then(sqlx::Error::as_database_error);
    let why = database.map_or_else(|| error.to_string(), |error| error.message().to_owned());
    let code = database.and_then(|error| error.code()).unwrap_or("Journal".into());
    Fault::new(format!("the statement that starts a run has failed: {why}")).with_code(code.into_owned())
}
