//! The short ways to load runs, each a [`Loader`] with its defaults.

use std::io::Read;
use std::path::Path;

use super::{LoadError, Loader, Runs};
use crate::run::{Run, RunId};

impl Run {
    /// Loads the only run in a file or a folder, with its [start-up](Self::startup) if that is there too.
    ///
    /// It is an error if there is none, if there are several, or if the run is not whole.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Runs::load(path)?.only()
    }

    /// Loads one run by its id from a file or a folder of any size, without parsing the lines that do not mention it.
    pub fn find(path: impl AsRef<Path>, id: RunId) -> Result<Self, LoadError> {
        Loader::new().path(path).find(id)
    }
}

impl Runs {
    /// Loads every run in a file, or in a folder and the folders below it.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, LoadError> {
        Loader::new().path(path).load()
    }

    /// Loads every run from a reader.
    pub fn read(reader: impl Read) -> Result<Self, LoadError> {
        Loader::new().reader(reader).load()
    }
}
