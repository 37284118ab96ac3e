use std::fmt;
use std::sync::Arc;

/// One string or number in a run, as [`Redaction::decide`](crate::Redaction::decide) sees it.
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub(crate) place: &'a str,
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
}

impl<'a> Field<'a> {
    /// Where it is: `request body`, `request header x-tenant`, `step 2 output`.
    pub fn place(&self) -> &'a str {
        self.place
    }

    /// Its key, or the name of its header, parameter or argument. A bare output has its command's name, and a message
    /// has none.
    pub fn name(&self) -> &'a str {
        self.name
    }

    /// Its text, without quotes.
    pub fn value(&self) -> &'a str {
        self.value
    }
}

/// What to do with a [`Field`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Leave it to the other rules.
    Default,
    /// Replace it, here and wherever else it occurs.
    Secret,
    /// Treat it as [`Redaction::keep`](crate::Redaction::keep) does.
    Keep,
}

/// The user's function.
#[derive(Clone)]
pub(crate) struct Judge(pub(crate) Arc<dyn Fn(Field<'_>) -> Verdict + Send + Sync>);

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").finish_non_exhaustive()
    }
}
