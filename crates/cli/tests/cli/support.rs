use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, SystemTime};

use serde_json::{Value as Json, json};
use tower_replay::run::http::{Body, Request, Response};
use tower_replay::run::{Answer, Input, Moment, Outcome, Output, RunId, Startup, Step, StepKind, TraceId};
use tower_replay::{Fault, Run, Value};
use ureq::http::{Method, StatusCode};

/// An order that went through.
pub(crate) fn good() -> Run {
    let mut run = checkout(0xaaaa_0000_0000_0001, 0, r#"{"cart_id":1,"promo":null}"#);
    add(&mut run, None, "1", "pay", None, Answer::Done, [300, 1600]);
    add(&mut run, Some(1), "1/0", "charge_card", Some(json!({ "total": 4200 })), output(json!("ch_1")), [400, 1500]);
    add(&mut run, None, "2", "save_order", Some(json!({ "charge": "ch_1" })), output(json!(7)), [1600, 1900]);
    run.output = Output::Response(Response { body: body(r#"{"order":7}"#), ..Response::default() });
    run
}

/// An hour later, an order that failed.
pub(crate) fn bad() -> Run {
    let mut run = checkout(0xbbbb_0000_0000_0001, 3600, r#"{"cart_id":1,"promo":"FREE100"}"#);
    let refused = Answer::Fault(Fault::new("amount must be positive"));
    add(&mut run, None, "1", "pay", None, Answer::Failed, [300, 850]);
    add(&mut run, Some(1), "1/0", "charge_card", Some(json!({ "total": 0 })), refused, [400, 800]);
    run.output = Output::Response(Response { status: StatusCode::BAD_GATEWAY, ..Response::default() });
    (run.outcome, run.duration) = (Outcome::Failure, Duration::from_micros(900));
    run
}

/// The same run under other ids.
pub(crate) fn numbered(mut run: Run, number: u64) -> Run {
    let shift = (number + 1) << 16;
    (run.id.0, run.trace_id.0) = (run.id.0 + shift, run.trace_id.0 + u128::from(shift));
    run.steps.iter_mut().for_each(|step| step.span_id += shift);
    run
}

/// A start-up, and the good and the bad order as runs that name it.
pub(crate) fn with_startup() -> (Run, [Run; 2]) {
    let mut startup = Run::new(TraceId(0x5757), RunId(0x57), Run::STARTUP, good().started, Input::Startup);
    (startup.service, startup.build) = (good().service, good().build);
    let runs = [good(), bad()].map(|mut run| {
        run.startup = Some(Startup::new(startup.trace_id, startup.id));
        run
    });
    (startup, runs)
}

fn checkout(id: u64, seconds: u64, order: &str) -> Run {
    let request =
        Request { method: Method::POST, uri: "/checkout".to_owned(), body: body(order), ..Request::default() };
    let started = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600 + seconds);
    let mut run = Run::new(TraceId(u128::from(id) << 8), RunId(id), "POST /checkout", started, Input::Request(request));
    (run.service, run.build, run.duration) = (Some("shop".into()), Some("1.4.2".into()), Duration::from_millis(2));
    let cart = output(json!({ "nickname": "Bobby Tables", "total": 4200 }));
    add(&mut run, None, "0", "fetch_cart", Some(json!({ "id": 1 })), cart, [20, 250]);
    run
}

fn add(run: &mut Run, parent: Option<usize>, path: &str, name: &str, args: Option<Json>, answer: Answer, at: [u32; 2]) {
    let [begin, end] = at.map(|order| Moment { order, poll: order, at: Duration::from_micros(order.into()) });
    let kind = if args.is_some() { StepKind::Command } else { StepKind::Scope };
    let mut step = Step::new(run.id.0 + 1 + run.steps.len() as u64, kind, name.to_owned(), begin);
    (step.parent, step.path, step.answer, step.end) = (parent, path.to_owned().into(), answer, end);
    step.args = args.map(|args| Value::of(&args).unwrap());
    run.steps.push(step);
}

fn output(value: Json) -> Answer {
    Answer::Output(Value::of(&value).unwrap())
}

fn body(text: &str) -> Body {
    Body { bytes: text.into(), ..Body::default() }
}

/// A working folder that holds `good.json`, `bad.json`, and both runs in `both.jsonl`.
pub(crate) struct Folder(tempfile::TempDir);

/// A working folder that is also a package.
pub(crate) fn project() -> Folder {
    let folder = Folder::new();
    folder.write("Cargo.toml", "[package]\nname = \"shop\"\n");
    folder
}

#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: i32,
    pub(crate) out: String,
    pub(crate) err: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("good.json", good().to_json());
        folder.write("bad.json", bad().to_json());
        folder.write("both.jsonl", [bad(), good()].map(|run| run.to_json().replace('\n', "") + "\n").concat());
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a command line whose arguments have no spaces in them.
    pub(crate) fn run(&self, line: &str) -> Ran {
        self.run_with(&Vec::from_iter(line.split(' ')), "")
    }

    pub(crate) fn run_with(&self, args: &[&str], input: &str) -> Ran {
        self.run_in(args, input, &[])
    }

    pub(crate) fn run_in(&self, args: &[&str], input: &str, variables: &[(&str, &str)]) -> Ran {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-replay"));
        let output = command
            .args(args)
            .env_clear()
            .envs(variables.iter().copied())
            .current_dir(&self.0)
            .stdin(stdin)
            .output()
            .unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }
}

impl Ran {
    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.out
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Json {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    #[track_caller]
    pub(crate) fn assert_fails(&self, code: i32, cause: &str) {
        assert!(self.code == code && self.err.contains(cause), "{self:?}");
    }
}
