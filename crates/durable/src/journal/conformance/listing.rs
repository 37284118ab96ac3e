//! The rules for finding runs.

use tower_replay::Value;

use super::bench::{AWKWARD, Bench, Checked, HOUR, a_moment, child, end_as, id, new_run, set, step, write};
use crate::journal::query::Query;
use crate::journal::requests::NewRun;
use crate::journal::rows::Status;
use crate::journal::writes::Write;

async fn finds<const N: usize>(bench: Bench<'_>, cases: [(Query, &[u64]); N]) -> Checked {
    for (case, (query, numbers)) in cases.into_iter().enumerate() {
        let found: Vec<_> = bench.0.list(&query).await?.into_iter().map(|run| run.id).collect();
        assert_eq!(found, numbers.iter().copied().map(id).collect::<Vec<_>>(), "query {case} finds its runs in order");
    }
    Ok(())
}

pub(super) async fn runs_are_found_by_flow_status_and_data(bench: Bench<'_>) -> Checked {
    let long = |end: &str| AWKWARD.repeat(300) + end;
    for (number, size, note) in [(1, "1", "a"), (2, "1", "b"), (3, "2", "a")] {
        let run = bench.running(new_run(number), HOUR).await?;
        bench.write(Write { effects: vec![set("size", size), set(AWKWARD, &long(note))], ..write(&run, 1) }).await?;
    }
    bench.0.create(&NewRun { flow: "other".to_owned(), ..child(4, 2) }).await?;
    let (one, note) = (Value::from_encoded("1"), Value::from_encoded(long("a")));
    let cases = [
        (Query::new(), &[1, 2, 3, 4][..]),
        (Query::new().flow(AWKWARD), &[1, 2, 3]),
        (Query::new().status(Status::Queued), &[4]),
        (Query::new().data("size", &one), &[1, 2]),
        (Query::new().data(AWKWARD, &note), &[1, 3]),
        (Query::new().data(AWKWARD, &note).data("size", &one).status(Status::Running), &[1]),
        (Query::new().data("size", &one).flow("other"), &[]),
        (Query::new().parent(id(2)), &[4]),
        (Query::new().parent(id(2)).data("size", &one), &[]),
        (Query::new().after(&bench.row(1).await?).limit(2), &[2, 3]),
    ];
    finds(bench, cases).await
}

pub(super) async fn runs_are_found_by_key_and_time_in_either_order(bench: Bench<'_>) -> Checked {
    for number in 1..=4 {
        bench.0.create(&new_run(number)).await?;
        a_moment().await;
    }
    let (first, second, fourth) = (bench.row(1).await?, bench.row(2).await?, bench.row(4).await?);
    let (key, newest) = (second.key.clone().unwrap_or_default(), Query::new().newest_first());
    let cases = [
        (Query::new().key(AWKWARD, &key), &[2][..]),
        (Query::new().key("other", &key), &[]),
        (Query::new().key(AWKWARD, &key).status(Status::Failed), &[]),
        (Query::new().since(second.began).until(fourth.began), &[2, 3]),
        (Query::new().since(second.began).after(&second), &[3, 4]),
        (Query::new().since(fourth.began).after(&first), &[4]),
        (newest.clone().limit(3), &[4, 3, 2]),
        (newest.clone().after(&fourth).since(second.began), &[3, 2]),
        (newest.clone().after(&fourth).until(second.began), &[1]),
        (newest.after(&second).until(fourth.began).flow(AWKWARD), &[1]),
    ];
    finds(bench, cases).await
}

pub(super) async fn a_run_has_its_times(bench: Bench<'_>) -> Checked {
    let run = bench.running(new_run(1), HOUR).await?;
    a_moment().await;
    bench.write(write(&run, 1)).await?;
    assert_eq!((bench.row(1).await?.moved, run.ended), (run.began, None), "renewing a lease is no move");
    bench.write(Write { steps: vec![step(0, Some(""), None, "")], ..write(&run, 2) }).await?;
    let moved = bench.row(1).await?.moved;
    assert!(moved > run.began, "a step is a move");
    a_moment().await;
    bench.write(Write { number: 3, ..end_as(&run, Status::Completed) }).await?;
    let ended = bench.row(1).await?;
    assert!(ended.began == run.began && ended.moved > moved && ended.ended == Some(ended.moved), "an ending is a move");
    Ok(())
}
