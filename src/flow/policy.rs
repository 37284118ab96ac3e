//! When to try again, and after how long.

use std::fmt;
use std::hash::BuildHasher;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

type Inspect<E, R> = Option<Arc<dyn Fn(&E) -> R + Send + Sync>>;

/// A policy for trying again after an error of type `E`. Give it to [`Command::retry`](super::Command::retry), or
/// [`run`](Self::run) a block with it.
///
/// | Setting | Default |
/// | --- | --- |
/// | [`delay`](Self::delay) | 50 ms |
/// | [`backoff`](Self::backoff) | 2 |
/// | [`cap`](Self::cap) | 60 s, or the delay if that is longer |
/// | [`jitter`](Self::jitter) | 0.5 |
///
/// ```
/// use std::{io, time::Duration};
/// use tower_replay::{Retry, command};
///
/// # async fn flow() -> io::Result<String> {
/// let policy = Retry::times(3)
///     .delay(Duration::from_millis(20))
///     .when(|error: &io::Error| error.kind() == io::ErrorKind::TimedOut);
/// command("read_rates").retry(policy).run(|| tokio::fs::read_to_string("rates.csv")).await
/// # }
/// ```
#[must_use]
pub struct Retry<E> {
    pub(crate) retries: u32,
    pub(crate) location: &'static Location<'static>,
    delay: Option<Duration>,
    backoff: f64,
    cap: Option<Duration>,
    jitter: f64,
    when: Inspect<E, bool>,
    wait_for: Inspect<E, Option<Duration>>,
}

impl<E> Retry<E> {
    /// Tries again up to `retries` times, so `times(2)` makes up to three attempts.
    #[track_caller]
    pub fn times(retries: u32) -> Self {
        let location = Location::caller();
        Self { retries, location, delay: None, backoff: 2.0, cap: None, jitter: 0.5, when: None, wait_for: None }
    }

    /// Sets the wait before the first retry.
    ///
    /// # Panics
    ///
    /// If it is longer than a [`cap`](Self::cap) that was set.
    #[track_caller]
    pub fn delay(mut self, delay: Duration) -> Self {
        self.delay = Some(delay);
        self.checked()
    }

    /// Multiplies the wait by `factor` after each retry. With 1 it stays the same.
    ///
    /// # Panics
    ///
    /// If `factor` is below 1 or not finite.
    #[track_caller]
    pub fn backoff(mut self, factor: f64) -> Self {
        assert!(
            factor.is_finite() && factor >= 1.0,
            "a retry's backoff must be a finite factor of 1 or more, not {factor}"
        );
        self.backoff = factor;
        self
    }

    /// Sets the longest wait.
    ///
    /// # Panics
    ///
    /// If it is shorter than a [`delay`](Self::delay) that was set.
    #[track_caller]
    pub fn cap(mut self, cap: Duration) -> Self {
        self.cap = Some(cap);
        self.checked()
    }

    /// Shortens each wait at random by up to this fraction of it.
    ///
    /// # Panics
    ///
    /// If `fraction` is not between 0 and 1.
    #[track_caller]
    pub fn jitter(mut self, fraction: f64) -> Self {
        assert!((0.0..=1.0).contains(&fraction), "a retry's jitter must be a fraction from 0 to 1, not {fraction}");
        self.jitter = fraction;
        self
    }

    /// Tries again only after errors for which `predicate` holds.
    pub fn when(mut self, predicate: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.when = Some(Arc::new(predicate));
        self
    }

    /// Waits for as long as the error asks, as with `Retry-After`, in place of the backoff.
    ///
    /// If that is longer than the [`cap`](Self::cap), the attempts have run out: trying sooner would ignore the server.
    pub fn wait_for(mut self, named: impl Fn(&E) -> Option<Duration> + Send + Sync + 'static) -> Self {
        self.wait_for = Some(Arc::new(named));
        self
    }

    #[track_caller]
    fn checked(self) -> Self {
        if let (Some(delay), Some(cap)) = (self.delay, self.cap) {
            assert!(delay <= cap, "a retry's delay ({delay:?}) must not be longer than its cap ({cap:?})");
        }
        self
    }

    pub(crate) fn accepts(&self, error: &E) -> bool {
        self.when.as_ref().is_none_or(|predicate| predicate(error))
    }

    /// The wait after attempt `number` broke, or `None` if the attempts have run out. Jitter never makes it zero.
    pub(crate) fn wait_after(&self, number: u32, error: &E) -> Option<Duration> {
        if number >= self.retries {
            return None;
        }
        let delay = self.delay.unwrap_or(Duration::from_millis(50));
        let cap = self.cap.unwrap_or(delay.max(Duration::from_secs(60)));
        if let Some(named) = self.wait_for.as_ref().and_then(|named| named(error)) {
            return (named <= cap).then_some(named);
        }
        if delay.is_zero() || cap.is_zero() {
            return Some(Duration::ZERO);
        }
        let seconds = (delay.as_secs_f64() * self.backoff.powf(number.into())).min(cap.as_secs_f64());
        // A draw from the thread's generator would shift the flow's own numbers, and cost its replay five more seeds.
        let draw = foldhash::quality::RandomState::default().hash_one(number) as u32;
        let chance = f64::from(draw) / f64::from(u32::MAX);
        let wait = Duration::try_from_secs_f64(seconds * (1.0 - self.jitter * chance)).unwrap_or(cap);
        Some(wait.max(Duration::from_nanos(1)))
    }
}

impl<E> Clone for Retry<E> {
    fn clone(&self) -> Self {
        Self { when: self.when.clone(), wait_for: self.wait_for.clone(), ..*self }
    }
}

impl<E> fmt::Debug for Retry<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retry")
            .field("retries", &self.retries)
            .field("delay", &self.delay)
            .field("backoff", &self.backoff)
            .field("cap", &self.cap)
            .field("jitter", &self.jitter)
            .finish_non_exhaustive()
    }
}
