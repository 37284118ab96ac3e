//! Random runs that use every stored field.

use std::time::{Duration, SystemTime};

use ::http::{HeaderValue, Method, StatusCode, Version};
use fastrand::Rng;

use crate::run::http::{Body, BodyEnd, Headers, Request, Response};
use crate::run::*;

const KINDS: [StepKind; 6] =
    [StepKind::Command, StepKind::Sync, StepKind::Timer, StepKind::Scope, StepKind::Task, StepKind::Join];

pub(super) fn run(rng: &mut Rng) -> Run {
    let input = if rng.bool() { Input::Value(value(rng)) } else { Input::Request(request(rng)) };
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(rng.u64(..1 << 52));
    let mut run = Run::new(TraceId(rng.u128(1..)), RunId(rng.u64(1..)), text(rng), started, input);
    run.parent = maybe(rng, |rng| Parent {
        span_id: rng.u64(1..),
        remote: rng.bool(),
        trace_state: pick(rng, ["", "a=1,b=2"]).to_owned(),
    });
    run.link = maybe(rng, |rng| (TraceId(rng.u128(1..)), RunId(rng.u64(1..))));
    run.startup =
        maybe(rng, |rng| crate::run::Startup { trace_id: TraceId(rng.u128(1..)), id: RunId(rng.u64(1..)), run: None });
    run.duration = Duration::from_micros(rng.u64(..3));
    run.outcome = pick(rng, Outcome::ALL);
    run.context = some(rng, |rng| ContextEntry {
        name: text(rng).into(),
        value: value(rng),
        missed: rng.bool(),
        varied: rng.bool(),
        own: rng.bool(),
        probe: None,
    });
    run.output = match rng.u8(..5) {
        0 => Output::None,
        1 => Output::Value(value(rng)),
        2 => Output::Fault(fault(rng)),
        3 => Output::Panic(text(rng)),
        _ => {
            let status = StatusCode::from_u16(rng.u16(100..1000)).unwrap();
            Output::Response(Response { status, headers: headers(rng), body: body(rng) })
        }
    };
    for index in 0..rng.usize(..6) {
        let mut step = step(rng, index);
        step.place =
            step.path.place_under(&step.parent.map(|parent| run.steps[parent].path.clone()).unwrap_or_default());
        run.steps.push(step);
    }
    run.cut = maybe(rng, |rng| moment(rng, 77));
    run.omitted = some(rng, |rng| Omission { place: text(rng).into(), reason: text(rng) });
    run.redacted =
        some(rng, |rng| Redacted { place: text(rng).into(), made: some(rng, text), handed: some(rng, text) });
    run
}

fn step(rng: &mut Rng, index: usize) -> Step {
    let order = 10 * index as u32;
    let mut step = Step::new(rng.u64(1..), pick(rng, KINDS), text(rng), moment(rng, order));
    step.parent = (index > 0 && rng.bool()).then(|| rng.usize(..index));
    step.path = pick(rng, ["", "0", "0", "1r1/0"]).to_owned().into();
    step.args = maybe(rng, value);
    step.answer = match rng.u8(..8) {
        0 => Answer::Fault(fault(rng)),
        1 => Answer::Veto(fault(rng)),
        2 => Answer::Panic(text(rng)),
        3 => Answer::Done,
        4 => Answer::Failed,
        5 => Answer::Dropped,
        _ => Answer::Output(value(rng)),
    };
    step.start = maybe(rng, |rng| moment(rng, order + 1));
    step.end = moment(rng, 1000 - order);
    step.instant = rng.bool();
    step.site = Site { line: rng.u32(..), column: rng.u32(..) };
    step.marks.http = rng.bool();
    step
}

fn moment(rng: &mut Rng, order: u32) -> Moment {
    Moment { order, poll: rng.u32(..), at: Duration::from_micros(rng.u64(..1 << 40)) }
}

fn request(rng: &mut Rng) -> Request {
    Request {
        method: pick(rng, [Method::GET, Method::POST, "PURGE".parse().unwrap()]),
        uri: pick(rng, ["/", "/a?b=c", "*", "https://example.com/é"]).to_owned(),
        version: pick(rng, [Version::HTTP_09, Version::HTTP_10, Version::HTTP_11, Version::HTTP_2, Version::HTTP_3]),
        route: maybe(rng, text),
        peer: maybe(rng, |rng| pick(rng, ["10.0.0.1:80", "[fe80::1%3]:443"]).parse().unwrap()),
        headers: headers(rng),
        body: body(rng),
    }
}

fn headers(rng: &mut Rng) -> Headers {
    some(rng, |rng| {
        let bytes = pick(rng, [&b""[..], b"a \"b\"", b"caf\xe9", "é".as_bytes()]);
        let mut value = HeaderValue::from_bytes(bytes).unwrap();
        value.set_sensitive(rng.bool());
        (pick(rng, ["accept", "x-a"]).parse().unwrap(), value)
    })
}

fn body(rng: &mut Rng) -> Body {
    let (bytes, omitted) = match rng.u8(..4) {
        0 => (Vec::new(), Some(text(rng))),
        1 => (some(rng, |rng| rng.u8(..)), None),
        2 => (value(rng).as_str().into(), None),
        _ => (text(rng).into_bytes(), None),
    };
    let failed = BodyEnd::Failed(text(rng));
    let end = pick(rng, [BodyEnd::Finished, BodyEnd::Unread, BodyEnd::Stalled, failed]);
    let (breaks, frames) = (pick(rng, [Vec::new(), vec![0, 7]]), pick(rng, [0, u64::MAX]));
    Body {
        bytes,
        omitted,
        omitted_length: maybe(rng, |rng| rng.u64(..)),
        trailers: maybe(rng, headers),
        end,
        breaks,
        frames,
    }
}

fn fault(rng: &mut Rng) -> Fault {
    Fault::new(text(rng)).with_code(text(rng)).with_data(&u64::MAX).with_source(Fault::new(text(rng)))
}

fn value(rng: &mut Rng) -> Value {
    #[derive(serde::Serialize)]
    enum State {
        Active,
    }

    match rng.u8(..5) {
        0 => Value::of(&State::Active),
        1 => Value::of(&(u64::MAX, i128::MIN, f64::NAN, -0.0, Some(None::<u8>), vec![0_u8, 255])),
        2 => Value::of(&(0..118).fold(serde_json::json!(1), |inner, _| serde_json::json!([inner]))),
        _ => Value::of(&serde_json::json!({ text(rng): text(rng) })),
    }
    .unwrap()
}

fn text(rng: &mut Rng) -> String {
    let length = pick(rng, [0, 1, 3, 8, 200]);
    (0..length).map(|_| pick(rng, ['a', '1', ' ', '"', '\\', '$', '\n', '\0', 'é', '語', '😀'])).collect()
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}

fn maybe<T>(rng: &mut Rng, make: impl FnOnce(&mut Rng) -> T) -> Option<T> {
    rng.bool().then(|| make(rng))
}

fn some<T>(rng: &mut Rng, mut make: impl FnMut(&mut Rng) -> T) -> Vec<T> {
    (0..rng.usize(..4)).map(|_| make(rng)).collect()
}
