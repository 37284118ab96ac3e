//! The folder of a suite: what it holds, and what is added to it and taken from it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{self, PathBuf};

use anyhow::Result;
use tower_replay::import::Loader;
use tower_replay::review::{Pending, Remedy};
use tower_replay::run::{Outcome, RunId};
use tower_replay::{LoadError, Run, Runs};

use super::path::{Path, Route};
use super::recording::{Outdated, Recording};
use super::sample::{Traits, measure};
use super::selection::{Candidate, Selection};
use crate::{files, output};

pub(crate) struct Folder {
    root: PathBuf,
    /// Whether recordings that the code has outgrown are replaced.
    replaces: bool,
    pub(super) recordings: BTreeMap<Path, Vec<Recording>>,
    /// The file of each start-up.
    startups: HashMap<RunId, PathBuf>,
    /// The paths of failures that have a test of their own. Fixing one must not break the suite.
    incidents: BTreeSet<Path>,
    /// Why files in it do not load. Their paths would seem to be missing.
    pub(crate) flaws: Vec<LoadError>,
}

/// What an update did, besides adding recordings.
#[derive(Default)]
pub(crate) struct Update {
    pub(crate) replaced: Vec<PathBuf>,
    /// How many new paths wait for `--replace`.
    pub(crate) held_back: usize,
    pub(crate) left_to_incidents: usize,
}

/// Visits the whole runs in a folder, if it exists, and gives why the others do not load.
fn each_run(folder: &path::Path, mut visit: impl FnMut(Run)) -> Result<Vec<LoadError>> {
    let mut flaws = Vec::new();
    if folder.exists() {
        let contents = Loader::new().path(folder).for_each(|run| run.map_or_else(|it| flaws.push(it), &mut visit))?;
        flaws.extend(contents.flaws);
    }
    Ok(flaws)
}

impl Folder {
    pub(crate) fn open(root: PathBuf, incidents: Option<&path::Path>, replaces: bool) -> Result<Self> {
        anyhow::ensure!(!root.is_file(), "{} is a file, and a suite needs a folder", root.display());
        let pending = if root.is_dir() { Pending::find(&root)? } else { Vec::new() };
        let outdated = pending.into_iter().filter_map(|pending| match pending.remedy {
            Remedy::Record { has_other_steps, lacks, .. } => Some((pending.run, Outdated { has_other_steps, lacks })),
            _ => None,
        });
        let outdated: HashMap<_, _> = outdated.collect();
        let (recordings, startups, failures) = Default::default();
        let mut this =
            Self { root: root.clone(), replaces, recordings, startups, incidents: failures, flaws: Vec::new() };
        let mut runs_in = HashMap::<PathBuf, usize>::new();
        this.flaws = each_run(&root, |run| {
            let (file, startup) = (run.source.clone().unwrap_or_default(), run.startup.as_ref().map(|it| it.id));
            *runs_in.entry(file.clone()).or_default() += 1;
            if run.is_startup() {
                this.startups.insert(run.id, file);
                return;
            }
            let (outdated, traits) = (outdated.get(&run.id).cloned(), measure(&run, false, true).1);
            let recording = Recording {
                file,
                has_own_file: false,
                is_new: false,
                outdated,
                run: run.id,
                startup,
                started: run.started,
                traits,
            };
            this.recordings.entry(Path::of(&run)).or_default().push(recording);
        })?;
        this.recordings.values_mut().flatten().for_each(|it| it.has_own_file = runs_in[&it.file] == 1);
        if let Some(incidents) = incidents {
            each_run(incidents, |run| this.incidents.extend((run.outcome != Outcome::Ok).then(|| Path::of(&run))))?;
        }
        Ok(this)
    }

    /// Hands a run of the traffic to `selection`, unless it was made by the same old code as an outdated recording.
    pub(crate) fn offer(&self, run: Run, selection: &mut Selection) -> Result<()> {
        let path = Path::of(&run);
        let is_old = self.replaces && self.on(&path).iter().any(|recording| recording.is_as_outdated(&run));
        if is_old { Ok(()) } else { selection.add(path, run) }
    }

    fn on(&self, path: &Path) -> &[Recording] {
        self.recordings.get(path).map_or(&[], Vec::as_slice)
    }

    /// The files that need a new recording.
    pub(crate) fn outdated(&self) -> Vec<&path::Path> {
        self.recordings.values().flatten().filter(|it| it.outdated.is_some()).map(|it| it.file.as_path()).collect()
    }

    /// Adds what `selection` has that is new, and removes the outdated recordings that this replaces.
    pub(crate) fn update(&mut self, selection: &Selection) -> Result<Update> {
        let mut update = Update::default();
        // Without `--replace`, a route with an outdated recording gets nothing. If its new path were added now, a later
        // `--replace` would find no new path to replace the old one with.
        let waiting = if self.replaces { BTreeSet::new() } else { self.outdated_routes() };
        let mut additions = Vec::new();
        for path in selection.paths.keys() {
            let present = self.on(path).iter().filter(|it| !self.replaces || it.outdated.is_none());
            let chosen = selection.choose(path, &Vec::from_iter(present.map(|it| &it.traits)));
            if self.incidents.contains(path) {
                update.left_to_incidents += 1;
            } else if waiting.contains(&path.route) {
                update.held_back += usize::from(!chosen.is_empty());
            } else {
                additions.extend(chosen.into_iter().map(|candidate| (path, candidate)));
            }
        }
        let replaced = self.take_replaced(&additions, selection)?;
        update.replaced = replaced.iter().map(|recording| recording.file.clone()).collect();
        // Nothing is deleted until all that replaces it has been written.
        let mut obsolete = BTreeSet::from_iter(update.replaced.clone());
        additions.into_iter().try_for_each(|(path, candidate)| self.add(path, candidate, selection, &mut obsolete))?;
        obsolete.iter().try_for_each(|file| files::remove(file))?;
        replaced.iter().try_for_each(Recording::remove_side_files)?;
        self.update_startups(selection, !replaced.is_empty())?;
        Ok(update)
    }

    /// Takes out the recordings that `additions` replace.
    ///
    /// Each added path replaces one outdated path of its route, and its own if that is outdated. So traffic that covers
    /// only some of a route's paths cannot shrink the suite unnoticed.
    fn take_replaced(&mut self, additions: &[(&Path, &Candidate)], selection: &Selection) -> Result<Vec<Recording>> {
        let outdated = self.outdated_routes();
        let mut successors = BTreeMap::<&Path, Vec<Run>>::new();
        for (path, candidate) in additions.iter().filter(|(path, _)| outdated.contains(&path.route)) {
            let run = Runs::read(selection.text(&candidate.text)?.as_bytes())?.only()?;
            successors.entry(path).or_default().push(run);
        }
        let mut replaced = Vec::new();
        for needs_same_path in [true, false] {
            for (path, recordings) in self.recordings.iter_mut().filter(|(path, _)| outdated.contains(&path.route)) {
                let successor = successors.iter().find(|&(&new, runs)| {
                    let fits = if needs_same_path { new == path } else { new.route == path.route };
                    fits && recordings.iter().any(|it| it.is_replaced_by(runs))
                });
                if let Some(runs) = successor.map(|(&new, _)| new).and_then(|new| successors.remove(new)) {
                    replaced.extend(recordings.extract_if(.., |it| it.is_replaced_by(&runs)));
                }
            }
        }
        self.recordings.retain(|_, recordings| !recordings.is_empty());
        Ok(replaced)
    }

    fn outdated_routes(&self) -> BTreeSet<Route> {
        let paths = self.recordings.iter().filter(|(_, recordings)| recordings.iter().any(|it| it.outdated.is_some()));
        paths.map(|(path, _)| path.route.clone()).collect()
    }

    /// Removes what `suite` saved of failures that now have a test of their own, and says so.
    pub(crate) fn leave_to_incidents(&mut self) -> Result<()> {
        for (path, recordings) in self.recordings.iter_mut().filter(|(path, _)| self.incidents.contains(path)) {
            for recording in recordings.extract_if(.., |it| it.has_own_file && path.is_name_of(&it.file)) {
                files::remove(&recording.file)?;
                recording.remove_side_files()?;
                let file = recording.file.display();
                output::note(format_args!("removed {file}, since an incident in tests/runs has the same failure"));
            }
        }
        self.recordings.retain(|_, recordings| !recordings.is_empty());
        Ok(())
    }

    /// The new file may take the name of an `obsolete` one, which is then no longer to be deleted.
    fn add(
        &mut self,
        path: &Path,
        candidate: &Candidate,
        selection: &Selection,
        obsolete: &mut BTreeSet<PathBuf>,
    ) -> Result<()> {
        let mut names = (1..).map(|number| self.root.join(path.file_name(number)));
        let is_free = |file: &PathBuf| obsolete.contains(file) || file.symlink_metadata().is_err();
        let file = names.find(is_free).expect("the numbers do not end");
        let write = if obsolete.remove(&file) { files::replace } else { files::create };
        write(&file, &selection.text(&candidate.text)?)?;
        for omission in &candidate.omitted {
            output::warning(format_args!("{} leaves out the {}: {}", file.display(), omission.place, omission.reason));
        }
        let (run, startup, started, traits) = (candidate.run, candidate.startup, candidate.started, Traits::new());
        let recording =
            Recording { file, has_own_file: true, is_new: true, outdated: None, run, startup, started, traits };
        // Most paths have one recording, and an empty `Vec` would grow to hold four.
        self.recordings.entry(path.clone()).or_insert_with(|| Vec::with_capacity(1)).push(recording);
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
        unused.try_for_each(|(_, file)| files::remove(file))
    }
}
