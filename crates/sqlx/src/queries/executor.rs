//! sqlx's `Executor` for our pools and connections. Outside a run it hands each query straight to sqlx.

use std::marker::PhantomData;

use futures_util::future::{self, BoxFuture};
use futures_util::{FutureExt, StreamExt, stream};
use real::error::BoxDynError;
use real::{Database, Describe, Either, Error, Execute, Executor};
use tower_replay::facade::{self, Current};

use super::batch;
use super::call::{Call, Wanted};
use super::cursor::{self, Items};
use super::unstored;
use crate::backend::{Backend, Item};
use crate::handles::{Conn, Pool};
use crate::server::Server;
use crate::step::{self, Failure, Unstored, with_sql};
use crate::version::{Arguments, Sql, Statement};

/// A query whose arguments were taken out to be read.
struct Opened<'q, DB: Database> {
    sql: Sql<'q>,
    arguments: Result<Option<Arguments<'q, DB>>, BoxDynError>,
    persistent: bool,
    lifetime: PhantomData<&'q ()>,
}

fn open<'q, DB: Backend>(
    run: Current,
    mut query: impl Execute<'q, DB>,
    wanted: Wanted,
    depth: usize,
    server: Server,
) -> (Call, Opened<'q, DB>) {
    let (mut arguments, persistent) = (query.take_arguments(), query.persistent());
    let sql = query.sql();
    let call = Call::new::<DB>(
        run,
        AsRef::<str>::as_ref(&sql),
        arguments.as_mut().ok().and_then(Option::as_mut),
        wanted,
        depth,
        server,
    );
    (call, Opened { sql, arguments, persistent, lifetime: PhantomData })
}

impl<'q, DB: Database> Execute<'q, DB> for Opened<'q, DB> {
    #[cfg(sqlx08)]
    fn sql(&self) -> Sql<'q> {
        self.sql
    }

    #[cfg(not(sqlx08))]
    fn sql(self) -> Sql<'q> {
        self.sql
    }

    /// A prepared statement only saves sqlx from asking for its columns again.
    fn statement(&self) -> Option<&Statement<'q, DB>> {
        None
    }

    fn take_arguments(&mut self) -> Result<Option<Arguments<'q, DB>>, BoxDynError> {
        std::mem::replace(&mut self.arguments, Ok(None))
    }

    fn persistent(&self) -> bool {
        self.persistent
    }
}

type Live<'e, T> = BoxFuture<'e, Result<T, Error>>;

/// The future that `start` makes with sqlx's own executor, if there is one.
fn live<'e, X, T: Send + 'e>(executor: Result<X, Error>, start: impl FnOnce(X) -> Live<'e, T>) -> Live<'e, T> {
    executor.map_or_else(|error| future::err(error).boxed(), start)
}

fn live_items<'e, X, DB: Database>(
    executor: Result<X, Error>,
    start: impl FnOnce(X) -> Items<'e, DB>,
) -> Items<'e, DB> {
    executor.map_or_else(|error| stream::iter([Err(error)]).boxed(), start)
}

/// One step for all of a query. `store` turns its result into an item, and `restore` turns items back.
fn one_step<'e, DB: Backend, T: Send + 'e>(
    call: Call,
    live: Live<'e, T>,
    store: fn(T) -> Option<Item<DB>>,
    restore: fn(Vec<Item<DB>>) -> T,
) -> Live<'e, T> {
    if !call.is_stored {
        return Box::pin(unstored::result::<DB, T>(call, live));
    }
    Box::pin(async move {
        let batch = call.step::<DB>(true).run(|| async {
            let (item, mut batch) = (store(live.await?), batch::Live::<DB>::new());
            item.into_iter().for_each(|item| batch.push(item, &call));
            Ok(batch.finish(false))
        });
        batch.await.map_err(|failure: Failure| failure.0)?.into_items(&call).map(restore)
    })
}

fn count<DB: Backend>(call: Call, live: Live<'_, DB::QueryResult>) -> Live<'_, DB::QueryResult> {
    let sum = |items: Vec<Item<DB>>| {
        let mut sum = DB::QueryResult::default();
        sum.extend(items.into_iter().filter_map(Either::left));
        sum
    };
    one_step::<DB, _>(call, live, |result| Some(Either::Left(result)), sum)
}

fn first_row<DB: Backend>(call: Call, live: Live<'_, Option<DB::Row>>) -> Live<'_, Option<DB::Row>> {
    one_step::<DB, _>(call, live, |row| row.map(Either::Right), |items| items.into_iter().find_map(Either::right))
}

fn all_rows<DB: Backend>(call: Call, live: Items<'_, DB>) -> Items<'_, DB> {
    if call.is_stored { cursor::in_steps::<DB>(call, live) } else { unstored::stream::<DB>(call, live) }
}

/// A step that asks the database about a statement, which a replay cannot answer.
fn inspect<'e, DB: Database, T: Send + 'e>(sql: Sql<'e>, start: impl FnOnce(Sql<'e>) -> Live<'e, T>) -> Live<'e, T> {
    const REASON: &str = "a statement that is prepared by hand is not recorded: prepare it inside a command";
    let text = AsRef::<str>::as_ref(&sql).to_owned();
    let live = start(sql).map(|result| result.map(|output| Unstored(output, REASON)));
    let step = move || with_sql::<DB>(step::command::<DB>("prepare"), &text);
    step::run(step, live).map(|result| result.map(|unstored| unstored.0)).boxed()
}

/// A generic impl would need a bound on `&mut DB::Connection`, which sends the compiler in circles.
macro_rules! executor {
    ($db:ty) => {
        executor!($db, &'_ Pool<$db>);
        executor!($db, &'c mut Conn<$db>);
    };
    ($db:ty, $handle:ty) => {
        impl<'c> Executor<'c> for $handle {
            type Database = $db;

            fn execute<'e, 'q: 'e, E>(self, query: E) -> Live<'e, <$db as Database>::QueryResult>
            where
                'c: 'e,
                E: 'q + Execute<'q, $db>,
            {
                let Some(run) = facade::current() else { return live(self.real(), |real| real.execute(query)) };
                let (call, query) = open(run, query, Wanted::Count, self.depth(), self.server());
                count::<$db>(call, live(self.real(), |real| real.execute(query)))
            }

            fn fetch_optional<'e, 'q: 'e, E>(self, query: E) -> Live<'e, Option<<$db as Database>::Row>>
            where
                'c: 'e,
                E: 'q + Execute<'q, $db>,
            {
                let Some(run) = facade::current() else { return live(self.real(), |real| real.fetch_optional(query)) };
                let (call, query) = open(run, query, Wanted::FirstRow, self.depth(), self.server());
                first_row::<$db>(call, live(self.real(), |real| real.fetch_optional(query)))
            }

            fn fetch_many<'e, 'q: 'e, E>(self, query: E) -> Items<'e, $db>
            where
                'c: 'e,
                E: 'q + Execute<'q, $db>,
            {
                let Some(run) = facade::current() else {
                    return live_items::<_, $db>(self.real(), |real| real.fetch_many(query));
                };
                let (call, query) = open(run, query, Wanted::All, self.depth(), self.server());
                all_rows::<$db>(call, live_items::<_, $db>(self.real(), |real| real.fetch_many(query)))
            }

            #[cfg(sqlx08)]
            fn prepare_with<'e, 'q: 'e>(
                self,
                sql: &'q str,
                types: &'e [<$db as Database>::TypeInfo],
            ) -> Live<'e, Statement<'q, $db>>
            where
                'c: 'e,
            {
                inspect::<$db, _>(sql, |_| live(self.real(), |real| real.prepare_with(sql, types)))
            }

            #[cfg(sqlx08)]
            fn describe<'e, 'q: 'e>(self, sql: &'q str) -> Live<'e, Describe<$db>>
            where
                'c: 'e,
            {
                inspect::<$db, _>(sql, |sql| live(self.real(), |real| real.describe(sql)))
            }

            #[cfg(not(sqlx08))]
            fn prepare_with<'e>(
                self,
                sql: Sql<'_>,
                types: &'e [<$db as Database>::TypeInfo],
            ) -> Live<'e, Statement<'e, $db>>
            where
                'c: 'e,
            {
                inspect::<$db, _>(sql, |sql| live(self.real(), |real| real.prepare_with(sql, types)))
            }

            #[cfg(not(sqlx08))]
            fn describe<'e>(self, sql: Sql<'_>) -> Live<'e, Describe<$db>>
            where
                'c: 'e,
            {
                inspect::<$db, _>(sql, |sql| live(self.real(), |real| real.describe(sql)))
            }
        }
    };
}

#[cfg(feature = "postgres")]
executor!(real::Postgres);
#[cfg(feature = "_sqlite")]
executor!(real::Sqlite);
#[cfg(feature = "mysql")]
executor!(real::MySql);
#[cfg(feature = "any")]
executor!(real::Any);
