//! Records work that is not a request.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::buffer::SideCodec;
use super::buffer_writer::Side;
use super::recorder::Recorder;
use super::recording::{Recorded, Recording, Start};
use crate::driver::{current_run, with_scratch};
use crate::fault::StoredError;
use crate::flow::command;
use crate::run::{Input, Name, Outcome, Output, Run, RunId, TraceId};
use crate::value::{Probe, Value, encode_or_omit};

impl Recorder {
    /// Runs `flow` on `input` as a recorded run, and gives its result untouched. An `Err` makes the run a failure.
    ///
    /// Called from within another run's flow, it is simply part of that run.
    ///
    /// ```
    /// use tower_replay::{Fault, Recorder, command};
    ///
    /// async fn remind(user: u64) -> Result<(), Fault> {
    ///     command("send_reminder").arg("user", &user).run(|| async { Ok(()) }).await
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
    /// let recorder = Recorder::in_memory();
    /// recorder.run("remind", 7, remind).await?;
    /// # Ok(()) }
    /// ```
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<N, I, T, E, F, Fut>(
        &self,
        name: N,
        input: I,
        flow: F,
    ) -> impl Future<Output = Result<T, E>> + use<N, I, T, E, F, Fut>
    where
        N: Into<Name>,
        I: Serialize + DeserializeOwned,
        T: Serialize,
        E: StoredError,
        F: FnOnce(I) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        self.clone().job(name.into(), None, input, flow)
    }

    /// Runs `flow` on `input` as a run of its own, in a trace of its own, [linked](Run::link) to the current run.
    ///
    /// To the current run it is one command, so that run replays without it. It is recorded even when the current run
    /// is past its limits, and replays alone with `Replay::job`. Use it for each item or batch of a long
    /// [pipeline](crate::pipeline).
    ///
    /// ```
    /// use tower_replay::pipeline::Pipeline;
    /// use tower_replay::{Fault, Recorder, Replay, command};
    ///
    /// async fn remind(user: u64) -> Result<(), Fault> {
    ///     command("send_reminder").arg("user", &user).run(|| async { Ok(()) }).await
    /// }
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// let recorder = Recorder::in_memory();
    /// let remind_all = |users| Pipeline::iter(users).stage("user", |id| recorder.run_linked("remind", id, remind)).run();
    /// recorder.run("remind_all", vec![7, 8, 9], remind_all).await?;
    ///
    /// for run in recorder.runs().await?.iter().filter(|run| run.link.is_some()) {
    ///     Replay::of(run).job(remind)?;
    /// }
    /// # Ok(()) }
    /// ```
    #[track_caller]
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_linked<N, I, T, E, F, Fut>(
        &self,
        name: N,
        input: I,
        flow: F,
    ) -> impl Future<Output = Result<T, E>> + use<N, I, T, E, F, Fut>
    where
        N: Into<Name>,
        I: Serialize + DeserializeOwned,
        T: Serialize + DeserializeOwned,
        E: StoredError,
        F: FnOnce(I) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let (recorder, name) = (self.clone(), name.into());
        command(name.clone()).arg("input", &input).run(move || recorder.job(name, current_run(), input, flow))
    }

    async fn job<I, T, E, F, Fut>(self, name: Name, link: Option<(TraceId, RunId)>, input: I, flow: F) -> Result<T, E>
    where
        I: Serialize + DeserializeOwned,
        T: Serialize,
        E: StoredError,
        F: FnOnce(I) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let recording = self.start(Start {
            flow: &|| name.clone(),
            name_is_cheap: true,
            remote_parent: &|| None,
            link,
            codec: &JOB,
            input_probe: Some(Probe::of::<I>()),
        });
        if let Some(recording) = &recording {
            store(recording, Side::Input, &input);
        }
        let (result, recording) = Recorded::new(async move { flow(input).await }, recording).await;
        match (recording, &result) {
            (Some(recording), Ok(output)) => {
                store(&recording, Side::Output, output);
                recording.conclude(Outcome::Ok, None);
            }
            (Some(recording), Err(error)) => recording.fail(Outcome::Failure, Output::Fault(error.to_fault())),
            (None, _) => {}
        }
        result
    }
}

fn store<T: Serialize>(recording: &Recording, side: Side, value: &T) {
    with_scratch(|text| {
        encode_or_omit(value, text, recording.limits().value_bytes);
        recording.write(side, text.len(), |stored, room| match room {
            Ok(()) => stored.extend_from_slice(text),
            Err(reason) => stored.extend_from_slice(Value::omitted(&reason).as_str().as_bytes()),
        });
    });
}

/// Each side is one encoded value.
static JOB: SideCodec = SideCodec {
    is_startup: false,
    describe,
    route: |_| [&[], &[]],
    without_body: |_, _| None,
    outline: |_, why| Value::omitted(why).as_str().as_bytes().into(),
};

fn describe(input: &[u8], output: &[u8], run: &mut Run) {
    run.input = Input::Value(Value::from_encoded(input));
    if !output.is_empty() {
        run.output = Output::Value(Value::from_encoded(output));
    }
}
