//! The command behind an outgoing HTTP call.

use std::panic::Location;
use std::pin::pin;
use std::sync::Arc;

use super::call::Call;
use super::codec::{Fallible, Store};
use super::frame::Frame;
use super::seam::{Driver, Event, Role, StepId};
use super::spec::Spec;
use crate::fault::StoredError;
use crate::run::{Name, StepKind};
use crate::value::Value;

/// Where a call is being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Setting {
    /// Outside any run.
    Outside,
    /// Inside a command, whose answer is all that a replay needs.
    Command,
    /// In a run's flow, where a value may take this many bytes.
    Flow { limit: usize },
}

impl Setting {
    pub(crate) fn current() -> Self {
        Frame::current(|frame| match &frame.driver {
            None => Self::Outside,
            Some(_) if frame.detail => Self::Command,
            Some(driver) => Self::Flow { limit: driver.info().value_limit },
        })
    }
}

/// The driver of a call, to tell if its answer turns out to lack something.
pub(crate) struct Answerer {
    driver: Arc<dyn Driver>,
    step: StepId,
}

impl Answerer {
    pub(crate) fn body_omitted(&self, reason: &str) {
        self.driver.notify(Event::BodyOmitted(self.step, reason));
    }
}

/// Makes `call` as a command whose one argument is `request`, and whose output `S` stores as a response.
pub(crate) async fn exchange<S, T, E, Fut>(
    location: &'static Location<'static>,
    name: Name,
    request: Option<Value>,
    call: impl FnOnce() -> Fut,
) -> (Result<T, E>, Option<Answerer>)
where
    S: Store<T>,
    E: StoredError,
    Fut: Future<Output = Result<T, E>>,
{
    let mut spec = Spec::at(location, StepKind::Command, name, Role::Effect);
    spec.marks.http = true;
    if let Some(request) = request {
        spec.args.push_with("request", |text, _| text.extend_from_slice(request.as_str().as_bytes()));
    }
    let mut call = pin!(Call::<_, Fut, _, Fallible<S>>::new(spec, call));
    let result = call.as_mut().await;
    let frame = call.progress().open.as_ref().map(|open| &open.ambient.frame);
    (result, frame.and_then(|frame| Some(Answerer { driver: frame.driver.clone()?, step: frame.step? })))
}
