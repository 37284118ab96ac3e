//! Turns the texts of one span into attributes, in pieces and within the size of a batch.

use std::borrow::Cow;
use std::fmt::Write as _;
use std::iter;
use std::sync::Arc;

use opentelemetry::{Key, KeyValue};

use super::field::{Digest, Field};

/// What one span's fields may take of a 3 MiB batch. The rest is for its other parts and the resource.
const MAX_SPAN_BYTES: usize = 3 * 1024 * 1024 - 128 * 1024;

/// With less, the notes on what was left out might not fit themselves.
const MIN_SPAN_BYTES: usize = 16 * 1024;

/// No less than what an attribute's key and framing take in OTLP.
const ATTRIBUTE_BYTES: usize = 64;

/// The reason given for what is left out to keep a span within a batch.
pub(super) const TOO_LARGE: &str = "its span would be over the limit of 3 MiB a batch, or over that of the receiver";

/// The fields of the span that is being written.
#[derive(Debug)]
pub(super) struct Attributes {
    piece_size: usize,
    span_bytes: usize,
    texts: Vec<(Field, Cow<'static, str>)>,
    /// For each field, the keys of its pieces from 1 on.
    piece_keys: [Vec<Key>; Field::ALL.len()],
}

impl Attributes {
    pub(super) fn new(piece_size: usize) -> Self {
        Self {
            piece_size: piece_size.max(char::MAX.len_utf8()),
            span_bytes: MAX_SPAN_BYTES,
            texts: Vec::new(),
            piece_keys: Default::default(),
        }
    }

    pub(super) fn piece_size(&self) -> usize {
        self.piece_size
    }

    pub(super) fn limit_span(&mut self, bytes: usize) {
        // Tiny pieces take many times their text.
        self.span_bytes = bytes.max(MIN_SPAN_BYTES * (1 + 4 * ATTRIBUTE_BYTES / self.piece_size)).min(MAX_SPAN_BYTES);
    }

    /// Adds a field. Backends differ on empty values, so an empty one is the same as none.
    pub(super) fn push(&mut self, field: Field, text: impl Into<Cow<'static, str>>) {
        let text = text.into();
        if !text.is_empty() {
            self.texts.push((field, text));
        }
    }

    pub(super) fn get(&self, field: Field) -> Option<&str> {
        self.texts.iter().find(|(other, _)| *other == field).map(|(_, text)| &**text)
    }

    pub(super) fn remove(&mut self, field: Field) {
        self.texts.retain(|(other, _)| *other != field);
    }

    pub(super) fn len(&self) -> usize {
        self.texts.len()
    }

    /// Removes and names the largest field, if the span would not fit in a batch with it.
    pub(super) fn evict(&mut self) -> Option<Field> {
        let bytes = |text: &str| match text.len() {
            short if short <= self.piece_size => short + ATTRIBUTE_BYTES,
            // A piece may end three bytes early, to keep a character whole.
            long => long + long.div_ceil(self.piece_size - 3) * ATTRIBUTE_BYTES,
        };
        if self.texts.iter().map(|(_, text)| bytes(text)).sum::<usize>() <= self.span_bytes {
            return None;
        }
        let &(field, _) = self.texts.iter().max_by_key(|(_, text)| text.len())?;
        self.remove(field);
        Some(field)
    }

    pub(super) fn digest(&self, mut digest: Digest) -> u64 {
        for (field, text) in &self.texts {
            digest.set(*field, text);
        }
        digest.finish()
    }

    /// Moves the fields to `out`. Pieces come last, after their count, so that a backend that caps the number of
    /// attributes leaves enough to tell what is missing.
    pub(super) fn drain_into(&mut self, out: &mut Vec<KeyValue>) {
        let mut long = Vec::new();
        for (field, text) in self.texts.drain(..) {
            if text.len() > self.piece_size && field.is_unbounded() {
                long.push((field, text));
            } else {
                out.push(KeyValue::new(field.key(), text));
            }
        }
        if long.is_empty() {
            return;
        }
        let (counts_at, mut counts) = (out.len(), String::new());
        out.reserve(1 + long.iter().map(|(_, text)| text.len() / self.piece_size + 1).sum::<usize>());
        out.push(KeyValue::new(Field::Pieces.key(), ""));
        for (field, text) in long {
            let before = out.len();
            for (number, piece) in pieces(&text, self.piece_size).enumerate() {
                out.push(KeyValue::new(self.piece_key(field, number), piece.to_owned()));
            }
            let space = if counts.is_empty() { "" } else { " " };
            _ = write!(counts, "{space}{}:{}:{}", field.key(), out.len() - before, text.len());
        }
        out[counts_at].value = counts.into();
    }

    fn piece_key(&mut self, field: Field, number: usize) -> Key {
        let Some(index) = number.checked_sub(1) else { return Key::from_static_str(field.key()) };
        let keys = &mut self.piece_keys[field as usize];
        if index == keys.len() {
            keys.push(Arc::<str>::from(format!("{}.{number}", field.key())).into());
        }
        keys[index].clone()
    }
}

fn pieces(mut text: &str, size: usize) -> impl Iterator<Item = &str> {
    iter::from_fn(move || {
        let piece = clip(text, size);
        text = &text[piece.len()..];
        (!piece.is_empty()).then_some(piece)
    })
}

/// The start of `text`, in whole characters and at most `bytes` long.
pub(super) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
