//! Stops a server, and then its recorder, when the process is asked to.

use std::error::Error;
use std::io;
use std::pin::{Pin, pin};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::sync::oneshot;

use super::recorder::Recorder;

impl Recorder {
    /// Runs a server until Ctrl-C or SIGTERM, and then [shuts down](Self::shutdown).
    ///
    /// `server` is given a future that finishes on the signal, for its graceful shutdown. That alone would wait for
    /// ever on an event stream or a request that hangs. So the server gets three quarters of the [shutdown
    /// timeout](super::RecorderBuilder::shutdown_timeout), or until a second signal. What is still going is then
    /// exported as far as it has got. Raise the timeout if your requests need longer to finish.
    ///
    /// ```no_run
    /// # async fn serve(listener: tokio::net::TcpListener, routes: axum::Router) -> anyhow::Result<()> {
    /// let recorder = tower_replay::Recorder::from_env()?;
    /// let app = routes.layer(recorder.layer());
    /// recorder.serve(|stop| axum::serve(listener, app).with_graceful_shutdown(stop)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    ///
    /// With the server's error as the [inner one](io::Error::get_ref), or else that of the shutdown.
    ///
    /// # Panics
    ///
    /// As [`shutdown_signal`] does, or if the runtime has no timers.
    pub async fn serve<S, E>(
        &self,
        server: impl FnOnce(Pin<Box<dyn Future<Output = ()> + Send>>) -> S,
    ) -> io::Result<()>
    where
        S: IntoFuture<Output = Result<(), E>>,
        E: Into<Box<dyn Error + Send + Sync>>,
    {
        let (signal, (stop, stopped)) = (pin!(shutdown_signal()), oneshot::channel::<()>());
        let server = server(Box::pin(async { _ = stopped.await })).into_future();
        let server = pin!(async { server.await.map_err(io::Error::other) });
        let (served, waited) = match select(server, signal).await {
            Either::Left((served, _)) => (served, Duration::ZERO),
            Either::Right(((), server)) => {
                let (again, began, patience) = (pin!(shutdown_signal()), Instant::now(), self.shared.queue.patience());
                drop(stop);
                match tokio::time::timeout(patience, select(server, again)).await {
                    Ok(Either::Left((served, _))) => (served, began.elapsed()),
                    _ => (Ok(()), patience),
                }
            }
        };
        served.and(self.shared.queue.shutdown(waited).await.map_err(io::Error::other))
    }
}

/// Finishes when the process is asked to stop: by Ctrl-C, or on Unix by the SIGTERM that Docker, Kubernetes and systemd
/// send.
///
/// It listens from this call on, and from then on neither signal ends the process by itself. For a server,
/// [`Recorder::serve`] does the rest too.
///
/// # Panics
///
/// Outside a tokio runtime with I/O enabled, or if the system lets the process handle no signals.
#[track_caller]
pub fn shutdown_signal() -> impl Future<Output = ()> + Send + 'static {
    const REFUSED: &str = "the system refuses a signal handler";
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt()).expect(REFUSED), signal(SignalKind::terminate()).expect(REFUSED))
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::windows::{ctrl_c, ctrl_shutdown};
        (ctrl_c().expect(REFUSED), ctrl_shutdown().expect(REFUSED))
    };
    std::future::poll_fn(move |cx| match interrupt.poll_recv(cx) {
        std::task::Poll::Pending => terminate.poll_recv(cx).map(drop),
        ready => ready.map(drop),
    })
}
