//! Finding and signalling runs by their keys.

use futures_util::future::try_join_all;
use tower_replay::{Fault, Replay};
use tower_replay_durable::{Ending, ErrorKind, Flow, receive};

use crate::support::{Backend, brisk, ending, from_spans};

on_each_journal!(a_cart_is_started_by_its_first_item_and_gets_each_once);

const CART: Flow<u32, Vec<String>> = Flow::new("cart");

async fn cart(_: u32) -> Result<Vec<String>, Fault> {
    let mut items = Vec::new();
    while let Some(item) = receive("add").await? {
        items.push(item);
    }
    Ok(items)
}

async fn a_cart_is_started_by_its_first_item_and_gets_each_once(backend: Backend) {
    let durable = backend.durable().await;
    let _worker = brisk(&durable).flow(CART, cart).start();
    assert!(durable.find(CART, "cart 7").await.unwrap().is_none());
    let add = |request, item: &str| {
        durable.prepare(CART, "cart 7", &7).start_with_signal_once("add", request, &item.to_owned())
    };
    let started = try_join_all((0..4).map(|_| add("request 1", "book"))).await.unwrap();
    let run = durable.find(CART, "cart 7").await.unwrap().unwrap();
    assert!(started.iter().all(|started| started.id() == run.id()));

    assert_eq!(add("request 1", "lamp").await.unwrap_err().kind(), ErrorKind::KeyReused);
    let other_input = durable.prepare(CART, "cart 7", &8).start_with_signal("add", "lamp");
    assert_eq!(other_input.await.unwrap_err().kind(), ErrorKind::KeyReused);
    run.signal_once("add", "request 2", "book").await.unwrap();
    add("request 2", "book").await.unwrap();
    durable.prepare(CART, "cart 7", &7).start_with_signal("add", &None::<()>).await.unwrap();
    assert_eq!(ending(&run).await, Ending::Completed(vec!["book".to_owned(); 2]));

    // A request that is retried after the end learns that it was delivered, and a new one that it was not.
    add("request 2", "book").await.unwrap();
    assert_eq!(add("request 3", "book").await.unwrap_err().kind(), ErrorKind::Ended);
    assert_eq!(run.signal_once("add", "", "book").await.unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(durable.find(CART, "a\0").await.unwrap_err().kind(), ErrorKind::Invalid);
    Replay::of(&from_spans(&run).await).job(|id| CART.saga(cart(id))).unwrap();
}
