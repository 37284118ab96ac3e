//! Secrets planted in random places and spellings: none is exported, and the run still replays.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::routing::post;
use fastrand::Rng;
use http::{HeaderMap, Request};
use http_body_util::BodyExt;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Value as Json, json};
use tower::ServiceExt;
use tower_replay::{Fault, Recorder, Redaction, Replay, Run, command};

use crate::support::{seeds, text};

const NAMES: [&str; 6] = ["password", "newPassword", "client_secret", "X-Api-Key", "ACCESS_TOKEN", "session_id"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Input,
    Output,
    /// The flow makes it, and makes another on replay.
    Made,
}

#[derive(Debug)]
struct Secret {
    value: String,
    /// The part of it that is looked for in the export.
    core: String,
    /// Without a secret name, only its shape gives it away.
    name: &'static str,
    source: Source,
}

/// What a flow does: gets its secrets, then spells one of them in some way and puts it somewhere, again and again.
#[derive(Debug)]
struct Plan {
    secrets: Vec<Secret>,
    uses: Vec<(usize, u8, u8)>,
    ending: u8,
}

fn secret(rng: &mut Rng) -> Secret {
    let mut core: String = (0..rng.usize(10..20)).map(|_| rng.alphanumeric()).collect();
    core.insert(3, rng.digit(10));
    let odd = |rng: &mut Rng| -> String {
        (0..rng.usize(..4))
            .map(|_| rng.choice("\"\\/&=+ @#?;:,.-'{é語😀".chars().collect::<Vec<_>>()).unwrap())
            .collect()
    };
    let (value, name) = match rng.u8(..8) {
        0 => (format!("{core}@mail.example"), "contact"),
        1 => (format!("sk_live_{core}"), "note"),
        2 => (format!("eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI0MiJ9.{core}"), "note"),
        3 => (format!("$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHQ${core}"), "note"),
        4 => (core.clone(), NAMES[rng.usize(..NAMES.len())]),
        _ => (format!("x{}{core}{}x", odd(rng), odd(rng)), NAMES[rng.usize(..NAMES.len())]),
    };
    Secret { value, core, name, source: [Source::Input, Source::Output, Source::Made][rng.usize(..3)] }
}

fn plan(rng: &mut Rng) -> Arc<Plan> {
    let secrets: Vec<_> = (0..rng.usize(1..5)).map(|_| secret(rng)).collect();
    let uses = (0..rng.usize(1..8)).map(|_| (rng.usize(..secrets.len()), rng.u8(..9), rng.u8(..6))).collect();
    Arc::new(Plan { secrets, uses, ending: rng.u8(..3) })
}

fn percent(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

fn every_byte_escaped(text: &str) -> String {
    text.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

fn every_char_escaped(text: &str) -> String {
    text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
}

fn spell(secret: &str, spelling: u8) -> String {
    match spelling {
        0 => secret.to_owned(),
        1 => secret.to_ascii_lowercase(),
        2 => format!("no row for {secret} was found"),
        3 => format!("https://api.example/find?q={}&page=2", percent(secret)),
        4 => json!({ "found": [secret] }).to_string(),
        5 => json!([json!({ secret: true }).to_string()]).to_string(),
        6 => format!("Lookup {{ of: {secret:?} }}"),
        7 => every_byte_escaped(secret),
        _ => format!("[\"{}\"]", every_char_escaped(secret)),
    }
}

/// Follows the plan, and returns all that it has spelled.
async fn follow(plan: &Plan, mut handed: Vec<String>, live: bool) -> Vec<String> {
    let mut secrets = Vec::new();
    for (index, Secret { value, name, source, .. }) in plan.secrets.iter().enumerate() {
        secrets.push(match source {
            Source::Input => handed.remove(0),
            Source::Output => text(&command("load").run_sync_infallible(|| json!({ *name: value }))[name]).to_owned(),
            Source::Made => {
                let made = if live { value.clone() } else { format!("Dummy{index}") };
                command("store").arg(name, &made).run_sync_infallible(|| ());
                made
            }
        });
    }
    let mut spelled = Vec::new();
    for &(index, spelling, place) in &plan.uses {
        let text = spell(&secrets[index], spelling);
        let call = command("call");
        spelled.push(match place {
            0 => call.arg("text", &text).run_infallible(|| async { text.clone() }).await,
            1 => call.arg("map", &BTreeMap::from([(&text, true)])).run_infallible(|| async { String::new() }).await,
            2 => call.arg("bytes", &text.clone().into_bytes()).run_infallible(|| async { String::new() }).await,
            3 => call.run(|| async { Err::<(), _>(Fault::new(&text)) }).await.unwrap_err().to_string(),
            4 => call.run_infallible(|| async { vec![Some(text.clone())] }).await.remove(0).unwrap(),
            _ => text,
        });
    }
    spelled
}

async fn exported_run(recorder: &Recorder, plan: &Plan, seed: u64) -> Run {
    let exported = format!("{:?}", recorder.spans().await).to_lowercase();
    let run = recorder.runs().await.unwrap().remove(0);
    for Secret { core, .. } in &plan.secrets {
        let escaped = every_char_escaped(core);
        let mut spellings = vec![core.clone(), every_byte_escaped(core)];
        // Each layer of JSON doubles the backslashes.
        spellings.extend([1, 2, 4, 8].map(|count| escaped.replace('\\', &"\\".repeat(count))));
        for spelling in spellings {
            assert!(!exported.contains(&spelling.to_lowercase()), "seed {seed}: {core} is in {exported}\n{plan:?}");
        }
    }
    assert_eq!(run.omitted, [], "seed {seed}");
    run
}

fn inputs(plan: &Plan) -> impl Iterator<Item = &Secret> {
    plan.secrets.iter().filter(|secret| secret.source == Source::Input)
}

async fn job(plan: Arc<Plan>, input: Vec<BTreeMap<String, String>>, live: bool) -> Result<Vec<String>, Fault> {
    let spelled = follow(&plan, input.into_iter().flat_map(BTreeMap::into_values).collect(), live).await;
    match plan.ending {
        0 => Err(Fault::new(spelled.join("\n"))),
        _ => Ok(spelled),
    }
}

#[tokio::test]
async fn in_jobs() {
    for seed in seeds(25) {
        let plan = plan(&mut Rng::with_seed(seed));
        let input = inputs(&plan).map(|secret| BTreeMap::from([(secret.name.to_owned(), secret.value.clone())]));
        let recorder = Recorder::in_memory();
        let _ = recorder.run("job", input.collect::<Vec<_>>(), |input| job(plan.clone(), input, true)).await;
        let mut run = exported_run(&recorder, &plan, seed).await;
        for redactions in 1..=2 {
            let same = plan.clone();
            let replayed = with_dummies(&run).job(move |input| job(same.clone(), input, false));
            replayed.unwrap_or_else(|error| panic!("seed {seed}, redacted {redactions}x: {error:?}\n{plan:?}"));
            Redaction::new().apply(&mut run);
        }
    }
}

/// Where in a request each of its secrets is.
const CARRIERS: [&str; 6] = ["path", "query", "cookie", "authorization", "header", "body"];

fn app(plan: Arc<Plan>, carriers: Vec<&'static str>, live: bool) -> Router {
    type Fields = BTreeMap<String, String>;
    let handler = move |Path(path): Path<String>, Query(query): Query<Fields>, headers: HeaderMap, body: String| async move {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8().unwrap().into_owned();
        let handed = inputs(&plan).zip(carriers).map(|(secret, carrier)| match carrier {
            "path" => path.clone(),
            "query" => query[secret.name].clone(),
            "cookie" => decoded(headers["cookie"].to_str().unwrap().split_once("; id=").unwrap().1),
            "authorization" => decoded(headers["authorization"].to_str().unwrap().strip_prefix("Bearer ").unwrap()),
            "header" => decoded(headers[secret.name].to_str().unwrap()),
            _ => serde_json::from_str::<Fields>(&body).unwrap().remove(secret.name).unwrap(),
        });
        let spelled = follow(&plan, handed.collect(), live).await;
        let last = percent(spelled.last().unwrap());
        let (header, content_type, body) = match plan.ending {
            0 => (("location", format!("/next?from={last}")), "text/plain", spelled.join("\n")),
            1 => (("x-echo", last), "application/json", Json::from(spelled).to_string()),
            _ => (("x-none", String::new()), "application/x-www-form-urlencoded", format!("a={last}&b=1")),
        };
        ([header], [("content-type", content_type)], body)
    };
    Router::new().route("/in/{token}", post(handler))
}

fn request(plan: &Plan, carriers: &[&str], rng: &mut Rng) -> Request<Body> {
    let (mut path, mut query, mut body) = ("none-given-0".to_owned(), String::new(), "{}".to_owned());
    let mut request = Request::builder().method("POST").header("content-type", "application/json");
    for (Secret { name, value, .. }, &carrier) in inputs(plan).zip(carriers) {
        let escaped = if rng.bool() { percent(value) } else { every_byte_escaped(value) };
        match carrier {
            "path" => path = escaped,
            "query" => query = format!("&{name}={}", escaped.replace("%20", "+")),
            "cookie" => request = request.header("cookie", format!("theme=dark; id={escaped}")),
            "authorization" => request = request.header("authorization", format!("Bearer {escaped}")),
            "header" => request = request.header(*name, escaped),
            _ if rng.bool() => body = format!("{{ \"{name}\" : \"{}\" }}", every_char_escaped(value)),
            _ => body = json!({ *name: value }).to_string(),
        }
    }
    request.uri(format!("/in/{path}?page=1{query}")).body(body.into()).unwrap()
}

#[tokio::test]
async fn in_requests() {
    for seed in seeds(25) {
        let rng = &mut Rng::with_seed(seed);
        let plan = plan(rng);
        let mut carriers = CARRIERS.to_vec();
        rng.shuffle(&mut carriers);
        let recorder = Recorder::in_memory();
        let live = app(plan.clone(), carriers.clone(), true).layer(recorder.layer());
        let response = live.oneshot(request(&plan, &carriers, rng)).await.unwrap();
        assert_eq!(response.status(), 200, "seed {seed}");
        response.into_body().collect().await.unwrap();
        let run = exported_run(&recorder, &plan, seed).await;
        let same = plan.clone();
        let replayed = with_dummies(&run).service(move || app(same.clone(), carriers.clone(), false));
        replayed.unwrap_or_else(|error| panic!("seed {seed}: {error:?}\n{plan:?}"));
    }
}

/// A replay that knows what the flow makes in place of each secret.
fn with_dummies(run: &Run) -> Replay {
    (0..64).fold(Replay::of(run), |replay, index| replay.dummy(format!("Dummy{index}")))
}
