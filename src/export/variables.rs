use std::ffi::OsString;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::error::SetupError;

type Lookup = dyn Fn(&str) -> Option<OsString> + Send + Sync;

/// The source of the `OTEL_*` variables: the process's environment, unless the user gives another.
#[derive(Clone)]
pub(crate) struct Variables(Arc<Lookup>);

impl Variables {
    pub(crate) fn new(lookup: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |name| lookup(name).map(OsString::from)))
    }

    /// The variable `name`. OpenTelemetry reads an empty one as unset.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Variable>, SetupError> {
        let Some(value) = (self.0)(name) else { return Ok(None) };
        let value = value.to_str().ok_or_else(|| SetupError::setting(name, "it is not UTF-8"))?.trim();
        Ok((!value.is_empty()).then(|| Variable { name: name.to_owned(), value: value.to_owned() }))
    }
}

impl Default for Variables {
    fn default() -> Self {
        Self(Arc::new(|name| std::env::var_os(name)))
    }
}

impl fmt::Debug for Variables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variables").finish_non_exhaustive()
    }
}

/// A variable that is set. It may hold credentials, so it has no `Debug`.
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl Variable {
    /// An error that names the variable and leaves its value out.
    pub(crate) fn error(&self, problem: impl fmt::Display) -> SetupError {
        SetupError::setting(&self.name, problem)
    }

    /// Warns that the value is not used. OpenTelemetry asks for that, since other SDKs may know values that this does
    /// not.
    pub(crate) fn ignore(&self, problem: impl fmt::Display) {
        tracing::warn!(target: "tower_replay::export", "{}: {problem}, and is ignored", self.name);
    }

    /// The meaning of the value among `choices`, in any letter case, or else a warning.
    pub(crate) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Option<T> {
        let choice = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(&self.value));
        if choice.is_none() {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            self.ignore(format_args!("{:?} is not one of {}", self.value, words.join(", ")));
        }
        choice.map(|(_, meaning)| *meaning)
    }

    pub(crate) fn is_true(&self) -> bool {
        self.one_of(&[("true", true), ("false", false)]) == Some(true)
    }

    /// The value as a number that `is_valid`, or else a warning of what was `expected`.
    pub(crate) fn number<T: FromStr>(&self, expected: &str, is_valid: impl Fn(&T) -> bool) -> Option<T> {
        let number = self.value.parse().ok().filter(is_valid);
        if number.is_none() {
            self.ignore(format_args!("{:?} is not {expected}", self.value));
        }
        number
    }

    /// The members of a list with commas between them.
    pub(crate) fn members(&self) -> impl Iterator<Item = Self> {
        let members = self.value.split(',').map(str::trim).filter(|member| !member.is_empty());
        members.map(|member| Self { name: self.name.clone(), value: member.to_owned() })
    }

    /// The value as a list of `key=value`, with commas between the entries and percent escapes in the values.
    pub(crate) fn pairs(&self) -> Result<Vec<(String, String)>, String> {
        let entries = self.value.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty());
        entries
            .map(|(entry, number)| {
                let pair = entry.split_once('=').filter(|(key, _)| !key.trim().is_empty());
                let (key, value) = pair.ok_or_else(|| format!("entry {number} is not key=value"))?;
                let value = percent_decode_str(value.trim()).decode_utf8();
                let value = value.map_err(|_| format!("entry {number} does not decode to UTF-8"))?;
                Ok((key.trim().to_owned(), value.into_owned()))
            })
            .collect()
    }
}
