use std::time::Duration;

use crate::export::LEAST_SHARE;
use crate::redact::Bounds;

/// How much a recorder may hold. Past a limit the request goes on untouched, and its run names the limit.
///
/// | Limit | Default |
/// | --- | --- |
/// | [`value_bytes`](Self::value_bytes) | 1 MiB |
/// | [`request_body_bytes`](Self::request_body_bytes) | 1 MiB |
/// | [`response_body_bytes`](Self::response_body_bytes) | 256 KiB |
/// | [`run_bytes`](Self::run_bytes) | 16 MiB |
/// | [`run_steps`](Self::run_steps) | 50,000 |
/// | [`run_time`](Self::run_time) | 5 minutes |
/// | [`total_bytes`](Self::total_bytes) | 128 MiB |
/// | [`kept_per_second`](Self::kept_per_second) | 100 |
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Limits {
    pub(crate) value_bytes: usize,
    pub(crate) request_body_bytes: usize,
    pub(crate) response_body_bytes: usize,
    pub(crate) run_bytes: usize,
    pub(crate) run_steps: usize,
    pub(crate) run_time: Duration,
    pub(crate) total_bytes: usize,
    pub(crate) kept_per_second: u32,
}

macro_rules! setters {
    ($($(#[$doc:meta])* $name:ident: $type:ty,)*) => {$(
        $(#[$doc])*
        pub fn $name(self, $name: $type) -> Self {
            Self { $name, ..self }
        }
    )*};
}

impl Limits {
    /// The defaults.
    pub fn new() -> Self {
        Self {
            value_bytes: 1 << 20,
            request_body_bytes: 1 << 20,
            response_body_bytes: 256 << 10,
            run_bytes: 16 << 20,
            run_steps: 50_000,
            run_time: Duration::from_secs(300),
            total_bytes: 128 << 20,
            kept_per_second: 100,
        }
    }

    /// The most of the budget that one run's values may take, so that the worker has room for its copies of them.
    pub(super) fn exportable_bytes(&self) -> usize {
        (self.total_bytes / 4).max(LEAST_SHARE)
    }

    pub(super) fn for_redaction(&self) -> Bounds {
        // The worker's share of the budget.
        let secrets = (self.total_bytes / 8).max(LEAST_SHARE);
        let (request, response) = (self.request_body_bytes, self.response_body_bytes);
        Bounds { request, response, value: self.value_bytes, run: self.run_bytes, secrets }
    }

    setters! {
        /// The largest argument, output or context value that is stored.
        value_bytes: usize,
        /// The largest request body that is stored.
        request_body_bytes: usize,
        /// The largest response body that is stored.
        response_body_bytes: usize,
        /// The most bytes of values and bodies in one run.
        run_bytes: usize,
        /// The most steps in one run.
        run_steps: usize,
        /// How long a run is recorded. One that takes longer is exported as far as it has got.
        run_time: Duration,
        /// The most memory for all runs in flight and queued, and for redacting and sending them.
        total_bytes: usize,
        /// How many runs a second the keep rule may export against the sampler's decision.
        kept_per_second: u32,
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self::new()
    }
}
