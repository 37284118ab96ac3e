//! Tempo and Grafana. No Tempo is run: the stand-in here was written from the documentation of its HTTP API.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};
use tower_replay::Run;

use crate::support::*;

const PROXY: &str = "/grafana/api/datasources/proxy/uid/traces-1";

struct Tempo {
    url: String,
    /// The head of each request, decoded.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Tempo {
    fn with(runs: Vec<Run>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let this = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = this.requests.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let head = BufReader::new(&stream).lines().map_while(|line| line.ok().filter(|line| !line.is_empty()));
                let head = Vec::from_iter(head).join("\n");
                let (status, body) = answer(&runs, head.split(' ').nth(1).unwrap_or_default());
                requests.lock().unwrap().push(decoded(&head));
                _ = write!(
                    stream,
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        this
    }

    fn asked(&self, part: &str) -> usize {
        self.requests.lock().unwrap().iter().filter(|head| head.contains(part)).count()
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(&text.replace('+', " ")).decode_utf8().unwrap().into_owned()
}

fn answer(runs: &[Run], target: &str) -> (&'static str, String) {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let path = path.strip_prefix(PROXY).unwrap_or(path);
    if let Some(id) = path.strip_prefix("/api/traces/") {
        let run = runs.iter().find(|run| Some(run.trace_id) == id.parse().ok());
        return run.map_or(("404 Not Found", String::new()), |run| ("200 OK", batches(run)));
    } else if path != "/api/search" {
        return ("404 Not Found", "404 page not found".to_owned());
    }
    let query: HashMap<_, _> = query.split('&').filter_map(|pair| pair.split_once('=')).collect();
    let [start, end, limit] = ["start", "end", "limit"].map(|name| query[name].parse::<u64>().unwrap());
    if !(start + 1..=start + 168 * 3600).contains(&end) {
        return ("400 Bad Request", "range specified by start and end exceeds 168h0m0s".to_owned());
    }
    let conditions = decoded(query["q"]);
    let conditions = conditions.strip_prefix("{ ").unwrap().strip_suffix(" }").unwrap();
    let unquoted = |text: &str| text.parse::<serde_json::Value>().unwrap();
    let mut found = Vec::from_iter(runs.iter().filter(|run| {
        let holds = |condition: &str| match condition.split_once(" = ").unwrap() {
            ("resource.service.name", name) => unquoted(name) == json!(run.service),
            ("span.replay.outcome", outcome) => unquoted(outcome) == run.outcome.as_str(),
            ("span.replay.flow", flow) => unquoted(flow) == json!(run.flow),
            ("span.replay.format", format) => format == "2",
            unknown => panic!("the stand-in does not know {unknown:?}"),
        };
        let second = run.started.duration_since(UNIX_EPOCH).unwrap().as_secs();
        (start..end).contains(&second)
            && conditions.split(" && ").all(|any| any.trim_matches(['(', ')']).split(" || ").any(holds))
    }));
    // Tempo gives whichever traces it finds first, and leaves out an id's leading zeros and an empty list.
    found.sort_by_key(|run| run.id.0.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let traces = Vec::from_iter(
        found.iter().take(limit as usize).map(|run| json!({ "traceID": format!("{:x}", run.trace_id.0) })),
    );
    (
        "200 OK",
        if traces.is_empty() { json!({ "metrics": {} }) } else { json!({ "traces": traces, "metrics": {} }) }
            .to_string(),
    )
}

/// Tempo's JSON is OTLP's, under another key, with ids in base64 and with names for the numbers of enums.
fn batches(run: &Run) -> String {
    let mut batches = serde_json::from_str::<Json>(&run.to_json()).unwrap()["resourceSpans"].take();
    for span in batches[0]["scopeSpans"][0]["spans"].as_array_mut().unwrap() {
        let kinds = ["UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER"];
        span["kind"] = format!("SPAN_KIND_{}", kinds[span["kind"].as_u64().unwrap() as usize]).into();
        if let Some(code) = span["status"]["code"].as_u64() {
            span["status"]["code"] = format!("STATUS_CODE_{}", ["UNSET", "OK", "ERROR"][code as usize]).into();
        }
        for (_, id) in span.as_object_mut().unwrap().iter_mut().filter(|(key, _)| key.ends_with("Id")) {
            let hex = id.as_str().unwrap();
            let bytes = u128::from_str_radix(hex, 16).unwrap().to_be_bytes();
            *id = BASE64_STANDARD.encode(&bytes[16 - hex.len() / 2..]).into();
        }
    }
    json!({ "batches": batches }).to_string()
}

#[test]
fn a_trace_is_pulled_by_its_id_or_found_by_a_search() {
    let (Tempo { url, .. }, folder) = (Tempo::with(vec![good(), bad()]), Folder::new());
    let pulled = |options: &str| {
        let files = folder.run(&format!("pull --tempo {url} {options}")).ok();
        Vec::from_iter(files.lines().map(|file| folder.read(file)))
    };
    assert_eq!(pulled(&good().trace_id.to_string()), [good().to_json()]);
    assert_eq!(pulled("--service shop --since 2026-01-01").len(), 2);
    assert_eq!(pulled("--service shop --since 2026-01-01 --outcome failure --limit 1"), [bad().to_json()]);
    assert_eq!(pulled("--service shop --since 2026-01-01 --status 2xx"), [good().to_json()]);

    folder.run(&format!("pull --tempo {url} abc")).assert_fails(1, "has no trace");
    folder.run(&format!("pull --tempo {url} --service other --since 2026-01-01")).assert_fails(1, "no such run");
    folder.run(&format!("pull --tempo {url}/wrong abc")).assert_fails(2, "404 page not found");
}

#[test]
fn a_search_of_a_week_or_more_is_cut_into_periods_that_tempo_allows() {
    let runs = (0..30).map(|day| {
        let mut run = numbered(good(), day);
        run.started += Duration::from_secs(day * 24 * 3600);
        run
    });
    let tempo = Tempo::with(runs.collect());
    for (until, expected) in [("2026-01-08", 7), ("2026-02-01", 30)] {
        let line = format!("pull --tempo {} --service shop --since 2026-01-01 --until {until} --limit 99", tempo.url);
        assert_eq!(Folder::new().run(&line).ok().lines().count(), expected);
    }
}

#[test]
fn a_name_stays_text_in_a_query() {
    let mut run = good();
    run.flow = r#"a" } | \"#.into();
    let tempo = Tempo::with(vec![run.clone(), bad()]);
    let search = ["pull", "--tempo", &tempo.url, "--service", "shop", "--since", "2026-01-01", "--flow", &run.flow];
    assert_eq!(Folder::new().run_with(&search, "").ok().lines().count(), 1);
    assert_eq!(tempo.asked(r#"span.replay.flow = "a\" } | \\" }"#), tempo.asked("/api/search"));
}

#[test]
fn a_link_to_grafana_goes_through_its_proxy() {
    let (tempo, id) = (Tempo::with(vec![good()]), good().trace_id.to_string());
    let encoded = |json: Json| utf8_percent_encode(&json.to_string(), NON_ALPHANUMERIC).to_string();
    let pane = |query: &str, uid: &str| {
        let query = json!({ "refId": "A", "datasource": { "type": "tempo", "uid": uid }, "query": query });
        json!({ "datasource": uid, "queries": [query], "range": { "from": "now-1h", "to": "now" } })
    };
    let (search, trace) = (pane("{ status = error }", "traces-1"), pane(&id, "traces-1"));
    let pull = |page: &str| {
        Folder::new().run_with(&["pull", &format!("{}/grafana/{page}", tempo.url), "-H", "Authorization: Bearer t"], "")
    };
    let pages = [
        format!("explore?schemaVersion=1&panes={}&orgId=1", encoded(json!({ "a": search, "b": trace }))),
        format!("explore?orgId=1&left={}", encoded(json!({ "datasource": "traces-1", "queries": [{ "query": id }] }))),
        format!("a/grafana-exploretraces-app/explore?from=now-30m&var-ds=traces-1&traceId={id}"),
    ];
    for page in &pages {
        assert_eq!(pull(page).ok(), "post_checkout-aaaa000000000001.json\n");
    }
    assert_eq!([tempo.asked(&format!("{PROXY}/api/traces/{id}")), tempo.asked("authorization: Bearer t")], [3, 3]);

    Folder::new().run(&format!("pull --tempo {0} {0}/grafana/{1}", tempo.url, pages[0])).ok();
    assert_eq!(tempo.asked("GET /api/traces/"), 1, "with --tempo, only the id is taken from the link");
    pull(&format!("explore?panes={}", encoded(json!({ "a": search })))).assert_fails(2, "no single trace");
    pull(&format!("explore?panes={}", encoded(json!({ "a": pane(&id, "../../admin") })))).assert_fails(2, "--tempo");
    pull("goto/abc?orgId=1").assert_fails(2, "short link");
}

#[test]
fn a_long_search_is_paged_and_fetches_each_trace_once() {
    // More than a page of them are within one second.
    let runs = Vec::from_iter((0..500).map(|number| {
        let mut run = numbered(good(), number);
        run.started += Duration::from_secs(number.saturating_sub(250) * 7);
        run
    }));
    let tempo = Tempo::with(runs);
    let search = format!("--tempo {} --since 2026-01-01 --until 2026-01-02", tempo.url);
    let ran = Folder::new().run(&format!("pull --service shop {search} --limit 1000"));
    assert!(ran.err.contains("note: 200 traces so far") && !ran.err.contains("--limit"), "{ran:?}");
    assert_eq!((ran.ok().lines().count(), tempo.asked("/api/traces/")), (500, 500));

    let ran = Folder::new().run(&format!("pull --service shop {search} --limit 230"));
    assert!(ran.err.contains("more than these 230 traces"), "{ran:?}");
    assert_eq!(ran.ok().lines().count(), 230);
    let rows = Folder::new().run(&format!("suite --recorded-by shop {search} --out suite --json")).json();
    assert_eq!((&rows[0]["runs"], &rows[0]["paths"]), (&json!(500), &json!(1)));
}

#[test]
fn a_run_brings_its_start_up_from_another_trace() {
    let (startup, [good, bad]) = with_startup();
    let (tempo, folder) = (Tempo::with(vec![startup.clone(), good.clone(), bad]), Folder::new());
    let files = folder.run(&format!("pull --tempo {} --service shop --since 2025-12-01", tempo.url)).ok();
    let startups = files.lines().map(|file| Run::load(folder.path(file)).unwrap().startup.unwrap().run.unwrap().id);
    assert_eq!(Vec::from_iter(startups), [startup.id; 2]);

    folder.run(&format!("suite --tempo {} {} --out suite", tempo.url, good.trace_id)).ok();
    assert_eq!(folder.read(&format!("suite/startup-{}.json", startup.id)), startup.to_json());

    let ran = Folder::new().run(&format!("pull --tempo {} {}", Tempo::with(vec![good.clone()]).url, good.trace_id));
    assert!(ran.code == 0 && ran.err.contains("without its start-up"), "{ran:?}");
}

#[test]
fn a_start_up_whose_trace_has_expired_is_found_in_a_later_copy() {
    let (mut copy, [good, _]) = with_startup();
    copy.trace_id.0 += 1;
    let (tempo, folder) = (Tempo::with(vec![copy.clone(), good.clone()]), Folder::new());
    let file = folder.run(&format!("pull --tempo {} {}", tempo.url, good.trace_id)).ok();
    assert_eq!(Run::load(folder.path(file.trim())).unwrap().startup.unwrap().run.unwrap().id, copy.id);
}
