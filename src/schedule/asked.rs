use std::fmt;
use std::panic::Location;

use crate::driver::{Role, StepRequest};
use crate::run::narration::Signature;
use crate::run::{Marks, Name, Path, Place, StepKind};
use crate::value::Value;

/// A step that a flow asked for while it was being replayed or tested.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Asked {
    /// What sort of step it is.
    pub kind: StepKind,
    /// Its name.
    pub name: Name,
    /// Its arguments, as an object by name.
    pub args: Option<Value>,
    /// Its address in the flow as it is now.
    pub path: Path,
    /// Where it stands under its parent.
    pub place: Place,
    /// Where the source makes it.
    pub location: &'static Location<'static>,
    /// Whether it can take a fault as its answer.
    pub fallible: bool,
    /// What running it would do.
    pub role: Role,
    /// What it says about its values.
    pub marks: Marks,
}

impl Asked {
    pub(crate) fn new(request: &StepRequest<'_>, parent: Option<&Self>) -> Self {
        Self {
            kind: request.kind,
            name: request.name.clone(),
            args: request.args_value(),
            path: request.path(parent.map(|parent| &parent.path)),
            place: request.place,
            location: request.location,
            fallible: request.fallible,
            role: request.role,
            marks: request.marks,
        }
    }

    /// Reads an argument, in a test.
    ///
    /// # Panics
    ///
    /// If there is no such argument, or it is no `T`.
    #[track_caller]
    pub fn arg<T: serde::de::DeserializeOwned>(&self, name: &str) -> T {
        let Some(value) = self.args.as_ref().and_then(|args| args.get(name)) else {
            panic!("`{self}` has no argument `{name}`")
        };
        match value.to() {
            Ok(value) => value,
            Err(error) => panic!("the argument `{name}` of `{self}` does not read: {error}"),
        }
    }
}

/// The name and the arguments.
impl fmt::Display for Asked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Signature(&self.name, self.args.as_ref()).fmt(f)
    }
}
