//! The folder of a suite: what it holds, and what is added to it and taken from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::path::{self, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use tower_replay::Run;
use tower_replay::import::Loader;
use tower_replay::review::{Pending, Remedy, pins_of};
use tower_replay::run::{Outcome, RunId};

use super::path::{Path, Route};
use super::sample::{Traits, measure};
use super::selection::{Candidate, Selection};
use crate::{files, output, source};

pub(crate) struct Folder {
    root: PathBuf,
    /// Whether recordings that the code has outgrown are replaced.
    replaces: bool,
    pub(super) recordings: BTreeMap<Path, Vec<Recording>>,
    /// The file of each start-up.
    startups: HashMap<RunId, PathBuf>,
    /// The paths of failures that have a test of their own. Fixing one must not break the suite.
    incidents: BTreeSet<Path>,
}

pub(super) struct Recording {
    pub(super) file: PathBuf,
    pub(super) is_new: bool,
    /// Set if the last test run found that it needs a new recording.
    pub(super) outdated: Option<Outdated>,
    pub(super) startup: Option<RunId>,
    started: SystemTime,
    traits: Traits,
}

#[derive(Clone, Copy)]
pub(super) struct Outdated {
    run: RunId,
    has_other_steps: bool,
}

/// What an update did, besides adding recordings.
#[derive(Default)]
pub(crate) struct Update {
    pub(crate) removed: Vec<PathBuf>,
    /// How many new paths wait for `--replace`.
    pub(crate) held_back: usize,
    pub(crate) left_to_incidents: usize,
}

fn each_run(folder: &path::Path, mut visit: impl FnMut(Run)) -> Result<()> {
    if folder.exists() {
        source::scan(Loader::new().path(folder), |run| run.map_or_else(output::warning, &mut visit))?;
    }
    Ok(())
}

impl Folder {
    pub(crate) fn open(root: PathBuf, incidents: Option<&path::Path>, replaces: bool) -> Result<Self> {
        anyhow::ensure!(!root.is_file(), "{} is a file, and a suite needs a folder", root.display());
        let pending = if root.is_dir() { Pending::find(&root)? } else { Vec::new() };
        let outdated = pending.iter().filter_map(|pending| match pending.remedy {
            Remedy::Record { has_other_steps, .. } => {
                Some((pending.run, Outdated { run: pending.run, has_other_steps }))
            }
            _ => None,
        });
        let outdated: HashMap<_, _> = outdated.collect();
        let (recordings, startups, failures) = Default::default();
        let mut this = Self { root: root.clone(), replaces, recordings, startups, incidents: failures };
        each_run(&root, |run| {
            let (file, startup) = (run.source.clone().unwrap_or_default(), run.startup.as_ref().map(|it| it.id));
            if run.is_startup() {
                this.startups.insert(run.id, file);
                return;
            }
            let (outdated, traits) = (outdated.get(&run.id).copied(), measure(&run, false).1);
            let recording = Recording { file, is_new: false, outdated, startup, started: run.started, traits };
            this.recordings.entry(Path::of(&run)).or_default().push(recording);
        })?;
        if let Some(incidents) = incidents {
            each_run(incidents, |run| this.incidents.extend((run.outcome != Outcome::Ok).then(|| Path::of(&run))))?;
        }
        Ok(this)
    }

    /// Hands a run of the traffic to `selection`, unless it is of the code that an outdated recording is of.
    pub(crate) fn offer(&self, run: Run, selection: &mut Selection) -> Result<()> {
        let path = Path::of(&run);
        let is_old = |recording: &Recording| {
            recording.outdated.is_some_and(|outdated| outdated.has_other_steps || run.started <= recording.started)
        };
        if self.replaces && self.on(&path).iter().any(is_old) { Ok(()) } else { selection.add(path, run) }
    }

    fn on(&self, path: &Path) -> &[Recording] {
        self.recordings.get(path).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn outdated(&self) -> usize {
        self.recordings.values().flatten().filter(|recording| recording.outdated.is_some()).count()
    }

    /// Adds what `selection` has that is new. An outdated recording goes once its route has a new one that is later.
    pub(crate) fn update(&mut self, selection: &Selection) -> Result<Update> {
        let mut update = Update::default();
        let has_outdated = |recordings: &[Recording]| recordings.iter().any(|it| it.outdated.is_some());
        let waiting = self.recordings.iter().filter(|(_, recordings)| !self.replaces && has_outdated(recordings));
        let waiting: BTreeSet<Route> = waiting.map(|(path, _)| path.route.clone()).collect();
        let (mut additions, mut latest) = (Vec::new(), BTreeMap::<&Route, SystemTime>::new());
        for path in selection.paths.keys() {
            let present = self.on(path).iter().filter(|it| !self.replaces || it.outdated.is_none());
            let chosen = selection.choose(path, &Vec::from_iter(present.map(|it| &it.traits)));
            if self.incidents.contains(path) {
                update.left_to_incidents += 1;
            } else if waiting.contains(&path.route) {
                update.held_back += usize::from(!chosen.is_empty());
            } else {
                for candidate in chosen {
                    let time = latest.entry(&path.route).or_insert(candidate.started);
                    *time = candidate.started.max(*time);
                    additions.push((path, candidate));
                }
            }
        }
        // Removing comes first, so that a new recording of the same path gets the old one's name.
        update.removed = self.remove_outdated(&latest)?;
        additions.into_iter().try_for_each(|(path, candidate)| self.add(path, candidate, selection))?;
        self.update_startups(selection, !update.removed.is_empty())?;
        Ok(update)
    }

    fn remove_outdated(&mut self, latest: &BTreeMap<&Route, SystemTime>) -> Result<Vec<PathBuf>> {
        let mut runs_in = HashMap::<PathBuf, usize>::new();
        let files = self.recordings.values().flatten().map(|it| &it.file).chain(self.startups.values());
        files.for_each(|file| *runs_in.entry(file.clone()).or_default() += 1);
        let mut removed = Vec::new();
        for (path, recordings) in &mut self.recordings {
            let is_replaced = |it: &mut Recording| {
                // A file that someone else put there may hold other runs too.
                it.outdated.is_some()
                    && latest.get(&path.route).is_some_and(|&new| new > it.started)
                    && runs_in[&it.file] == 1
            };
            for Recording { file, outdated, .. } in recordings.extract_if(.., is_replaced) {
                remove(&file)?;
                remove(&pins_of(&file))?;
                outdated.into_iter().try_for_each(|outdated| Pending::discard(&file, outdated.run))?;
                removed.push(file);
            }
        }
        self.recordings.retain(|_, recordings| !recordings.is_empty());
        Ok(removed)
    }

    fn add(&mut self, path: &Path, candidate: &Candidate, selection: &Selection) -> Result<()> {
        let mut names = (1..).map(|number| self.root.join(path.file_name(number)));
        let file = names.find(|file| file.symlink_metadata().is_err()).expect("the numbers do not end");
        files::create(&file, &selection.text(&candidate.text)?)?;
        for omission in &candidate.omitted {
            output::warning(format_args!("{} leaves out the {}: {}", file.display(), omission.place, omission.reason));
        }
        let (startup, started) = (candidate.startup, candidate.started);
        let recording = Recording { file, is_new: true, outdated: None, startup, started, traits: Traits::new() };
        self.recordings.entry(path.clone()).or_default().push(recording);
        Ok(())
    }

    /// Writes the start-ups that recordings name, and after a removal takes away those that none names any more.
    fn update_startups(&mut self, selection: &Selection, has_removed: bool) -> Result<()> {
        let named: BTreeSet<RunId> = self.recordings.values().flatten().filter_map(|it| it.startup).collect();
        let file_of = |id: RunId| self.root.join(format!("startup-{id}.json"));
        for &id in named.iter().filter(|id| !self.startups.contains_key(id)) {
            match selection.startups.get(&id) {
                Some(text) => files::create(&file_of(id), &selection.text(text)?)?,
                None => output::warning(format_args!(
                    "the start-up {id} is missing. Run this again on a source that has it"
                )),
            }
        }
        let mut unused =
            self.startups.iter().filter(|(id, file)| has_removed && !named.contains(id) && **file == file_of(**id));
        unused.try_for_each(|(_, file)| remove(file))
    }
}

fn remove(file: &path::Path) -> Result<()> {
    match fs::remove_file(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", file.display())),
    }
}
