//! A new, migrated database for each test.

pub(crate) mod sqlite {
    use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqliteSynchronous};

    /// The database lasts as long as the second value.
    pub(crate) async fn fresh() -> (SqlitePool, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let options = SqliteConnectOptions::new().filename(folder.path().join("test.db")).create_if_missing(true);
        let pool = SqlitePool::connect_with(options.synchronous(SqliteSynchronous::Off)).await.unwrap();
        sqlx::migrate!("../sqlx/tests/migrations/sqlite").run(&pool).await.unwrap();
        (pool, folder)
    }
}

pub(crate) mod postgres {
    use sqlx::QueryBuilder;
    use sqlx::postgres::{PgConnectOptions, PgPool};

    /// It is a schema of its own, which goes when the server does.
    pub(crate) async fn fresh() -> (PgPool, ()) {
        let url = std::env::var("TOWER_REPLAY_POSTGRES").expect("run this with .ci/with-postgres");
        let schema = format!("test_{}", fastrand::u64(..));
        let options = url.parse::<PgConnectOptions>().unwrap().options([("search_path", &schema)]);
        let pool = PgPool::connect_with(options).await.unwrap();
        QueryBuilder::new("CREATE SCHEMA ").push(schema).build().execute(&pool).await.unwrap();
        let mut migrator = sqlx::migrate!("../sqlx/tests/migrations/postgres");
        migrator.set_locking(false);
        migrator.run(&pool).await.unwrap();
        (pool, ())
    }
}
