//! What a replay makes of changed code, and of a test's own answers.

use futures_util::FutureExt;
use serde_json::json;
use sqlx::{Error, PgPool, query, query_as, query_scalar};
use tower_replay::{Answers, Fault, Limits, Recorder, Replay};

use crate::support::{assert_has, on_each_database, record, replay, report};

const UPDATE: &str = "UPDATE books SET pages = $1 WHERE title = 'Emma'";

on_each_database! {
    async fn changed_sql_binds_and_literals_diverge(pool: Pool) {
        let update = |sql: &'static str, pages: i64| {
            move |pool: Pool| async move { query(sql).bind(pages).execute(&pool).await.map(drop) }
        };
        let run = record(&pool, update(UPDATE, 7)).await;
        let bind = report(&run, &pool, update(UPDATE, 8));
        assert_has(&bind, &["`UPDATE books` has other arguments", "binds.books.pages", "recorded  7", "now       8"]);
        assert!(!bind.contains(".rs:"), "it points into the library:\n{bind}");
        assert_has(&report(&run, &pool, update("UPDATE books SET pages = $1", 7)), &["sql", "WHERE title"]);
        let literal = update("UPDATE books SET pages = $1 WHERE title = 'Ulysses'", 7);
        assert_has(&report(&run, &pool, literal), &["literals.title", "Emma", "Ulysses"]);

        let laid_out = update("UPDATE books\n   SET pages=$1 -- why not\n WHERE title='Emma'", 7);
        replay(Replay::of(&run), &pool, laid_out).unwrap();
    }

    async fn a_lost_commit_and_a_query_that_left_its_transaction_diverge(pool: Pool) {
        let update = |is_inside: bool, commits: bool| {
            move |pool: Pool| async move {
                let (mut transaction, update) = (pool.begin().await?, query(UPDATE).bind(7_i64));
                if is_inside { update.execute(&mut *transaction).await } else { update.execute(&pool).await }?;
                if commits { transaction.commit().await } else { Ok(()) }
            }
        };
        let run = record(&pool, update(true, true)).await;
        assert_has(&report(&run, &pool, update(true, false)), &["`COMMIT`"]);
        assert_has(&report(&run, &pool, update(false, true)), &["has other arguments", "transaction"]);
    }

    async fn one_recorded_row_does_not_answer_for_all(pool: Pool) {
        let select = || query_scalar::<_, i64>("SELECT id FROM books ORDER BY id");
        let run = record(&pool, move |pool: Pool| async move { Ok(vec![select().fetch_one(&pool).await?]) }).await;
        assert_has(&report(&run, &pool, move |pool: Pool| async move { select().fetch_all(&pool).await }), &["fetch"]);
    }

    async fn rows_that_grow_when_stored_stay_under_the_limit_on_a_value(pool: Pool) {
        let select = |pool: Pool| async move {
            let columns = (0..40).map(|index| format!("i AS {}_{index}", "column".repeat(10))).collect::<Vec<_>>().join(",");
            let mut select = sqlx::QueryBuilder::new(format!(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200) SELECT {columns} FROM n"
            ));
            Ok(select.build().fetch_all(&pool).await?.len())
        };
        let recorder = Recorder::builder().limits(Limits::new().value_bytes(128 << 10)).in_memory();
        recorder.run("job", (), |()| select(pool.clone())).await.unwrap();
        let run = recorder.runs().await.unwrap().remove(0);
        assert_eq!(replay(Replay::of(&run), &pool, select).unwrap().into_output().unwrap(), 200);
    }

    async fn after_a_change_each_query_gets_the_rows_of_its_own_sql(pool: Pool) {
        let pages = || query_scalar::<_, i64>("SELECT pages FROM books WHERE id = $1");
        let title = || query_scalar::<_, String>("SELECT title FROM books WHERE id = $1");
        let before = move |pool: Pool| async move {
            let pages = pages().bind(1_i64).fetch_one(&pool).await?;
            Ok((title().bind(1_i64).fetch_one(&pool).await?, pages))
        };
        let after = move |pool: Pool| async move {
            let title = title().bind(2_i64).fetch_one(&pool).await?;
            let deleted = query("DELETE FROM reviews").execute(&pool).await?.rows_affected();
            Ok((title, pages().bind(2_i64).fetch_one(&pool).await?, deleted))
        };
        let run = record(&pool, before).await;
        let changed = Replay::of(&run).after_change().allow_args("SELECT books").answer("DELETE reviews", 12);
        let replayed = replay(changed, &pool, after).unwrap();
        assert_eq!(replayed.added(), ["DELETE reviews"]);
        assert_eq!(replayed.into_output().unwrap(), ("Emma".to_owned(), 474, 12));
    }

    async fn a_test_answers_with_plain_rows(pool: Pool) {
        pool.close().await;
        let select = |rows| {
            let pool = pool.clone();
            Answers::new().answer("SELECT books", rows).run(async move || {
                let select = query_as("SELECT title, pages, in_print, id FROM books");
                select.fetch_all(&pool).await as sqlx::Result<Vec<(String, Option<i64>, bool, i32)>>
            })
        };
        let rows = json!([{ "id::int4": 9, "in_print": true, "pages": null, "title": "Walden" }]);
        assert_eq!(select(rows).unwrap().into_output().unwrap(), [("Walden".to_owned(), None, true, 9)]);
        assert_has(&select(json!({ "id": 9 })).unwrap_err().to_string(), &["a list of rows"]);
    }

    async fn exploring_breaks_each_step_with_an_error_of_sqlx(pool: Pool) {
        let update = |pool: Pool| async move {
            let mut transaction = pool.begin().await?;
            query(UPDATE).bind(7_i64).execute(&mut *transaction).await?;
            transaction.commit().await
        };
        let run = record(&pool, update).await;
        let cases = replay(Replay::of(&run).explore().fault(Fault::new("taken").with_code("23505")), &pool, update).unwrap();
        assert_eq!(cases.iter().map(|case| &*case.broken.name).collect::<Vec<_>>(), ["BEGIN", "UPDATE books", "COMMIT"]);
        for case in cases {
            assert!(matches!(case.replayed.into_output(), Err(Error::Database(error)) if error.is_unique_violation()));
        }
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn a_bind_value_of_another_type_or_a_missing_one_diverges() {
    let (pool, ()) = crate::cases::postgres::fresh().await;
    let (id, select) = (sqlx::types::Uuid::from_u128(7), || query("SELECT $1 = gen_random_uuid(), $2::int4"));
    let good = move |pool: PgPool| async move { select().bind(id).bind(None::<i32>).execute(&pool).await.map(drop) };
    let as_text = move |pool: PgPool| async move {
        select().bind(id.to_string()).bind(None::<i32>).execute(&pool).await.map(drop)
    };
    let short = move |pool: PgPool| async move { select().bind(id).execute(&pool).await.map(drop) };
    // Each on a connection of its own, since one keeps the types that it has first seen for a statement.
    for flow in [as_text(crate::cases::postgres::fresh().await.0).boxed(), short(pool.clone()).boxed()] {
        flow.await.unwrap_err();
    }

    let run = record(&crate::cases::postgres::fresh().await.0, good).await;
    replay(Replay::of(&run), &pool, good).unwrap().into_output().unwrap();
    assert_has(&report(&run, &pool, as_text), &["types[0]", "uuid", "text"]);
    assert_has(&report(&run, &pool, short), &["(missing)"]);
}
