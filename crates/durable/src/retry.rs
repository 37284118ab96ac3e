//! Waiting for a journal that cannot be reached.

use std::time::Duration;

use crate::journal::JournalError;

/// A connection that has gone silent is given up after this long.
const SILENCE: Duration = Duration::from_secs(60);

/// Makes a call, and fails if the journal never replies.
pub(crate) async fn once<T>(call: impl Future<Output = Result<T, JournalError>>) -> Result<T, JournalError> {
    tokio::time::timeout(SILENCE, call).await.unwrap_or_else(|elapsed| Err(JournalError::unavailable(elapsed)))
}

/// Makes a call until the journal is available. Only a refusal comes back as an error.
pub(crate) async fn until_available<T, Fut>(mut call: impl FnMut() -> Fut) -> Result<T, JournalError>
where
    Fut: Future<Output = Result<T, JournalError>>,
{
    let mut pause = Duration::from_millis(5);
    loop {
        match once(call()).await {
            Err(error) if !error.is_refusal() => tracing::warn!(%error, "waiting for the journal"),
            result => return result,
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(1));
    }
}
