//! What trace viewers see, and what a step holds.

use std::collections::BTreeMap;

use opentelemetry::trace::{SpanKind, Status};
use serde_json::{Value, json};
use sqlx::types::chrono::{DateTime, Utc};
use sqlx::types::{Json, Uuid};
use sqlx::{PgPool, query};
use tower_replay::run::Answer;
use tower_replay::{Limits, Recorder, Replay};

use crate::support::{assert_has, on_each_database, record, replay, report};

fn json(value: &tower_replay::Value) -> Value {
    serde_json::from_str(value.as_str()).unwrap()
}

on_each_database! {
    async fn a_query_is_a_client_span_with_the_conventional_attributes(pool: Pool) {
        let recorder = Recorder::in_memory();
        let update = query("UPDATE books SET title = 'Emma' WHERE id = $1").bind(2_i64);
        let error = recorder.run("job", (), async |()| update.execute(&pool).await.map(drop)).await.unwrap_err();
        let span = recorder.spans().await.into_iter().find(|span| span.name == "UPDATE books").unwrap();
        let all: BTreeMap<_, _> = span.attributes.iter().map(|it| (it.key.as_str(), it.value.as_str())).collect();
        let code = error.as_database_error().unwrap().code().unwrap();
        assert!(span.span_kind == SpanKind::Client && matches!(span.status, Status::Error { .. }));
        assert_eq!(all["db.system.name"], if code == "23505" { "postgresql" } else { "sqlite" });
        assert_eq!([&all["db.operation.name"], &all["db.collection.name"]], ["UPDATE", "books"]);
        assert_eq!(all["db.query.text"], "UPDATE books SET title = '?' WHERE id = $1");
        assert_eq!([&all["db.response.status_code"], &all["error.type"]], [&code; 2]);
    }

    async fn rows_and_bind_values_are_stored_by_name(pool: Pool) {
        let flow = |pool: Pool| async move {
            let select = query("SELECT id, title FROM books WHERE title <> $1 AND pages > $2 LIMIT $3");
            select.bind("\"a\"\n\u{7f}").bind(500_i32).bind(1_i64).fetch_all(&pool).await.map(drop)
        };
        let step = record(&pool, flow).await.steps.remove(0);
        assert_eq!(json(&step.args.unwrap())["binds"], json!({"books": {"title": "\"a\"\n\u{7f}", "pages": 500}, "limit": 1}));
        let Answer::Output(output) = step.answer else { panic!("it has no output") };
        assert_eq!(json(&output)["rows"], json!([{"books": {"id": 2, "title": "Ulysses"}}]));
    }

    async fn a_result_over_the_limit_on_a_value_is_split_and_replays(pool: Pool) {
        let flow = |pool: Pool| async move {
            let sql = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 40) SELECT $1 AS page FROM n";
            Ok(query(sql).bind("lorem ".repeat(6000)).fetch_all(&pool).await?.len())
        };
        let run = record(&pool, flow).await;
        assert_eq!(replay(Replay::of(&run), &pool, flow).unwrap().into_output().unwrap(), 40);
    }

    async fn a_bind_value_over_the_limit_works_live_and_never_passes_a_replay(pool: Pool) {
        let flow = |pool: Pool| async move {
            Ok(query("DELETE FROM books WHERE title <> $1").bind("x".repeat(9000)).execute(&pool).await?.rows_affected())
        };
        let recorder = Recorder::builder().limits(Limits::new().value_bytes(1000)).in_memory();
        assert_eq!(recorder.run("job", (), |()| flow(pool.clone())).await.unwrap(), 3);
        assert_has(&report(&recorder.runs().await.unwrap()[0], &pool, flow), &["bind values", "over the limit"]);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn spans_name_the_server_and_the_database() {
    let (pool, recorder) = (crate::cases::postgres::fresh().await.0, Recorder::in_memory());
    let flow = async |()| {
        query("SELECT 1").execute(&pool).await?;
        let mut transaction = pool.begin().await?;
        query("SELECT 2").execute(&mut *transaction).await?;
        transaction.commit().await
    };
    recorder.run("job", (), flow).await.unwrap();
    let (options, spans) = (pool.connect_options(), recorder.spans().await);
    let expected = [options.get_host(), &options.get_port().to_string(), options.get_database().unwrap()];
    assert_eq!(spans.len(), 5);
    for span in &spans[..4] {
        let all: BTreeMap<_, _> = span.attributes.iter().map(|it| (it.key.as_str(), it.value.as_str())).collect();
        assert_eq!(["server.address", "server.port", "db.namespace"].map(|key| &all[key]), expected, "{}", span.name);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn the_values_of_postgres_are_readable() {
    let flow = |pool: PgPool| async move {
        let select = query("SELECT $1 AS a, $2 AS b, $3 AS c, $4 AS d, 1.50 AS e, 'calm'::mood AS f");
        let select = select.bind(Uuid::from_u128(7)).bind(DateTime::<Utc>::UNIX_EPOCH).bind([1_i16, 2]);
        select.bind(Json(json!({"x": 1}))).fetch_one(&pool).await.map(drop)
    };
    let step = record(&crate::cases::postgres::fresh().await.0, flow).await.steps.remove(0);
    let (id, at) = (Uuid::from_u128(7).to_string(), "1970-01-01T00:00:00Z");
    assert_eq!(json(&step.args.unwrap())["binds"], json!({"a": id, "b": at, "c": [1, 2], "d": {"x": 1}}));
    let Answer::Output(output) = step.answer else { panic!("it has no output") };
    let row = json!({"a": id, "b": at, "c": [1, 2], "d": r#"{"x": 1}"#, "e": "1.50", "f": "calm"});
    assert_eq!(json(&output)["rows"][0], row);
}
