//! The name and the arguments of a query's step.

use std::borrow::Cow;
use std::sync::Arc;

use real::Database;
use tower_replay::Command;
use tower_replay::facade::Current;
use tower_replay::run::Label;

use crate::backend::{Backend, Binds};
use crate::cell::Cell;
use crate::server::Server;
use crate::sql::Shape;
use crate::step::{Unstored, with_shape};
use crate::version::Arguments;

/// How much of the result the caller takes. An answer for less cannot serve a query that wants more.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Count,
    FirstRow,
    All,
}

pub(super) struct Call {
    pub(super) shape: Arc<Shape>,
    pub(super) run: Current,
    /// Whether its values and its rows are recorded.
    pub(super) is_stored: bool,
    wanted: Wanted,
    /// How many transactions it is inside.
    depth: usize,
    server: Server,
    /// The bind values, or why they cannot be stored.
    binds: Result<Binds, &'static str>,
    /// The texts that were taken out of `binds`, since nothing says what they are.
    unnamed: Vec<Cell<'static>>,
}

impl Call {
    pub(super) fn new<DB: Backend>(
        run: Current,
        sql: &str,
        arguments: Option<&mut Arguments<'_, DB>>,
        wanted: Wanted,
        depth: usize,
        server: Server,
    ) -> Self {
        let shape = Shape::of::<DB>(sql);
        let is_stored = !run.is_in_command && DB::UNRECORDED.is_none();
        let arguments = arguments.filter(|_| is_stored);
        let mut binds = arguments.map_or(Ok(Binds::default()), |arguments| DB::binds(arguments, run.info.value_limit));
        let mut unnamed = Vec::new();
        for (index, cell) in binds.iter_mut().flat_map(|binds| &mut binds.values).enumerate() {
            take_unnamed(cell, shape.named_binds.contains(&index), &mut unnamed);
        }
        Self { shape, run, is_stored, wanted, depth, server, binds, unnamed }
    }

    /// The step for the result's first batch, or else for a later one.
    pub(super) fn step<DB: Database>(&self, is_first: bool) -> Command {
        let name = if is_first { self.shape.name.clone() } else { format!("{} (more)", self.shape.name) };
        let mut step = with_shape(self.server.command::<DB>(name), &self.shape, self.run.is_in_command);
        step = match &self.binds {
            Ok(binds) => with_binds(step, &self.shape, binds),
            Err(reason) => step.arg("binds", &Unstored((), reason)),
        };
        if !self.unnamed.is_empty() {
            step = step.secret_arg("unnamed", &self.unnamed);
        }
        if self.depth > 0 {
            step = step.arg("transaction", &self.depth);
        }
        match self.wanted {
            Wanted::Count => step.arg("fetch", &Label("none")),
            Wanted::FirstRow => step.arg("fetch", &Label("first")),
            Wanted::All => step,
        }
    }
}

fn with_binds(mut step: Command, shape: &Shape, Binds { values, types }: &Binds) -> Command {
    const MISSING: &Cell<'_> = &Cell::Label(Cow::Borrowed("(missing)"));
    if let Some(template) = shape.binds.as_ref().filter(|_| !values.is_empty()) {
        step = step.arg("binds", &template.fill(|index| values.get(index).unwrap_or(MISSING)));
    }
    if types.is_empty() { step } else { step.arg("types", types) }
}

/// Moves the texts that no name describes to `unnamed`. Any of them could be a password.
fn take_unnamed(cell: &mut Cell<'static>, is_named: bool, unnamed: &mut Vec<Cell<'static>>) {
    match cell {
        Cell::Text(_) | Cell::Bytes(_) if !is_named => unnamed.push(std::mem::replace(cell, Cell::label("(unnamed)"))),
        Cell::List(cells) => cells.iter_mut().for_each(|cell| take_unnamed(cell, is_named, unnamed)),
        Cell::Fields(cells) => cells.iter_mut().for_each(|cell| take_unnamed(cell, false, unnamed)),
        Cell::Object(fields) => fields.iter_mut().for_each(|(_, cell)| take_unnamed(cell, is_named, unnamed)),
        _ => {}
    }
}
