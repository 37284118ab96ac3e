//! The one statement by which another client of PostgreSQL creates a run with no parent.
//!
//! It locks no row that is there, so a transaction that stays open holds up no worker.

use serde_json::json;
use tower_replay::run::RunId;

use super::database::{millis, part};
use crate::journal::error::JournalError;
use crate::journal::requests::NewRun;

pub(crate) struct Insertion {
    pub(crate) statement: String,
    pub(crate) parameter: String,
}

impl Insertion {
    /// `schema` is quoted already. It names the database too, so the server refuses the statement in any other.
    pub(crate) fn new(schema: &str, new: &NewRun) -> Self {
        let statement = format!(
            "WITH new AS (
                 SELECT * FROM json_to_record($1::text::json) AS new (id bigint, flow text, queue text, key text,
                     input text, origin text, limit_key text, limit_runs bigint, deadline bigint)
             ), made AS (
                 INSERT INTO {schema}.durable_runs
                     (id, owner, flow, queue, key, input, origin, limit_key, limit_runs, deadline, due)
                 SELECT id, id, flow, queue, key, input, origin, limit_key, limit_runs, {now} + deadline, {now} FROM new
                 ON CONFLICT (flow, key) DO NOTHING RETURNING id, parent, input
             ) SELECT json_build_array(id, parent, input)::text FROM (
                 SELECT * FROM made UNION ALL
                 SELECT r.id, r.parent, r.input FROM {schema}.durable_runs r JOIN new USING (flow, key)
             ) found LIMIT 1",
            now = part!(postgres NOW)
        );
        let NewRun { id, flow, queue, key, input, origin, limit, deadline, .. } = new;
        let parameter = json!({
            "id": id.0.cast_signed(), "flow": flow, "queue": queue, "key": key, "input": input, "origin": origin,
            "limit_key": limit.as_ref().map(|limit| &limit.key), "limit_runs": limit.as_ref().map(|limit| limit.at_most),
            "deadline": deadline.map(millis),
        });
        Self { statement, parameter: parameter.to_string() }
    }

    /// The id, the parent and the input of the run that has the key, from the statement's row.
    pub(crate) fn read(row: &str) -> Result<(RunId, Option<RunId>, String), JournalError> {
        let (id, parent, input): (i64, Option<i64>, String) =
            serde_json::from_str(row).map_err(JournalError::refusal)?;
        let run = |id: i64| RunId(id.cast_unsigned());
        Ok((run(id), parent.map(run), input))
    }
}
