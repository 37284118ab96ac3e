use opentelemetry_sdk::trace::SpanData;

use super::batch::weight;
use super::line::Ticket;
use super::worth::Worth;
use crate::run::Run;
use crate::spans::{Writer, mark_kept};

/// A redacted run, as the spans that have yet to be sent. It is the unit that is split off, retried and counted.
pub(super) struct Outgoing {
    pub(super) ticket: Ticket,
    pub(super) spans: Vec<SpanData>,
    pub(super) weight: usize,
    /// A copy to write the spans from again, in case one is more than the receiver takes.
    source: Option<Box<Run>>,
}

impl Outgoing {
    pub(super) fn new(run: Run, ticket: Ticket, writer: &mut Writer, keeps_source: bool) -> Self {
        let source = keeps_source.then(|| Box::new(run.clone()));
        let mut spans = Vec::new();
        writer.write(run, &mut spans);
        if ticket.worth > Worth::Success {
            mark_kept(&mut spans);
        }
        Self { ticket, weight: spans.iter().map(weight).sum(), spans, source }
    }

    /// The first `count` spans, which weigh `weight`, have arrived.
    pub(super) fn advance(&mut self, count: usize, weight: usize) {
        self.spans.drain(..count);
        self.weight -= weight;
    }

    /// Writes the run again without the values that make a span weigh `refused`, and says whether that helped.
    pub(super) fn shrink(&mut self, refused: usize, piece_size: usize) -> bool {
        let Some(source) = self.source.take() else { return false };
        self.spans.clear();
        *self = Self::new(*source, self.ticket, &mut Writer::new(piece_size).limit_spans(refused / 4 * 3), true);
        self.spans.iter().all(|span| weight(span) < refused)
    }
}
