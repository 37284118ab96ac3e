use std::fmt;

#[cfg(feature = "record")]
use super::path::Path;

/// Something that a recording leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Omission {
    /// Where.
    pub place: Part,
    /// Why, naming the limit if there was one.
    pub reason: String,
}

/// The part of a run that an [`Omission`] is about. It is stored and shown as text, and converts to and from that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// The steps after a limit ended their recording, while the run went on.
    LaterSteps,
    /// The request's URI and headers.
    RequestHead,
    /// The response's headers.
    ResponseHead,
    /// A job's result.
    Output,
    /// A body or a value, such as `step 2 output`. What is missing carries a mark of its own, so this text is
    /// never parsed.
    Other(String),
}

impl Part {
    /// The way back from the output of the step at `path` to its type, which was found broken as it was recorded.
    #[cfg(feature = "record")]
    pub(crate) fn reading_of(path: &Path) -> Self {
        Self::Other(format!("step {path} output's type"))
    }

    /// The text that is stored.
    pub fn as_str(&self) -> &str {
        match self {
            Self::LaterSteps => "later steps",
            Self::RequestHead => "request head",
            Self::ResponseHead => "response head",
            Self::Output => "output",
            Self::Other(text) => text,
        }
    }
}

impl From<String> for Part {
    fn from(text: String) -> Self {
        let named = [Self::LaterSteps, Self::RequestHead, Self::ResponseHead, Self::Output];
        named.into_iter().find(|part| part.as_str() == text).unwrap_or(Self::Other(text))
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl PartialEq<&str> for Part {
    fn eq(&self, text: &&str) -> bool {
        self.as_str() == *text
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
