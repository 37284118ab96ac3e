//! Everything about a step that is known before it begins.

use std::cell::Cell;
use std::panic::Location;
use std::sync::Arc;

use serde::Serialize;

use super::branch::Branch;
use super::frame::Frame;
use super::retry_state::RetryState;
use super::seam::{DurableStep, Role, StepId};
use crate::run::{Marks, Name, Place, StepKind};
use crate::value::{encode_key, encode_or_omit};

#[derive(Clone, Debug)]
pub(crate) struct Spec {
    pub(crate) kind: StepKind,
    pub(crate) name: Name,
    pub(crate) role: Role,
    pub(crate) location: &'static Location<'static>,
    pub(crate) args: Args,
    pub(crate) marks: Marks,
    /// Whether a failing parallel may drop it in flight.
    pub(crate) cancellable: bool,
    pub(crate) idempotent: bool,
    pub(crate) metadata: Vec<(&'static str, Name)>,
    /// Boxed, since few steps have one and every step moves its `Spec`.
    pub(crate) durable: Option<Box<DurableStep>>,
    /// `None` for the next position in the current scope.
    pub(crate) place: Option<Place>,
    pub(crate) relation: Relation,
}

/// What binds a step to others.
#[derive(Clone, Debug)]
pub(crate) enum Relation {
    None,
    /// It is an attempt of a command, with the key of the attempts before it.
    Attempt(Option<u128>),
    /// It is an attempt of a block.
    Block(Arc<RetryState>),
    /// It is a branch of a parallel.
    Branch(Arc<Branch>),
    /// It waits for this task.
    Join(StepId),
}

impl Spec {
    #[inline]
    #[track_caller]
    pub(crate) fn new(kind: StepKind, name: impl Into<Name>, role: Role) -> Self {
        Self {
            kind,
            name: name.into(),
            role,
            location: Location::caller(),
            args: Args::default(),
            marks: Marks::default(),
            cancellable: !kind.is_command(),
            idempotent: false,
            metadata: Vec::new(),
            durable: None,
            place: None,
            relation: Relation::None,
        }
    }

    /// A step that the library makes on behalf of the code at `location`.
    pub(crate) fn at(location: &'static Location<'static>, kind: StepKind, name: impl Into<Name>, role: Role) -> Self {
        Self { location, ..Self::new(kind, name, role) }
    }
}

/// A step's arguments, encoded as they are added so that the closure can then take them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Args {
    text: Vec<u8>,
    pub(crate) count: u32,
    /// Whether one was added outside any run, where arguments are not encoded.
    skipped: bool,
}

impl Args {
    #[inline]
    pub(crate) fn push<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) {
        self.push_with(name, |text, limit| encode_or_omit(value, text, limit));
    }

    #[inline]
    pub(crate) fn push_with(&mut self, name: &str, encode: impl FnOnce(&mut Vec<u8>, usize)) {
        self.count += 1;
        let limit = Frame::current(|frame| match &frame.driver {
            Some(driver) => Some(driver.info().value_limit),
            None => frame.retry_state.is_some().then_some(usize::MAX),
        });
        let Some(limit) = limit else {
            self.skipped = true;
            return;
        };
        self.open(name);
        encode(&mut self.text, limit);
        self.text.push(b'}');
    }

    fn open(&mut self, name: &str) {
        match self.text.last_mut() {
            Some(closing_brace) => *closing_brace = b',',
            None => {
                self.text = SPARE.try_with(Cell::take).unwrap_or_default();
                self.text.push(b'{');
            }
        }
        encode_key(name, &mut self.text);
    }

    #[inline]
    pub(crate) fn text(&self) -> &[u8] {
        if self.skipped {
            br#"{"$omitted":"the command was built outside the run that awaited it"}"#
        } else {
            &self.text
        }
    }
}

thread_local! {
    /// The room that the last command had for its arguments, so that a sequence of commands allocates it once.
    static SPARE: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
}

impl Drop for Args {
    #[inline]
    fn drop(&mut self) {
        if (1..=4096).contains(&self.text.capacity()) {
            self.text.clear();
            _ = SPARE.try_with(|spare| spare.set(std::mem::take(&mut self.text)));
        }
    }
}
