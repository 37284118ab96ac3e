//! What stands in for a body that cannot be read, such as an image.
//!
//! Filler has the body's length and its format's signature, so a handler that checks those and passes it on replays.

use std::ops::Range;

use memchr::memmem;
use rand::Rng;
use rand::rngs::ThreadRng;

use super::dictionary::TooRepetitive;
use super::table::SecretTable;
use crate::redact::formats::files;

/// How many bytes after the signature are random, so that two bodies of one length get different filler.
const RANDOM: usize = 16;

pub(super) fn fill(bytes: &mut [u8], rng: &mut ThreadRng) {
    let kept = files::signature(bytes).map_or(0, |(length, _)| length);
    let is_text = str::from_utf8(bytes).is_ok();
    for (at, byte) in bytes[kept..].iter_mut().enumerate() {
        // A value stores UTF-8 as a string, where each byte must keep the width of its escape. Other filler is no
        // UTF-8.
        *byte = match *byte {
            _ if !is_text => {
                if at < RANDOM {
                    rng.random_range(0xc0..=0xff) | if at == 0 { 0xf8 } else { 0 }
                } else {
                    0xff
                }
            }
            b'"' | b'\\' | b'\n' | b'\r' | b'\t' | 8 | 12 => *byte,
            ..b' ' => 0,
            _ if at < RANDOM => rng.random_range(b'a'..=b'z'),
            _ => b'x',
        };
    }
}

/// Finds the pieces of opaque bodies that a flow passes on one by one.
#[derive(Default)]
pub(crate) struct Chunks {
    /// The body and the place in it where the last piece ended, which is where the next most likely starts.
    last: Option<(usize, usize)>,
    searches: usize,
}

impl Chunks {
    /// No shorter piece is searched for.
    const SHORTEST: usize = 16;
    /// Each search reads every body, so their number is limited to keep the time linear.
    const SEARCHES: usize = 256;

    /// The number of the opaque body that `bytes` are a piece of, and their place in it.
    pub(crate) fn find(
        &mut self,
        table: &SecretTable,
        bytes: &[u8],
    ) -> Result<Option<(usize, Range<usize>)>, TooRepetitive> {
        let text = |number: usize| &table.secrets[number].text;
        let mut found = self.last.filter(|&(number, end)| !bytes.is_empty() && text(number)[end..].starts_with(bytes));
        let mut longer = table.opaque.iter().filter(|&&number| text(number).len() > bytes.len()).peekable();
        if found.is_none() && bytes.len() >= Self::SHORTEST && longer.peek().is_some() {
            self.searches += 1;
            if self.searches > Self::SEARCHES {
                return Err(TooRepetitive);
            }
            found = longer.find_map(|&number| Some((number, memmem::find(text(number), bytes)?)));
        }
        self.last = found.map(|(number, start)| (number, start + bytes.len())).or(self.last);
        Ok(found.map(|(number, start)| (number, start..start + bytes.len())))
    }
}
