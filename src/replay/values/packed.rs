//! Outgoing bodies that are compressed.

use crate::run::http::Request;
use crate::value::Value;

/// The arguments of an outgoing call with what is inside its compressed body, which redaction packs in its own way.
pub(super) fn with_unpacked_body(args: &Value) -> Option<Value> {
    let stored = args.as_str().contains("content-encoding").then(|| args.get("request"))??;
    let mut request = Request::from_value(&stored).ok()?;
    request.body = request.body.unpacked(&request.headers)?;
    Some(Value::from_encoded(args.as_str().replacen(stored.as_str(), request.to_value().as_str(), 1)))
}
