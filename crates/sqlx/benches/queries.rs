//! What recording a query costs on the request's thread, beside sqlx itself and beside a command with serde.
//!
//! ```sh
//! .ci/with-postgres cargo bench -p tower-replay-sqlx --bench queries    # -- --quick only shows that it works
//! ```
//!
//! The ways take turns in short blocks on one connection, so that all meet the same load. Each figure is the median
//! over the rounds, and a difference is the median of the differences within each round.

#[cfg(not(sqlx08))]
extern crate tower_replay_sqlx as sqlx;
#[cfg(sqlx08)]
extern crate tower_replay_sqlx08 as sqlx;

use std::hint::black_box;

use cpu_time::ThreadTime;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, Executor, FromRow, PgConnection, Result, SqliteConnection, query_as};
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

const WAYS: [&str; 4] = ["sqlx", "outside a run", "command with serde", "recorded"];

fn rounds() -> usize {
    if std::env::args().any(|argument| argument == "--quick") { 5 } else { 400 }
}

/// Prints the microseconds that each way takes for one of `$rows` rows, in blocks of `$queries` queries.
macro_rules! measure {
    ($title:expr, $recorder:expr, $conn:ident, $select:expr, $fetch:ident, $queries:expr, $rows:expr) => {{
        let mut rounds = vec![[0.0; WAYS.len()]; rounds()];
        for round in &mut rounds {
            let mut order = [0, 1, 2, 3];
            fastrand::shuffle(&mut order);
            for way in order {
                let (is_plain, is_in_run) = (way % 2 == 0, way >= 2);
                // Asking for sqlx's own connection is a step, so that happens before the run.
                let (mut plain, mut ours) =
                    if is_plain { (Some($conn.unrecorded()), None) } else { (None, Some(&mut $conn)) };
                // The time is taken inside the run, so what the run itself costs is left out.
                let block = async {
                    let began = ThreadTime::now();
                    for _ in 0..$queries {
                        black_box(match (plain.as_deref_mut(), ours.as_deref_mut()) {
                            (Some(plain), _) if is_in_run => {
                                command("select")
                                    .arg("id", &0)
                                    .arg("title", "Draft")
                                    .run(|| $select.$fetch(plain))
                                    .await?
                            }
                            (Some(plain), _) => $select.$fetch(plain).await?,
                            (None, ours) => $select.$fetch(ours.expect("it is one or the other")).await?,
                        });
                    }
                    Result::<f64>::Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from($queries * $rows))
                };
                round[way] = if is_in_run { $recorder.run("block", (), |()| block).await? } else { block.await? };
                $recorder.flush().await.expect("the file can be written");
            }
        }
        print($title, &rounds);
    }};
}

macro_rules! measure_both {
    ($name:literal, $recorder:expr, $connecting:expr) => {{
        let mut conn = $connecting.await?;
        conn.execute(SETUP).await?;
        let select = |sql, id: i64| query_as::<_, Article>(sql).bind(id).bind("Draft");
        measure!(concat!($name, ", a query of one row"), $recorder, conn, select(ONE, 7), fetch_one, 50, 1);
        measure!(concat!($name, ", each row of 1,000"), $recorder, conn, select(ALL, 0), fetch_all, 1, 1000);
    }};
}

fn print(title: &str, rounds: &[[f64; WAYS.len()]]) {
    let median = |figure: &dyn Fn(&[f64; WAYS.len()]) -> f64| {
        let mut figures: Vec<_> = rounds.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    };
    println!("{title}");
    for (way, name) in WAYS.iter().enumerate() {
        let (total, added) = (median(&|round| round[way]), median(&|round| round[way] - round[0]));
        println!("  {name:20}{total:8.3} µs{added:+8.3} µs{:+7.1}%", 100.0 * added / median(&|round| round[0]));
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let recorder = Recorder::builder().to_file(folder.path().join("runs.jsonl"))?;
    measure_both!("SQLite", recorder, SqliteConnection::connect("sqlite::memory:"));
    match std::env::var("TOWER_REPLAY_POSTGRES") {
        Ok(url) => measure_both!("PostgreSQL", recorder, PgConnection::connect(&url)),
        Err(_) => println!("PostgreSQL is not measured: run this with .ci/with-postgres"),
    }
    Ok(())
}
