use std::io;
use std::mem::discriminant;

use sqlx::error::ErrorKind;
use sqlx::sqlite::SqlitePoolOptions;
use sqlx::{Connection, Error, PgConnection, Row, SqliteConnection};
use tower_replay::{Fault, StoredError};

use crate::errors::{messages, rebuilt};

const SCHEMA: &str = "
    CREATE TEMPORARY TABLE users (id INT PRIMARY KEY, age INT NOT NULL CHECK (age > 0), boss INT REFERENCES users);
    INSERT INTO users VALUES (1, 30, NULL);";

const VIOLATIONS: [(&str, ErrorKind); 5] = [
    ("INSERT INTO users VALUES (1, 30, NULL)", ErrorKind::UniqueViolation),
    ("INSERT INTO users VALUES (2, NULL, NULL)", ErrorKind::NotNullViolation),
    ("INSERT INTO users VALUES (2, 0, NULL)", ErrorKind::CheckViolation),
    ("INSERT INTO users VALUES (2, 30, 9)", ErrorKind::ForeignKeyViolation),
    ("SELECT FROM WHERE", ErrorKind::Other),
];

fn assert_database_error_survives(error: &Error, kind: ErrorKind) {
    let back = rebuilt(error);
    let (live, back) = (error.as_database_error().unwrap(), back.as_database_error().unwrap());
    assert_eq!(back.is_unique_violation(), kind == ErrorKind::UniqueViolation);
    assert_eq!(
        (back.kind(), back.code(), back.message(), back.constraint(), back.table()),
        (kind, live.code(), live.message(), live.constraint(), live.table()),
    );
}

#[tokio::test]
async fn sqlite_violations_keep_their_kind_and_code() {
    let mut db = SqliteConnection::connect("sqlite::memory:").await.unwrap();
    sqlx::raw_sql(SCHEMA).execute(&mut db).await.unwrap();
    for (statement, kind) in VIOLATIONS {
        assert_database_error_survives(&sqlx::query(statement).execute(&mut db).await.unwrap_err(), kind);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
async fn postgres_violations_keep_their_constraint_and_table() {
    let mut db = PgConnection::connect(&std::env::var("TOWER_REPLAY_POSTGRES").unwrap()).await.unwrap();
    sqlx::raw_sql(SCHEMA).execute(&mut db).await.unwrap();
    for (statement, kind) in VIOLATIONS {
        assert_database_error_survives(&sqlx::query(statement).execute(&mut db).await.unwrap_err(), kind);
    }
    let duplicate = rebuilt(&sqlx::query(VIOLATIONS[0].0).execute(&mut db).await.unwrap_err());
    assert_eq!(duplicate.as_database_error().unwrap().constraint(), Some("users_pkey"));
}

#[tokio::test]
async fn other_errors_keep_their_variant_and_sources() {
    let pool = SqlitePoolOptions::new().connect("sqlite::memory:").await.unwrap();
    let row = sqlx::query("SELECT 'text' AS name").fetch_one(&pool).await.unwrap();
    let not_found = sqlx::query("SELECT 1 WHERE 0").fetch_one(&pool).await.err().unwrap();
    pool.close().await;
    let errors = [
        not_found,
        pool.acquire().await.unwrap_err(),
        row.try_get::<i64, _>("name").unwrap_err(),
        row.try_get::<i64, _>("age").unwrap_err(),
        row.try_get::<i64, _>(3).unwrap_err(),
        SqliteConnection::connect("sqlite::memory:?mode=odd").await.unwrap_err(),
        Error::PoolTimedOut,
        Error::Protocol("odd".into()),
        Error::InvalidArgument("odd".into()),
        Error::Io(io::Error::new(io::ErrorKind::ConnectionReset, "reset")),
    ];
    for error in &errors {
        assert_eq!(discriminant(&rebuilt(error)), discriminant(error), "{error}");
        assert_eq!(messages(&error.to_fault()), messages(&Fault::of(error)));
    }
    assert!(matches!(rebuilt(&errors[9]), Error::Io(error) if error.kind() == io::ErrorKind::ConnectionReset));
}

#[test]
fn a_test_can_inject_a_violation_by_its_sqlstate() {
    let error = Error::from_fault(Fault::new("duplicate").with_code("23505"));
    assert!(error.as_database_error().unwrap().is_unique_violation());
    assert!(matches!(Error::from_fault(Fault::new("broken").with_code("Other")), Error::Io(_)));
}
