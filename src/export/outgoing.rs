use super::encoded::Encoded;
use super::line::Ticket;
use super::worth::Worth;
use crate::run::Run;
use crate::spans::Writer;

/// A redacted run, as the spans that have yet to be sent. It is the unit that is split off, retried and counted.
pub(super) struct Outgoing {
    pub(super) ticket: Ticket,
    pub(super) spans: Encoded,
    pub(super) weight: usize,
    /// A copy to write the spans from again, in case one is more than the receiver takes.
    source: Option<Box<Run>>,
}

impl Outgoing {
    pub(super) fn new(run: Run, ticket: Ticket, writer: &mut Writer, mut spans: Encoded, keeps_source: bool) -> Self {
        let source = keeps_source.then(|| Box::new(run.clone()));
        writer.write_marked(run, ticket.worth > Worth::Success, &mut spans);
        Self { ticket, weight: spans.weights().iter().sum(), spans, source }
    }

    pub(super) fn len(&self) -> usize {
        self.spans.weights().len()
    }

    /// The first `count` spans, which weigh `weight`, have arrived.
    pub(super) fn advance(&mut self, count: usize, weight: usize) {
        self.spans.advance(count, weight);
        self.weight -= weight;
    }

    /// Writes the run again without the values that make a span weigh `refused`, and says whether that helped.
    pub(super) fn shrink(&mut self, refused: usize, piece_size: usize) -> bool {
        let Some(source) = self.source.take() else { return false };
        let writer = &mut Writer::new(piece_size).limit_spans(refused / 4 * 3);
        // The old spans go first, so that both are never held at once.
        self.spans = self.spans.emptied();
        *self = Self::new(*source, self.ticket, writer, self.spans.emptied(), true);
        self.spans.weights().iter().all(|weight| *weight < refused)
    }
}
