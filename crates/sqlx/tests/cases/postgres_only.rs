use std::collections::HashMap;
use std::ops::Bound;

use futures_util::StreamExt;
use sqlx::postgres::types::{Oid, PgInterval, PgMoney, PgRange};
use sqlx::postgres::{PgDatabaseError, PgSeverity, PgTypeKind};
use sqlx::types::chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use sqlx::types::{Json, Uuid};
use sqlx::{Column, PgPool, Result, Row, query, query_as, query_scalar};

tests! {
    postgres [#[ignore = "needs PostgreSQL: run it with .ci/with-postgres"]]:
    values bytes_on_the_wire custom_types custom_types_as_text driver_errors stream_that_fails
}

#[derive(Clone, Copy, Debug, PartialEq, sqlx::Type)]
#[sqlx(type_name = "mood", rename_all = "lowercase")]
enum Mood {
    Calm,
    Tense,
}

#[derive(Clone, Debug, PartialEq, sqlx::Type)]
#[sqlx(type_name = "chapter")]
struct Chapter {
    heading: String,
    mood: Mood,
    words: Option<i32>,
}

/// Checks that each value comes back as it was bound.
macro_rules! echo {
    ($pool:expr; $($value:expr),* $(,)?) => {$({
        let value = $value;
        let select = query_scalar("SELECT $1 AS echoed").bind(value.clone()).persistent(false);
        assert_same(value, select.fetch_one($pool).await?);
    })*};
}

/// Unlike `assert_eq!`, it tells the compiler that both have one type.
fn assert_same<T: PartialEq + std::fmt::Debug>(bound: T, echoed: T) {
    assert_eq!(bound, echoed);
}

async fn values(pool: PgPool) -> Result<()> {
    let at = DateTime::<Utc>::from_timestamp(1_700_000_000, 5000).unwrap();
    echo! {
        &pool; true, -7_i8, i16::MIN, i32::MAX, i64::MIN, 0.1_f32, f64::NEG_INFINITY, "é".to_owned(), vec![0_u8, 255],
        None::<i32>, Uuid::from_u128(7), at, at.naive_utc(), NaiveDate::from_ymd_opt(1999, 12, 31).unwrap(),
        NaiveTime::from_hms_micro_opt(23, 59, 59, 999_999).unwrap(), PgMoney(-150), Oid(u32::MAX),
        PgInterval { months: -1, days: 2, microseconds: 3 }, vec![Some(1_i64), None], Vec::<String>::new(),
        vec![vec![1_u8], vec![]], vec![at], PgRange { start: Bound::Included(1_i32), end: Bound::Excluded(5) },
        Json((0..20).map(|key| (key.to_string(), key)).collect::<HashMap<_, _>>()),
    }
    let record: ((i32, String),) = query_as("SELECT ROW(1, 'one'::text)").fetch_one(&pool).await?;
    assert_eq!(record.0, (1, "one".to_owned()));
    Ok(())
}

/// The server says what bytes it sent for each value, and the row must hold just those.
async fn bytes_on_the_wire(pool: PgPool) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut digits =
        |most| (0..random.usize(1..most)).map(|_| random.choice(['0', '0', '3', '9']).unwrap()).collect::<String>();
    let decimals = (0..40).map(|_| [digits(14), digits(14)].join("."));
    let edges = "0 0.00 -1 10000 0.00001 1e40 -1e-40 NaN Infinity -Infinity".split(' ').map(str::to_owned);
    let values = [
        ("numeric_send", "numeric", edges.chain(decimals).collect::<Vec<_>>().join("|")),
        ("date_send", "date", "infinity|0001-01-01|0044-03-15 BC|9999-12-31|20000-01-01".to_owned()),
        ("timestamptz_send", "timestamptz", "-infinity|1969-12-31 23:59:59.999999Z|2000-01-01Z".to_owned()),
        ("timestamp_send", "timestamp", "infinity|1900-02-28 01:02:03.04".to_owned()),
        ("time_send", "time", "00:00|24:00".to_owned()),
        ("timetz_send", "timetz", "10:00+02".to_owned()),
        ("inet_send", "inet", "10.0.0.1|10.0.0.1/8|::1".to_owned()),
        ("cidr_send", "cidr", "10.0.0.0/8|::1".to_owned()),
        ("float8send", "float8", "NaN|-0|1e-320|1e300".to_owned()),
        ("array_send", "int4[]", "{}|{{1,2},{3,4}}|[0:1]={1,2}|{NULL}".to_owned()),
        ("json_send", "json", "{ \"b\" : 1,\"a\":2 }|null".to_owned()),
        ("jsonb_send", "jsonb", "[1.50]|\"a\"".to_owned()),
        ("varbit_send", "varbit", "101".to_owned()),
        ("tsvectorsend", "tsvector", "a b".to_owned()),
    ];
    for (send, type_, texts) in values {
        let mut select = sqlx::QueryBuilder::new(format!("SELECT value::{type_}, {send}(value::{type_}) FROM unnest("));
        select.push_bind(texts.split('|').collect::<Vec<_>>()).push(") AS value");
        for row in select.build().fetch_all(&pool).await? {
            assert_eq!(row.try_get_raw(0)?.as_bytes().unwrap(), row.get::<&[u8], _>(1), "{type_}");
        }
    }
    Ok(())
}

async fn custom_types(pool: PgPool) -> Result<()> {
    let chapter = Chapter { heading: "Loomings".to_owned(), mood: Mood::Calm, words: None };
    let select = query(
        "SELECT $1 AS mood, $2 AS moods, chapter, ARRAY[chapter], ARRAY[50]::percent[] \
         FROM (SELECT ROW('Loomings', 'calm', NULL)::chapter AS chapter) one",
    );
    let row = select.bind(Mood::Tense).bind([Mood::Calm]).fetch_one(&pool).await?;
    assert_eq!((row.get(0), row.get(1)), (Mood::Tense, vec![Mood::Calm]));
    assert_eq!((row.get(2), row.get(3)), (chapter.clone(), vec![chapter]));
    assert_eq!(row.get_unchecked::<Vec<i32>, _>(4), [50]);
    assert!(matches!(row.column(0).type_info().kind(), PgTypeKind::Enum(labels) if **labels == ["calm", "tense"]));
    Ok(())
}

async fn custom_types_as_text(pool: PgPool) -> Result<()> {
    let row = sqlx::raw_sql("SELECT 'tense'::mood, 7, true, '{1,2}'::int4[]").fetch_one(&pool).await?;
    assert_eq!((row.get(0), row.get(1), row.get(2), row.get(3)), (Mood::Tense, 7_i32, true, vec![1_i32, 2]));
    Ok(())
}

async fn driver_errors(pool: PgPool) -> Result<()> {
    let error = query("UPDATE books SET title = 'Emma'").execute(&pool).await.unwrap_err();
    let error = error.as_database_error().unwrap().downcast_ref::<PgDatabaseError>();
    assert_eq!((error.severity(), error.code()), (PgSeverity::Error, "23505"));
    assert_eq!((error.table(), error.constraint()), (Some("books"), Some("books_title_key")));
    Ok(())
}

async fn stream_that_fails(pool: PgPool) -> Result<()> {
    let items: Vec<Result<i32>> =
        query_scalar("SELECT 6 / (3 - i) FROM generate_series(1, 5) i").fetch(&pool).collect().await;
    assert_eq!(items.iter().map(|item| item.as_ref().ok()).collect::<Vec<_>>(), [Some(&3), Some(&6), None]);
    Ok(())
}
