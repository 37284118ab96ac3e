//! What a recording must not hold, under the default rules.

use sqlx::{Database, PgPool, query, query_as, query_scalar};
use tower_replay::{Fault, Recorder, Replay, Run, command};

use crate::cases::postgres::fresh;
use crate::support::{assert_has, on_each_database, record, replay};

const PASSWORD: &str = "quartz-lantern-41";
const API_KEY: &str = "k7Qm2VxR9pLw4ZtB8nHs";
const SESSION: &str = "Zk3Jd8Qw1Lp0Xv7Tb5Nc2Ry9Hm4Gs6Fa";

#[track_caller]
fn assert_private(run: &Run) {
    let stored = run.to_json();
    for secret in [PASSWORD, API_KEY, SESSION, "ada@example.org"] {
        assert!(!stored.contains(secret), "{secret} is in {stored}");
    }
}

const SEED: &str = "INSERT INTO users VALUES (1, 'ada@example.org', 'quartz-lantern-41', 'k7Qm2VxR9pLw4ZtB8nHs', 1);
                    INSERT INTO sessions VALUES ('Zk3Jd8Qw1Lp0Xv7Tb5Nc2Ry9Hm4Gs6Fa', 1)";

/// Records a flow that is given a secret under a name that says nothing, and replays it.
async fn with_secret<DB: Database, F, Fut>(pool: &sqlx::Pool<DB>, flow: F) -> Run
where
    F: Fn(sqlx::Pool<DB>, String) -> Fut + Send + 'static,
    Fut: Future<Output = sqlx::Result<()>> + 'static,
{
    let (recorder, pool) = (Recorder::in_memory(), pool.clone());
    recorder.run("job", PASSWORD.to_owned(), |secret| flow(pool.clone(), secret)).await.unwrap();
    let run = recorder.runs().await.unwrap().remove(0);
    Replay::of(&run).job(move |secret| flow(pool.clone(), secret)).unwrap();
    run
}

on_each_database! {
    async fn rows_are_redacted_by_column_and_table_and_still_replay(pool: Pool) {
        sqlx::raw_sql(SEED).execute(&pool).await.unwrap();
        let flow = |pool: Pool| async move {
            let (_, api_key): (String, String) =
                query_as(r#"SELECT password AS "password!: Secret", api_key FROM users"#).fetch_one(&pool).await?;
            query("SELECT * FROM users WHERE api_key = $1").bind(api_key).fetch_one(&pool).await?;
            query("SELECT s.id FROM users u JOIN sessions s ON s.user_id = u.id").fetch_one(&pool).await.map(drop)
        };
        let run = record(&pool, flow).await;
        assert_private(&run);
        assert_has(run.steps[1].args.as_ref().unwrap().as_str(), &["SELECT * FROM users WHERE api_key = $1"]);
        replay(Replay::of(&run), &pool, flow).unwrap();
    }

    async fn the_id_of_a_session_is_hidden(pool: Pool) {
        sqlx::raw_sql(SEED).execute(&pool).await.unwrap();
        let flow = |pool: Pool| async move { query("SELECT id FROM sessions").fetch_one(&pool).await.map(drop) };
        assert_private(&record(&pool, flow).await);
    }

    async fn a_renamed_column_is_hidden_by_either_name(pool: Pool) {
        sqlx::raw_sql(SEED).execute(&pool).await.unwrap();
        let flow = |pool: Pool| async move {
            let sql = "SELECT coalesce(u.password, '') AS label, api_key AS k, s.id sid, title AS client_secret \
                       FROM users u, sessions s, books b WHERE b.id = 2";
            query_as::<_, (String, String, String, String)>(sql).fetch_one(&pool).await
        };
        let run = record(&pool, flow).await;
        assert_private(&run);
        assert!(!run.to_json().contains("Ulysses"));
        replay(Replay::of(&run), &pool, flow).unwrap().into_output().unwrap();
    }

    async fn bind_values_and_literals_are_redacted_by_column(pool: Pool) {
        let bound = async |pool: Pool, secret: String| {
            query("INSERT INTO users (id, password) VALUES (1, $1)").bind(secret).execute(&pool).await.map(drop)
        };
        assert_private(&with_secret(&pool, bound).await);
        let pasted = async |pool: Pool, secret: String| {
            let mut update = sqlx::QueryBuilder::new(format!("UPDATE users SET password = '{secret}' -- {secret}"));
            update.build().execute(&pool).await.map(drop)
        };
        assert_private(&with_secret(&pool, pasted).await);
    }

    async fn a_bind_value_with_no_name_is_hidden(pool: Pool) {
        let flow = async |pool: Pool, secret: String| query("SELECT $1 = ''").bind(secret).fetch_one(&pool).await.map(drop);
        assert_private(&with_secret(&pool, flow).await);
    }

    async fn an_error_does_not_quote_the_row(pool: Pool) {
        sqlx::raw_sql(SEED).execute(&pool).await.unwrap();
        let flow = |pool: Pool| async move { query("UPDATE users SET visits = 0").execute(&pool).await.map(drop) };
        let run = record(&pool, flow).await;
        assert_private(&run);
        let error = replay(Replay::of(&run), &pool, flow).unwrap().into_output().unwrap_err();
        assert!(error.as_database_error().unwrap().is_check_violation());
    }

    async fn an_error_that_is_unwrapped_or_printed_does_not_quote_the_row_and_replays(pool: Pool) {
        sqlx::raw_sql(SEED).execute(&pool).await.unwrap();
        let fail = async |pool: Pool| query("UPDATE users SET visits = 0").execute(&pool).await.unwrap_err();
        let job = move |pool: Pool, way: u8| async move {
            match (way, fail(pool).await) {
                (0, error) => panic!("unwrapped {error:?}"),
                (1, error) => Err(Fault::new(format!("{error:#?}"))),
                (_, error) => Ok(serde_json::json!({ "error": format!("{error:?}") }).to_string()),
            }
        };
        let recorder = Recorder::in_memory();
        for way in 0..3 {
            let pool = pool.clone();
            _ = tokio::spawn(recorder.run("job", way, move |way| job(pool, way))).await;
        }
        let runs = recorder.runs().await.unwrap();
        runs.iter().for_each(assert_private);
        // What the service gives out is only hidden, so it differs from the replay's `None`.
        for run in &runs[..2] {
            let pool = pool.clone();
            Replay::of(run).job(move |way| job(pool.clone(), way)).unwrap();
        }
        assert_eq!(runs.len(), 3);
    }

    async fn inside_a_command_a_query_leaves_only_its_sql(pool: Pool) {
        let flow = |pool: Pool| async move {
            let select = query_scalar::<_, String>("SELECT title FROM books WHERE title IN ($1, 'Ulysses')").bind("Emma");
            command("count").run(|| async { Ok(select.fetch_all(&pool).await?.len()) }).await
        };
        let run = record(&pool, flow).await;
        let stored = run.to_json();
        assert!(stored.contains("SELECT title FROM books") && !stored.contains("Emma") && !stored.contains("Ulysses"));
        assert_eq!(replay(Replay::of(&run), &pool, flow).unwrap().into_output().unwrap(), 2);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]
async fn the_arguments_of_a_function_and_the_fields_of_a_composite_are_hidden() {
    #[derive(sqlx::Type)]
    #[sqlx(type_name = "login")]
    struct Login {
        account: Option<String>,
        password: String,
    }

    let (pool, ()) = fresh().await;
    let function = async |pool: PgPool, secret: String| {
        query("SELECT check_login('ada', $1)").bind(secret).fetch_one(&pool).await.map(drop)
    };
    assert_private(&with_secret(&pool, function).await);
    let composite = async |pool: PgPool, password: String| {
        query("INSERT INTO attempts (tried) VALUES ($1)")
            .bind(Login { account: None, password })
            .execute(&pool)
            .await
            .map(drop)
    };
    assert_private(&with_secret(&pool, composite).await);
    let row = |pool: PgPool| async move { query("SELECT tried FROM attempts").fetch_one(&pool).await.map(drop) };
    assert_private(&record(&pool, row).await);
}
