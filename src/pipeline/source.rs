//! A stream from outside, recorded.

use futures_util::{FutureExt, Stream, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::driver::call::Call;
use crate::driver::codec::{AsIs, Fallible};
use crate::fault::StoredError;
use crate::flow::command::Command;

impl Command {
    /// Reads a stream from outside, such as pages, rows or messages. Each item, and the end, is one command.
    ///
    /// `open` is called when the first item is wanted. On replay the items come from the recording, and it is never
    /// called. The wait for an item is [`cancellable`](Self::cancellable), since it may have no end.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    /// use tower_replay::command;
    /// use tower_replay::pipeline::Pipeline;
    ///
    /// # fn pages_of(_: &str) -> impl futures_util::Stream<Item = std::io::Result<Vec<u64>>> {
    /// #     stream::iter([Ok(vec![1, 2]), Ok(vec![3])])
    /// # }
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> std::io::Result<()> {
    /// let pages = command("list_products").arg("brand", "acme").source(|| pages_of("acme"));
    /// let products = pages.map_ok(|page| stream::iter(page.into_iter().map(Ok))).try_flatten();
    /// assert_eq!(Pipeline::<_, std::io::Error, _>::new(products).collect().await?, [1, 2, 3]);
    /// # Ok(()) }
    /// ```
    #[must_use = "streams do nothing unless polled"]
    pub fn source<T, E, F, S>(self, open: F) -> impl Stream<Item = Result<T, E>>
    where
        F: FnOnce() -> S,
        S: Stream<Item = Result<T, E>>,
        T: Serialize + DeserializeOwned,
        E: StoredError,
    {
        let outside = Box::pin(stream::once(async move { open() }).flatten());
        stream::unfold((self.cancellable().spec, outside), |(spec, mut outside)| async move {
            let read = outside.next().map(Option::transpose);
            let item = Call::<_, _, _, Fallible<AsIs>>::new(spec.clone(), || read).await.transpose()?;
            Some((item, (spec, outside)))
        })
        .fuse()
    }
}
