//! Turns the texts of one span into attributes, in pieces and within the size of a batch.

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use opentelemetry::{Key, KeyValue};
use smallvec::SmallVec;

use super::field::{Digest, Field};
use super::order::OrderWriter;
use super::span::{Attribute, Head, Spans};

/// What one span's fields may take of a 3 MiB batch. The rest is for its other parts and the resource.
const MAX_SPAN_BYTES: usize = 3 * 1024 * 1024 - 128 * 1024;

/// With less, the notes on what was left out might not fit themselves.
const MIN_SPAN_BYTES: usize = 16 * 1024;

/// No less than what an attribute's key and framing take in OTLP.
const ATTRIBUTE_BYTES: usize = 64;

/// The reason given for what is left out to keep a span within a batch.
pub(super) const TOO_LARGE: &str = "its span would be over the limit of 3 MiB a batch, or over that of the receiver";

/// How fields are cut into attributes, and the memory that is used again for each span.
#[derive(Debug)]
pub(super) struct Layout {
    piece_size: usize,
    span_bytes: usize,
    order: OrderWriter,
    /// For each field, its key and then those of its further pieces.
    keys: [Vec<Key>; Field::ALL.len()],
}

impl Layout {
    pub(super) fn new(piece_size: usize) -> Self {
        Self {
            piece_size: piece_size.max(char::MAX.len_utf8()),
            span_bytes: MAX_SPAN_BYTES,
            order: OrderWriter::default(),
            keys: std::array::from_fn(|index| vec![Key::from_static_str(Field::ALL[index].key())]),
        }
    }

    #[cfg(feature = "record")]
    pub(super) fn limit_span(&mut self, bytes: usize) {
        // Tiny pieces take many times their text.
        self.span_bytes = bytes.max(MIN_SPAN_BYTES * (1 + 4 * ATTRIBUTE_BYTES / self.piece_size)).min(MAX_SPAN_BYTES);
    }
}

/// The fields of the span that is being written.
pub(super) struct Attributes<'a> {
    layout: &'a mut Layout,
    /// The entry for [`Field::Order`] only keeps its place. Its text is in the layout.
    texts: SmallVec<[(Field, Cow<'a, [u8]>); 8]>,
    /// No less than the length of those texts together. Most spans are so small that this settles what they need.
    length: usize,
}

impl<'a> Attributes<'a> {
    #[inline]
    pub(super) fn new(layout: &'a mut Layout) -> Self {
        Self { layout, texts: SmallVec::new(), length: 0 }
    }

    pub(super) fn piece_size(&self) -> usize {
        self.layout.piece_size
    }

    /// Adds a field, which must be UTF-8. Backends differ on empty values, so an empty one is the same as none.
    #[inline(always)]
    pub(super) fn push(&mut self, field: Field, text: impl Into<Cow<'a, [u8]>>) {
        let text = text.into();
        if !text.is_empty() {
            self.length += text.len();
            self.texts.push((field, text));
        }
    }

    /// Begins [`Field::Order`], in place of any that was written before.
    #[inline]
    pub(super) fn order(&mut self) -> &mut OrderWriter {
        self.remove(Field::Order);
        self.texts.push((Field::Order, Cow::default()));
        self.layout.order.begin()
    }

    #[inline]
    pub(super) fn remove(&mut self, field: Field) {
        self.texts.retain(|(other, _)| *other != field);
    }

    #[inline]
    fn all(&self) -> impl Iterator<Item = (Field, &[u8])> + Clone {
        let order = self.layout.order.as_bytes();
        self.texts.iter().map(move |(field, text)| (*field, if *field == Field::Order { order } else { text }))
    }

    /// Removes and names the largest field, if the span would not fit in a batch with it.
    #[inline]
    pub(super) fn evict(&mut self) -> Option<Field> {
        if self.length <= self.piece_size().min(MIN_SPAN_BYTES / 2) { None } else { self.evict_largest() }
    }

    fn evict_largest(&mut self) -> Option<Field> {
        let bytes = |text: &[u8]| match text.len() {
            short if short <= self.piece_size() => short + ATTRIBUTE_BYTES,
            // A piece may end three bytes early, to keep a character whole.
            long => long + long.div_ceil(self.piece_size() - 3) * ATTRIBUTE_BYTES,
        };
        if self.all().map(|(_, text)| bytes(text)).sum::<usize>() <= self.layout.span_bytes {
            return None;
        }
        let (field, _) = self.all().max_by_key(|(_, text)| text.len())?;
        self.remove(field);
        Some(field)
    }

    #[inline]
    pub(super) fn digest(&self, mut digest: Digest) -> u64 {
        for (field, text) in self.all() {
            digest.set(field, text);
        }
        digest.finish()
    }

    /// Gives `out` the span with all its attributes. Pieces come last, after their count, so that a backend that caps
    /// the number of attributes leaves enough to tell what is missing.
    #[inline]
    pub(super) fn finish(&mut self, head: &Head<'_>, others: &[KeyValue], tie: (&Key, &[u8]), out: &mut impl Spans) {
        let size = self.piece_size();
        let is_long = |field: Field, text: &[u8]| text.len() > size && field.is_unbounded();
        let counts = if self.length > size { self.count_pieces() } else { String::new() };
        let (mut list, keys) = (SmallVec::<[_; 24]>::new(), &self.layout.keys);
        others.iter().for_each(|other| list.push(Attribute::of(other)));
        list.push(Attribute::text(tie.0, tie.1));
        for (field, text) in self.all().filter(|(field, text)| !is_long(*field, text)) {
            list.push(Attribute::text(&keys[field as usize][0], text));
        }
        if !counts.is_empty() {
            list.push(Attribute::text(&keys[Field::Pieces as usize][0], counts.as_bytes()));
            for (field, text) in self.all().filter(|(field, text)| is_long(*field, text)) {
                list.extend(
                    keys[field as usize].iter().zip(pieces(text, size)).map(|(key, it)| Attribute::text(key, it)),
                );
            }
        }
        out.add(head, &list);
    }

    /// The text of [`Field::Pieces`]. It also makes any keys that the pieces need.
    fn count_pieces(&mut self) -> String {
        let (mut counts, size) = (String::new(), self.piece_size());
        for (field, text) in self.texts.iter().filter(|(field, text)| text.len() > size && field.is_unbounded()) {
            let (count, keys) = (pieces(text, size).count(), &mut self.layout.keys[*field as usize]);
            keys.extend(
                (keys.len()..count).map(|number| Key::from(Arc::<str>::from(format!("{}.{number}", field.key())))),
            );
            let space = if counts.is_empty() { "" } else { " " };
            let mut numbers = [itoa::Buffer::new(); 2];
            let [first, second] = &mut numbers;
            counts.reserve(32);
            counts.extend([space, field.key(), ":", first.format(count), ":", second.format(text.len())]);
        }
        counts
    }
}

/// `text` in pieces of whole characters, each at most `size` bytes long.
fn pieces(mut text: &[u8], size: usize) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let is_inside_character = |at: &usize| text.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
        let end = size.min(text.len());
        let piece = text.split_off(..(1..=end).rfind(|at| !is_inside_character(at)).unwrap_or(end))?;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The start of `text`, in whole characters and at most `bytes` long.
pub(super) fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
