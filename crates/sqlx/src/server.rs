//! Which server a handle talks to, for the spans of its steps. The recording that a replay reads has none of it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use opentelemetry::KeyValue;
use parking_lot::RwLock;
use real::Database;
use tower_replay::Command;
use tower_replay::run::{Convention, Name};

use crate::step;

/// Each is kept for as long as the process runs, so a service with a database for each tenant needs a limit.
const MOST_SERVERS: usize = 4096;

/// What says where `DB` is, and how to log in.
pub(crate) type Options<DB> = <<DB as Database>::Connection as real::Connection>::Options;

#[derive(Clone, Copy)]
pub(crate) struct Server(Option<&'static Convention>);

impl Server {
    pub(crate) const UNKNOWN: Self = Self(None);

    pub(crate) fn of<DB: Database>(options: &Options<DB>) -> Self {
        static KNOWN: RwLock<BTreeMap<u64, &'static Convention>> = RwLock::new(BTreeMap::new());

        let Some(address @ (host, port, database)) = address(options) else { return Self::UNKNOWN };
        let key = FixedState::default().hash_one(address);
        if let Some(known) = KNOWN.read().get(&key) {
            return Self(Some(known));
        }
        let describe = || {
            let attributes = Box::new([
                KeyValue::new("server.address", host.to_owned()),
                KeyValue::new("server.port", i64::from(port)),
                KeyValue::new("db.namespace", database.to_owned()),
            ]);
            &*Box::leak(Box::new(step::convention::<DB>().with(Box::leak(attributes))))
        };
        let mut known = KNOWN.write();
        Self((known.len() < MOST_SERVERS).then(|| *known.entry(key).or_insert_with(describe)))
    }

    /// A [command](step::command) whose span names this server.
    pub(crate) fn command<DB: Database>(self, name: impl Into<Name>) -> Command {
        self.0.into_iter().fold(step::command::<DB>(name), Command::convention)
    }
}

/// The host, the port and the database. SQLite has none.
#[cfg_attr(not(feature = "postgres"), expect(unused_variables))]
fn address(options: &dyn std::any::Any) -> Option<(&str, u16, &str)> {
    #[cfg(feature = "postgres")]
    if let Some(options) = options.downcast_ref::<real::postgres::PgConnectOptions>() {
        let host = options.get_socket().and_then(|path| path.to_str()).unwrap_or(options.get_host());
        // Where no database is named, PostgreSQL takes the one that is named like the user.
        return Some((host, options.get_port(), options.get_database().unwrap_or(options.get_username())));
    }
    None
}
