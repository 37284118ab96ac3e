//! Outgoing HTTP calls, which a step stores as its argument and its output.

use crate::run::http::{Request, Response, split_json_body};
use crate::run::{Answer, Step};
use crate::value::{Value, ValueError};

/// The arguments of such a step are this, the request, and a closing brace.
const BEFORE_REQUEST: &str = r#"{"request":"#;

/// The messages of an outgoing HTTP call, taken out of its step so that they are read only once.
pub(super) struct Call {
    pub(super) request: Option<Request>,
    pub(super) response: Option<Response>,
    /// The arguments as they were, if the request was taken out of them.
    args: Option<Value>,
    /// Whether redaction has changed the request, and the response.
    pub(super) is_changed: [bool; 2],
}

impl Call {
    pub(super) fn take(step: &mut Step) -> Self {
        let message = step.args.as_ref().and_then(|args| {
            let text = args.0.as_bytes().strip_prefix(BEFORE_REQUEST.as_bytes())?.strip_suffix(b"}")?;
            read(args, text, Request::from_value, |request| &mut request.body.bytes)
        });
        let response = match &step.answer {
            Answer::Output(value) => read(value, value.0.as_bytes(), Response::from_value, |it| &mut it.body.bytes),
            _ => None,
        };
        Self { args: step.args.take_if(|_| message.is_some()), request: message, response, is_changed: [false; 2] }
    }

    pub(super) fn put_back(self, step: &mut Step) {
        match (self.request, self.is_changed[0]) {
            (Some(request), true) => {
                step.args = Some(Value::from_encoded([BEFORE_REQUEST.as_bytes(), &request.encode(), b"}"].concat()));
            }
            (Some(_), false) => step.args = self.args,
            (None, _) => {}
        }
        if let (Some(response), true) = (self.response, self.is_changed[1]) {
            step.answer = Answer::Output(response.to_value());
        }
    }
}

/// Reads the message whose `text` is in `value`.
fn read<T>(
    value: &Value,
    text: &[u8],
    parse: fn(&Value) -> Result<T, ValueError>,
    body: fn(&mut T) -> &mut Vec<u8>,
) -> Option<T> {
    let Some((head, json)) = value.0.is_from_encoder().then(|| split_json_body(text)).flatten() else {
        return parse(&Value::from_encoded(text)).ok();
    };
    let mut message = parse(&head).ok()?;
    *body(&mut message) = json.to_vec();
    Some(message)
}
