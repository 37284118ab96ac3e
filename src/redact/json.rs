//! Whether some text is JSON.

use serde::de::IgnoredAny;

pub(super) fn is_valid(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Whether `text` is a JSON object or array.
#[inline]
pub(super) fn is_document(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'{', .., b'}'] | [b'[', .., b']']) && is_valid(text)
}
