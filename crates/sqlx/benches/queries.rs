//! What recording a query costs on the request's thread, beside sqlx itself and beside a command with serde.
//!
//! ```sh
//! .ci/with-postgres cargo bench -p tower-replay-sqlx --bench queries    # -- --quick only shows that it works
//! ```
//!
//! The ways take turns in short blocks on one connection, so that all meet the same load. Each figure is the median
//! over the rounds, and a difference is the median of the differences within each round. sqlx is measured twice, which
//! shows the noise.

#[cfg(not(sqlx08))]
extern crate tower_replay_sqlx as sqlx;
#[cfg(sqlx08)]
extern crate tower_replay_sqlx08 as sqlx;

use std::hint::black_box;

use cpu_time::ThreadTime;
use serde::{Deserialize, Serialize};
use sqlx::pool::PoolOptions;
use sqlx::{Executor, FromRow, Postgres, Result, Sqlite, query_as};
use tower_replay::{Recorder, command};

#[derive(FromRow, Serialize, Deserialize)]
struct Article {
    id: i64,
    title: String,
    summary: String,
    words: i64,
    rating: f64,
    is_public: bool,
}

const SETUP: &str = "CREATE TEMPORARY TABLE articles (
        id BIGINT PRIMARY KEY, title TEXT, summary TEXT, words BIGINT, rating DOUBLE PRECISION, is_public BOOLEAN
    );
    WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000)
    INSERT INTO articles
    SELECT i, 'Article number ' || i, 'A few words on what the article has to say', i * 7, i / 8.0, true FROM n";

const ONE: &str = "SELECT id, title, summary, words, rating, is_public FROM articles WHERE id = $1 AND title <> $2";
const ALL: &str = "SELECT id, title, summary, words, rating, is_public FROM articles WHERE id > $1 AND title <> $2";

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Sqlx,
    SqlxAgain,
    OutsideRun,
    Command,
    Recorded,
}

const WAYS: [(Way, &str); 5] = [
    (Way::Sqlx, "sqlx"),
    (Way::SqlxAgain, "sqlx again"),
    (Way::OutsideRun, "outside a run"),
    (Way::Command, "command with serde"),
    (Way::Recorded, "recorded"),
];

/// A title, and how many queries make a block, of how many rows each.
type Case<'a> = (&'a str, u32, u32);

type Outcome<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Prints the microseconds that each way takes for a row. `query` makes one query in that way.
async fn measure((title, queries, rows): Case<'_>, query: impl AsyncFn(Way) -> Result<()>) -> Outcome {
    let block = async |way, recorder: &Recorder| {
        // The time is taken inside the run, so what the run itself costs is left out.
        let timed = async {
            let began = ThreadTime::now();
            for _ in 0..queries {
                query(way).await?;
            }
            Result::<f64>::Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(queries * rows))
        };
        if matches!(way, Way::Command | Way::Recorded) {
            recorder.run("block", (), |()| timed).await
        } else {
            timed.await
        }
    };
    // A run that was cut short, or left its rows out, would be cheap.
    for way in [Way::Command, Way::Recorded] {
        let recorder = Recorder::in_memory();
        block(way, &recorder).await?;
        let stored = recorder.runs().await?[0].to_json().matches("A few words").count();
        assert_eq!(stored, (queries * rows) as usize, "not every row is recorded");
    }

    let is_quick = std::env::args().any(|argument| argument == "--quick");
    let (folder, mut rounds) = (tempfile::tempdir()?, vec![[0.0; WAYS.len()]; if is_quick { 5 } else { 400 }]);
    let (recorder, mut order) = (Recorder::to_file(folder.path().join("runs.jsonl"))?, WAYS);
    for round in &mut rounds {
        fastrand::shuffle(&mut order);
        for (way, _) in order {
            round[way as usize] = block(way, &recorder).await?;
            recorder.flush().await?;
        }
    }
    assert_eq!(recorder.stats().exported, 2 * rounds.len() as u64, "not every run was exported");
    print(title, &rounds);
    Ok(())
}

fn print(title: &str, rounds: &[[f64; WAYS.len()]]) {
    let median = |figure: &dyn Fn(&[f64; WAYS.len()]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    println!("{title}");
    for (way, (_, name)) in WAYS.iter().enumerate() {
        let (total, added) = (median(&|round| round[way]), median(&|round| round[way] - round[0]));
        println!("  {name:20}{total:8.3} µs{added:+8.3} µs{:+7.1}%", 100.0 * added / median(&|round| round[0]));
    }
}

/// Makes the query on sqlx's own handle or on ours, as the way says.
macro_rules! query {
    ($sql:expr, $id:expr, $fetch:ident, $plain:expr, $ours:expr) => {
        async |way| {
            let select = query_as::<_, Article>($sql).bind($id).bind("Draft");
            black_box(match way {
                Way::Sqlx | Way::SqlxAgain => select.$fetch($plain).await?,
                Way::OutsideRun | Way::Recorded => select.$fetch($ours).await?,
                Way::Command => {
                    command("select").arg("id", &$id).arg("title", "Draft").run(|| select.$fetch($plain)).await?
                }
            });
            Ok(())
        }
    };
}

macro_rules! measure_all {
    ($name:literal, $db:ty, $url:expr) => {{
        let pool = PoolOptions::<$db>::new().max_connections(1).connect($url).await?;
        let plain = pool.unrecorded();
        pool.execute(SETUP).await?;
        measure((concat!($name, ", fetch_one on a pool"), 20, 1), query!(ONE, 7_i64, fetch_one, &plain, &pool)).await?;
        measure((concat!($name, ", fetch_all of one row"), 20, 1), query!(ONE, 7_i64, fetch_all, &plain, &pool))
            .await?;
        measure((concat!($name, ", each row of 1,000"), 1, 1000), query!(ALL, 0_i64, fetch_all, &plain, &pool)).await?;
    }};
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    measure_all!("SQLite", Sqlite, "sqlite::memory:");
    match std::env::var("TOWER_REPLAY_POSTGRES") {
        Ok(url) => measure_all!("PostgreSQL", Postgres, &url),
        Err(_) => println!("PostgreSQL is not measured: run this with .ci/with-postgres"),
    }
    Ok(())
}
