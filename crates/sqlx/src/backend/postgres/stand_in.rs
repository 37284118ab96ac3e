//! Makes sqlx's own rows, results and errors, by having it read them from a [server](super::server) in this process.

use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;

use futures_util::TryStreamExt;
use parking_lot::Mutex;
use real::postgres::{PgConnectOptions, PgSslMode};
use real::{ConnectOptions, Error, Executor, PgConnection, Postgres};
use tokio::runtime::{self, Runtime};

use super::server::{self, NEXT_REPLY, SAME_REPLY};
use super::wire::Reply;
use crate::backend::{Item, aside};

/// What sqlx makes of `reply`.
pub(super) fn read(reply: Reply) -> Result<Vec<Item<Postgres>>, Error> {
    static CLIENT: Mutex<Option<Client>> = Mutex::new(None);

    aside(|| {
        let mut slot = CLIENT.lock();
        let mut client = slot.take().map_or_else(Client::connect, Ok)?;
        let items = client.read(reply);
        // After any other error the connection may be out of step.
        *slot = matches!(items, Ok(_) | Err(Error::Database(_))).then_some(client);
        items
    })
}

struct Client {
    conn: PgConnection,
    runtime: Runtime,
    replies: mpsc::Sender<Reply>,
}

impl Client {
    /// sqlx can only reach a server through a socket. The port is open until our client has logged in, under a name
    /// that no other program can guess.
    fn connect() -> Result<Self, Error> {
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (listener, user) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, tower_replay::uuid().to_string());
        let address = listener.local_addr()?;
        // These start from the `PG*` variables, so all that says where to connect is set.
        let options = PgConnectOptions::new_without_pgpass().host("127.0.0.1").port(address.port());
        let options = options.ssl_mode(PgSslMode::Disable).username(&user).disable_statement_logging();
        let (replies, queue) = mpsc::channel();
        thread::Builder::new().name("sqlx-stand-in".to_owned()).spawn(move || {
            let client: Option<TcpStream> =
                listener.incoming().map_while(Result::ok).find(|client| server::is_from(client, &user));
            drop(listener);
            client.map(|client| server::serve(&client, &queue))
        })?;
        Ok(Self { conn: runtime.block_on(options.connect())?, runtime, replies })
    }

    fn read(&mut self, reply: Reply) -> Result<Vec<Item<Postgres>>, Error> {
        let is_text = matches!(&reply, Reply::Rows(rows) if rows.is_text);
        self.replies.send(reply).map_err(|_| Error::WorkerCrashed)?;
        self.runtime.block_on(async {
            // A statement that sqlx kept would keep its first columns.
            let items = self.conn.fetch_many(real::query(NEXT_REPLY).persistent(false)).try_collect().await;
            // sqlx takes the values of a query with no arguments for text. The first query made it look up their types.
            if is_text { self.conn.fetch_many(SAME_REPLY).try_collect().await } else { items }
        })
    }
}
