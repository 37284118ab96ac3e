use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

/// A step's address, for people. Replay does not match by it.
///
/// | Path | Step |
/// | --- | --- |
/// | `0` | The first step of the run |
/// | `3/1` | The second step inside the scope, task or command at position 3 |
/// | `1r1` | The second attempt at position 1, and `1r1/0` the first step inside it |
/// | `1w0` | The wait after the first attempt |
/// | `1rf` | The fallback |
/// | `2p3` | Branch 3 of the parallel at position 2 |
/// | `3/1p8` | Item or batch 8 in stage 1 of the pipeline at position 3, and `3/1w8` that batch's timeout |
/// | `4j` | The wait for the task at position 4 |
/// | `5u` | The task that undoes the saga at position 5, and `5u/0` the first undo |
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Path(pub(crate) Cow<'static, str>);

impl Path {
    /// The path of the step at `place` under this one. The run itself has the default, empty path.
    pub fn join(&self, place: Place) -> Self {
        // Most steps are among the first hundred at the top of their run.
        static NUMBERS: LazyLock<[String; 100]> = LazyLock::new(|| std::array::from_fn(|number| number.to_string()));
        if let (true, Some(position @ 0..100), Suffix::None) = (self.0.is_empty(), place.position, place.suffix) {
            return Self(Cow::Borrowed(&NUMBERS[position as usize]));
        }
        let mut path = String::with_capacity(self.0.len() + 8);
        path.push_str(&self.0);
        if let Some(position) = place.position {
            if !path.is_empty() {
                path.push('/');
            }
            path.push_str(itoa::Buffer::new().format(position));
        }
        let (letters, number) = match place.suffix {
            Suffix::None => ("", None),
            Suffix::Attempt(number) => ("r", Some(number)),
            Suffix::Wait(number) => ("w", Some(number)),
            Suffix::Fallback => ("rf", None),
            Suffix::Branch(number) => ("p", Some(number)),
            Suffix::Join => ("j", None),
            Suffix::Undo => ("u", None),
        };
        path.push_str(letters);
        if let Some(number) = number {
            path.push_str(itoa::Buffer::new().format(number));
        }
        Self(Cow::Owned(path))
    }

    /// The path as text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for Path {
    fn from(path: String) -> Self {
        Self(Cow::Owned(path))
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The last part of a [`Path`]: where a step stands under its parent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its position among the parent's steps, or `None` for a part of the parent itself, such as a branch.
    pub position: Option<u32>,
    /// Which part it is, if several steps share the position.
    pub suffix: Suffix,
}

/// Tells apart the steps that share a position. Numbers count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suffix {
    /// The only step at its position.
    None,
    /// An attempt of a retry.
    Attempt(u32),
    /// The wait after an attempt, or one that a saga makes.
    Wait(u32),
    /// The fallback of a retry.
    Fallback,
    /// A branch of a parallel.
    Branch(u32),
    /// The wait for a spawned task.
    Join,
    /// The task that undoes a saga.
    Undo,
}
