//! Values and errors are stored exactly, and the macros make commands and stored errors.

mod blocks;
mod codec;
mod command;
mod derive;
mod diff;
mod errors;
mod properties;
mod sqlx_errors;
