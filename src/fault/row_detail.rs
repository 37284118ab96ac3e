//! The parts of a PostgreSQL error that quote whole rows, in the error's `Debug` text.
//!
//! A query's step leaves them out. But `unwrap` and `{:?}` copy them into a panic, another error or a response.

use memchr::memmem;

use crate::value::tokens::closing_quote;

const ERROR: &[u8] = b"PgDatabaseError {";
const OPENING: &[u8] = b": Some(";

/// Whether the colon at `colon` follows the name of such a part, and the part is there.
pub(crate) fn is_row_detail(text: &[u8], colon: usize) -> bool {
    /// No error is looked for further back.
    const NEAR: usize = 64 << 10;
    let (before, after) = text.split_at(colon);
    after.starts_with(OPENING)
        && (before.ends_with(b" detail") || before.ends_with(b" where"))
        && memmem::rfind(&before[colon.saturating_sub(NEAR)..], ERROR).is_some()
}

/// `text` as it is in a replay, where those parts are `None`.
pub(crate) fn without_row_details(mut text: String) -> String {
    let mut from = memmem::find(text.as_bytes(), ERROR).unwrap_or(text.len());
    while let Some(colon) = memmem::find(&text.as_bytes()[from..], OPENING).map(|at| from + at) {
        from = colon + 1;
        let (bytes, inside) = (text.as_bytes(), colon + OPENING.len());
        // With `{:#?}` the quotes stand on a line of their own.
        let quote = bytes.len() - bytes[inside..].trim_ascii_start().len();
        if bytes.get(quote) == Some(&b'"') && is_row_detail(bytes, colon) {
            let closed = closing_quote(bytes, quote + 1, b'"');
            let end = memchr::memchr(b')', &bytes[closed..]).map_or(bytes.len(), |at| closed + at + 1);
            text.replace_range(colon..end, ": None");
        }
    }
    text
}
