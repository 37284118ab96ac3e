//! Reads only what is needed, so that an oddity in another service's span costs nothing.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// A string or a number that is not decoded until it is needed.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Scalar<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Scalar<'a> {
    pub(super) fn is_present(self) -> bool {
        self.0.is_some()
    }

    /// A string's content, or anything else as it was written. Empty if it is absent.
    pub(super) fn text(self) -> Cow<'a, str> {
        let raw = self.0.map_or("", RawValue::get);
        match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(content) if content.contains('\\') => serde_json::from_str(raw).map_or(content.into(), Cow::Owned),
            content => content.unwrap_or(raw).into(),
        }
    }

    /// Zero if it is absent or no number.
    pub(super) fn number(self) -> u64 {
        let text = self.text();
        // Tools that hold every number as a float write large ones with an exponent.
        text.parse().unwrap_or_else(|_| text.parse::<f64>().unwrap_or(0.0) as u64)
    }

    pub(super) fn trace_id(self) -> Option<u128> {
        self.id::<16>()
    }

    pub(super) fn span_id(self) -> Option<u64> {
        self.id::<8>()?.try_into().ok()
    }

    /// An id in hex, with or without leading zeros, or in base64.
    fn id<const BYTES: usize>(self) -> Option<u128> {
        let text = self.text();
        let Some(base64) = text.strip_suffix('=') else {
            // One version of Jaeger's UI numbers the repeats of a span.
            return u128::from_str_radix(text.split_once('_').map_or(&text, |(id, _)| id), 16).ok();
        };
        let base64 = base64.trim_end_matches('=').replace('-', "+").replace('_', "/");
        let bytes = BASE64_STANDARD_NO_PAD.decode(base64).ok().filter(|bytes| bytes.len() <= BYTES)?;
        Some(bytes.into_iter().fold(0, |id, byte| id << 8 | u128::from(byte)))
    }
}

/// Whether an element of a list is worth keeping.
pub(super) trait Relevant {
    fn is_relevant(&self) -> bool;
}

/// The relevant elements of a list, which may be `null`.
pub(super) struct Kept<T>(pub(super) Vec<T>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Relevant for Kept<T> {
    fn is_relevant(&self) -> bool {
        !self.0.is_empty()
    }
}

impl<'de, T: Deserialize<'de> + Relevant> Deserialize<'de> for Kept<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(KeptVisitor(PhantomData))
    }
}

struct KeptVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de> + Relevant> Visitor<'de> for KeptVisitor<T> {
    type Value = Kept<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_unit<E>(self) -> Result<Kept<T>, E> {
        Ok(Kept::default())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Kept<T>, A::Error> {
        let mut kept = Vec::new();
        while let Some(element) = list.next_element::<Option<T>>()? {
            kept.extend(element.filter(T::is_relevant));
        }
        Ok(Kept(kept))
    }
}
