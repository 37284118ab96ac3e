//! Brings a database's tables up to this version's revision.
//!
//! A revision only adds columns, tables and indexes, so workers of every revision share one journal, and a deploy can
//! be rolled back. The format would rise only for a change that earlier workers must not ignore.

use super::database::{Access, Database, Opening, Session, Sql, has_code, is_deadlock, journal_error, params, sql};
use crate::journal::error::JournalError;

const FORMAT: u64 = 1;

/// Keeps other workers out until the transaction ends. The number is arbitrary.
const EXCLUDE: Sql = Sql { sqlite: "SELECT 1", postgres: "SELECT pg_advisory_xact_lock(7238236157146624612)" };

/// Counts the columns of `durable_format`: none in a new database, and one in the first revision.
const COLUMNS: Sql = Sql {
    sqlite: "SELECT count(*) FROM pragma_table_info('durable_format')",
    postgres: "SELECT count(*) FROM pg_attribute WHERE attrelid = to_regclass('durable_format') AND attnum > 0",
};

const INSUFFICIENT_PRIVILEGE: &str = "42501";

/// Makes sure that the tables are those of this version.
pub(super) async fn prepare(database: &dyn Database, opening: Opening) -> Result<(), JournalError> {
    let wanted = database.migrations().len() as u64;
    loop {
        let found = if opening == Opening::Migrate { apply(database).await } else { look(database).await };
        return match found {
            Ok((format, _)) if format > FORMAT => Err(JournalError::refusal(format!(
                "it has format {format}, and this version reads up to format {FORMAT}: upgrade tower-replay-durable"
            ))),
            Ok((_, revision)) if revision >= wanted || opening == Opening::Migrate => Ok(()),
            Ok((_, 0)) => Err(JournalError::refusal("the database has no journal's tables")),
            Ok((_, revision)) => Err(JournalError::refusal(format!(
                "it has revision {revision}, and this version needs {wanted}: start a worker of this version to migrate it"
            ))),
            Err(error) if is_deadlock(&error) => continue,
            Err(error) if has_code(&error, INSUFFICIENT_PRIVILEGE) => Err(JournalError::refusal(format!(
                "this role cannot create, migrate or read its tables, so open it once as their owner: {error}"
            ))),
            Err(error) => Err(journal_error(error)),
        };
    }
}

async fn look(database: &dyn Database) -> sqlx::Result<(u64, u64)> {
    let mut session = database.session(Access::Read).await?;
    let found = found(&mut *session).await?;
    session.commit().await.map(|()| found)
}

/// Gives the format and the revision that it found. A journal that is up to date is only read, which needs no right to
/// change tables.
async fn apply(database: &dyn Database) -> sqlx::Result<(u64, u64)> {
    let mut session = database.session(Access::Write).await?;
    session.query(EXCLUDE, &[]).await?;
    let (format, revision) = found(&mut *session).await?;
    let missing = database.migrations().get(revision as usize..).unwrap_or_default();
    if format <= FORMAT && !missing.is_empty() {
        if revision == 0 {
            session.script("CREATE TABLE durable_format (version BIGINT PRIMARY KEY)").await?;
            session.query(sql!("INSERT INTO durable_format (version) VALUES ($1)"), params![FORMAT]).await?;
        }
        for script in missing {
            session.script(script).await?;
        }
        session.query(sql!("UPDATE durable_format SET revision = $1"), params![database.migrations().len()]).await?;
    }
    session.commit().await?;
    Ok((format, revision))
}

/// The journal's format and revision, which are 0 if it has no tables.
async fn found(session: &mut dyn Session) -> sqlx::Result<(u64, u64)> {
    let read = match session.query(COLUMNS, &[]).await?[0].number(0)? {
        0 => return Ok((0, 0)),
        1 => sql!("SELECT max(version), count(*) FROM durable_format"),
        _ => sql!("SELECT max(version), max(revision) FROM durable_format"),
    };
    let rows = session.query(read, &[]).await?;
    Ok((rows[0].number(0)?, rows[0].number(1)?))
}
