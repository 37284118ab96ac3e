use std::time::Duration;

use crate::export::encoded::{Batch, Encoding};

/// One batch, or for a sink that is not retried, the several that hold one large run.
pub(crate) type Batches<'a, 'spans> = &'a mut dyn Iterator<Item = Batch<'spans>>;

/// An open destination. The worker calls it from its own thread, and may be blocked.
pub(crate) trait Sink: Send {
    /// The form in which it takes spans.
    fn encoding(&self) -> Encoding {
        Encoding::Data
    }

    /// Sends the batches in order, up to the first that fails.
    fn send(&mut self, batches: Batches<'_, '_>) -> Result<(), SendError>;

    /// Whether a batch that failed may be sent again, or in parts. Its spans must then be kept until it has arrived.
    fn may_be_retried(&self) -> bool {
        false
    }

    /// A lower limit on batches, for an encoding in which spans take more than they weigh.
    fn max_batch_weight(&self) -> usize {
        usize::MAX
    }

    fn flush(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn close(&mut self) -> Result<(), String> {
        Ok(())
    }
}

/// Why a batch did not arrive whole.
#[derive(Debug)]
pub(crate) struct SendError {
    pub(crate) trouble: Trouble,
    /// For people, with the receiver's own words if it had any.
    pub(crate) why: String,
}

/// What went wrong with a batch. A sink that [may not be retried](Sink::may_be_retried) gives only `Failed` and
/// `Abandoned`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trouble {
    /// No connection was made, so the batch is not to blame.
    Unreachable,
    /// The connection broke, or no answer came in time.
    Broken,
    /// The receiver asks for a retry, perhaps after this long.
    Busy(Option<Duration>),
    TooLarge,
    /// The receiver would refuse this batch again, but might take a part of it.
    Refused,
    /// It would refuse any: the credentials or the address are wrong.
    Misconfigured,
    /// It took all but this many spans.
    Partial(u64),
    /// The file or the user's exporter failed.
    Failed,
    /// Shutdown timed out.
    Abandoned,
}

impl Trouble {
    pub(crate) fn because(self, why: impl Into<String>) -> SendError {
        SendError { trouble: self, why: why.into() }
    }
}
