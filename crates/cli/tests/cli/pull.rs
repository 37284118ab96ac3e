//! `pull`, against servers that answer as other versions of Jaeger, and the proxies before them, do.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::support::*;

const BAD_FILE: &str = "post_checkout-bbbb000000000001.json";

/// Gives each reply to one request. Returns its URL, and the head of each request.
fn serve(replies: Vec<(&'static str, String)>) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (heads, received)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
    thread::spawn(move || {
        for ((status, body), stream) in replies.into_iter().zip(listener.incoming()) {
            let mut stream = stream.unwrap();
            let head = BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty()));
            _ = heads.send(Vec::from_iter(head).join("\n"));
            _ = write!(
                stream,
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                body.len()
            );
        }
    });
    (url, received)
}

fn both() -> String {
    [good(), bad()].map(|run| format!(r#"{{"result":{}}}"#, run.to_json())).concat()
}

#[test]
fn a_link_brings_its_address_and_each_run_gets_a_file() {
    let (url, heads) = serve(vec![("200 OK", both())]);
    let folder = Folder::new();
    let link = format!("{url}/jaeger/trace/abc?uiFind=1");
    let out = folder.run_with(&["pull", &link, "-H", "X-Team: a:b", "--out", "runs"], "").ok();
    let head = heads.recv().unwrap();
    assert!(head.starts_with("GET /jaeger/api/traces/00000000000000000000000000000abc HTTP"), "{head}");
    assert!(head.contains("\nx-team: a:b"), "{head}");
    assert_eq!(Vec::from_iter(out.lines().map(|file| folder.read(file))), [good().to_json(), bad().to_json()]);
}

#[test]
fn search_falls_back_to_v3_and_keeps_only_the_runs_that_match() {
    for absent in ["404 Not Found", "200 OK\r\ncontent-type: text/html"] {
        let (url, heads) = serve(vec![(absent, "<html>".to_owned()), ("200 OK", both())]);
        let ran =
            Folder::new().run(&format!("pull --jaeger {url} --service shop --outcome failure --since 2026-01-01"));
        assert_eq!(ran.ok(), format!("{BAD_FILE}\n"));
        let head = heads.iter().nth(1).unwrap();
        assert!(head.starts_with("GET /api/v3/traces?query.service_name=shop&query.attributes="), "{head}");
    }
}

#[test]
fn a_file_that_was_changed_since_is_kept() {
    let (url, _) = serve(vec![("200 OK", bad().to_json()); 3]);
    let (folder, line) = (Folder::new(), format!("pull abc --jaeger {url}"));
    assert_eq!(folder.run(&line).ok(), folder.run(&line).ok());
    folder.write(BAD_FILE, "mine");
    folder.run(&line).assert_fails(1, "Nothing is overwritten");
    assert_eq!(folder.read(BAD_FILE), "mine");
}

#[test]
fn a_damaged_run_is_not_saved_unless_edits_are_accepted() {
    let (url, _) = serve(vec![("200 OK", bad().to_json().replace("FREE100", "*")); 2]);
    let folder = Folder::new();
    folder.run(&format!("pull abc --jaeger {url}")).assert_fails(1, "was edited");
    assert!(!folder.path(BAD_FILE).exists());
    folder.run(&format!("pull abc --jaeger {url} --accept-edits")).ok();
    folder.run(&format!("check {BAD_FILE}")).ok();
}

#[test]
fn a_server_that_limits_the_rate_is_asked_again_a_few_times() {
    let busy = ("429 Too Many Requests\r\nretry-after: 0", String::new());
    let (url, _) = serve(vec![busy.clone(), busy.clone(), ("200 OK", bad().to_json())]);
    assert_eq!(Folder::new().run(&format!("pull abc --jaeger {url}")).ok(), format!("{BAD_FILE}\n"));
    let (url, _) = serve(vec![busy; 4]);
    Folder::new().run(&format!("pull abc --jaeger {url}")).assert_fails(2, "answered 429");
}

#[test]
fn a_search_that_tempo_did_not_finish_is_a_warning() {
    let (url, _) = serve(vec![("200 OK", r#"{"metrics":{"completedJobs":1,"totalJobs":40}}"#.to_owned())]);
    let ran = Folder::new().run(&format!("pull --tempo {url} --service shop --outcome ok"));
    ran.assert_fails(1, "only 1 of a search's 40 jobs");
}

#[test]
fn every_other_reply_is_explained() {
    let cases = [
        ("404 Not Found", r#"{"errors":[{"code":404,"msg":"trace not found"}]}"#, 1, "has no trace"),
        ("404 Not Found", "404 page not found", 2, "answered 404 Not Found: 404 page"),
        ("401 Unauthorized", "", 2, "Pass your credentials with --header"),
        ("401 Unauthorized", "no org id", 2, "X-Scope-OrgID"),
        ("302 Found\r\nlocation: /login?token=1", "", 2, "redirects to /login."),
        ("200 OK\r\ncontent-type: text/html", "<html>", 2, "HTML page"),
        ("500 Oops\r\nretry-after: 0", "\x1b[2J", 2, r"answered 500 Internal Server Error: \u{1b}[2J"),
        ("200 OK", r#"{"data":[]}"#, 1, "no such run"),
        ("200 OK", r#"{"data":[]}{"error":{"message":"storage is down"}}"#, 2, "storage is down"),
    ];
    for (status, body, code, cause) in cases {
        let (url, _) = serve(vec![(status, body.to_owned()); 4]);
        Folder::new().run(&format!("pull abc --jaeger {url}")).assert_fails(code, cause);
    }
}

#[test]
fn a_silent_server_times_out_and_no_error_repeats_a_credential() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let cases = [
        (format!("--jaeger http://me:hunter2@{address}"), "did not answer in time"),
        (format!("--jaeger https://me:hunter2@{address}"), "did not answer in time"),
        (format!("--jaeger me:hunter2@{address}"), "--jaeger is not a URL"),
        (format!("--jaeger http://{address} -H hunter2"), "--header is not 'Name: value'"),
    ];
    for (options, cause) in cases {
        let ran = Folder::new().run(&format!("pull abc --timeout 200ms {options}"));
        ran.assert_fails(2, cause);
        assert!(!ran.err.contains("hunter2"), "{ran:?}");
    }
}
