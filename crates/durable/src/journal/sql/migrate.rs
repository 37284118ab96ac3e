//! Brings a database's tables up to this version's format.

use super::database::{Access, Database, Sql, journal_error, params, sql};
use crate::journal::error::JournalError;

/// Keeps other workers out until the transaction ends. The number is arbitrary.
const EXCLUDE: Sql = Sql { sqlite: "SELECT 1", postgres: "SELECT pg_advisory_xact_lock(7238236157146624612)" };

pub(super) async fn migrate(database: &dyn Database) -> Result<(), JournalError> {
    let known = database.migrations().len() as u64;
    match apply(database).await.map_err(journal_error)? {
        found if found <= known => Ok(()),
        found => Err(JournalError::refusal(format!(
            "it has format {found}, and this version reads up to format {known}: upgrade tower-replay-durable"
        ))),
    }
}

/// Gives the format that it found.
async fn apply(database: &dyn Database) -> sqlx::Result<u64> {
    let mut session = database.session(Access::Transaction).await?;
    session.query(EXCLUDE, &[]).await?;
    session.script("CREATE TABLE IF NOT EXISTS durable_format (version BIGINT PRIMARY KEY)").await?;
    let found = session.query(sql!("SELECT max(version) FROM durable_format"), &[]).await?[0].number(0)?;
    for (script, version) in database.migrations().iter().zip(1_u64..).filter(|(_, version)| *version > found) {
        session.script(script).await?;
        session.query(sql!("INSERT INTO durable_format (version) VALUES ($1)"), params![version]).await?;
    }
    session.commit().await?;
    Ok(found)
}
