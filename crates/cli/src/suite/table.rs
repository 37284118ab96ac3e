//! The routes of a suite, and what covers each.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;
use tower_replay::run::{excerpt, printable};

use super::folder::Folder;
use super::path::Route;
use super::selection::Selection;
use crate::output::{self, BOLD, DIM, plural};

#[derive(Default, Serialize)]
pub(crate) struct Row {
    flow: String,
    status: String,
    /// How many runs of the traffic it has.
    runs: usize,
    /// How many of its paths the suite covers.
    paths: usize,
    files: Vec<String>,
    /// The files that were added just now, and those that need a new recording.
    pub(crate) new: Vec<String>,
    outdated: Vec<String>,
}

impl Row {
    fn of<'a>(rows: &'a mut BTreeMap<Route, Self>, route: &Route) -> &'a mut Self {
        rows.entry(route.clone()).or_insert_with(|| Self {
            flow: route.flow.clone(),
            status: route.status.clone(),
            ..Self::default()
        })
    }
}

impl Folder {
    pub(crate) fn rows(&self, selection: &Selection) -> Vec<Row> {
        let mut rows = BTreeMap::new();
        for (path, candidates) in &selection.paths {
            Row::of(&mut rows, &path.route).runs += candidates.seen;
        }
        for (path, recordings) in &self.recordings {
            let row = Row::of(&mut rows, &path.route);
            row.paths += 1;
            for recording in recordings {
                let name = recording.file.file_name().unwrap_or_default().to_string_lossy().into_owned();
                row.new.extend(recording.is_new.then(|| name.clone()));
                row.outdated.extend(recording.outdated.as_ref().map(|_| name.clone()));
                row.files.push(name);
            }
        }
        rows.into_values().collect()
    }
}

pub(crate) fn write_table(out: &mut dyn Write, rows: &[Row]) -> io::Result<()> {
    let flows = Vec::from_iter(rows.iter().map(|row| excerpt(&row.flow, output::VALUE_CHARS)));
    let width = flows.iter().map(|flow| flow.chars().count()).max().unwrap_or(0).max("ROUTE".len());
    writeln!(
        out,
        "{BOLD}{:width$}  {:9}  {:>7}  {:>5}  {:>3}  COVERED BY{BOLD:#}",
        "ROUTE", "STATUS", "RUNS", "PATHS", "NEW"
    )?;
    for (flow, Row { status, runs, paths, files, new, outdated, .. }) in flows.iter().zip(rows) {
        let first = files.first().map_or("nothing".into(), |file| printable(file));
        let more = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
        let outdated = if outdated.is_empty() { String::new() } else { format!(", {} outdated", outdated.len()) };
        writeln!(
            out,
            "{flow:width$}  {status:9}  {runs:7}  {paths:5}  {:3}  {DIM}{first}{more}{DIM:#}{outdated}",
            new.len()
        )?;
    }
    let sum = |count: fn(&Row) -> usize| rows.iter().map(count).sum::<usize>();
    let (recordings, runs) = (plural(sum(|row| row.files.len()), "recording"), plural(sum(|row| row.runs), "run"));
    writeln!(out, "\n{recordings}, {} of them new, for {runs}", sum(|row| row.new.len()))
}
