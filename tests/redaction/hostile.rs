//! Input that is made to exhaust redaction. `benches/redaction.rs` measures that its time is linear.

use serde_json::json;
use tower_replay::run::http::{BodyEnd, Request};

use crate::support::*;

#[test]
fn a_secret_under_deep_nesting_is_found() {
    let nested = format!(r#"{}{{"pin":"plainwords"}}{}"#, r#"{"a":["#.repeat(20_000), "]}".repeat(20_000));
    let run = served(post("application/json", nested.clone())).redacted();
    let after = str::from_utf8(&request(&run).body.bytes).unwrap();
    assert!(after.len() == nested.len() && !after.contains("plainwords"));
}

#[test]
fn thousands_of_alike_secrets_are_each_replaced_where_they_are_quoted() {
    let tokens: Vec<String> = (0..1500).map(|index| format!("same-start{index:04}same-end")).collect();
    let run = job(json!({ "token": tokens })).failing(&tokens.concat()).redacted();
    let after = input(&run);
    assert_eq!(fault(&run, 0).message(), after["token"].as_array().unwrap().iter().map(text).collect::<String>());
    assert!(!fault(&run, 0).message().contains("same-start"));
}

#[test]
fn text_that_is_too_repetitive_to_search_is_withheld() {
    let tokens: Vec<String> = (8..100).map(|length| "a".repeat(length) + "b").collect();
    let run = job(json!({ "token": tokens })).getting("load", "a".repeat(2000) + "b").redacted();
    assert!(stored(&run, 0).omission().unwrap().contains("too repetitive"));
}

#[test]
fn any_text_keeps_its_length_and_stays_valid() {
    let parts = [
        "\\",
        "\\u",
        "\\ud83d",
        "\\ude00",
        "\\u00e9",
        "%",
        "%C3",
        "%A9",
        "%25",
        "\"",
        "'",
        "{",
        "}",
        "[",
        "]",
        "(",
        ":",
        "=",
        " ",
        "&",
        ";",
        ",",
        ".",
        "-",
        "+",
        "@",
        "/",
        "://",
        "?",
        "#",
        "$",
        "é",
        "😀",
        "\n",
        "a",
        "Zx9",
        "0",
        "4242",
        "1e5",
        "ex.com",
        "password",
        "key",
        "cookie",
        "authorization",
        "client_ip",
        "10.1.2.3",
        "::",
        "eyJ",
        "Basic ",
        "Og==",
        "Bearer ",
        "$2b$12$",
        "sk_live_",
        "-----BEGIN PRIVATE KEY-----",
        "-----END ",
        "DE89370400440532013000",
        "2027-01-02",
        JWT,
        ARGON2,
    ];
    let names = ["note", "password", "cookie", "set-cookie", "authorization", "forwarded", "key", "location"];
    for seed in seeds(400) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut noise = || (0..rng.usize(..9)).map(|_| parts[rng.usize(..parts.len())]).collect::<String>();
        let (name, one, other) = (names[seed as usize % names.len()], noise(), noise());
        let mut sent = post(["text/plain", "application/x-www-form-urlencoded"][seed as usize / 8 % 2], noise() + &one);
        (sent.uri, sent.route) = (format!("/{}", noise()), (seed % 3 == 0).then(|| "/a{token}b".to_owned()));
        sent.headers.extend(headers(&[(name, &other.replace('\n', ""))]));
        let before = json!({ name: one, noise(): [other, noise()] });
        let run = served(sent.clone()).getting("load", &before).redacted();
        assert_eq!(stored(&run, 0).omission(), None, "seed {seed}: {before}");
        assert_eq!(stored(&run, 0).as_str().len(), value(&before).as_str().len(), "seed {seed}: {before}");
        stored(&run, 0).to::<serde_json::Value>().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let after = request(&run);
        assert_eq!(after.uri.len(), sent.uri.len(), "seed {seed}");
        assert!(!after.uri.contains('\u{fffd}') && str::from_utf8(&after.body.bytes).is_ok(), "seed {seed}: {sent:?}");
    }
}

/// Bodies of every format, with pieces cut out, repeated and mixed up.
#[test]
fn no_damage_to_a_body_makes_its_reader_panic_or_lose_a_secret_that_is_known() {
    use prost::Message;

    let html = "<!DOCTYPE html><a href='/a?pin=1&amp;b' x=\"é&#233;\"><input name=pin value=8141><script>a='b'</script><!--c-->";
    let multipart =
        "--b\r\nContent-Disposition: form-data; name=\"pin\"; filename=\"a.csv\"\r\n\r\npin,a\n1,2\r\n--b--\r\n";
    let samples: [(&str, Vec<u8>); 16] = [
        ("text/html", html.into()),
        (
            "text/xml",
            "<?xml encoding='koi8-r'?><a b='é&lt;' name=\"pin\"><![CDATA[c]]><dob>1971-03-09</dob><!-- d --></a>"
                .into(),
        ),
        ("text/csv", "dob;phone;name\r\n9.3.1971;\"+1 (415) \"\"555-0143\";Zoë O'Neil\r\n".into()),
        ("multipart/form-data; boundary=b", multipart.into()),
        (
            "application/json",
            r#"{"user":{"name":"Zoë","dob":{"day":9,"month":3}},"a":[["pin",-1.5e3],"eyJwaW4iOjF9"]}"#.into(),
        ),
        ("application/sql", "INSERT INTO t (pin, \"a\") VALUES ('it''s', $1); -- x\nUPDATE t SET pin = 81".into()),
        ("text/plain; charset=utf-16le", "pin=8141 é".encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("application/yaml", "pin: &a b # c\notp: |\n  d\ncvv:\n- e\n- name: pin\n  value: “é”\npw = \'\'\'f".into()),
        ("application/json", r#"{"a":"cGxhbj1wcm8mcGFzc3dvcmQ9ODE0MQ==","b":"pin,a\n1,2","c":"iVBORw0KGgoA"}"#.into()),
        ("text/vcard", "BEGIN:VCARD\r\nN;CN=\"a:b\";X=y:Zoë;O\\;Neil\r\n ;;\r\nBDAY:9th March 71\r\nADR:;;a".into()),
        ("application/json", r#"[[["dob","pin"],["9.3.71",1]],{"sql":"update t set pin=$1","args":[1]}]"#.into()),
        (
            "text/html",
            "<tr><th>Pin<th>Name<tr><td>a<td>b</td><select name=dob><option>a<option selected=1>b</select><select name=street>IP 203.0.113.7".into(),
        ),
        ("text/plain", "Name: Zoë Neil\nTo: A B\nIBAN: DE89 3704\n<pin>a<b</pin>{\"pin\":\"a\" b\"}".into()),
        ("application/grpc", crate::protobuf::framed(&crate::protobuf::order().encode_to_vec())),
        ("gzip", crate::uploads::pack("gzip", html.as_bytes())),
        ("zstd", crate::uploads::pack("zstd", html.as_bytes())),
    ];
    let redaction = crate::protobuf::with_descriptors();
    for seed in seeds(1000) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (kind, mut bytes) = samples[seed as usize % samples.len()].clone();
        for _ in 0..rng.usize(1..5) {
            let (at, other) = (rng.usize(..=bytes.len()), &samples[rng.usize(..samples.len())].1);
            let (end, from) = (bytes.len().min(at + rng.usize(..6)), rng.usize(..other.len()));
            bytes.splice(at..end, other[from..other.len().min(from + rng.usize(..12))].to_vec());
        }
        let at = rng.usize(..=bytes.len());
        bytes.splice(at..at, *b" Zx81Qm27Lp93 ");
        let mut sent = Request { uri: "/shop.Orders/Place".into(), ..post(kind, bytes.clone()) };
        sent.headers.extend(headers(&[("x-api-key", "Zx81Qm27Lp93")]));
        sent.headers.extend(headers(&[("content-encoding", kind)]).into_iter().filter(|_| !kind.contains('/')));
        sent.body.end = if rng.u8(..4) == 0 { BodyEnd::Unread } else { BodyEnd::Finished };
        let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| served(sent).redacted_by(&redaction)));
        let run = run.unwrap_or_else(|_| panic!("seed {seed}: {}", bytes.escape_ascii()));
        let after = request(&run).body.bytes.escape_ascii().to_string();
        // In UTF-16 those bytes are other characters.
        assert!(!after.contains("Zx81Qm27Lp93") || kind.contains("utf-16"), "seed {seed}: {after}");
    }
}

#[test]
fn the_memory_of_each_reader_is_linear() {
    for (content_type, start, unit) in [
        ("text/html", "<p>", "<input name=pin value=8141>"),
        ("text/html", "<table><tr><th>Pin<th>Id", "<tr><td>8141<td><b>Pin:</b> 8141"),
        ("text/xml", "<a>", "<a b='c'>"),
        ("text/csv", "pin,a\n", "8141,b\n"),
        ("multipart/form-data; boundary=b", "", "--b\r\n\r\na@b.example\r\n"),
        ("application/json", "", "{\"pin\":'8141',"),
        ("application/sql", "INSERT INTO t (pin) VALUES ", "('8141'),"),
        ("text/vcard", "BEGIN:VCARD\n", "TEL;A=b:555\n 0143\n"),
        ("application/json", "[[\"pin\",\"id\"]", ",[8141,7]"),
        ("image/png", "", "\0\u{1}"),
    ] {
        let peak = |count: usize| {
            let run = served(post(content_type, start.to_owned() + &unit.repeat(count)));
            let redaction = tower_replay::Redaction::new();
            allocation_counter::measure(|| drop(run.redacted_by(&redaction))).bytes_max
        };
        let (small, large) = (peak(256), peak(2048));
        assert!(large < small * 12, "{content_type}: {small} bytes, and {large} for eight times the body");
    }
}

/// Each would take hours if a part of it were read again for every later part.
#[test]
fn long_values_that_invite_quadratic_work_are_read() {
    let count = 150_000;
    for input in [
        json!({ "phone": "a ".repeat(count) }),
        json!("pin=ANY(".repeat(count / 3)),
        json!("/**/".repeat(count / 3)),
        json!("IBAN DE00 a".repeat(count / 10)),
        json!(format!("SELECT {} in ({})", "a".repeat(count), "'',".repeat(count / 10))),
    ] {
        keeps(job(input));
    }
    let labelled =
        format!(r#"{{"pin":null,"name":"{}"{}}}"#, "%41".repeat(count / 5), r#","value":1"#.repeat(count / 20));
    keeps(served(post("application/json", labelled)));
}
