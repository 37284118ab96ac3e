//! The names and the writing of files.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// The name of a flow as an identifier, which is safe both in a file's name and in code.
pub(crate) fn slug(flow: &str) -> String {
    let words = flow.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.take(8).collect::<Vec<_>>().join("_").to_ascii_lowercase();
    slug.truncate(48);
    if !slug.starts_with(|c: char| c.is_ascii_alphabetic()) {
        slug.insert_str(0, "run_");
    }
    slug.trim_end_matches('_').to_owned()
}

/// Fails if something other than `text` is at `path`.
pub(crate) fn ensure_free(path: &Path, text: &str) -> Result<()> {
    if path.symlink_metadata().is_ok() && !holds(path, text) {
        bail!("{} exists and holds something else. Nothing is overwritten", path.display());
    }
    Ok(())
}

/// Writes a new file and the folders above it. A file that already holds `text` is left as it is.
pub(crate) fn create(path: &Path, text: &str) -> Result<()> {
    create_with(File::options(), path, text)
}

/// Like [`create`], with further options for the new file.
pub(crate) fn create_with(mut options: fs::OpenOptions, path: &Path, text: &str) -> Result<()> {
    ensure_free(path, text)?;
    let folders = path.parent().map_or(Ok(()), fs::create_dir_all);
    match folders.and_then(|()| options.write(true).create_new(true).open(path)?.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && holds(path, text) => Ok(()),
        written => written.with_context(|| format!("cannot write {}", path.display())),
    }
}

/// Changes what a file holds all at once, so that a full disk cannot cost the old text.
pub(crate) fn replace(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<()> {
        let path = path.canonicalize()?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(text.as_bytes())?;
        file.as_file().set_permissions(path.metadata()?.permissions())?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Deletes a file, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        removed => removed.with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn holds(path: &Path, text: &str) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}
