//! Queries as steps, on whichever version of sqlx this package has.

#[cfg(not(sqlx08))]
extern crate tower_replay_sqlx as sqlx;
#[cfg(sqlx08)]
extern crate tower_replay_sqlx08 as sqlx;

/// A case must hold outside a run, in a recorded run, and in its replay when the database is out of reach.
macro_rules! check {
    ($database:ident, $case:path) => {
        let (pool, _database) = crate::cases::$database::fresh().await;
        $case(pool).await.unwrap();
        let (pool, _database) = crate::cases::$database::fresh().await;
        let run = crate::support::record(&pool, $case).await;
        crate::support::replay(tower_replay::Replay::of(&run), &pool, $case).unwrap().into_output().unwrap();
    };
}

#[path = "../cases/mod.rs"]
mod cases;
mod changes;
mod durable;
mod handles;
mod privacy;
mod spans;
mod support;
