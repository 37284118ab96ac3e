//! Queries as steps.
//!
//! A query's [`Call`](call::Call) gives the step its name and arguments, and a [`Batch`](batch::Batch) is its output.
//! sqlx's own future or stream is always made, and does nothing until the step polls it, which a replay never does.

mod batch;
mod call;
mod cursor;
mod executor;
mod unstored;
