//! The statement that finds runs, which is joined from a fixed part for each filter.
//!
//! A table's statistics may be missing or old, so the index is chosen here. `|| ''` and `+ 0` hide a column from the
//! planner of either database.
//!
//! | The first of these that the query has | Is found through |
//! | --- | --- |
//! | A key, a parent, or an entry of data that few runs have | Its own index, and then sorted |
//! | Anything else | The index of its flow and status, which is in order already |

use std::time::SystemTime;

use super::database::{Param, Session, params, part, sql};
use super::runs::run_rows;
use crate::journal::query::Query;
use crate::journal::rows::RunRow;

/// With fewer matches than this, sorting them all is quicker than going through the runs until a page is full.
const FEW: u64 = 5000;

#[derive(Default)]
struct Filters<'a> {
    conditions: Vec<String>,
    params: Vec<Param<'a>>,
}

impl<'a> Filters<'a> {
    /// Gives the name of a new parameter.
    fn bind(&mut self, param: impl Into<Param<'a>>) -> String {
        self.params.push(param.into());
        format!("${}", self.params.len())
    }

    fn add(&mut self, condition: &str, param: Option<impl Into<Param<'a>>>) {
        if let Some(param) = param.map(|param| self.bind(param)) {
            self.conditions.push(format!("{condition} {param}"));
        }
    }
}

pub(super) async fn search(session: &mut dyn Session, query: &Query) -> sqlx::Result<Vec<RunRow>> {
    let Query { flow, key, status, parent, data, since, until, after, newest_first, limit } = query;
    let is_narrow = key.is_some() || parent.is_some();
    let rare = if is_narrow { None } else { rare_entry(session, query).await? };
    let (text, number) = if is_narrow || rare.is_some() { (" || ''", " + 0") } else { ("", "") };
    let (later, direction) = if *newest_first { ("<", "DESC") } else { (">", "ASC") };

    let mut filters = Filters::default();
    filters.add(&format!("flow{} =", if key.is_some() { "" } else { text }), flow.as_ref());
    filters.add("key =", key.as_ref());
    filters.add(&format!("status{text} ="), status.map(|status| status.as_str()));
    filters.add(if key.is_some() { "parent + 0 =" } else { "parent =" }, *parent);
    // An index is entered at one bound only, so the one that the page before has passed is left out.
    let is_ahead = |bound: &SystemTime, is_start: bool| {
        !is_start || after.is_none_or(|(last, _)| (last < *bound) != *newest_first)
    };
    filters.add(&format!("began{number} >="), since.filter(|since| is_ahead(since, !newest_first)));
    filters.add(&format!("began{number} <"), until.filter(|until| is_ahead(until, *newest_first)));
    if let Some((began, seq)) = *after {
        let (began, seq) = (filters.bind(began), filters.bind(seq));
        filters.conditions.push(format!("(began{number}, seq) {later} ({began}, {seq})"));
    }
    for (name, value) in data {
        let (is_rare, name, value) = (rare == Some(name), filters.bind(name), filters.bind(value));
        filters.conditions.push(match is_rare {
            true => format!(
                "owner IN (SELECT owner FROM durable_data
                           WHERE name = {name} AND substr(value, 1, 200) = substr({value}, 1, 200) AND value = {value})"
            ),
            false => {
                format!("(SELECT value FROM durable_data d WHERE d.owner = r.owner AND d.name = {name}) = {value}")
            }
        });
    }
    let (limit, conditions) = (filters.bind(*limit), filters.conditions.iter().flat_map(|it| [" AND ", it]));
    let statement = format!(
        "SELECT {} FROM durable_runs r WHERE true{} ORDER BY began{number} {direction}, seq {direction} LIMIT {limit}",
        part!(any RUN),
        String::from_iter(conditions),
    );
    run_rows(session.query_joined(statement, &filters.params).await?)
}

/// The name of the first entry in the query that few runs have.
async fn rare_entry<'q>(session: &mut dyn Session, query: &'q Query) -> sqlx::Result<Option<&'q String>> {
    let count = sql!(
        "SELECT count(*) FROM (
             SELECT 1 FROM durable_data WHERE name = $1 AND substr(value, 1, 200) = substr($2, 1, 200) LIMIT $3
         ) matches"
    );
    for (name, value) in &query.data {
        if session.query(count, params![name, value, FEW]).await?[0].number(0)? < FEW {
            return Ok(Some(name));
        }
    }
    Ok(None)
}
