/// Finishes when the process is asked to stop: by Ctrl-C, or on Unix by the SIGTERM that Docker, Kubernetes and systemd
/// send.
///
/// It listens from this call on, and from then on neither signal ends the process by itself.
///
/// ```no_run
/// # async fn serve(listener: tokio::net::TcpListener, routes: axum::Router) -> anyhow::Result<()> {
/// let recorder = tower_replay::Recorder::from_env()?;
/// let app = routes.layer(recorder.layer());
/// axum::serve(listener, app).with_graceful_shutdown(tower_replay::shutdown_signal()).await?;
/// Ok(recorder.shutdown().await?)
/// # }
/// ```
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
