//! The memory that reading large values takes, beside the table of secrets.
//!
//! A recorder has one budget for everything, so redaction asks before it copies a value or lays one out. Once it is
//! refused it reads nothing more, and the run must not be exported: its secrets are only partly known.

use std::cell::Cell;

/// An opaque body is held as it is spelled, folded and as filler, and so is its base64.
const OPAQUE_COPIES: usize = 7;

/// The most memory that a format's reader takes for one byte of input. A `<` in XML takes that much.
const MOST_A_BYTE: usize = 320;

pub(crate) struct Allowance<'a> {
    /// Says whether redaction may hold so many bytes at once.
    grant: &'a dyn Fn(usize) -> bool,
    /// Reading less than this takes too little to ask for.
    least: usize,
    held: Cell<usize>,
    is_refused: Cell<bool>,
}

/// Memory that is held until this is dropped.
pub(crate) struct Held<'a>(&'a Cell<usize>, usize);

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - self.1);
    }
}

impl<'a> Allowance<'a> {
    pub(super) fn unlimited() -> Self {
        Self::new(&|_| true, usize::MAX)
    }

    /// Asks `grant` for whatever may take more than `free` bytes.
    pub(super) fn new(grant: &'a dyn Fn(usize) -> bool, free: usize) -> Self {
        Self { grant, least: free / MOST_A_BYTE, held: Cell::new(0), is_refused: Cell::new(false) }
    }

    #[cfg(feature = "record")]
    pub(super) fn is_refused(&self) -> bool {
        self.is_refused.get()
    }

    /// Asks for what it takes to read `text` and to write a changed copy.
    #[inline]
    pub(crate) fn for_reading(&self, text: &[u8]) -> Option<Held<'_>> {
        let is_large = text.len() >= self.least;
        let copy = if is_large { text.len() } else { 0 };
        (!self.is_refused.get() && (!is_large || self.ask(copy, copy + layout(text)))).then(|| Held(&self.held, copy))
    }

    /// Asks for what an opaque body takes until the end of the run.
    pub(crate) fn for_opaque(&self, body: &[u8]) -> bool {
        body.len() < self.least || self.ask(OPAQUE_COPIES * body.len(), 0)
    }

    /// Asks to hold `lasting` bytes more, and `passing` ones on top until the next call.
    fn ask(&self, lasting: usize, passing: usize) -> bool {
        self.held.update(|held| held + lasting);
        self.is_refused.update(|is_refused| is_refused || !(self.grant)(self.held.get() + passing));
        !self.is_refused.get()
    }
}

/// What a reader keeps about the parts of `text`, judged by the bytes that begin or divide parts in any format.
fn layout(text: &[u8]) -> usize {
    // Counting in bytes, with no branch, is vectorized.
    let count = |block: &[u8]| {
        let is_divider = |byte: u8| b",;\t\n&[{=".iter().fold(false, |is, divider| is | (byte == *divider));
        let tags = block.iter().fold(0, |count, &byte| count + u8::from(byte == b'<'));
        let parts = block.iter().fold(0, |count, &byte| count + u8::from(is_divider(byte)));
        MOST_A_BYTE * usize::from(tags) + 32 * usize::from(parts)
    };
    text.chunks(224).map(count).sum()
}
