//! The CPU time of `Redaction::apply` on clean, secret-dense, large and hostile runs.
//!
//! `cargo bench --bench redaction -- [FILTER] [--once]`. Each hostile input comes at two sizes, one ten times the
//! other: time is linear if the two take about as long per byte. `--once` redacts each run once after a warm-up, for
//! counting instructions under a profiler.

use std::hint::black_box;
use std::io::Write;
use std::time::{Duration, SystemTime};

use cpu_time::ThreadTime;
use serde_json::json;
use tower_replay::run::http::{Body, Headers, Request, Response};
use tower_replay::run::{Answer, Input, Moment, Output, RunId, Step, StepKind, TraceId};
use tower_replay::{Redaction, Run, Value};

const BROWSER: [(&str, &str); 4] = [
    ("host", "shop.example"),
    ("user-agent", "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"),
    ("accept", "application/json"),
    ("content-type", "application/json"),
];

fn headers<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Headers {
    pairs.into_iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

fn request(body: impl Into<Vec<u8>>) -> Request {
    let body = Body { bytes: body.into(), ..Body::default() };
    Request {
        uri: "/checkout".into(),
        route: Some("/checkout".into()),
        headers: headers(BROWSER),
        body,
        ..Request::default()
    }
}

/// A request whose five commands each return `output`.
fn run(request: Request, output: &serde_json::Value) -> Run {
    let mut run = Run::new(TraceId(1), RunId(1), "POST /checkout", SystemTime::UNIX_EPOCH, Input::Request(request));
    for index in 0..5 {
        let mut step = Step::new(index + 2, StepKind::Command, "fetch_item", Moment::default());
        step.args = Some(Value::of(&json!({ "id": index })).unwrap());
        step.answer = Answer::Output(Value::of(output).unwrap());
        run.steps.push(step);
    }
    let body = Body { bytes: br#"{"order_id":4711,"total_cents":12995}"#.into(), ..Body::default() };
    run.output = Output::Response(Response { headers: headers([BROWSER[3]]), body, ..Response::default() });
    run
}

/// About 250 bytes.
fn item(id: usize) -> serde_json::Value {
    json!({
        "id": id, "sku": "67e55044-10b1-426f-9247-bb680e5fe0c8", "name": "Cast iron skillet", "price_cents": 2599,
        "description": "Pre-seasoned, 26 cm, for the hob and the oven.", "in_stock": true, "tags": ["kitchen", "iron"],
        "updated_at": "2027-01-02T09:30:00Z",
    })
}

fn user(id: usize) -> serde_json::Value {
    json!({
        "id": id, "email": format!("user{id}@mail.example"), "api_key": format!("sk_live_Zx81Qm27Lp93Vb46{id:08}"),
        "password_hash": format!("$argon2id$v=19$m=19456,t=2,p=1$c29tZXNhbHQ${id:08}eUuxG7H0vIr5XqHkZvWnHmGBGXFYvh8z2E"),
        "card": { "number": "4242 4242 4242 4242", "cvv": 737 },
    })
}

fn customer(id: usize) -> serde_json::Value {
    let name: String =
        [id % 26, id / 26 % 26, id / 676 % 26].map(|letter| char::from(b'a' + letter as u8)).iter().collect();
    let mut row = item(id);
    (row["name"], row["email"]) = (format!("Jo{name} Mc{name}wood").into(), format!("{name}@mail.example").into());
    row
}

fn ordinary() -> Vec<(String, Run)> {
    let small = || request(r#"{"cart_id":8812,"promo":"SPRING"}"#);
    let list = |of: fn(usize) -> serde_json::Value, count| (0..count).map(of).collect::<serde_json::Value>();
    let with_peer = Request { peer: Some(([203, 0, 113, 7], 4711).into()), ..small() };
    let mut signed_in = with_peer.clone();
    signed_in.headers.extend(headers([("authorization", "Bearer Zx81Qm27Lp93Vb46Nc50Hd72Jf14Kg69")]));
    let mut many = small();
    let names: Vec<String> = (0..100).map(|index| format!("x-custom-{index}")).collect();
    many.headers.extend(headers(names.iter().map(|name| (name.as_str(), "max-age=0, no-transform, private"))));
    let prose = "Pre-seasoned, and ready for the hob or the oven. Care: dry it well.\n".repeat(240);
    let pins: Vec<String> = (0..100_000).map(|pin| format!("{pin:05}")).collect();
    let cases = [
        ("clean 5x250B", run(small(), &item(1))),
        ("peer 5x250B", run(with_peer, &item(1))),
        ("peer and bearer token 5x250B", run(signed_in.clone(), &item(1))),
        ("clean 5x16KB of records", run(small(), &list(item, 64))),
        ("clean 5x16KB of prose", run(small(), &json!({ "text": prose }))),
        ("peer and bearer token 5x16KB", run(signed_in, &list(item, 64))),
        ("secret-dense 5x250B", run(small(), &user(1))),
        ("secret-dense 5x16KB", run(small(), &list(user, 64))),
        ("names and emails 5x16KB", run(small(), &list(customer, 56))),
        ("100 headers", run(many, &item(1))),
        ("every pin of five digits", run(request(json!({ "pin": pins }).to_string()), &item(1))),
        ("clean 1MB body", run(request(list(item, 4096).to_string()), &item(1))),
        (
            "1MB body with one email",
            run(request(json!([list(item, 4096), "ada@engine.example"]).to_string()), &item(1)),
        ),
        ("secret-dense 1MB body", run(request(list(user, 4096).to_string()), &item(1))),
    ];
    cases.map(|(name, run)| (name.to_owned(), run)).into()
}

/// Request bodies of about `size` bytes that are made to be slow.
fn hostile(size: usize) -> Vec<(String, Run)> {
    let fill = |unit: &str| unit.repeat(size / unit.len());
    let numbered = |width: usize, of: &dyn Fn(usize) -> String| (0..size / width).map(of).collect::<Vec<_>>();
    let lengths: Vec<String> = (8..size.isqrt()).map(|length| "a".repeat(length) + "b").collect();
    let mut bodies = vec![
        (
            "deep nesting".to_owned(),
            format!(r#"{}"a@b.example"{}"#, r#"{"a":["#.repeat(size / 8), "]}".repeat(size / 8)),
        ),
        (
            "distinct secrets".into(),
            json!({ "token": numbered(24, &|n| format!("same-start{n:06}same-end")) }).to_string(),
        ),
        ("distinct short secrets".into(), json!({ "pin": numbered(10, &|n| format!("{n:07}")) }).to_string()),
        ("distinct keys".into(), format!("{{{}}}", numbered(16, &|n| format!(r#""field_{n:x}z":1"#)).join(","))),
        ("one long secret".into(), json!({ "token": fill("aB3-") }).to_string()),
        (
            "near misses".into(),
            json!({ "token": "a".repeat(size / 4) + "b" + &"a".repeat(size / 4), "text": "a".repeat(size / 2) })
                .to_string(),
        ),
        ("secrets of every length".into(), json!({ "token": lengths, "text": "a".repeat(size / 2) }).to_string()),
        ("layers of escapes".into(), json!([format!("%{}40", fill("25"))]).to_string()),
    ];
    let units = [
        "a@",
        "4242 ",
        "4",
        "eyJ-",
        "key=",
        "key=a/",
        "token: ",
        "pin=a&",
        "a://b:c/",
        "\\",
        "$2b$",
        "Bearer ",
        "-----BEGIN ",
        "-----BEGIN PRIVATE ",
        "\":",
        "pin=(",
        "cookie=",
        "auth=a",
        "token:",
    ];
    bodies.extend(units.map(|unit| (format!("repeated {unit:?}"), json!(["a@b.example", fill(unit)]).to_string())));
    bodies.into_iter().map(|(name, body)| (format!("hostile {name}"), run(request(body), &json!(null)))).collect()
}

/// Bodies of about `size` bytes in the other formats, ordinary and hostile.
fn formats(size: usize) -> Vec<(String, Run)> {
    const MULTIPART: &str = "multipart/form-data; boundary=b";
    let cases = [
        ("text/html", "<p>", "<p class=\"a\">Tea &amp; cake</p><input name=pin value=8141>"),
        ("text/html", "<p ", "a=b "),
        ("text/html", "<p>", "<input name=value "),
        ("text/html", "<script>", "a='b',</"),
        ("text/xml", "<a>", "<row id=\"1\"><surname>Thistlewood</surname></row>"),
        ("text/xml", "<a>", "<a>"),
        ("text/xml", "<a ", "b='c' "),
        ("text/xml", "<a>", "<![CDATA[<a>"),
        ("text/csv", "sku,phone\n", "tea,555-0143\n"),
        ("text/csv", "", "a,"),
        ("text/csv; charset=iso-8859-1", "surname\n", "é\n"),
        (MULTIPART, "", "--b\r\nContent-Disposition: form-data; name=\"pin\"\r\n\r\n8141\r\n"),
        (MULTIPART, "", "--b\n"),
        ("application/json", "", "{\"a\":'b',"),
        ("application/sql", "INSERT INTO t (pin) VALUES ", "('8141'),"),
        ("text/plain", "", "eyJhIjoxfQ "),
        ("text/plain", "", "a://b/reset/"),
        ("text/plain", "", "A b <a@b.example> "),
        ("text/plain", "", "\n    "),
        ("text/plain", "", "name: a "),
        ("text/vcard", "BEGIN:VCARD\n", "TEL;A=b:555\n 0143\n"),
        ("text/html", "<select name=dob>", "<option selected>"),
        ("application/json", "[[\"pin\",\"id\"]", ",[8141,7]"),
        ("image/png", "", "\0\u{1}"),
        ("gzip", "[", "\"a@b.example\","),
    ];
    let case = |(kind, start, unit): (&str, &str, &str)| {
        let mut sent = request(start.to_owned() + &unit.repeat(size / unit.len()));
        sent.headers = headers([
            (if kind == "gzip" { "content-encoding" } else { "content-type" }, kind),
            ("x-api-key", "k3j5h2g8f1"),
        ]);
        if kind == "gzip" {
            let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
            packed.write_all(&sent.body.bytes).unwrap();
            sent.body.bytes = packed.finish().unwrap();
        }
        (format!("{kind:.16} {:.24}", format!("{unit:?}")), run(sent, &json!(null)))
    };
    cases.map(case).into()
}

fn bytes(run: &Run) -> usize {
    let Input::Request(request) = &run.input else { return 0 };
    let headers = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let outputs =
        run.steps.iter().map(|step| if let Answer::Output(value) = &step.answer { value.as_str().len() } else { 0 });
    request.body.bytes.len() + headers.chain(outputs).sum::<usize>()
}

#[inline(never)]
fn measure(redaction: &Redaction, runs: &mut [Run]) -> Duration {
    let start = ThreadTime::now();
    runs.iter_mut().for_each(|run| redaction.apply(black_box(run)));
    start.elapsed() / runs.len() as u32
}

fn main() {
    let filter = std::env::args().skip(1).find(|arg| !arg.starts_with("--")).unwrap_or_default();
    let once = std::env::args().any(|arg| arg == "--once");
    let sized = |size| hostile(size).into_iter().chain(formats(size));
    let pairs = sized(100_000).zip(sized(1_000_000));
    let cases = ordinary().into_iter().chain(pairs.flat_map(<[_; 2]>::from));
    let redaction = Redaction::new();
    println!("{:<44}{:>10}{:>12}{:>10}", "case", "bytes", "µs a run", "ns a byte");
    for (name, run) in cases.filter(|(name, _)| name.contains(&filter)) {
        redaction.apply(&mut run.clone());
        let bytes = bytes(&run);
        let (rounds, batch) = if once { (1, 1) } else { (9, (200_000 / bytes).max(1)) };
        let mut times: Vec<_> = (0..rounds).map(|_| measure(&redaction, &mut vec![run.clone(); batch])).collect();
        times.sort_unstable();
        let median = times[rounds / 2].as_secs_f64();
        println!("{name:<44}{bytes:>10}{:>12.2}{:>10.2}", median * 1e6, median * 1e9 / bytes as f64);
    }
}
