//! What a strict replay lets differ, what it asks to have pinned, and what it says about both.

mod accepting;
mod errors;
mod files;
mod free;
mod generated;
mod groups;
mod hints;
mod messages;
mod pinned;
mod scale;
mod support;
