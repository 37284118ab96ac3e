//! The test that replays a suite.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Context, Result, ensure};
use tower_replay::run::excerpt;

use super::folder::Folder;
use crate::project;

/// `jobs` are as the person gave them: `NAME=EXPR`, or `EXPR` where there is only one job.
///
/// Recorded text enters the code only as a job's name, in a string literal.
pub(crate) fn test_source(folder: &Folder, service: Option<&str>, jobs: &[String]) -> Result<String> {
    let routes = || folder.recordings.keys().map(|path| &path.route);
    let names: BTreeSet<&str> = routes().filter(|route| route.is_job).map(|route| route.flow.as_str()).collect();
    let mut calls = Vec::new();
    for name in &names {
        let named = jobs.iter().find_map(|job| job.strip_prefix(name)?.strip_prefix('='));
        let only = jobs.first().map(String::as_str).filter(|_| jobs.len() == 1 && names.len() == 1);
        let only = only.filter(|job| !is_named(job));
        let expression = named.or(only).with_context(|| {
            format!(
                "the runs are saved, but the test needs each job's function: add --job '{}=EXPR'",
                excerpt(name, 80)
            )
        })?;
        calls.push((format!("{name:?}"), format!("job({expression})")));
    }
    if routes().any(|route| !route.is_job) {
        let expression = service
            .context("the runs are saved, but the test needs the Rust that builds the service: add --service EXPR")?;
        let has_startup = folder.recordings.values().flatten().any(|recording| recording.startup.is_some());
        calls.push(("_".to_owned(), project::service_call(expression, has_startup)));
    }
    ensure!(!calls.is_empty(), "the suite has no recording, so no test is written");

    let mut replay = format!("replay.{}", calls[0].1);
    if calls.len() > 1 {
        replay = "match &*replay.recording().flow {\n".to_owned();
        calls.iter().for_each(|(flow, call)| _ = writeln!(replay, "        {flow} => replay.{call}.map(drop),"));
        if calls.iter().all(|(flow, _)| flow != "_") {
            replay += "        job => panic!(\"this test has no function for the job {job:?}\"),\n";
        }
        replay += "    }";
    }
    Ok(format!(
        r#"//! Replays the runs that `tower-replay suite` chose from real traffic, with no database and no network.

use tower_replay::{{Replay, ReplayError}};

#[test]
fn the_suite_replays() -> Result<(), ReplayError> {{
    Replay::all("tests/suite", |replay| {replay})?;
    Ok(())
}}
"#
    ))
}

/// Whether it is `NAME=EXPR`. In plain Rust, an `=` comes only after a bracket or the bar of a closure.
fn is_named(job: &str) -> bool {
    job.split_once('=').is_some_and(|(name, _)| !name.contains(['(', '{', '|', '<']))
}
