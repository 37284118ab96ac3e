//! Records the service's own constructor.

use super::buffer::SideCodec;
use super::recorder::Recorder;
use super::recording::{Recorded, Recording, Start};
use super::side_bytes::SideBytes;
use crate::hook::Hooks;
use crate::run::{Input, Outcome, Output, Run};
use crate::value::Value;

impl Recorder {
    /// Records the future that builds the service, and gives its output untouched.
    ///
    /// Every later run names this start-up. Its replay can then call the same constructor, whose commands and queries
    /// are answered from the start-up. If this is called again, later runs name the new one.
    ///
    /// A start-up is always exported, and again from time to time. It ends with the future, whatever tasks that has
    /// started. The output is not recorded, and hooks do not see the run.
    ///
    /// ```
    /// use axum::{Router, routing::get};
    /// use tower_replay::{Fault, Recorder, Replay, command};
    /// # use {http_body_util::BodyExt, tower::ServiceExt};
    ///
    /// async fn app() -> Result<Router, Fault> {
    ///     let motto = command("read_motto").run(|| async { Ok::<_, Fault>("Onward".to_owned()) }).await?;
    ///     Ok(Router::new().route("/", get(async || motto)))
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let recorder = Recorder::in_memory();
    /// let service = recorder.startup(app()).await?.layer(recorder.layer());
    /// # service.oneshot(http::Request::get("/").body(String::new())?).await?.into_body().collect().await?;
    ///
    /// let request = recorder.runs().await?.remove(1);
    /// assert_eq!(Replay::of(&request).try_service(app)?.status(), 200);
    /// # Ok(()) }
    /// ```
    #[must_use = "futures do nothing unless awaited"]
    pub fn startup<F: IntoFuture>(&self, build: F) -> impl Future<Output = F::Output> + use<F> {
        let shared = self.shared.clone();
        async move {
            let start = Start {
                flow: &|| Run::STARTUP.into(),
                name_is_cheap: true,
                remote_parent: &|| None,
                link: None,
                codec: &STARTUP,
                input_probe: None,
            };
            let recording = Recording::start(&shared, &Hooks::new(), start);
            let (output, recording) = Recorded::new(async move { build.await }, recording).await;
            recording.inspect(|recording| recording.conclude(Outcome::Ok, None));
            output
        }
    }
}

/// Neither side is stored.
static STARTUP: SideCodec = SideCodec {
    is_startup: true,
    describe,
    route: |_| [&[], &[]],
    without_body: |_, _| None,
    outline: |_, _| SideBytes::default(),
};

fn describe(_: &[u8], _: &[u8], run: &mut Run) {
    run.input = Input::Startup;
    if run.outcome == Outcome::Ok {
        run.output = Output::Value(Value::from_encoded("null"));
    }
}
