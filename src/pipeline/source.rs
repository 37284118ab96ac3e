//! A stream from outside, recorded.

use std::future;
use std::pin::Pin;
use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::driver::call::Call;
use crate::driver::codec::{AsIs, Fallible};
use crate::driver::frame::Frame;
use crate::driver::seam::{Driver, Event};
use crate::fault::StoredError;
use crate::flow::command::Command;

impl Command {
    /// Reads a stream from outside, such as pages, rows or messages. Each item, and the end, is one command.
    ///
    /// `open` is called when the first item is wanted. On replay the items come from the recording, and it is never
    /// called. The wait for an item is [`cancellable`](Self::cancellable), since it may have no end.
    ///
    /// A durable run cannot read on after a restart, and is parked. Use [`source_from`](Self::source_from) there.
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
        self.read(false, |_| (), |_| open())
    }

    /// Like [`source`](Self::source), for a stream that can go on from an item, as a durable run needs after a restart.
    ///
    /// `open` gets the `position` of the last item that the flow has had, or `None` at the start, and must give the
    /// items after it.
    ///
    /// ```
    /// use futures_util::{TryStreamExt, stream};
    /// use tower_replay::{Fault, command};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
    /// let rows_after = |last: Option<u64>| stream::iter((last.map_or(0, |id| id + 1)..3).map(Ok::<_, Fault>));
    /// let rows = command("rows").source_from(|id: &u64| *id, rows_after);
    /// assert_eq!(rows.try_collect::<Vec<_>>().await?, [0, 1, 2]);
    /// # Ok(()) }
    /// ```
    #[must_use = "streams do nothing unless polled"]
    pub fn source_from<T, E, P, G, F, S>(self, position: G, open: F) -> impl Stream<Item = Result<T, E>>
    where
        G: FnMut(&T) -> P,
        F: FnOnce(Option<P>) -> S,
        S: Stream<Item = Result<T, E>>,
        T: Serialize + DeserializeOwned,
        E: StoredError,
    {
        self.read(true, position, open)
    }

    fn read<T, E, P, G, F, S>(self, can_go_on: bool, position: G, open: F) -> impl Stream<Item = Result<T, E>>
    where
        G: FnMut(&T) -> P,
        F: FnOnce(Option<P>) -> S,
        S: Stream<Item = Result<T, E>>,
        T: Serialize + DeserializeOwned,
        E: StoredError,
    {
        let outside = Outside { open: Some(open), stream: None, last: None, can_go_on };
        stream::unfold((self.cancellable().spec, position, outside), |(spec, mut position, mut outside)| async move {
            let read = outside.next();
            let item = Call::<_, _, _, Fallible<AsIs>>::new(spec.clone(), || read).await.transpose()?;
            if let (Ok(item), None) = (&item, &outside.stream) {
                outside.last = Some(position(item));
            }
            Some((item, (spec, position, outside)))
        })
        .fuse()
    }
}

/// The real stream, which is opened by the first read that runs.
struct Outside<F, S, P> {
    open: Option<F>,
    stream: Option<(Pin<Box<S>>, Opened)>,
    /// The position of the last item that the driver gave in place of the stream.
    last: Option<P>,
    can_go_on: bool,
}

impl<T, E, P, F: FnOnce(Option<P>) -> S, S: Stream<Item = Result<T, E>>> Outside<F, S, P> {
    async fn next(&mut self) -> Result<Option<T>, E> {
        if let Some(open) = self.open.take() {
            let (driver, step) = Frame::current(|frame| (frame.driver.clone(), frame.step));
            if let (Some(driver), Some(step), true) = (&driver, step, self.last.is_some() && !self.can_go_on) {
                driver.notify(Event::SourceLost(step));
                if driver.is_catching_up() {
                    future::pending::<()>().await;
                }
            }
            self.stream = Some((Box::pin(open(self.last.take())), Opened::new(driver)));
        }
        let Some((stream, _)) = &mut self.stream else { return Ok(None) };
        stream.next().await.transpose()
    }
}

/// Keeps a driver told that a stream is open.
struct Opened(Option<Arc<dyn Driver>>);

impl Opened {
    fn new(driver: Option<Arc<dyn Driver>>) -> Self {
        driver.iter().for_each(|driver| driver.notify(Event::SourceOpened));
        Self(driver)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        self.0.iter().for_each(|driver| driver.notify(Event::SourceClosed));
    }
}
