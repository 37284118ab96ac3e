//! Setting and reading typed context values.

use std::future::poll_fn;
use std::pin::pin;

use crate::driver::context_values::{ContextValue, announce};
use crate::driver::frame::Frame;
use crate::driver::open_step::halt;
use crate::driver::seam::{ContextUse, Driver, Event};
use crate::value::Value;

/// Runs `flow` with `value` set, so that [`context`] finds it anywhere inside, spawned tasks included.
///
/// It works around a run, inside one, and with no run at all. The value is recorded. A replay restores one that
/// was set around the run, and checks that the flow still sets its own.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use tower_replay::{ContextValue, context, with_context};
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Tenant(String);
///
/// impl ContextValue for Tenant {
///     const NAME: &str = "tenant";
/// }
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let flow = async { context::<Tenant>().map(|tenant| tenant.0) };
/// assert_eq!(with_context(Tenant("acme".into()), flow).await.as_deref(), Some("acme"));
/// # }
/// ```
pub async fn with_context<T: ContextValue, F: Future>(value: T, flow: F) -> F::Output {
    let (outer, driver) = Frame::current(|frame| (frame.values.clone(), frame.flow_driver().cloned()));
    let restored = driver.and_then(|driver| read(announce(&value, &*driver), &*driver));
    let mut values = outer.with(restored.unwrap_or(value));
    let mut flow = pin!(flow);
    poll_fn(|cx| Frame::install_part(|frame| &mut frame.values, &mut values, || flow.as_mut().poll(cx))).await
}

/// The innermost value of this type that [`with_context`] has set.
pub fn context<T: ContextValue>() -> Option<T> {
    let (values, driver) = Frame::current(|frame| (frame.values.clone(), frame.flow_driver().cloned()));
    values
        .get()
        .cloned()
        .or_else(|| driver.and_then(|driver| read(driver.context(T::NAME, ContextUse::Missed), &*driver)))
}

/// The context values that are set around the caller, each with its name, innermost first.
#[cfg(feature = "resume")]
pub fn context_values() -> Vec<(&'static str, Value)> {
    Frame::current(|frame| frame.values.clone()).encoded()
}

fn read<T: ContextValue>(value: Option<Value>, driver: &dyn Driver) -> Option<T> {
    value.map(|value| {
        value.to().unwrap_or_else(|error| {
            driver.notify(Event::UnreadableContext(T::NAME, &error));
            halt()
        })
    })
}
