//! How large a batch may be. Everything here goes by the [weights](super::encoded::Encoded::weights) of spans.

use std::ops::Range;
use std::time::{Duration, Instant};

/// The weight of the largest batch. nginx and several backends refuse a request of more than 1 MB.
pub(super) const MAX_BATCH_BYTES: usize = 900_000;

/// The most that a batch may hold: what the settings allow, or less if the receiver has shown that it takes less.
#[derive(Clone, Copy)]
pub(super) struct BatchLimit {
    weight: usize,
    spans: usize,
    /// A lower weight, and when it was learned.
    learned: Option<(usize, Instant)>,
}

impl BatchLimit {
    /// The cause may have been passing trouble, so a weight that was learned doubles each time this has passed.
    const FADES_IN: Duration = Duration::from_secs(60);

    pub(super) fn new(weight: usize, spans: usize) -> Self {
        Self { weight, spans, learned: None }
    }

    pub(super) fn weight(&self) -> usize {
        let Some((weight, since)) = self.learned else { return self.weight };
        let doublings = (since.elapsed().as_secs() / Self::FADES_IN.as_secs()).min(16);
        weight.saturating_mul(1 << doublings).min(self.weight)
    }

    pub(super) fn allows(&self, weight: usize, spans: usize) -> bool {
        weight <= self.weight() && spans <= self.spans
    }

    pub(super) fn lower_to(&mut self, weight: usize) {
        self.learned = Some((weight, Instant::now()));
    }

    /// How many of the spans with these `weights` make the first batch, and what they weigh. A span that is too heavy
    /// is a batch of its own.
    pub(super) fn first_batch(&self, weights: &[usize]) -> (usize, usize) {
        let (mut count, mut total) = (0, 0);
        for weight in weights {
            if count > 0 && !self.allows(total + weight, count + 1) {
                break;
            }
            (count, total) = (count + 1, total + weight);
        }
        (count, total)
    }

    /// The spans of each batch.
    pub(super) fn split(self, weights: &[usize]) -> impl Iterator<Item = Range<usize>> {
        let mut spans = 0..0;
        std::iter::from_fn(move || {
            spans = spans.end..spans.end + self.first_batch(&weights[spans.end..]).0;
            (!spans.is_empty()).then(|| spans.clone())
        })
    }
}

/// How much a batch should weigh.
///
/// One that fits in the processor's cache is the cheapest to encode. But batches are sent one at a time, so they grow
/// for as long as most of a send is spent waiting for the destination.
pub(super) struct Pace {
    weight: usize,
    limit: usize,
}

impl Pace {
    const LEAST: usize = 96 << 10;

    /// A send that is slower than this was mostly spent waiting, since encoding is several times quicker.
    const NANOS_A_BYTE: u128 = 10;

    pub(super) fn new(limit: usize) -> Self {
        Self { weight: limit, limit }
    }

    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn observe(&mut self, sent: usize, took: Duration) {
        let has_waited = took.as_nanos() > Self::NANOS_A_BYTE * sent as u128;
        self.weight = if has_waited { self.weight * 2 } else { self.weight / 2 }.max(Self::LEAST).min(self.limit);
    }
}
