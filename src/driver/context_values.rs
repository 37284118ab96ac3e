//! The context values in effect, innermost first.

use std::any::Any;
use std::iter;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::seam::{Driver, Encoded};
use crate::value::{Probe, Value, encode_or_omit};

/// A value that any part of a flow can read with [`context`](super::context), such as the tenant or a feature flag.
pub trait ContextValue: Serialize + DeserializeOwned + Clone + Send + Sync + 'static {
    /// The name that it is recorded under. No two types may share one.
    const NAME: &'static str;
}

trait Erased: Any + Send + Sync {
    fn announce(&self, driver: &dyn Driver) -> Option<Value>;
}

impl<T: ContextValue> Erased for T {
    fn announce(&self, driver: &dyn Driver) -> Option<Value> {
        let mut text = Vec::new();
        encode_or_omit(self, &mut text, driver.value_limit());
        driver.context(T::NAME, Some(Encoded { text: &text, probe: Some(Probe::of::<T>()) }))
    }
}

/// Something of the library's own that goes wherever context values go, and is not recorded.
struct Private<T>(T);

impl<T: Send + Sync + 'static> Erased for Private<T> {
    fn announce(&self, _: &dyn Driver) -> Option<Value> {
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

    /// Tells a new run's driver about the values that were set around the run.
    pub(crate) fn announce_all(&self, driver: &dyn Driver) {
        self.iter().for_each(|value| _ = value.announce(driver));
    }
}

/// Tells the driver about a value, and returns the one that it wants used instead.
pub(crate) fn announce<T: ContextValue>(value: &T, driver: &dyn Driver) -> Option<Value> {
    value.announce(driver)
}
