//! A multipart boundary is drawn afresh for each message and means nothing, so messages are compared without it.

use http::HeaderValue;
use http::header::CONTENT_TYPE;

use crate::run::http::Request;
use crate::value::Value;

/// The arguments of an outgoing call with a fixed boundary in place of its own, if it has one.
pub(super) fn with_fixed_boundary(args: &Value) -> Option<Value> {
    args.as_str().contains("boundary=").then_some(())?;
    let mut request = Request::from_value(&args.get("request")?).ok()?;
    let (_, content_type) = request.headers.iter_mut().find(|(name, _)| name == CONTENT_TYPE)?;
    let text = content_type.to_str().ok().filter(|text| text.starts_with("multipart/"))?.to_owned();
    let parameter = text.split(';').find_map(|parameter| parameter.trim().strip_prefix("boundary="))?;
    let fixed = text.replacen(&format!("boundary={parameter}"), "boundary=boundary", 1);
    *content_type = HeaderValue::try_from(fixed).ok()?;

    let (delimiter, old) = (format!("--{}", parameter.trim_matches('"')), std::mem::take(&mut request.body.bytes));
    let mut done = 0;
    for start in memchr::memmem::find_iter(&old, &delimiter) {
        request.body.bytes.extend([&old[done..start], b"--boundary"].concat());
        done = start + delimiter.len();
    }
    request.body.bytes.extend(&old[done..]);
    Some(Value::from_encoded(format!(r#"{{"request":{}}}"#, request.to_value())))
}
