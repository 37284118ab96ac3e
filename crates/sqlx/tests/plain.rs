//! The cases on sqlx itself, which shows that what they expect is what sqlx does.

extern crate real as sqlx;

macro_rules! check {
    ($database:ident, $case:path) => {
        let (pool, _database) = crate::cases::$database::fresh().await;
        $case(pool).await.unwrap();
    };
}

mod cases;
