//! `#[command]` on an `impl` block, and arguments that are recorded in part.

use std::io;
use std::sync::Arc;

use tower_replay::{Fault, Recorder, Replay, Run, command};

/// Neither this nor `Client` has serde impls.
struct User {
    id: u64,
    pin: &'static str,
}

struct Client;

const ADA: User = User { id: 7, pin: "k3j5h2g8" };

struct Orders {
    region: &'static str,
}

#[command(skip(client), args(user.id))]
impl Orders {
    async fn connect(region: &'static str) -> io::Result<Arc<Self>> {
        Ok(Arc::new(Self { region }))
    }

    fn double(&self, count: u64) -> u64 {
        2 * count
    }

    async fn count(&self, client: &Client, user: &User) -> u64 {
        let Client = client;
        user.id
    }

    fn oldest(&self, limit: u8) -> impl Future<Output = Result<u8, Fault>> {
        std::future::ready(Ok(limit))
    }

    async fn ping(client: &Client) {
        let Client = client;
    }

    #[command(args(self.region, user.pin, lines = cart.len()), secret(user), name = "place_order")]
    async fn place(&self, user: User, cart: Vec<Client>, note: &str) -> usize {
        user.pin.len() + cart.len() + note.len()
    }

    #[command]
    fn quota(&self, user: &User) -> u64 {
        user.id
    }

    #[command(off)]
    async fn both(&self, client: &Client, user: &User) -> u64 {
        self.count(client, user).await + self.quota(user)
    }
}

async fn recorded(flow: impl Future<Output = ()> + Send) -> Run {
    let recorder = Recorder::builder().in_memory();
    recorder
        .run("job", (), async |()| {
            flow.await;
            Ok::<_, Fault>(())
        })
        .await
        .unwrap();
    recorder.runs().await.unwrap().remove(0)
}

fn calls(run: &Run) -> Vec<String> {
    let args = |step: &tower_replay::run::Step| step.args.as_ref().map(ToString::to_string).unwrap_or_default();
    run.steps.iter().map(|step| format!("{}{}", step.name, args(step))).collect()
}

#[tokio::test]
async fn a_block_marks_its_async_functions_but_not_its_constructor() {
    let run = recorded(async {
        let orders = Orders::connect("eu").await.unwrap();
        assert_eq!(orders.double(orders.both(&Client, &ADA).await), 28);
        assert_eq!(orders.oldest(3).await.unwrap(), 3);
        Orders::ping(&Client).await;
    })
    .await;
    assert_eq!(calls(&run), [r#"count{"user.id":7}"#, r#"quota{"user.id":7}"#, r#"oldest{"limit":3}"#, "ping"]);
    let line = |index: usize| include_str!("blocks.rs").lines().nth(run.steps[index].site.line as usize - 1).unwrap();
    assert!(line(0).contains("async fn count(") && line(2).contains("fn oldest("), "{} {}", line(0), line(2));
}

#[tokio::test]
async fn a_methods_own_parts_replace_those_of_its_block_and_can_be_secret() {
    let run = recorded(async { assert_eq!(Orders { region: "eu" }.place(ADA, vec![Client], "soon").await, 13) }).await;
    let call = calls(&run).remove(0);
    assert!(call.starts_with(r#"place_order{"note":"soon","self.region":"eu","user.pin":""#), "{call}");
    assert!(call.ends_with(r#"","lines":1}"#) && !run.to_json().contains(ADA.pin), "{call}");
}

#[tokio::test]
async fn a_replay_compares_the_part_and_nothing_else() {
    let count = |user: User| async move { _ = Orders { region: "eu" }.count(&Client, &user).await };
    let run = recorded(count(ADA)).await;
    let replay = |id, pin| {
        Replay::of(&run).job(move |()| async move {
            count(User { id, pin }).await;
            Ok::<_, Fault>(())
        })
    };
    replay(7, "other").unwrap();
    let report = replay(8, ADA.pin).unwrap_err().to_string();
    assert!(report.contains("user.id"), "{report}");
}

#[async_trait::async_trait]
trait Store {
    async fn delete(&self, user: &User, range: (u8, u8)) -> Result<u8, Fault>;
}

struct Above(u8);
struct Below(u8);

#[command(name = "above", args(user.id, self.0))]
#[async_trait::async_trait]
impl Store for Above {
    async fn delete(&self, user: &User, (from, to): (u8, u8)) -> Result<u8, Fault> {
        Ok(self.0 + from + to + user.id as u8)
    }
}

#[async_trait::async_trait]
#[command(name = "below", args(user.id, self.0))]
impl Store for Below {
    async fn delete(&self, user: &User, (from, to): (u8, u8)) -> Result<u8, Fault> {
        Ok(self.0 + from + to + user.id as u8)
    }
}

#[tokio::test]
async fn a_block_can_be_marked_on_either_side_of_async_trait() {
    let run = recorded(async {
        for store in [&Above(1) as &(dyn Store + Sync), &Below(1)] {
            assert_eq!(store.delete(&ADA, (2, 3)).await.unwrap(), 13);
        }
    })
    .await;
    let args = r#"delete{"from":2,"to":3,"user.id":7,"self.0":1}"#;
    assert_eq!(calls(&run), [format!("above.{args}"), format!("below.{args}")]);
}
