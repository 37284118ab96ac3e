use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::collect::{Collector, Settings};
use super::{Contents, LoadError, LoadErrorKind, Runs, decode};
use crate::run::{Run, RunId};

/// The extension of the file that holds the pins of a recording, which is no export.
pub(crate) const PINS_EXTENSION: &str = "pins";

/// The parts of a file's name that mark it as an export.
const EXPORTS: [&str; 5] = ["json", "jsonl", "ndjson", "pb", "binpb"];

/// Reads runs from any number of files, folders and readers. A run's spans may be spread over all of them.
///
/// | Setting | Default |
/// | --- | --- |
/// | [`accept_edits`](Self::accept_edits) | no |
/// | [`count_spans`](Self::count_spans) | no |
/// | [`max_message_bytes`](Self::max_message_bytes) | 256 MiB |
/// | [`max_run_bytes`](Self::max_run_bytes) | 128 MiB |
///
/// ```no_run
/// use tower_replay::import::Loader;
///
/// Loader::new().path("traces.jsonl").path("traces-2.jsonl.gz").for_each(|run| match run {
///     Ok(run) => println!("{} {}", run.id, run.outcome),
///     Err(damaged) => eprintln!("{damaged}"),
/// })?;
/// # Ok::<(), tower_replay::LoadError>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Loader<'a> {
    sources: Vec<Source<'a>>,
    settings: Settings,
    progress: Option<Progress<'a>>,
}

type Progress<'a> = Box<dyn FnMut(u64, Option<u64>) + 'a>;

enum Source<'a> {
    Path(PathBuf),
    /// A file that a folder held, and that may be no export.
    Found(PathBuf),
    Reader(Box<dyn Read + 'a>),
}

impl<'a> Loader<'a> {
    /// A loader with nothing to read yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a file, or a folder with the folders below it.
    ///
    /// In a folder, hidden files and `*.pins` are left alone. Files that are no exports are passed over, unless they
    /// are named `*.json` or `*.json.*`.
    pub fn path(mut self, path: impl AsRef<Path>) -> Self {
        self.sources.push(Source::Path(path.as_ref().to_owned()));
        self
    }

    /// Adds a reader, such as standard input. It needs no buffer.
    pub fn reader(mut self, reader: impl Read + 'a) -> Self {
        self.sources.push(Source::Reader(Box::new(reader)));
        self
    }

    /// Whether to load runs whose checksum differs. Runs that lack a span, or hold a cut value, are still refused.
    pub fn accept_edits(mut self, accept: bool) -> Self {
        self.settings.accept_edits = accept;
        self
    }

    /// Whether to count distinct spans and traces for the [`Contents`], which keeps the id of each in memory.
    pub fn count_spans(mut self, count: bool) -> Self {
        self.settings.count_spans = count;
        self
    }

    /// The most that one JSON document, line or length-prefixed message may take once it is decompressed.
    pub fn max_message_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_message_bytes = bytes;
        self
    }

    /// The most that the spans of one run may take in memory.
    pub fn max_run_bytes(mut self, bytes: usize) -> Self {
        self.settings.max_run_bytes = bytes;
        self
    }

    /// Calls `progress` with the bytes read so far, and with their total if every source is a file.
    pub fn on_progress(mut self, progress: impl FnMut(u64, Option<u64>) + 'a) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// Loads every run.
    pub fn load(self) -> Result<Runs, LoadError> {
        let source = match self.sources.as_slice() {
            [Source::Path(path)] => Some(path.clone()),
            _ => None,
        };
        let mut runs = Runs::default();
        let contents = self.for_each(|run| runs.push(run))?;
        Ok(runs.complete(contents, source))
    }

    /// Loads one run, without parsing the lines that do not mention it.
    ///
    /// Files are read a second time for its [start-up](Run::startup). A reader cannot be.
    pub fn find(mut self, id: RunId) -> Result<Run, LoadError> {
        let paths = self.sources.iter().filter_map(Source::path).filter(|path| path.is_file() || path.is_dir());
        let mut again = paths.fold(Self { settings: self.settings, ..Self::new() }, Self::path);
        self.settings.only = Some(id);
        let runs = self.load()?;
        let mut run = if runs.is_empty() { Err(runs.lacks(id)) } else { runs.only() }?;
        if let Some(startup) = &run.startup {
            again.settings.only = Some(startup.id);
            again.for_each(drop)?.attach_startup(&mut run);
        }
        Ok(run)
    }

    /// Hands each run to `visit` as soon as it is whole, and keeps only its id. Edited and damaged runs come last.
    ///
    /// A start-up comes once, however many copies there are. A run that came before it gets it from
    /// [`Contents::attach_startup`].
    pub fn for_each(mut self, mut visit: impl FnMut(Result<Run, LoadError>)) -> Result<Contents, LoadError> {
        let mut sources = Vec::new();
        for source in self.sources {
            match source {
                Source::Path(path) if path.is_dir() => list(&path, &mut sources)?,
                source => sources.push(source),
            }
        }
        let total = sources.iter().map(|source| source.path()?.metadata().ok().filter(fs::Metadata::is_file));
        let total = total.map(|metadata| Some(metadata?.len())).sum();
        let mut done = 0;
        let mut advance = |bytes| {
            done += bytes;
            self.progress.iter_mut().for_each(|progress| progress(done, total));
        };

        let mut collector = Collector::new(self.settings, &mut visit);
        for source in sources {
            collector.source = source.path().map(Into::into);
            let (optional, is_export, records) =
                (source.is_optional(), source.is_named(&EXPORTS), collector.contents.records);
            let read = source.open().and_then(|reader| decode::read(Watched(reader, &mut advance), &mut collector));
            match read {
                Err(error) if optional && error.kind() == LoadErrorKind::NotAnExport => collector.skip(&error),
                read => read.map_err(|error| error.in_source(collector.source.as_deref()))?,
            }
            let has_spans = collector.contents.records > records;
            let flaw = collector
                .flaw
                .take()
                .or_else(|| (!has_spans).then(|| LoadError::new(LoadErrorKind::NoRun, "it holds no span")));
            let flaw = flaw.filter(|_| is_export || has_spans).map(|flaw| flaw.in_source(collector.source.as_deref()));
            collector.contents.flaws.extend(flaw);
        }
        Ok(collector.finish())
    }
}

impl fmt::Debug for Loader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.sources.iter().filter_map(Source::path).collect();
        f.debug_struct("Loader").field("paths", &paths).field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl<'a> Source<'a> {
    fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) | Self::Found(path) => Some(path),
            Self::Reader(_) => None,
        }
    }

    /// A broken recording must not vanish from a folder of them. But a README there is no error, and nor is a file of
    /// lines whose first is still being written.
    fn is_optional(&self) -> bool {
        matches!(self, Self::Found(_)) && !self.is_named(&["json"])
    }

    fn is_named(&self, parts: &[&str]) -> bool {
        let name = self.path().and_then(Path::file_name).unwrap_or_default();
        name.to_string_lossy().split('.').any(|part| parts.contains(&part))
    }

    fn open(self) -> Result<Box<dyn Read + 'a>, LoadError> {
        match self {
            Self::Path(path) | Self::Found(path) => Ok(Box::new(File::open(path).map_err(LoadError::io)?)),
            Self::Reader(reader) => Ok(reader),
        }
    }
}

/// Adds the files below `folder` by name. Links to folders are not followed, as they can form a circle.
fn list(folder: &Path, sources: &mut Vec<Source<'_>>) -> Result<(), LoadError> {
    let failed = |error| LoadError::io(error).in_source(Some(folder));
    let mut entries = fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(failed)?;
    entries.retain(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type().map_err(failed)?.is_dir() {
            list(&path, sources)?;
        } else if path.is_file() && path.extension().is_none_or(|extension| extension != PINS_EXTENSION) {
            sources.push(Source::Found(path));
        }
    }
    Ok(())
}

/// Tells how many bytes each read gave.
struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(u64)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|bytes| (self.1)(*bytes as u64))
    }
}

/// Whether the file's name says that it is an export.
pub(crate) fn is_named_as_export(file: &Path) -> bool {
    Source::Path(file.to_owned()).is_named(&EXPORTS)
}
