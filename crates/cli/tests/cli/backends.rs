//! What a real Jaeger serves, and what a real Collector writes.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use tower_replay::run::{Answer, Parent, RunId, TraceId};
use tower_replay::{Run, Value};

use crate::servers::Server;
use crate::support::*;

const PAUSE: Duration = Duration::from_millis(100);

/// Sends a good and a bad run, each in a trace of its own.
fn send(server: &Server) -> [Run; 2] {
    let mut runs = [good(), bad()];
    let odd = (u64::MAX, i128::MIN, f64::NAN, -0.0, Some(None::<u8>), vec![0_u8, 255], "😀\0\u{2028}<é> ");
    runs[1].steps[0].answer = Answer::Output(Value::of(&odd).unwrap());
    runs[1].steps[1].name = "".into();
    runs[1].parent = Some(Parent { span_id: 5, remote: true, trace_state: "a=1".to_owned() });
    runs[1].link = Some((TraceId(1), RunId(2)));
    for (minutes, run) in [2, 1].into_iter().zip(&mut runs) {
        run.started = SystemTime::now() - Duration::from_secs(60 * minutes);
        let url = format!("http://{}/v1/traces", server.otlp_http());
        ureq::post(url).content_type("application/json").send(run.to_json()).unwrap();
    }
    runs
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
        sleep(PAUSE);
    }
    panic!("pull {options}: {last:?}");
}

#[test]
#[ignore = "needs Jaeger"]
fn runs_come_back_from_jaeger_byte_for_byte() {
    let server = Server::jaeger();
    let (jaeger, runs) = (format!("http://{}", server.query()), send(&server));
    let [good, bad] = runs.each_ref().map(Run::to_json);
    assert_eq!(pull(&format!("--jaeger {jaeger} {}", runs[0].trace_id), 1), [&*good]);
    assert_eq!(pull(&format!("{jaeger}/trace/{:x}", runs[1].trace_id.0), 1), [&*bad]);
    assert_eq!(pull(&format!("--jaeger {jaeger} --service shop"), 2), [&*good, &*bad]);
    // With room for one trace, these pass only if Jaeger itself searches by the outcome.
    assert_eq!(pull(&format!("--jaeger {jaeger} --service shop --outcome failure --limit 1"), 1), [&*bad]);
    assert_eq!(pull(&format!("--jaeger {jaeger} --service shop --outcome ok --limit 1"), 1), [&*good]);

    let folder = Folder::new();
    folder.run(&format!("pull --jaeger {jaeger} --service shop --until 1h")).assert_fails(1, "no such run");
    folder.run(&format!("pull --jaeger {jaeger} 1234")).assert_fails(1, "has no trace");
}

#[test]
#[ignore = "needs Jaeger"]
fn a_long_search_of_jaeger_is_paged() {
    let server = Server::jaeger();
    let (startup, [run, _]) = with_startup();
    let (url, start) =
        (format!("http://{}/v1/traces", server.otlp_http()), SystemTime::now() - Duration::from_secs(1800));
    for (mut run, number) in (0..450).map(|number| numbered(run.clone(), number)).chain([startup.clone()]).zip(0_u64..)
    {
        // More than a page of them are within one second.
        run.started = start + Duration::from_secs(number.saturating_sub(220));
        ureq::post(&url).content_type("application/json").send(run.to_json()).unwrap();
    }
    let files = pull(&format!("--jaeger http://{} --service shop --limit 1000", server.query()), 450);
    assert!(files.iter().all(|file| file.contains(r#""name": "start-up""#)));
}

#[test]
#[ignore = "needs the Collector"]
fn the_collectors_binary_files_are_read() {
    let folder = Folder::new();
    folder.write(
        "collector.yaml",
        r#"
receivers: {otlp: {protocols: {grpc: {endpoint: "127.0.0.1:${env:OTLP_GRPC_PORT}"}, http: {endpoint: "127.0.0.1:${env:OTLP_HTTP_PORT}"}}}}
exporters:
  file/1: {path: proto, format: proto}
  file/2: {path: proto-zstd, format: proto, compression: zstd}
  file/3: {path: json-zstd, compression: zstd}
service:
  pipelines: {traces: {receivers: [otlp], exporters: [file/1, file/2, file/3]}}
  telemetry: {metrics: {level: none}}
"#,
    );
    let collector = Server::collector(&folder.path("collector.yaml"), &[]);
    let [_, bad] = send(&collector);
    for file in ["proto", "proto-zstd", "json-zstd"] {
        let path = collector.directory().join(file);
        let flushed = (0..100).find_map(|_| Run::find(&path, bad.id).inspect_err(|_| sleep(PAUSE)).ok());
        assert_eq!(flushed.map(|run| run.to_json()), Some(bad.to_json()), "{file}");
    }
}
