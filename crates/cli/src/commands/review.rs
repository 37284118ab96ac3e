use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use tower_replay::review::{Change, Pending, Remedy, is_ci, pins_of};
use tower_replay::run::{excerpt, printable};

use crate::output::{self, BOLD, DIM, GREEN, RED, plural};
use crate::project;

/// How many of a group's values are shown unless all are asked for.
const EXAMPLES: usize = 3;

#[derive(Debug, clap::Args)]
#[command(after_help = "Run `cargo test` first: `Replay::all` leaves what there is to review.")]
pub(crate) struct Args {
    /// Where to look, with the folders below it [default: the nearest with a Cargo.toml]
    folder: Option<PathBuf>,
}

/// The changes that have one title, each with its recording.
struct Group {
    title: String,
    changes: Vec<(PathBuf, Change)>,
    recordings: usize,
}

enum Reply {
    Yes,
    No,
    Quit,
}

impl Args {
    pub(super) fn run(self) -> Result<ExitCode> {
        ensure!(!is_ci(), "nothing is written while `CI` is set. Review on your own machine");
        let folder = self.folder.map_or_else(project::nearest, Ok)?;
        let mut pending = Pending::find(if folder.as_os_str().is_empty() { Path::new(".") } else { &folder })?;
        if pending.is_empty() {
            output::note("there is nothing to review. Run `cargo test` first");
            return Ok(ExitCode::SUCCESS);
        }
        let (groups, mut accepted) = (groups(&pending), 0);
        for (number, group) in groups.iter().enumerate() {
            output::print(|out| {
                let mut recordings = plural(group.recordings, "recording");
                if group.changes.len() > group.recordings {
                    recordings += &format!(", at {} places", group.changes.len());
                }
                writeln!(
                    out,
                    "{BOLD}{} of {}: {}{BOLD:#}, in {recordings}",
                    number + 1,
                    groups.len(),
                    printable(&group.title)
                )?;
                write_changes(out, group, false)
            })?;
            match ask(group)? {
                Reply::Yes => accepted += 1,
                Reply::No => continue,
                Reply::Quit => break,
            }
            for one in &mut pending {
                let written = one.accept(|change| change.title == group.title);
                written.with_context(|| format!("cannot write {}", pins_of(&one.recording).display()))?;
            }
        }
        output::print(|out| {
            write_outdated(out, &pending)?;
            writeln!(out, "{accepted} accepted, {} left", groups.len() - accepted)
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The largest comes first.
fn groups(pending: &[Pending]) -> Vec<Group> {
    let mut by_title = BTreeMap::<&str, Vec<(&Pending, &Change)>>::new();
    for one in pending {
        let Remedy::Accept(proposal) = &one.remedy else { continue };
        proposal.changes.iter().for_each(|change| by_title.entry(&change.title).or_default().push((one, change)));
    }
    let mut groups = Vec::from_iter(by_title.into_iter().map(|(title, changes)| Group {
        title: title.to_owned(),
        recordings: changes.iter().map(|(one, _)| one.run).collect::<HashSet<_>>().len(),
        changes: changes.into_iter().map(|(one, change)| (one.recording.clone(), change.clone())).collect(),
    }));
    groups.sort_by_key(|group| Reverse(group.recordings));
    groups
}

/// The end of the input is taken as "quit", so nothing is accepted unasked.
fn ask(group: &Group) -> Result<Reply> {
    loop {
        output::print(|out| write!(out, "Accept? [y]es, [n]o, [s]how all, [q]uit: "))?;
        let line = io::stdin().lines().next().transpose()?.unwrap_or_else(|| "q".to_owned());
        output::print(|out| writeln!(out))?;
        match line.trim_start_matches('\u{feff}').trim().to_lowercase().as_str() {
            "y" | "yes" => return Ok(Reply::Yes),
            "n" | "no" => return Ok(Reply::No),
            "q" | "quit" => return Ok(Reply::Quit),
            "s" | "show" | "show all" => output::print(|out| write_changes(out, group, true))?,
            _ => {}
        }
    }
}

/// Shows each pair of values once, however many recordings have it.
fn write_changes(out: &mut dyn Write, group: &Group, is_whole: bool) -> io::Result<()> {
    let mut seen = HashSet::new();
    let distinct =
        Vec::from_iter(group.changes.iter().filter(|(_, change)| seen.insert((&change.before, &change.after))));
    let shown = if is_whole { distinct.len() } else { EXAMPLES.min(distinct.len()) };
    for (recording, Change { place, before, after, .. }) in &distinct[..shown] {
        writeln!(out, "  {}  {DIM}{}{DIM:#}", printable(place), printable(&recording.to_string_lossy()))?;
        let [before, after] = [before, after].map(|side| side.as_deref().unwrap_or("(absent)"));
        let [before, after] = if is_whole {
            [before, after].map(|side| printable(side).into())
        } else {
            around_difference(before, after)
        };
        writeln!(out, "    {RED}- {before}{RED:#}\n    {GREEN}+ {after}{GREEN:#}")?;
    }
    if distinct.len() > shown {
        writeln!(out, "  and {}", plural(distinct.len() - shown, "other value"))?;
    }
    Ok(())
}

/// A line's worth of each text, from a little before where the two part.
fn around_difference(before: &str, after: &str) -> [String; 2] {
    let common = before.bytes().zip(after.bytes()).take_while(|(a, b)| a == b).count();
    let fits = before.len().max(after.len()) <= output::VALUE_CHARS;
    let start = if fits { 0 } else { before.floor_char_boundary(common.saturating_sub(output::VALUE_CHARS / 2)) };
    [before, after]
        .map(|side| format!("{}{}", if start > 0 { "…" } else { "" }, excerpt(&side[start..], output::VALUE_CHARS)))
}

fn write_outdated(out: &mut dyn Write, pending: &[Pending]) -> io::Result<()> {
    let mut by_reason = BTreeMap::<&str, Vec<&Pending>>::new();
    for one in pending {
        if let Remedy::Record { reason, .. } = &one.remedy {
            by_reason.entry(reason).or_default().push(one);
        }
    }
    for (reason, members) in &by_reason {
        writeln!(out, "{BOLD}Needs a new recording: {}{BOLD:#}", printable(reason))?;
        members.iter().try_for_each(|one| writeln!(out, "  {}", printable(&one.recording.to_string_lossy())))?;
    }
    if !by_reason.is_empty() {
        writeln!(out, "Record the new code, and run `tower-replay suite SOURCE --replace`.\n")?;
    }
    Ok(())
}
