//! A query whose rows are not stored: one inside a command, or on a database that cannot be replayed.
//!
//! It is one step that only gives a span. The rows pass through as they come, so none are held back.

use futures_util::{StreamExt, TryStreamExt};
use real::Error;
use real_core::ext::async_stream::TryAsyncStream;

use super::call::Call;
use super::cursor::Items;
use crate::backend::Backend;
use crate::step::{Failure, Unstored};

pub(super) async fn result<DB: Backend, T>(
    call: Call,
    live: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let (step, mut result) = (call.step::<DB>(true).cancellable(), None);
    let reason = DB::UNRECORDED.filter(|_| !call.run.is_in_command);
    let live = async {
        result = Some(live.await?);
        Ok::<_, Failure>(reason.map(|reason| Unstored((), reason)))
    };
    step.run(|| live).await.map_err(|failure| failure.0)?;
    result.ok_or_else(|| Error::InvalidArgument(reason.unwrap_or("a query inside a command takes no answer").into()))
}

pub(super) fn stream<DB: Backend>(call: Call, mut live: Items<'_, DB>) -> Items<'_, DB> {
    let passing = TryAsyncStream::new(|caller| {
        result::<DB, ()>(call, async move {
            while let Some(item) = live.try_next().await? {
                caller.r#yield(item).await;
            }
            Ok(())
        })
    });
    passing.boxed()
}
