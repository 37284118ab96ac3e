use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqlitePool};

use super::db::Db;
use super::gateway::Gateway;

#[derive(Clone)]
pub(crate) struct Shop {
    pub(super) db: Db,
    pub(super) gateway: Gateway,
    pub(super) signing_key: [u8; 32],
    pub(crate) token_lifetime: Duration,
}

impl Shop {
    pub(super) fn new(pool: SqlitePool, gateway_url: String, signing_key: [u8; 32]) -> Self {
        Self {
            db: Db(pool),
            gateway: Gateway { url: gateway_url },
            signing_key,
            token_lifetime: Duration::from_secs(900),
        }
    }

    /// For replays: a pool that never connects, no gateway, and a dummy key.
    pub(crate) fn offline() -> Self {
        Self::new(SqlitePool::connect_lazy_with(SqliteConnectOptions::new()), String::new(), [0; 32])
    }
}
