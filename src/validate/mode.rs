use std::str::FromStr;

/// Whether a [`Validation`](super::Validation) checks anything, and whether it logs what it finds.
///
/// It parses from `enabled`, `quiet` and `disabled`, for a flag or an environment variable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// It checks, keeps its reports, and logs each as a warning.
    Enabled,
    /// It checks and keeps its reports, and logs nothing.
    Quiet,
    /// It does nothing. This is the default, since the checks repeat real effects.
    #[default]
    Disabled,
}

impl FromStr for Mode {
    type Err = ParseModeError;

    fn from_str(text: &str) -> Result<Self, ParseModeError> {
        match text {
            "enabled" => Ok(Self::Enabled),
            "quiet" => Ok(Self::Quiet),
            "disabled" => Ok(Self::Disabled),
            _ => Err(ParseModeError(text.to_owned())),
        }
    }
}

/// Text that names no [`Mode`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is no validation mode: use `enabled`, `quiet` or `disabled`")]
pub struct ParseModeError(String);
