//! Base64 that may hold a file or some text.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::looks::is_base64url;
use crate::redact::text::{run_end, runs};

/// From this many digits, base64 is opened wherever it stands. Shorter runs are mostly ids and hashes.
const LONG: usize = 128;

/// So many digits tell whether base64 holds text.
pub(super) const START: usize = 24;

fn is_digit(byte: u8) -> bool {
    is_base64url(byte) || matches!(byte, b'+' | b'/')
}

/// The digits, and what breaks them into lines, also under JSON's escapes.
static IN_RUN: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] =
            byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'+' | b'/' | b'\r' | b'\n' | b'\\');
        byte += 1;
    }
    table
};

/// Whether `text` starts with the base64 of 18 characters of text. Of random tokens, one in ten million does.
#[inline]
pub(crate) fn starts_as_text(text: &[u8]) -> bool {
    // ASCII leaves the first digit of each four in `A` to `f`.
    let fits = |start: &&[u8; START]| start.iter().step_by(4).all(|digit| matches!(digit, b'A'..=b'Z' | b'a'..=b'f'));
    let mut plain = [0; 18];
    text.first_chunk().filter(fits).is_some_and(|start| STANDARD.decode_slice(start, &mut plain).is_ok())
        && plain.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// Whether `text` may have a run of [`LONG`] base64 digits. Such a run covers at least one aligned block of half that
/// length, so only those blocks are tried.
#[inline]
pub(super) fn may_have_long_run(text: &[u8]) -> bool {
    // With no early exit this test is vectorized, and it settles nearly every block.
    let is_broken = |block: &[u8]| block.iter().fold(false, |found, &byte| found | (byte | 2 == b'"'));
    let is_run = |block: &[u8; LONG / 2]| !is_broken(block) && block.iter().all(|&byte| IN_RUN[usize::from(byte)]);
    text.len() >= LONG && text.as_chunks().0.iter().any(is_run)
}

/// The end of the base64 from `start`, with its padding. Mail and Android break it into lines of one length.
pub(super) fn end(text: &[u8], mut start: usize) -> usize {
    let width = run_end(text, start, is_digit) - start;
    loop {
        let end = run_end(text, start, is_digit);
        start = match text[end..] {
            _ if end - start != width || !matches!(width, 60 | 64 | 76) => end,
            [b'\r', b'\n', next, ..] if next != b'-' && is_digit(next) => end + 2,
            [b'\n', next, ..] if next != b'-' && is_digit(next) => end + 1,
            _ => end,
        };
        if start == end {
            return run_end(text, end, |byte| byte == b'=');
        }
    }
}

pub(crate) fn long_runs(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut done = 0;
    runs(if may_have_long_run(text) { text } else { &[] }, is_digit).filter_map(move |line| {
        (line.start >= done).then_some(())?;
        done = end(text, line.start);
        Some(line.start..done).filter(|run| run.len() >= LONG)
    })
}
