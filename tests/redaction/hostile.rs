//! Input that is made to exhaust redaction. `benches/redaction.rs` measures that its time is linear.

use serde_json::json;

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
    let tokens: Vec<String> = (0..3000).map(|index| format!("same-start{index:04}same-end")).collect();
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
    for seed in seeds(1500) {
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
