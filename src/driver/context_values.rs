//! The context values in effect, innermost first.

use std::any::Any;
use std::iter;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seam::{ContextUse, Driver, Encoded};
use crate::value::{Probe, Value, encode_or_omit};

/// A value that any part of a flow can read with [`context`](crate::context), such as the tenant or a feature flag.
pub trait ContextValue: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The name that it is recorded under. No two types may share one.
    const NAME: &'static str;
}

trait Erased: Any + Send + Sync {
    /// Appends the value to `text`, and gives its name and probe. `None` for one that is not recorded.
    fn encode(&self, text: &mut Vec<u8>, limit: usize) -> Option<(&'static str, Probe)>;
}

impl<T: ContextValue> Erased for T {
    fn encode(&self, text: &mut Vec<u8>, limit: usize) -> Option<(&'static str, Probe)> {
        encode_or_omit(self, text, limit);
        Some((T::NAME, Probe::of::<T>()))
    }
}

impl dyn Erased {
    fn announce(&self, driver: &dyn Driver, is_inherited: bool) -> Option<Value> {
        let mut text = Vec::new();
        let (name, probe) = self.encode(&mut text, driver.info().value_limit)?;
        let value = Encoded { text: &text, probe: Some(probe) };
        driver.context(name, if is_inherited { ContextUse::Inherited(value) } else { ContextUse::Set(value) })
    }
}

/// Something of the library's own that goes wherever context values go, and is not recorded.
struct Private<T>(T);

impl<T: Send + Sync + 'static> Erased for Private<T> {
    fn encode(&self, _: &mut Vec<u8>, _: usize) -> Option<(&'static str, Probe)> {
        None
    }
}

#[derive(Clone, Default)]
pub(crate) struct Values(Option<Arc<Node<dyn Erased>>>);

struct Node<T: ?Sized> {
    outer: Values,
    value: T,
}

impl Values {
    pub(crate) const NONE: Self = Self(None);

    fn iter(&self) -> impl Iterator<Item = &dyn Erased> {
        iter::successors(self.0.as_deref(), |node| node.outer.0.as_deref()).map(|node| &node.value)
    }

    pub(crate) fn with<T: ContextValue>(&self, value: T) -> Self {
        Self(Some(Arc::new(Node { outer: self.clone(), value })))
    }

    /// Whether these hold a value and are not the very same as `earlier`.
    #[inline]
    pub(crate) fn supersede(&self, earlier: &Self) -> bool {
        self.0.as_ref().is_some_and(|node| !earlier.0.as_ref().is_some_and(|earlier| Arc::ptr_eq(node, earlier)))
    }

    pub(crate) fn get<T: ContextValue>(&self) -> Option<&T> {
        self.iter().find_map(|value| (value as &dyn Any).downcast_ref())
    }

    pub(crate) fn with_private<T: Send + Sync + 'static>(&self, value: T) -> Self {
        Self(Some(Arc::new(Node { outer: self.clone(), value: Private(value) })))
    }

    pub(crate) fn private<T: 'static>(&self) -> Option<&T> {
        self.iter().find_map(|value| (value as &dyn Any).downcast_ref()).map(|Private(value)| value)
    }

    /// Each recorded value with its name, innermost first.
    #[cfg(feature = "resume")]
    pub(crate) fn encoded(&self) -> Vec<(&'static str, Value)> {
        let encode = |value: &dyn Erased| {
            let mut text = Vec::new();
            value.encode(&mut text, usize::MAX).map(|(name, _)| (name, Value::from_encoded(text)))
        };
        self.iter().filter_map(encode).collect()
    }

    /// Tells a new run's driver about the values that were set around the run.
    pub(crate) fn announce_all(&self, driver: &dyn Driver) {
        self.iter().for_each(|value| _ = value.announce(driver, true));
    }
}

/// Tells the driver about a value that the flow sets, and returns the one that it wants used instead.
pub(crate) fn announce<T: ContextValue>(value: &T, driver: &dyn Driver) -> Option<Value> {
    (value as &dyn Erased).announce(driver, false)
}
