use futures_util::StreamExt;
use sqlx::types::chrono::{DateTime, Utc};
use sqlx::types::{Json, Uuid};
use sqlx::{Result, Row, SqlitePool, query, query_as, query_scalar};

tests!(sqlite []: values row_ids stream_that_fails);

type Values = (i64, f64, f64, Vec<u8>, Vec<u8>, DateTime<Utc>, Uuid, Json<[i32; 2]>);

async fn values(pool: SqlitePool) -> Result<()> {
    let at = DateTime::<Utc>::from_timestamp(1_700_000_000, 5000).unwrap();
    let values =
        (i64::MIN, 0.1, f64::INFINITY, vec![0_u8, 255], Vec::<u8>::new(), at, Uuid::from_u128(7), Json([1, 2]));
    let select = query_as("SELECT ? AS a, ? AS b, ? AS c, ? AS d, ? AS e, ? AS f, ? AS g, ? AS h");
    let select = select.bind(values.0).bind(values.1).bind(values.2).bind(&values.3).bind(&values.4);
    let selected: Values = select.bind(values.5).bind(values.6).bind(values.7).fetch_one(&pool).await?;
    assert_eq!(selected, values);

    let row = query("SELECT CAST(x'ff' AS TEXT), '12', 3.0").fetch_one(&pool).await?;
    assert!(row.try_get::<String, _>(0).unwrap_err().to_string().contains("utf-8"));
    assert_eq!((row.get_unchecked(1), row.get(2)), (12_i64, 3.0_f64));
    Ok(())
}

async fn row_ids(pool: SqlitePool) -> Result<()> {
    let mut conn = pool.acquire().await?;
    let added = query("INSERT INTO books (title) VALUES ('Walden'), ('Dracula')").execute(&mut *conn).await?;
    assert_eq!((added.rows_affected(), added.last_insert_rowid()), (2, 5));
    let none = query("DELETE FROM books WHERE id = 99").execute(&mut *conn).await?;
    assert_eq!((none.rows_affected(), none.last_insert_rowid()), (0, 5));
    Ok(())
}

async fn stream_that_fails(pool: SqlitePool) -> Result<()> {
    let sql = "SELECT json(CASE id WHEN 3 THEN title ELSE id END) FROM books ORDER BY id";
    let items: Vec<Result<String>> = query_scalar(sql).fetch(&pool).collect().await;
    assert_eq!(items.iter().map(|item| item.as_deref().ok()).collect::<Vec<_>>(), [Some("1"), Some("2"), None]);
    Ok(())
}
