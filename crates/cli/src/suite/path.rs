//! What tells one path through the code from another.

use std::fmt::Write;

use tower_replay::run::{Answer, Input, Output};
use tower_replay::{Run, Value};

use crate::{files, tree};

/// A row of the table: a route or a job, and how it answered.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Route {
    pub(crate) flow: String,
    /// The status of the response, or the outcome if there is none.
    pub(crate) status: String,
    pub(crate) is_job: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Path {
    pub(crate) route: Route,
    /// A hash of the route and the steps. File names hold it, so it must be the same in every release.
    hash: u64,
}

impl Path {
    pub(super) fn of(run: &Run) -> Self {
        let status = match &run.output {
            Output::Response(response) => match response.grpc_status() {
                Some(code) => format!("grpc-{code}"),
                None => response.status.as_u16().to_string(),
            },
            _ => run.outcome.to_string(),
        };
        let mut text = format!("{:?} {:?} {status} {}", run.service.as_deref().unwrap_or(""), run.flow, run.outcome);
        // Steps are taken branch by branch and not by time, so it does not matter how concurrent ones interleaved.
        for tree::Node { step, depth, .. } in tree::walk(run) {
            // A query's name is only its verb and its table, which many statements share. So its SQL counts too.
            let is_query = |args: &&Value| args.as_str().starts_with(r#"{"sql":"#);
            let sql = step.args.as_ref().filter(is_query).and_then(|args| args.get("sql"));
            let ending = match step.answer {
                Answer::Output(_) | Answer::Done => "ok",
                Answer::Dropped => "dropped",
                _ => "failed",
            };
            _ = write!(text, "\n{depth} {:?} {} {ending}", step.name, sql.as_ref().map_or("", Value::as_str));
        }
        let route = Route { flow: run.flow.to_string(), status, is_job: matches!(run.input, Input::Value(_)) };
        Self { route, hash: Value::from_encoded(text).fingerprint() }
    }

    /// The name of the path's file with this number, from 1: `post_bookings-201-5be0c1a9.json`.
    pub(super) fn file_name(&self, number: usize) -> String {
        let suffix = if number == 1 { String::new() } else { format!("-{number}") };
        format!("{}{suffix}.json", self.stem())
    }

    /// Whether the file has one of those names.
    pub(super) fn is_name_of(&self, file: &std::path::Path) -> bool {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(self.stem().as_bytes()))
    }

    fn stem(&self) -> String {
        format!("{}-{}-{:08x}", files::slug(&self.route.flow), self.route.status, self.hash >> 32)
    }
}
