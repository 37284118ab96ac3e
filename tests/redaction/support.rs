//! Runs that are built by hand.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::Value as Json;
use tower_replay::run::http::{Body, Headers, Request, Response};
use tower_replay::run::{Answer, Input, Moment, Output, RunId, Step, StepKind, TraceId};
use tower_replay::{Fault, Redaction, Run, Value};

pub(crate) const JWT: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ1c2VyLTg4MTIiLCJleHAiOjE3OTAwMDAwMDB9.\
                              c2lnbmF0dXJlLW9mLXRoaXJ0eS10d28tYnl0ZXMhISE";
pub(crate) const ARGON2: &str =
    "$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHQ$PL01amPyeUuxG7H0vIr5X+qHkZvWnHmGBGXFYvh8z2E";

pub(crate) fn value(value: impl Serialize) -> Value {
    Value::of(&value).unwrap()
}

pub(crate) fn job(input: impl Serialize) -> Run {
    Run::new(TraceId(1), RunId(1), "job", SystemTime::UNIX_EPOCH, Input::Value(value(input)))
}

pub(crate) fn headers(headers: &[(&str, &str)]) -> Headers {
    headers
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), http::HeaderValue::from_bytes(value.as_bytes()).unwrap()))
        .collect()
}

pub(crate) fn body(bytes: impl Into<Vec<u8>>) -> Body {
    Body { bytes: bytes.into(), ..Body::default() }
}

pub(crate) fn get(uri: &str) -> Request {
    Request { uri: uri.to_owned(), ..Request::default() }
}

pub(crate) fn post(content_type: &str, bytes: impl Into<Vec<u8>>) -> Request {
    Request { headers: headers(&[("content-type", content_type)]), body: body(bytes), ..get("/") }
}

pub(crate) fn served(request: Request) -> Run {
    Run::new(TraceId(1), RunId(1), "GET", SystemTime::UNIX_EPOCH, Input::Request(request))
}

pub(crate) trait Build: Sized {
    fn step(self, name: &'static str, args: Option<Value>, answer: Answer) -> Run;
    fn last_step(self, change: impl FnOnce(&mut Step)) -> Run;
    fn ending(self, output: Output) -> Run;
    fn redacted_by(self, redaction: &Redaction) -> Run;

    fn calling(self, args: impl Serialize) -> Run {
        self.step("call", Some(value(args)), Answer::Output(value(())))
    }

    fn getting(self, name: &'static str, output: impl Serialize) -> Run {
        self.step(name, None, Answer::Output(value(output)))
    }

    fn failing(self, message: &str) -> Run {
        self.step("call", None, Answer::Fault(Fault::new(message)))
    }

    fn redacted(self) -> Run {
        self.redacted_by(&Redaction::new())
    }
}

impl Build for Run {
    fn step(mut self, name: &'static str, args: Option<Value>, answer: Answer) -> Run {
        let index = self.steps.len() as u32;
        let moment = |order| Moment { order, poll: 0, at: Duration::ZERO };
        let mut step = Step::new(u64::from(index) + 2, StepKind::Command, name, moment(2 * index));
        (step.path, step.end) = (index.to_string().into(), moment(2 * index + 1));
        (step.args, step.answer) = (args, answer);
        self.steps.push(step);
        self
    }

    fn last_step(mut self, change: impl FnOnce(&mut Step)) -> Run {
        change(self.steps.last_mut().unwrap());
        self
    }

    fn ending(mut self, output: Output) -> Run {
        self.output = output;
        self
    }

    fn redacted_by(mut self, redaction: &Redaction) -> Run {
        redaction.apply(&mut self);
        self
    }
}

fn json(value: &Value) -> Json {
    serde_json::from_str(value.as_str()).unwrap()
}

pub(crate) fn input(run: &Run) -> Json {
    let Input::Value(value) = &run.input else { panic!("not a job") };
    json(value)
}

pub(crate) fn request(run: &Run) -> &Request {
    let Input::Request(request) = &run.input else { panic!("not a request") };
    request
}

pub(crate) fn response(run: &Run) -> &Response {
    let Output::Response(response) = &run.output else { panic!("no response") };
    response
}

pub(crate) fn header<'a>(headers: &'a Headers, name: &str) -> &'a str {
    headers.iter().find(|(known, _)| known == name).unwrap().1.to_str().unwrap()
}

pub(crate) fn args(run: &Run, step: usize) -> Json {
    json(run.steps[step].args.as_ref().unwrap())
}

pub(crate) fn stored(run: &Run, step: usize) -> &Value {
    let Answer::Output(value) = &run.steps[step].answer else { panic!("no output") };
    value
}

pub(crate) fn output(run: &Run, step: usize) -> Json {
    json(stored(run, step))
}

pub(crate) fn fault(run: &Run, step: usize) -> &Fault {
    let Answer::Fault(fault) = &run.steps[step].answer else { panic!("no fault") };
    fault
}

pub(crate) fn text(json: &Json) -> &str {
    json.as_str().unwrap()
}

/// What redaction makes of `original`, where no name gives it away.
pub(crate) fn by_shape(original: &str) -> String {
    text(&input(&job(original).redacted())).to_owned()
}

/// The stand-in for `secret` where it is secret by name.
pub(crate) fn by_name(secret: &str) -> String {
    let stand_in = text(&input(&job(serde_json::json!({ "secret": secret })).redacted())["secret"]).to_owned();
    assert_ne!(stand_in, secret);
    assert_eq!(stand_in.len(), secret.len());
    stand_in
}

/// Redacts `run`, and checks that each of `secrets` was in its export before and is not afterwards.
#[track_caller]
pub(crate) fn hides(run: Run, secrets: &[&str]) -> Run {
    hides_by(&Redaction::new(), run, secrets)
}

#[track_caller]
pub(crate) fn hides_by(redaction: &Redaction, run: Run, secrets: &[&str]) -> Run {
    let before = run.to_json();
    let run = run.redacted_by(redaction);
    let after = run.to_json();
    for secret in secrets {
        assert!(before.contains(secret), "{secret} was never in {before}");
        assert!(!after.contains(secret), "{secret} is still in {after}");
    }
    run
}

#[track_caller]
pub(crate) fn keeps(run: Run) {
    assert_eq!(run.to_json(), run.redacted().to_json());
}

/// The seeds of a property test. `TOWER_REPLAY_CASES` asks for more of them.
pub(crate) fn seeds(count: u64) -> std::ops::Range<u64> {
    0..std::env::var("TOWER_REPLAY_CASES").map_or(count, |cases| cases.parse().unwrap())
}

/// Checks that `marked` is redacted in what stands between `«` and `»`, and nowhere else.
#[track_caller]
pub(crate) fn hides_marked(content_type: &str, marked: &str) {
    let run = served(post(content_type, marked.replace(['«', '»'], ""))).redacted();
    let after = str::from_utf8(&request(&run).body.bytes).unwrap();
    let mut rest = after;
    for (index, before) in marked.split(['«', '»']).enumerate() {
        let now = rest.get(..before.len()).unwrap_or_else(|| panic!("{after}"));
        assert_eq!(now == before, index % 2 == 0, "{before:?} in {after}");
        rest = &rest[before.len()..];
    }
}
