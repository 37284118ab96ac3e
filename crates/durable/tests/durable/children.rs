//! Children, side flows and data.

use tower_replay::{Fault, Value, parallel};
use tower_replay_durable::{Durable, Ending, ErrorKind, Flow, Query, Status, child, data, receive};

use crate::support::{Backend, brisk, ending, reaches};

on_each_journal!(side_flows_share_data_and_increments_are_atomic);

const COUNT: Flow<(), Option<i64>> = Flow::new("count");
const ADD: Flow<(), i64> = Flow::new("add");

async fn side_flows_share_data_and_increments_are_atomic(backend: Backend) {
    let durable = backend.durable().await;
    let worker = || {
        let count = |()| async { receive::<()>("done").await.and(data::get("total").await) };
        brisk(&durable).concurrency(3).flow(COUNT, count).flow(ADD, |()| data::increment("total", 1)).start()
    };
    let _workers = (worker(), worker());
    let (run, other) = (durable.start(COUNT, "1", &()).await.unwrap(), durable.start(COUNT, "2", &()).await.unwrap());
    let add = async |number: u32| ending(&run.attach(ADD, &number.to_string(), &()).await.unwrap()).await.into_result();
    let mut sums = futures_util::future::try_join_all((0..10).map(add)).await.unwrap();
    sums.sort_unstable();
    assert_eq!(sums, Vec::from_iter(1..=10));
    assert_eq!(other.attach(ADD, "0", &()).await.unwrap_err().kind(), ErrorKind::KeyReused);

    run.signal("done", &()).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(Some(10)));
    assert_eq!(run.attach(ADD, "late", &()).await.unwrap_err().kind(), ErrorKind::Ended);
    let found = durable.list(&Query::new().flow(COUNT.name()).data("total", &Value::of(&10).unwrap())).await.unwrap();
    assert_eq!(found.iter().map(|row| (row.id, row.status)).collect::<Vec<_>>(), [(run.id(), Status::Completed)]);
}

#[tokio::test]
async fn a_parent_makes_room_for_its_children() {
    const TREE: Flow<u32, u32> = Flow::new("tree");
    let tree = |depth: u32| async move {
        let branches = if depth == 0 { 0..0 } else { 0..2 };
        let sizes = parallel(branches).run(|_| async move { child(TREE, &(depth - 1)).await?.result().await }).await?;
        Ok::<_, Fault>(1 + sizes.iter().sum::<u32>())
    };
    let durable = Durable::in_memory();
    let _worker = durable.worker().concurrency(1).linger(crate::support::DAY).flow(TREE, tree).start();
    assert_eq!(ending(&durable.start(TREE, "1", &3).await.unwrap()).await, Ending::Completed(15));
}

#[tokio::test]
async fn a_child_that_does_not_complete_is_its_parents_error() {
    const PARENT: Flow<bool, ()> = Flow::new("parent");
    const CHILD: Flow<bool, ()> = Flow::new("child");
    let durable = Durable::in_memory();
    let _worker = brisk(&durable)
        .flow(PARENT, |refuses| async move { child(CHILD, &refuses).await?.result().await })
        .flow(
            CHILD,
            |refuses| async move { if refuses { Err(Fault::new("no stock")) } else { receive("never").await } },
        )
        .start();
    let waiting = durable.start(PARENT, "1", &false).await.unwrap();
    reaches(&waiting, Status::Waiting).await;
    let id = durable.list(&Query::new().flow("child")).await.unwrap()[0].id;
    durable.handle::<()>(id).terminate().await.unwrap();
    assert_eq!(ending(&waiting).await.into_result().unwrap_err().code(), Some("terminated"));
    let refused = durable.start(PARENT, "2", &true).await.unwrap();
    assert_eq!(ending(&refused).await, Ending::Compensated(Fault::new("no stock")));
}

#[tokio::test]
async fn an_increment_of_what_is_no_integer_changes_nothing() {
    let durable = Durable::in_memory();
    let flow = |()| async { data::set("total", "many").await.and(data::increment("total", 1).await) };
    let _worker = brisk(&durable).flow(ADD, flow).start();
    let run = durable.start(ADD, "1", &()).await.unwrap();
    assert!(ending(&run).await.into_result().unwrap_err().message().contains("no integer"));
    assert_eq!(run.data().await.unwrap()["total"].as_str(), r#""many""#);
}
