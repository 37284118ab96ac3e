//! Ordinary sqlx code, with the results that it must give. Each test program that includes this names a crate `sqlx`,
//! and has a `check!` that says how to run a case.

mod databases;

pub(crate) use self::databases::{postgres, sqlite};

/// Makes a test of each case.
macro_rules! tests {
    ($database:ident $ignored:tt: $($case:ident)*) => {
        mod test {
            $(tests!(@one $database $ignored $case);)*
        }
    };
    (@one $database:ident [$(#[$ignored:meta])?] $case:ident) => {
        #[tokio::test]
        $(#[$ignored])?
        async fn $case() {
            check!($database, super::$case);
        }
    };
}

mod postgres_only;
mod sqlite_only;

/// The cases that read the same on both databases.
macro_rules! on_both {
    ($database:ident $ignored:tt, $db:ty, $connection:ty, $by_id:tt, $longer_than:tt) => {
        use futures_util::{StreamExt, TryStreamExt, stream};
        use sqlx::error::ErrorKind;
        use sqlx::{Acquire, Column, Error, Executor, FromRow, QueryBuilder, Result, Row, TypeInfo};
        use sqlx::{query, query_as, query_scalar};


        type Pool = sqlx::Pool<$db>;

        const ADD: &str = "INSERT INTO books (id, title) VALUES ($1, $2)";
        const NUMBERS: &str =
            "WITH RECURSIVE n(i) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT i + 1 FROM n WHERE i < $1) SELECT i FROM n";

        #[derive(Debug, PartialEq, FromRow)]
        struct Book {
            id: i64,
            title: String,
            pages: Option<i64>,
        }

        fn book(id: i64, title: &str, pages: Option<i64>) -> Book {
            Book { id, title: title.to_owned(), pages }
        }

        async fn count(executor: impl Executor<'_, Database = $db>) -> Result<i64> {
            query_scalar("SELECT count(*) FROM books").fetch_one(executor).await
        }

        async fn add(conn: &mut $connection, id: i64) -> Result<()> {
            query(ADD).bind(id).bind(format!("Volume {id}")).execute(conn).await.map(drop)
        }

        tests! {
            $database $ignored: macros rows_and_columns missing_rows counts query_builder several_statements long_stream
            dropped_stream transactions savepoints failed_commit acquire single_connection errors decode_errors
            queries_at_once awkward_text
        }

        async fn macros(pool: Pool) -> Result<()> {
            let (first, last, least) = (1_i64, 3_i64, 400_i64);
            let row = sqlx::query!($by_id, first).fetch_one(&pool).await?;
            assert_eq!((row.id, &*row.title, row.pages), (1, "Emma", Some(474)));
            assert_eq!(sqlx::query_as!(Book, $by_id, last).fetch_one(&pool).await?, book(3, "Beowulf", None));
            assert_eq!(sqlx::query_scalar!($longer_than, least).fetch_all(&pool).await?, ["Emma", "Ulysses"]);
            Ok(())
        }

        async fn rows_and_columns(pool: Pool) -> Result<()> {
            let books: Vec<Book> = query_as("SELECT * FROM books WHERE id > $1 ORDER BY id").bind(1).fetch_all(&pool).await?;
            assert_eq!(books, [book(2, "Ulysses", Some(730)), book(3, "Beowulf", None)]);

            let sql = "SELECT a.id, b.id, a.in_print, 7 AS books FROM books a JOIN books b ON b.id = a.id + 1 ORDER BY 1";
            let row = query(sql).fetch_one(&pool).await?;
            assert_eq!(row.columns().iter().map(Column::name).collect::<Vec<_>>(), ["id", "id", "in_print", "books"]);
            assert_eq!((row.get(0), row.get(1), row.get("in_print"), row.get("books")), (1_i64, 2_i64, true, 7_i32));
            assert!(row.column(2).type_info().name().starts_with("BOOL"));
            Ok(())
        }

        async fn missing_rows(pool: Pool) -> Result<()> {
            let none = || query("SELECT id FROM books WHERE id = $1").bind(9);
            assert!(none().fetch_optional(&pool).await?.is_none());
            assert!(none().fetch_all(&pool).await?.is_empty());
            assert!(matches!(none().fetch_one(&pool).await, Err(Error::RowNotFound)));
            Ok(())
        }

        async fn counts(pool: Pool) -> Result<()> {
            for (least, affected) in [(0, 3), (2, 1), (3, 0)] {
                let result = query("UPDATE books SET pages = 1 WHERE id > $1").bind(least).execute(&pool).await?;
                assert_eq!(result.rows_affected(), affected);
            }
            Ok(())
        }

        async fn query_builder(pool: Pool) -> Result<()> {
            let mut insert = QueryBuilder::new("INSERT INTO books (id, title) ");
            insert.push_values(10..310_i64, |mut row, id| _ = row.push_bind(id).push_bind(format!("Volume {id}")));
            assert_eq!(insert.build().execute(&pool).await?.rows_affected(), 300);
            assert_eq!(count(&pool).await?, 303);
            Ok(())
        }

        async fn several_statements(pool: Pool) -> Result<()> {
            let sql = "DELETE FROM books WHERE id = 1; SELECT title FROM books WHERE id = 2; SELECT id, pages FROM books ORDER BY id";
            let items: Vec<_> = sqlx::raw_sql(sql).fetch_many(&pool).try_collect().await?;
            let widths: Vec<_> = items.iter().map(|item| item.as_ref().right().map(Row::len)).collect();
            assert_eq!(widths, [None, Some(1), None, Some(2), Some(2), None]);
            let row = |index: usize| items[index].as_ref().unwrap_right();
            assert_eq!(items[0].as_ref().left().unwrap().rows_affected(), 1);
            assert_eq!((row(1).get(0), row(3).get("pages"), row(4).get("pages")), ("Ulysses", 730_i64, None::<i64>));
            Ok(())
        }

        async fn long_stream(pool: Pool) -> Result<()> {
            let numbers: Vec<i64> = query_scalar::<_, i64>(NUMBERS).bind(2500_i64).fetch(&pool).try_collect().await?;
            assert!(numbers.into_iter().eq(1..=2500));
            Ok(())
        }

        async fn dropped_stream(pool: Pool) -> Result<()> {
            let mut conn = pool.acquire().await?;
            let first: Vec<i64> = query_scalar::<_, i64>(NUMBERS).bind(5000_i64).fetch(&mut *conn).take(2).try_collect().await?;
            assert_eq!((first, count(&mut *conn).await?), (vec![1, 2], 3));
            Ok(())
        }

        async fn transactions(pool: Pool) -> Result<()> {
            let mut committed = pool.begin().await?;
            add(&mut committed, 4).await?;
            assert_eq!(count(committed.as_mut()).await?, 4);
            committed.commit().await?;

            let mut rolled_back = pool.begin_with("BEGIN TRANSACTION").await?;
            add(&mut rolled_back, 5).await?;
            rolled_back.rollback().await?;

            let mut conn = pool.acquire().await?;
            add(&mut *conn.begin().await?, 6).await?;
            assert_eq!(count(&mut *conn).await?, 4);
            Ok(())
        }

        async fn savepoints(pool: Pool) -> Result<()> {
            let mut outer = pool.begin().await?;
            add(&mut *outer.begin().await?, 4).await?;
            let mut kept = outer.begin().await?;
            add(&mut kept, 5).await?;
            kept.commit().await?;
            outer.commit().await?;
            assert_eq!(query_scalar::<_, i64>("SELECT id FROM books WHERE id > 3").fetch_all(&pool).await?, [5]);
            Ok(())
        }

        async fn failed_commit(pool: Pool) -> Result<()> {
            let mut transaction = pool.begin().await?;
            query("INSERT INTO reviews (id, book_id) VALUES (1, 99)").execute(&mut *transaction).await?;
            let error = transaction.commit().await.unwrap_err();
            assert_eq!(error.as_database_error().unwrap().kind(), ErrorKind::ForeignKeyViolation);
            Ok(())
        }

        async fn acquire(pool: Pool) -> Result<()> {
            async fn add_through<'a>(source: impl Acquire<'a, Database = $db>, id: i64) -> Result<()> {
                add(&mut *source.acquire().await?, id).await
            }

            add_through(&pool, 4).await?;
            add_through(&mut pool.acquire().await?, 5).await?;
            let mut transaction = Acquire::begin(&pool).await?;
            add_through(&mut transaction, 6).await?;
            add_through(&mut *transaction, 7).await?;
            transaction.commit().await?;
            assert_eq!(count(&pool).await?, 7);
            Ok(())
        }

        async fn single_connection(pool: Pool) -> Result<()> {
            use sqlx::{ConnectOptions, Connection};

            let mut conn: $connection = pool.connect_options().connect().await?;
            conn.ping().await?;
            let failed = conn.transaction(|transaction| {
                Box::pin(async move {
                    assert!(transaction.is_in_transaction());
                    add(transaction, 4).await?;
                    add(transaction, 4).await
                })
            });
            assert!(failed.await.is_err() && !conn.is_in_transaction());
            assert_eq!(count(&mut conn).await?, 3);
            conn.close().await
        }

        async fn errors(pool: Pool) -> Result<()> {
            let error = query(ADD).bind(4_i64).bind("Emma").execute(&pool).await.unwrap_err();
            assert!(error.to_string().starts_with("error returned from database: "), "{error}");
            let error = error.as_database_error().unwrap();
            assert!(error.is_unique_violation() && error.message().contains("title"), "{error}");
            assert!(["23505", "2067"].contains(&&*error.code().unwrap()));

            let error = query("SELECT nothing_here FROM books").fetch_all(&pool).await.map(drop).unwrap_err();
            assert!(error.as_database_error().unwrap().message().contains("nothing_here"));
            Ok(())
        }

        async fn decode_errors(pool: Pool) -> Result<()> {
            let row = query("SELECT title, pages FROM books WHERE id = 3").fetch_one(&pool).await?;
            let mismatch = row.try_get::<i64, _>("title").unwrap_err().to_string();
            assert!(mismatch.ends_with("is not compatible with SQL type `TEXT`"), "{mismatch}");
            assert!(matches!(row.try_get::<i64, _>("author"), Err(Error::ColumnNotFound(name)) if name == "author"));
            Ok(())
        }

        async fn queries_at_once(pool: Pool) -> Result<()> {
            let title = |id: i64| query_scalar::<_, String>("SELECT title FROM books WHERE id = $1").bind(id).fetch_one(&pool);
            let mut titles: Vec<String> = stream::iter(1..=3).map(title).buffer_unordered(3).try_collect().await?;
            titles.sort();
            assert_eq!(titles, ["Beowulf", "Emma", "Ulysses"]);
            Ok(())
        }

        async fn awkward_text(pool: Pool) -> Result<()> {
            for text in ["", "\"), Null, Text(\"", "a\\b\n\r\t'é\u{301}\u{7f}😀", "{\"$omitted\":1}", "], buffer"] {
                let sql = "SELECT CAST($1 AS TEXT) AS title, 'it''s' AS \"a \"\"b\" /* $2 */ -- '";
                let row = query(sql).bind(text).fetch_one(&pool).await?;
                assert_eq!((row.get("title"), row.get("a \"b")), (text, "it's"));
            }
            Ok(())
        }
    };
}

mod on_postgres {
    on_both!(
        postgres [#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]],
        sqlx::Postgres,
        sqlx::PgConnection,
        r#"SELECT id AS "id!", title, pages FROM books WHERE id = $1"#,
        "SELECT title FROM books WHERE pages > $1 ORDER BY id"
    );
}

mod on_sqlite {
    on_both!(
        sqlite [],
        sqlx::Sqlite,
        sqlx::SqliteConnection,
        r#"SELECT id AS "id!", title, pages FROM books WHERE id = ?"#,
        "SELECT title FROM books WHERE pages > ? ORDER BY id"
    );
}
