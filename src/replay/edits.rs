//! What a test does to a replayed request before the service gets it.

use std::fmt;
use std::sync::Arc;

use http::Request;

use super::recorded_body::RecordedBody;

type Edit = Arc<dyn Fn(&mut Request<RecordedBody>) + Send + Sync>;

#[derive(Clone, Default)]
pub(super) struct Edits(pub(super) Vec<Edit>);

impl fmt::Debug for Edits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} edits", self.0.len())
    }
}
