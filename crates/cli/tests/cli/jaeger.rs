//! `pull`, against a real Jaeger.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use tower_replay::run::{Answer, Parent, RunId, TraceId};
use tower_replay::{Run, Value};

use crate::support::*;

fn address(variable: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable}, as .ci/run does"))
}

/// Sends a good and a bad run, each in a trace of its own, as a service that Jaeger has not seen before.
fn send() -> (String, [Run; 2]) {
    let now = SystemTime::now();
    let unique = now.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as u64;
    let service = format!("shop-{unique}");
    let mut runs = [good(), bad()];
    let odd = (u64::MAX, i128::MIN, f64::NAN, -0.0, Some(None::<u8>), vec![0_u8, 255], "😀\0\u{2028}<é> ");
    runs[1].steps[0].answer = Answer::Output(Value::of(&odd).unwrap());
    runs[1].steps[1].name = "".into();
    runs[1].parent = Some(Parent { span_id: 5, remote: true, trace_state: "a=1".to_owned() });
    runs[1].link = Some((TraceId(1), RunId(2)));
    for (index, run) in runs.iter_mut().enumerate() {
        run.trace_id = TraceId((2 * unique + index as u64).into());
        (run.service, run.started) = (Some(service.clone()), now - Duration::from_secs(1));
        let url = format!("{}/v1/traces", address("TOWER_REPLAY_JAEGER_OTLP_HTTP"));
        ureq::post(url).content_type("application/json").send(run.to_json()).unwrap();
    }
    (service, runs)
}

/// The contents of the files that `pull` saves, once there are as many as expected.
fn pull(options: &str, expected: usize) -> Vec<String> {
    let mut last = None;
    for _ in 0..100 {
        let folder = Folder::new();
        let ran = folder.run(&format!("pull {options}"));
        if ran.code == 0 && ran.out.lines().count() == expected {
            return ran.out.lines().map(|file| folder.read(file)).collect();
        }
        last = Some(ran);
        sleep(Duration::from_millis(100));
    }
    panic!("pull {options}: {last:?}");
}

#[test]
#[ignore = "needs Jaeger"]
fn runs_come_back_from_jaeger_byte_for_byte() {
    let (jaeger, (service, runs)) = (address("TOWER_REPLAY_JAEGER_QUERY"), send());
    let [good, bad] = runs.each_ref().map(Run::to_json);
    assert_eq!(pull(&format!("--jaeger {jaeger} {}", runs[0].trace_id), 1), [&*good]);
    assert_eq!(pull(&format!("{jaeger}/trace/{:x}", runs[1].trace_id.0), 1), [&*bad]);
    assert_eq!(pull(&format!("--jaeger {jaeger} --service {service}"), 2), [&*good, &*bad]);
    // With room for one trace, these pass only if Jaeger itself searches by the outcome.
    assert_eq!(pull(&format!("--jaeger {jaeger} --service {service} --outcome failure --limit 1"), 1), [&*bad]);
    assert_eq!(pull(&format!("--jaeger {jaeger} --service {service} --outcome ok --limit 1"), 1), [&*good]);

    let folder = Folder::new();
    folder.run(&format!("pull --jaeger {jaeger} --service {service} --until 1h")).assert_fails(1, "no such run");
    folder.run(&format!("pull --jaeger {jaeger} 1234")).assert_fails(1, "has no trace");
}
