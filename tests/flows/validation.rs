use std::collections::HashSet;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::task::Poll;
use std::time::SystemTime;

use axum::body::Body;
use axum::{Router, routing::get};
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use tower::ServiceExt;
use tower_replay::driver::{Begun, Decision, Driver, Event, Repeats, StepEnd, StepId, StepRequest, drive};
use tower_replay::validate::{Mode, Problem, Report, Validation};
use tower_replay::{
    DivergenceKind, Fault, Recorder, Redaction, Replay, Retry, Run, command, idempotency_key, now, random, saga,
};

use crate::support::{Job, Log, RUNTIME, job, ms, outline, record_with};

fn recorder(validation: &Validation) -> Recorder {
    Recorder::builder().validate(validation).in_memory()
}

/// Runs a job with its effects twice.
fn effects_twice<T: Serialize + Send + 'static>(job: impl Job<T>) -> (Run, Vec<Report>) {
    let validation = Validation::new(Mode::Quiet);
    (record_with(&recorder(&validation), job), RUNTIME.block_on(validation.reports()))
}

/// Runs a job and has it replayed. Gives the kind of divergence and the report, if there is one.
fn flow_twice<T: Serialize + Send + 'static>(job: impl Job<T> + Sync) -> Option<(DivergenceKind, String)> {
    let offline = job.clone();
    let validation = Validation::new(Mode::Quiet).job("job", move |()| offline());
    let run = record_with(&recorder(&validation), job);
    let report = RUNTIME.block_on(validation.reports()).pop();
    assert_eq!(validation.counts().replayed, 1);
    report.map(|report| match &report.problem {
        Problem::Diverged(id, divergence) if *id == run.id => (divergence.kind(), report.to_string()),
        _ => panic!("{report}"),
    })
}

/// Gives the number of its call.
fn count(calls: &Log<()>) -> impl Future<Output = Result<usize, Fault>> + Send + use<> {
    let calls = calls.clone();
    command("count").idempotent().run(move || async move { Ok(calls.push(())) })
}

#[test]
fn nothing_is_repeated_or_replayed_unless_asked_for() {
    assert_eq!(Mode::default(), Mode::Disabled);
    let calls = Log::new();
    let job = job!([calls] count(&calls).await?);
    let offline = job.clone();
    let validation = Validation::default().job("job", move |()| offline());
    record_with(&recorder(&validation), job.clone());
    record_with(&Recorder::in_memory(), job.clone());
    RUNTIME.block_on(job()).unwrap();
    assert_eq!(calls.entries().len(), 3);
    assert!(RUNTIME.block_on(validation.reports()).is_empty());
    assert_eq!(validation.counts(), Default::default());
}

#[test]
fn a_mode_is_read_from_its_name() {
    assert_eq!(["enabled", "quiet", "disabled"].map(str::parse), [Mode::Enabled, Mode::Quiet, Mode::Disabled].map(Ok));
    assert!("on".parse::<Mode>().unwrap_err().to_string().contains("use `enabled`, `quiet` or `disabled`"));
}

#[test]
fn a_different_second_answer_is_reported_with_name_and_line_and_the_flow_gets_the_first() {
    let calls = Log::new();
    let line = line!() + 2;
    let (run, reports) = effects_twice(job!([calls] {
        command("next_id").idempotent().run_infallible(|| async { [7, calls.push(())] }).await
    }));
    assert_eq!(run.output, tower_replay::run::Output::Value(tower_replay::Value::of(&[7, 1]).unwrap()));
    let [report] = &reports[..] else { panic!("{reports:?}") };
    assert_eq!((&*report.name, report.location.unwrap().line()), ("next_id", line));
    let text = report.to_string();
    assert!(text.starts_with(&format!("`next_id` at tests/flows/validation.rs:{line}:")), "{text}");
    assert!(text.ends_with("answered differently when repeated\n  [1]: 1, then 2"), "{text}");
}

#[test]
fn a_second_call_that_fails_or_panics_is_reported_and_the_flow_goes_on() {
    let (inserts, sends) = (Log::new(), Log::new());
    let (run, reports) = effects_twice(job!([inserts, sends] {
        let insert = || async { if inserts.push(()) == 1 { Ok(()) } else { Err(Fault::new("duplicate key")) } };
        command("insert").retries(1).idempotent().run(insert).await?;
        command("send").idempotent().run_sync_infallible(|| assert!(sends.push(()) == 1, "sent twice"));
    }));
    assert_eq!(run.outcome, tower_replay::run::Outcome::Ok);
    let failure = |report: &Report| match &report.problem {
        Problem::RepeatFailed(fault) => format!("{}: {fault}", report.name),
        _ => panic!("{report}"),
    };
    assert_eq!(Vec::from_iter(reports.iter().map(failure)), ["insert: duplicate key", "send: it panicked: sent twice"]);
}

#[test]
fn only_an_idempotent_command_that_succeeded_is_repeated() {
    let calls = Log::new();
    let (_, reports) = effects_twice(job!([calls] {
        command("plain").run_infallible(|| async { calls.push("plain") }).await;
        command("retried").retries(1).run(|| async { Ok::<_, Fault>(calls.push("retried")) }).await?;
        command("broken").idempotent().run(|| async { Err::<(), _>(calls.push("broken").to_string()) }).await.ok()
    }));
    assert_eq!(calls.entries(), ["plain", "retried", "broken"]);
    assert!(reports.is_empty());
}

#[test]
fn the_same_set_in_another_order_is_the_same_answer() {
    let validation = Validation::new(Mode::Quiet);
    let job = job!(command("tags").idempotent().run_sync_infallible(|| HashSet::<u32>::from_iter(0..50)).len());
    record_with(&recorder(&validation), job);
    assert_eq!((validation.counts().repeated, validation.counts().reports), (1, 0));
}

#[test]
fn the_repeat_has_the_same_keys_and_is_no_part_of_the_recording() {
    let keys = Log::new();
    let (run, reports) = effects_twice(job!([keys] {
        let inner = || command("post").run_infallible(|| async { _ = keys.push(idempotency_key()) });
        let charge = || async {
            keys.push(idempotency_key());
            inner().await;
        };
        command("charge").idempotent().run_infallible(charge).await;
    }));
    let keys = keys.entries();
    assert_eq!(keys[..2], keys[2..]);
    assert_ne!(keys[0], keys[1]);
    assert_eq!(outline(&run), ["0 charge", "0/0 post"]);
    assert!(reports.is_empty());
}

#[test]
fn one_key_spans_retries_a_retried_block_and_the_repeat_and_no_other_step_or_run() {
    let keys = Log::new();
    for _ in 0..2 {
        let calls = Log::new();
        effects_twice(job!([keys, calls] {
            let policy = || Retry::times(1).delay(ms(0));
            let call = || async {
                keys.push(idempotency_key());
                if calls.push(()) < 4 { Err(Fault::new("busy")) } else { Ok(()) }
            };
            let charge = || command("charge").arg("cents", &5).idempotent().retry(policy()).run(call);
            policy().run(charge).await?;
            charge().await?;
        }));
    }
    let keys = keys.entries();
    assert_eq!(Vec::from_iter(keys.chunk_by(|a, b| a == b).map(<[_]>::len)), [5, 2, 5, 2]);
    assert_eq!(HashSet::<_>::from_iter(keys).len(), 4);
}

#[test]
fn command_functions_of_every_form_can_be_idempotent() {
    struct Counter(Log<()>);
    impl Counter {
        #[command(idempotent)]
        async fn fallible(&self, _label: String) -> Result<usize, Fault> {
            Ok(self.0.push(()))
        }

        #[command(retries = 1, idempotent)]
        async fn retried(&self) -> Result<usize, Fault> {
            Ok(self.0.push(()))
        }

        #[command(idempotent)]
        async fn sure(&self) -> usize {
            self.0.push(())
        }

        #[command(idempotent)]
        fn sync(&self) -> Result<usize, Fault> {
            Ok(self.0.push(()))
        }
    }
    let (_, reports) = effects_twice(job! {
        let counter = Counter(Log::new());
        let answers = [counter.fallible("a".into()).await?, counter.retried().await?, counter.sure().await, counter.sync()?];
        assert_eq!(answers, [1, 3, 5, 7]);
    });
    assert_eq!(Vec::from_iter(reports.iter().map(|report| &*report.name)), ["fallible", "retried", "sure", "sync"]);
}

#[test]
fn a_command_with_an_undo_is_repeated_and_its_first_answer_undone() {
    let (calls, undone) = (Log::new(), Log::new());
    let (_, reports) = effects_twice(job!([calls, undone] {
        let undo = |id| command("cancel").run(move || async move { Ok::<_, Fault>(undone.push(id)) });
        let body = async {
            command("book").undo(undo).idempotent().run(move || async move { Ok::<_, Fault>(calls.push(())) }).await?;
            Err::<(), _>(Fault::new("no"))
        };
        saga("trip").run(body).await.is_err()
    }));
    assert_eq!((reports.len(), undone.entries()), (1, vec![1]));
}

#[test]
fn reports_are_redacted_by_the_rules_of_the_recorder() {
    let (validation, calls) = (Validation::new(Mode::Quiet), Log::new());
    let recorder =
        Recorder::builder().validate(&validation).redaction(Redaction::new().secret_name("motto")).in_memory();
    let job = job!([calls] {
        command("motto").idempotent().run_sync_infallible(|| format!("carpe-diem-{}", calls.push(())));
        let insert = || if calls.push(()) == 3 { Ok(()) } else { Err(Fault::new("ada@example.com exists")) };
        command("insert").idempotent().run_sync(insert)?;
    });
    record_with(&recorder, job);
    let reports = RUNTIME.block_on(validation.reports());
    let text = format!("{reports:?}");
    assert!(reports.len() == 2 && text.contains("exists"), "{text}");
    assert!(!text.contains("carpe") && !text.contains("ada@"), "{text}");
}

#[test]
fn a_sound_flow_replays_with_no_report_and_no_second_effect() {
    let calls = Log::new();
    let job = job!([calls] {
        command("save").arg("at", &now()).arg("id", &random::<u16>()).run_infallible(|| async { calls.push(()) }).await
    });
    assert_eq!(flow_twice(job), None);
    assert_eq!(calls.entries().len(), 1);
}

async fn save(value: impl Serialize) {
    command("save").arg("value", &value).run_infallible(|| async {}).await;
}

#[test]
fn an_unchecked_place_is_counted_and_is_no_divergence() {
    let job = job!({
        save(SystemTime::now()).await;
        save(uuid::Builder::from_random_bytes(rand::random()).into_uuid()).await;
        save("audit@shop.example").await
    });
    let flow = job;
    let validation = Validation::new(Mode::Quiet).job("job", move |()| flow());
    record_with(&Recorder::builder().validate(&validation).in_memory(), job);
    let reports = RUNTIME.block_on(validation.reports());
    assert!(reports.is_empty(), "{reports:?}");
    assert_eq!((validation.counts().replayed, validation.counts().unchecked), (1, 1));
}

#[test]
fn flow_twice_exposes_an_unwrapped_random_value() {
    let (kind, report) = flow_twice(job!(save(fastrand::f64()).await)).unwrap();
    assert!(kind == DivergenceKind::Arguments && report.contains("tests/flows/validation.rs:"), "{report}");
    assert!(report.contains("`now()`, `uuid()`"), "{report}");
}

#[test]
fn flow_twice_exposes_shared_state() {
    let visits = Arc::new(AtomicU64::new(0));
    let job = job!([visits] if visits.fetch_add(1, SeqCst) == 0 { save("welcome").await });
    assert_eq!(flow_twice(job).unwrap().0, DivergenceKind::Missing);
}

#[test]
fn flow_twice_exposes_a_lossy_serde_impl() {
    #[derive(Serialize, Deserialize)]
    struct Cart {
        #[serde(skip)]
        discount: u32,
    }
    let job = job!(save(command("cart").run_infallible(|| async { Cart { discount: 10 } }).await.discount).await);
    assert_eq!(flow_twice(job).unwrap().0, DivergenceKind::Arguments);
}

#[test]
fn flow_twice_exposes_a_redacted_value_that_the_flow_depends_on() {
    let job = job!(command("fetch_password").run_sync_infallible(|| "correct horse".to_owned()).starts_with("correct"));
    let (kind, report) = flow_twice(job).unwrap();
    assert_eq!(kind, DivergenceKind::Output, "{report}");
    assert!(!report.contains("correct horse"), "{report}");
}

#[tokio::test]
async fn requests_are_replayed_and_the_client_gets_the_live_response() {
    fn routes(greeting: &'static str) -> Router {
        Router::new().route("/hello", get(move || async move { greeting })).route("/ping", get(|| async { "pong" }))
    }
    let validation = Validation::new(Mode::Quiet).service(|| routes("offline"));
    let app = routes("live").layer(recorder(&validation).layer());
    for (path, expected) in [("/hello", "live"), ("/ping", "pong")] {
        let response = app.clone().oneshot(http::Request::get(path).body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), expected);
    }
    let reports = validation.reports().await;
    assert_eq!(Vec::from_iter(reports.iter().map(|report| &*report.name)), ["GET /hello"]);
    assert_eq!(validation.counts().replayed, 2);
}

async fn idle((): ()) -> Result<(), Fault> {
    Ok(())
}

#[tokio::test]
async fn a_stuck_replay_holds_up_neither_runs_nor_export_and_its_backlog_is_bounded() {
    let (release, stuck) = mpsc::channel::<()>();
    let stuck = Mutex::new(stuck);
    let validation = Validation::new(Mode::Quiet).replay_with(move |_| Ok(stuck.lock().unwrap().recv()));
    let recorder = recorder(&validation);
    for _ in 0..300 {
        recorder.run("job", (), idle).await.unwrap();
    }
    assert_eq!(recorder.runs().await.unwrap().len(), 300);
    let skipped = validation.counts().skipped;
    assert!((43..=44).contains(&skipped) && validation.counts().replayed == 0, "{validation:?}");

    drop(release);
    assert!(validation.reports().await.is_empty());
    assert_eq!(validation.counts().replayed, 300 - skipped);
}

#[tokio::test]
async fn a_run_with_no_code_is_counted_and_a_replay_that_panics_is_reported() {
    let validation = Validation::new(Mode::Quiet).job("known", idle);
    recorder(&validation).run("unknown", (), idle).await.unwrap();
    assert!(validation.reports().await.is_empty());
    assert_eq!((validation.counts().replayed, validation.counts().skipped), (0, 1));

    let validation = validation.replay_with::<()>(|_| panic!("no offline builder"));
    recorder(&validation).run("unknown", (), idle).await.unwrap();
    assert!(validation.reports().await[0].to_string().contains("no offline builder"));
}

#[tokio::test]
async fn reports_are_logged_unless_the_mode_is_quiet() {
    struct Lines(Log<String>);
    impl io::Write for Lines {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.push(String::from_utf8_lossy(bytes).into_owned());
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    for (mode, logged) in [(Mode::Enabled, true), (Mode::Quiet, false)] {
        let (lines, calls) = (Log::new(), Log::new());
        let writer = lines.clone();
        let subscriber = tracing_subscriber::fmt().with_writer(move || Lines(writer.clone())).finish();
        let _subscriber = tracing::subscriber::set_default(subscriber);
        let validation = Validation::new(mode).replay_with(|run| Replay::of(run).job(idle));
        recorder(&validation).run("job", (), |()| count(&calls)).await.unwrap();
        assert_eq!(validation.reports().await.len(), 2);
        let text = lines.entries().concat();
        assert_eq!(["`count` at", "does not replay"].map(|part| text.contains(part)), [logged; 2], "{text}");
    }
}

#[tokio::test]
async fn any_driver_can_have_each_command_repeated_or_reported_and_its_runs_replayed() {
    struct Engine(Validation);
    impl Driver for Engine {
        fn begin(&self, request: &StepRequest<'_>) -> Begun {
            self.0.expect_idempotent(request);
            Begun { step: StepId(0), decision: Decision::Live, span: None }
        }

        fn end(&self, _: StepId, _: StepEnd<'_>, _: bool) -> Poll<()> {
            Poll::Ready(())
        }

        fn notify(&self, _: Event<'_>) {}

        fn next_poll(&self) -> u32 {
            1
        }

        fn repeats(&self) -> Option<&dyn Repeats> {
            self.0.repeats()
        }
    }
    let validation = Validation::new(Mode::Quiet).job("job", |()| async { Ok::<_, Fault>(1) });
    let flow = async {
        count(&Log::new()).await.unwrap();
        save(now()).await;
        save(now()).await;
    };
    drive(Arc::new(Engine(validation.clone())), None, flow).await;
    let other = Recorder::in_memory();
    other.run("job", (), idle).await.unwrap();
    validation.replay(other.runs().await.unwrap().remove(0));

    let problems = Vec::from_iter(validation.reports().await.into_iter().map(|report| report.problem));
    assert!(matches!(problems[..], [Problem::RepeatDiffered(_), Problem::NotIdempotent, Problem::Diverged(..)]));
}
