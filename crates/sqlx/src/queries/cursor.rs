//! A stream of rows as steps.
//!
//! To an executor, collecting all rows and streaming them look the same. So the stream is taken in batches, each a
//! step, which keeps memory bounded and every output under the recorder's limit on values.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use real::Error;

use super::batch::{Batch, Live};
use super::call::Call;
use crate::backend::{Backend, Item};
use crate::step::Failure;

const BATCH_ITEMS: usize = 1000;
const BATCH_BYTES: usize = 64 << 10;
/// How long the rows that have come are held for those that have not.
const BATCH_WAIT: Duration = Duration::from_millis(50);

pub(super) type Items<'e, DB> = BoxStream<'e, Result<Item<DB>, Error>>;

pub(super) fn in_steps<DB: Backend>(call: Call, live: Items<'_, DB>) -> Items<'_, DB> {
    let cursor = Cursor::<DB> { live, error: None };
    let batches = stream::try_unfold(Some((call, cursor, true)), |state| async {
        let Some((call, mut cursor, is_first)) = state else { return Ok::<_, Error>(None) };
        let batch = call.step::<DB>(is_first).run(|| cursor.batch(&call)).await.map_err(|failure| failure.0)?;
        let more = batch.more;
        let items = stream::iter(batch.into_items(&call)?).map(Ok);
        Ok(Some((items, more.then_some((call, cursor, false)))))
    });
    batches.try_flatten().boxed()
}

struct Cursor<'e, DB: Backend> {
    live: Items<'e, DB>,
    /// An error that came after the last batch's rows, and is the next step's result.
    error: Option<Error>,
}

impl<DB: Backend> Cursor<'_, DB> {
    async fn batch(&mut self, call: &Call) -> Result<Batch<DB>, Failure> {
        if let Some(error) = self.error.take() {
            return Err(error.into());
        }
        // Another process could not go on from the middle of a result, so a run that may be resumed takes it whole.
        let may_split = !call.run.info.is_resumable;
        let (mut items, mut timer) = (Live::new(), pin!(None));
        let more = poll_fn(|cx| {
            while !may_split || items.len() < BATCH_ITEMS && items.bytes() < BATCH_BYTES {
                match self.live.poll_next_unpin(cx) {
                    Poll::Ready(Some(Ok(item))) => items.push(item, call),
                    Poll::Ready(None) => return Poll::Ready(Ok(false)),
                    Poll::Ready(Some(Err(error))) if items.len() == 0 || !may_split => return Poll::Ready(Err(error)),
                    Poll::Ready(Some(Err(error))) => {
                        self.error = Some(error);
                        break;
                    }
                    Poll::Pending if items.len() == 0 || !may_split => return Poll::Pending,
                    Poll::Pending => {
                        if timer.is_none() && tokio::runtime::Handle::try_current().is_ok() {
                            timer.set(Some(tokio::time::sleep(BATCH_WAIT)));
                        }
                        std::task::ready!(timer.as_mut().as_pin_mut().map_or(Poll::Ready(()), |timer| timer.poll(cx)));
                        break;
                    }
                }
            }
            Poll::Ready(Ok(true))
        });
        let more = more.await?;
        Ok(items.finish(more))
    }
}
