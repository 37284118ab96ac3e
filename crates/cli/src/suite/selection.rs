//! The best runs of each path in the traffic so far.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Context, Result};
use tower_replay::Run;
use tower_replay::run::{Omission, RunId};

use super::path::Path;
use super::sample::{Rank, Traits, cannot_replay, measure};

/// For each run of a path that is wanted, up to this many candidates are held.
const CHOICE: usize = 16;

pub(crate) struct Selection {
    /// How many runs of each path are wanted.
    each: usize,
    pub(super) paths: BTreeMap<Path, Candidates>,
    pub(crate) services: BTreeSet<String>,
    /// How many runs were passed over because they cannot replay.
    pub(crate) unusable: usize,
    pub(super) startups: HashMap<RunId, Range<u64>>,
    /// A temporary file with each candidate's JSON, which would not fit in memory if most runs had a path of their own.
    texts: File,
}

#[derive(Default)]
pub(super) struct Candidates {
    /// How many runs took the path.
    pub(super) seen: usize,
    /// No two have the same traits.
    best: Vec<Candidate>,
}

pub(super) struct Candidate {
    rank: Rank,
    traits: Traits,
    pub(super) run: RunId,
    pub(super) started: SystemTime,
    pub(super) startup: Option<RunId>,
    pub(super) omitted: Vec<Omission>,
    pub(super) text: Range<u64>,
}

impl Selection {
    pub(crate) fn new(each: usize) -> Result<Self> {
        let texts = tempfile::tempfile().context("cannot make a temporary file")?;
        Ok(Self {
            each,
            paths: BTreeMap::new(),
            services: BTreeSet::new(),
            unusable: 0,
            startups: HashMap::new(),
            texts,
        })
    }

    pub(crate) fn add_startup(&mut self, startup: &Run) -> Result<()> {
        if !self.startups.contains_key(&startup.id) {
            self.startups.insert(startup.id, store(&mut self.texts, startup)?);
        }
        Ok(())
    }

    pub(super) fn add(&mut self, path: Path, mut run: Run) -> Result<()> {
        // The start-up is saved once, in a file of its own, and not with every run that names it.
        if let Some(startup) = run.startup.as_mut().and_then(|startup| startup.run.take()) {
            self.add_startup(&startup)?;
        }
        let startup = run.startup.as_ref().map(|startup| startup.id);
        let (rank, mut traits) =
            measure(&run, startup.is_some_and(|id| !self.startups.contains_key(&id)), self.each > 1);
        if self.each == 1 {
            traits.clear();
        }
        self.services.extend(run.service.clone());
        let Candidates { seen, best } = self.paths.entry(path).or_default();
        *seen += 1;
        if cannot_replay(&run) {
            self.unusable += 1;
            return Ok(());
        }
        // A run competes with the candidate that has its traits. If there is none, it gets a free slot, half of which
        // are saved for runs with a trait that no candidate has. Without a slot, only the best run so far gets in.
        let alike = best.iter().position(|other| other.traits == traits);
        let has_room = || {
            let has_news = || traits.iter().any(|it| best.iter().all(|other| !other.traits.contains(it)));
            best.len() < self.each * CHOICE / 2 || best.len() < self.each * CHOICE && has_news()
        };
        let worst = || (0..best.len()).max_by_key(|&index| best[index].rank);
        let rival = alike.or_else(|| if has_room() { None } else { worst() });
        let is_best = || best.iter().all(|other| rank < other.rank);
        if rival.is_none_or(|rival| rank < best[rival].rank && (alike.is_some() || is_best())) {
            let text = store(&mut self.texts, &run)?;
            rival.inspect(|&rival| _ = best.swap_remove(rival));
            best.reserve_exact(1);
            best.push(Candidate {
                rank,
                traits,
                run: run.id,
                started: run.started,
                startup,
                omitted: run.omitted,
                text,
            });
        }
        Ok(())
    }

    /// The runs to add to a path whose recordings have these traits: the best, and then those least like the others.
    pub(super) fn choose(&self, path: &Path, present: &[&Traits]) -> Vec<&Candidate> {
        let mut known: Traits = present.iter().copied().flatten().copied().collect();
        let (candidates, mut chosen) = (&self.paths[path].best, Vec::new());
        for number in present.len()..self.each {
            let news =
                |candidate: &Candidate| if number == 0 { 1 } else { candidate.traits.difference(&known).count() };
            let next = candidates.iter().filter(|it| news(it) > 0).min_by_key(|it| (Reverse(news(it)), it.rank));
            let Some(next) = next else { break };
            known.extend(&next.traits);
            chosen.push(next);
        }
        chosen
    }

    pub(super) fn text(&self, range: &Range<u64>) -> Result<String> {
        let (mut file, mut text) = (&self.texts, String::new());
        file.seek(SeekFrom::Start(range.start))?;
        file.take(range.end - range.start).read_to_string(&mut text)?;
        Ok(text)
    }
}

fn store(file: &mut File, run: &Run) -> Result<Range<u64>> {
    let (start, text) = (file.seek(SeekFrom::End(0))?, run.to_json());
    file.write_all(text.as_bytes()).context("cannot write a temporary file")?;
    Ok(start..start + text.len() as u64)
}
