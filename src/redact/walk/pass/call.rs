//! Outgoing HTTP calls, which a step stores as its argument and its output.

use crate::run::http::{Request, Response};
use crate::run::{Answer, Step};

/// The messages of an outgoing HTTP call, taken out of its step so that they are read only once.
pub(super) struct Call {
    /// With where its text was in the arguments.
    pub(super) request: Option<(Request, usize)>,
    pub(super) response: Option<Response>,
}

impl Call {
    const HOLE: &str = "null";

    pub(super) fn take(step: &mut Step) -> Self {
        let request = step.args.as_mut().and_then(|args| {
            let value = args.get("request")?;
            let request = Request::from_value(&value).ok()?;
            let at = args.0.find(value.as_str())?;
            args.0.replace_range(at..at + value.as_str().len(), Self::HOLE);
            Some((request, at))
        });
        let response = match &step.answer {
            Answer::Output(value) => Response::from_value(value).ok(),
            _ => None,
        };
        Self { request, response }
    }

    pub(super) fn put_back(self, step: &mut Step) {
        if let (Some((request, at)), Some(args)) = (self.request, &mut step.args)
            && args.0.get(at..at + Self::HOLE.len()) == Some(Self::HOLE)
        {
            args.0.replace_range(at..at + Self::HOLE.len(), request.to_value().as_str());
        }
        if let Some(response) = self.response {
            step.answer = Answer::Output(response.to_value());
        }
    }
}
