//! Chooses the few runs that stand for a service's traffic, and keeps a folder of them.
//!
//! Runs that have the same route, status and sequence of steps took the same **path** through the code, and one of them
//! tests it. The traffic is read once: only the best runs of each path so far are kept, in a temporary file.

mod folder;
mod path;
mod recording;
mod sample;
mod selection;
mod table;
mod test_file;

pub(crate) use self::folder::{Folder, Update};
pub(crate) use self::selection::Selection;
pub(crate) use self::table::write_table;
pub(crate) use self::test_file::test_source;
