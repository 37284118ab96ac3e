use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use xxhash_rust::xxh3::xxh3_64;

/// The longest path that a step's own path repeats. Without a bound, steps that nest deeply take quadratic memory.
const MAX_PREFIX: usize = 64;

/// A step's address, for people. Replay does not match by it.
///
/// The manual [shows how to read one](crate::manual::flows#paths).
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
        let prefix = self.prefix();
        let mut path = String::with_capacity(prefix.len() + 8);
        path.push_str(&prefix);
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

    /// What the paths under this one begin with.
    fn prefix(&self) -> Cow<'_, str> {
        if self.0.len() <= MAX_PREFIX {
            self.as_str().into()
        } else {
            format!("~{:016x}", xxh3_64(self.0.as_bytes())).into()
        }
    }

    /// The opposite of [`join`](Self::join), for the reader of a stored format, which holds a place only as this text.
    /// A path that `join` did not make gives the default place.
    pub fn place_under(&self, parent: &Self) -> Place {
        let read = || {
            // Format 1 repeats a parent's path however long it is.
            let own = self.0.strip_prefix(parent.as_str()).or_else(|| self.0.strip_prefix(&*parent.prefix()))?;
            let own = own.strip_prefix('/').unwrap_or(own);
            let (position, suffix) = own.split_at(own.bytes().take_while(u8::is_ascii_digit).count());
            let suffix = match suffix.split_at_checked(1) {
                None => Suffix::None,
                Some(("r", "f")) => Suffix::Fallback,
                Some(("r", number)) => Suffix::Attempt(number.parse().ok()?),
                Some(("w", number)) => Suffix::Wait(number.parse().ok()?),
                Some(("p", number)) => Suffix::Branch(number.parse().ok()?),
                Some(("j", "")) => Suffix::Join,
                Some(("u", "")) => Suffix::Undo,
                Some(_) => return None,
            };
            Some(Place { position: position.parse().ok(), suffix })
        };
        read().unwrap_or_default()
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// Its position among the parent's steps, or `None` for a part of the parent itself, such as a branch.
    pub position: Option<u32>,
    /// Which part it is, if several steps share the position.
    pub suffix: Suffix,
}

/// Tells apart the steps that share a position. Numbers count from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Suffix {
    /// The only step at its position.
    #[default]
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn at_any_depth_a_path_is_short_and_unique_and_gives_its_place_back() {
        let (mut random, mut parent) = (fastrand::Rng::with_seed(1), Path::default());
        let mut seen = std::collections::HashSet::new();
        for _ in 0..5000 {
            let number = random.u32(..) >> random.u32(..32);
            let (position, part) = (Some(random.u32(..200)), None);
            let places = [
                (position, Suffix::None),
                (position, Suffix::Attempt(number)),
                (position, Suffix::Wait(number)),
                (position, Suffix::Fallback),
                (position, Suffix::Branch(number)),
                (part, Suffix::Wait(number)),
                (part, Suffix::Branch(number)),
                (part, Suffix::Join),
                (part, Suffix::Undo),
            ];
            let (position, suffix) = random.choice(places).unwrap();
            let path = parent.join(Place { position, suffix });
            assert_eq!(path.place_under(&parent), Place { position, suffix }, "{path} under {parent}");
            assert!(path.as_str().len() < 100 && seen.insert(path.clone()), "{path}");
            parent = path;
        }
    }
}
