//! PostgreSQL as people run it: over TLS, behind a pooler, and with a role that cannot change tables.
//!
//! `.ci/with-postgres` starts a server with a certificate, and a PgBouncer in transaction mode before it.

use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tower_replay::Fault;
use tower_replay_durable::journal::{SqlJournal, conformance};
use tower_replay_durable::{Durable, Ending, Flow, child, data, receive};

use crate::support::{Backend, World, brisk, ending, soon, until};

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

/// The URL of a new journal, through the pooler.
async fn pooled() -> String {
    Backend::Postgres.url().await.replace(&setting("TOWER_REPLAY_POSTGRES"), &setting("TOWER_REPLAY_PGBOUNCER"))
}

async fn execute(url: &str, script: String) -> Vec<sqlx::postgres::PgRow> {
    let options = url.parse::<PgConnectOptions>().unwrap().extra_float_digits(None);
    sqlx::raw_sql(AssertSqlSafe(script))
        .fetch_all(&mut PgConnection::connect_with(&options).await.unwrap())
        .await
        .unwrap()
}

async fn runs_finish(durable: &Durable) {
    const JOB: Flow<(), i64> = Flow::new("job");
    const ADD: Flow<i64, i64> = Flow::new("add");
    let job = |()| async { Ok::<_, Fault>(child(ADD, &receive("by").await?).await?.result().await? + 1) };
    let _worker = brisk(durable).flow(JOB, job).flow(ADD, |by| data::increment("sum", by)).start();
    let run = async |by: i64| {
        let run = durable.start(JOB, &by.to_string(), &()).await.unwrap();
        run.signal("by", &by).await.unwrap();
        assert_eq!(ending(&run).await, Ending::Completed(by + 1));
    };
    futures_util::future::join_all((0..20).map(run)).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES, with the certificate TOWER_REPLAY_POSTGRES_CERTIFICATE"]
async fn it_uses_tls_by_default_and_can_check_the_certificate() {
    let (url, name) = (Backend::Postgres.url().await, format!("tls_{:x}", fastrand::u64(..)));
    let durable = Durable::open(&format!("{url}&application_name={name}")).await.unwrap();
    runs_finish(&durable).await;
    let all = format!(
        "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = '{name}'"
    );
    assert_eq!(execute(&url, all).await[0].get::<Option<bool>, _>(0), Some(true));

    let checked = format!("{url}&sslmode=verify-full");
    assert!(Durable::open(&checked).await.unwrap_err().to_string().contains("certificate"));
    Durable::open(&format!("{checked}&sslrootcert={}", setting("TOWER_REPLAY_POSTGRES_CERTIFICATE"))).await.unwrap();
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES, behind TOWER_REPLAY_PGBOUNCER"]
async fn it_works_behind_pgbouncer_and_leaves_nothing_on_the_connections() {
    soon(conformance::check(async || SqlJournal::open(&pooled().await).await.unwrap())).await;
    runs_finish(&Durable::open(&pooled().await).await.unwrap()).await;

    // The pooler has two connections to the server, and makes them serializable. Both are held at once here.
    let look = "BEGIN; SELECT current_setting('transaction_isolation'), pg_sleep(0.1),
                    (SELECT count(*) FROM pg_prepared_statements),
                    (SELECT string_agg(name, ' ') FROM pg_settings WHERE source = 'session' AND setting <> reset_val
                       AND name NOT IN ('DateStyle', 'TimeZone', 'client_encoding')); COMMIT";
    let url = setting("TOWER_REPLAY_PGBOUNCER");
    for rows in futures_util::future::join_all([(); 2].map(|()| execute(&url, look.to_owned()))).await {
        let left: (String, i64, Option<String>) = (rows[0].get(0), rows[0].get(2), rows[0].get(3));
        assert_eq!(left, ("serializable".to_owned(), 0, Some("default_transaction_isolation".to_owned())));
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn a_role_that_cannot_create_opens_a_journal_once_it_is_migrated() {
    let url = Backend::Postgres.url().await;
    let (schema, role) = (url.rsplit('=').next().unwrap(), format!("app_{:x}", fastrand::u64(..)));
    let grants = format!(
        "CREATE ROLE {role} LOGIN PASSWORD '{role}'; GRANT USAGE ON SCHEMA {schema} TO {role};
         ALTER DEFAULT PRIVILEGES IN SCHEMA {schema} GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {role}"
    );
    execute(&url, grants).await;
    let as_role = format!("{url}&user={role}&password={role}");
    let error = Durable::open(&as_role).await.unwrap_err().to_string();
    assert!(error.contains("open it once as their owner"), "{error}");
    Durable::open(&url).await.unwrap();
    runs_finish(&Durable::open(&as_role).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn the_first_revision_of_a_postgres_journal_is_migrated() {
    let url = Backend::Postgres.url().await;
    let format = "CREATE TABLE durable_format (version BIGINT PRIMARY KEY); INSERT INTO durable_format VALUES (1);";
    execute(&url, format.to_owned() + include_str!("../../migrations/postgres/1.sql")).await;
    runs_finish(&Durable::open(&url).await.unwrap()).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn with_no_pooler_steps_go_over_a_connection_of_their_own_which_may_break() {
    const JOB: Flow<(), ()> = Flow::new("job");
    let (url, name) = (Backend::Postgres.url().await, format!("direct_{:x}", fastrand::u64(..)));
    let (durable, world) = (Durable::open(&format!("{url}&application_name={name}")).await.unwrap(), World::new());
    let job = world.with(|world, ()| async move { world.call("slow").await.and(world.call("next").await).map(drop) });
    let (_worker, run) = (brisk(&durable).flow(JOB, job).start(), durable.start(JOB, "1", &()).await.unwrap());
    world.has_had(1).await;
    // The last statement of any other connection that is idle was a COMMIT.
    let end = format!(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
         WHERE application_name = '{name}' AND state = 'idle' AND query LIKE 'WITH held%'"
    );
    until(async || !execute(&url, end.clone()).await.is_empty()).await;
    world.let_go();
    assert_eq!((ending(&run).await, world.names().len()), (Ending::Completed(()), 2));
}
