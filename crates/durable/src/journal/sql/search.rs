//! The statements that find runs, which are joined from a fixed part for each filter.
//!
//! A table's statistics may be missing or old, so the index is [chosen](Way) here. `|| ''` and `+ 0` hide a column from
//! the planner of either database.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use super::database::{Param, Rows, Session, params, part, sql};
use super::runs::run_rows;
use crate::journal::query::Query;
use crate::journal::rows::RunRow;

/// So many rows are quick to sort, or to go through.
const FEW: u64 = 1000;

/// How a statement gets to its runs. An entry of data is given by its name.
#[derive(Clone, Copy, PartialEq)]
enum Way<'q> {
    /// By the index of keys or of parents, and then sorted.
    Narrow,
    /// By the index of an entry that few runs have, and then sorted.
    RareEntry(&'q String),
    /// By the index of their flow and status, which is in order already.
    Runs,
    /// By the index of an entry, which is in the order of its owners. So this finds no side flow.
    Owners(&'q String),
    /// By the index of side flows.
    SideFlows,
}

pub(super) async fn search(session: &mut dyn Session, query: &Query) -> sqlx::Result<Vec<RunRow>> {
    if query.key.is_some() || query.parent.is_some() {
        return page(session, query, Way::Narrow).await;
    } else if let Some(rare) = rare_entry(session, query).await? {
        return page(session, query, Way::RareEntry(rare)).await;
    }
    let Some(entry) = query.data.keys().next() else { return page(session, query, Way::Runs).await };

    // Many runs have the entry, so the first few with this flow and status often fill the page.
    let any_data = Query { data: BTreeMap::new(), limit: 1, ..query.clone() };
    let Some(last) = select(session, "began, seq", &any_data, Way::Runs, FEW).await?.pop() else {
        return page(session, query, Way::Runs).await;
    };
    let (began, seq) = (last.time(0)?.unwrap_or(SystemTime::UNIX_EPOCH), last.number(1)?);
    let first_few = match query.newest_first {
        true => query.clone().since(began),
        false => query.clone().until(began + Duration::from_millis(1)),
    };
    let mut rows = page(session, &first_few, Way::Runs).await?;
    if rows.len() < query.limit {
        // But they may all be far away, such as the newest when the oldest come first.
        let rest = Query { after: Some((began, seq)), ..query.clone() };
        rows.extend(page(session, &rest, Way::Owners(entry)).await?);
        rows.extend(page(session, &rest, Way::SideFlows).await?);
        rows.sort_unstable_by_key(|row| (row.began, row.seq));
        rows.dedup_by_key(|row| row.id);
        if query.newest_first {
            rows.reverse();
        }
        rows.truncate(query.limit);
    }
    Ok(rows)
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

async fn page(session: &mut dyn Session, query: &Query, way: Way<'_>) -> sqlx::Result<Vec<RunRow>> {
    run_rows(select(session, part!(any RUN), query, way, 0).await?)
}

/// Gives the `columns` of the query's runs after the first `skip`.
async fn select(
    session: &mut dyn Session,
    columns: &'static str,
    query: &Query,
    way: Way<'_>,
    skip: u64,
) -> sqlx::Result<Rows> {
    let mut bound = Bound::default();
    let began = if matches!(way, Way::Narrow | Way::RareEntry(_)) { "began + 0" } else { "began" };
    let (times, others) = (bound.times(query, began), bound.others(query, way));
    let direction = if query.newest_first { "DESC" } else { "ASC" };
    let (limit, skip) = (bound.add(query.limit), bound.add(skip));
    let order = format!("ORDER BY {began} {direction}, seq {direction} LIMIT {limit} OFFSET {skip}");
    let mut with_entry = |name| {
        let (name, value) = query.data.get_key_value(name).expect("a way's entry is one of the query's");
        let (name, value) = (bound.add(name), bound.add(value));
        format!(
            "SELECT owner FROM durable_data e WHERE name = {name} AND substr(value, 1, 200) = substr({value}, 1, 200)"
        )
    };
    let rest = match way {
        Way::Narrow | Way::Runs => format!("true {times} {others} {order}"),
        Way::SideFlows => format!("owner <> id {times} {others} {order}"),
        Way::RareEntry(name) => format!("owner IN ({}) {times} {others} {order}", with_entry(name)),
        Way::Owners(name) => format!(
            "id IN ({} {times} AND (SELECT 1 FROM durable_runs r WHERE r.id = e.owner {others}) = 1 {order})",
            with_entry(name)
        ),
    };
    session.query_joined(format!("SELECT {columns} FROM durable_runs r WHERE {rest}"), &bound.0).await
}

/// The parameters of a statement. Each condition that it gives begins with `AND`.
#[derive(Default)]
struct Bound<'q>(Vec<Param<'q>>);

impl<'q> Bound<'q> {
    /// Gives the name of a new parameter.
    fn add(&mut self, param: impl Into<Param<'q>>) -> String {
        self.0.push(param.into());
        format!("${}", self.0.len())
    }

    fn condition(&mut self, left: &str, param: Option<impl Into<Param<'q>>>) -> String {
        param.map(|param| format!(" AND {left} {}", self.add(param))).unwrap_or_default()
    }

    /// The conditions on when runs began.
    fn times(&mut self, query: &Query, began: &str) -> String {
        let Query { since, until, after, newest_first, .. } = *query;
        // An index is entered at one bound only, so the one that the page before has passed is left out.
        let is_ahead = |bound: &SystemTime, is_start: bool| {
            !is_start || after.is_none_or(|(last, _)| (last < *bound) != newest_first)
        };
        let mut times = self.condition(&format!("{began} >="), since.filter(|since| is_ahead(since, !newest_first)));
        times += &self.condition(&format!("{began} <"), until.filter(|until| is_ahead(until, newest_first)));
        if let Some((last, seq)) = after {
            let later = if newest_first { "<" } else { ">" };
            times += &format!(" AND ({began}, seq) {later} ({}, {})", self.add(last), self.add(seq));
        }
        times
    }

    /// All the other conditions on a run `r`.
    fn others(&mut self, query: &'q Query, way: Way<'_>) -> String {
        let Query { flow, key, status, parent, data, .. } = query;
        let hide = if way == Way::Runs { "" } else { " || ''" };
        let mut others = [
            self.condition(&format!("flow{} =", if key.is_some() { "" } else { hide }), flow.as_ref()),
            self.condition("key =", key.as_ref()),
            self.condition(&format!("status{hide} ="), status.map(|status| status.as_str())),
            self.condition(if key.is_some() { "parent + 0 =" } else { "parent =" }, *parent),
        ]
        .concat();
        for (name, value) in data {
            let entry =
                format!("(SELECT value FROM durable_data d WHERE d.owner = r.owner AND d.name = {})", self.add(name));
            others += &self.condition(&format!("{entry} ="), Some(value));
        }
        others
    }
}
