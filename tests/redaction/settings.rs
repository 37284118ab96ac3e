//! Changing the rules.

use serde_json::json;
use tower_replay::Redaction;
use tower_replay::redact::Verdict;
use tower_replay::run::http::Request;

use crate::support::*;

#[test]
fn an_added_name_matches_in_any_case_style_even_after_the_rules_were_used() {
    let redaction = Redaction::new();
    let patient = || job(json!({ "patientDateOfVisit": "1815-12-10", "date": "2027-01-02" }));
    assert!(patient().redacted_by(&redaction).redacted.is_empty());
    let after = input(&hides_by(&redaction.secret_name("date_of_visit"), patient(), &["1815-12-10"]));
    assert!(text(&after["patientDateOfVisit"]).starts_with("19") && after["date"] == "2027-01-02");
}

#[test]
fn an_added_pattern_replaces_its_match_or_its_group() {
    let redaction = Redaction::new().secret_pattern(r"^EMP-(\d+)$").unwrap().secret_pattern(r"\+44\d+").unwrap();
    let run = hides_by(&redaction, job(["EMP-48151623", "call %2B442079460958"]), &["48151623", "2079460958"]);
    assert!(text(&input(&run)[0]).starts_with("EMP-"));
}

#[test]
fn a_bad_pattern_is_an_error_that_quotes_it() {
    assert!(Redaction::new().secret_pattern("(open").unwrap_err().to_string().contains("\"(open\""));
}

#[test]
fn an_exempt_value_stays_wherever_only_its_shape_would_hide_it() {
    let redaction = Redaction::new().keep("page_token").keep("sender");
    let before =
        json!({ "pageToken": "k3j5h2g8f1", "sender": "shop@engine.example", "note": "from shop@engine.example" });
    assert_eq!(input(&job(&before).redacted_by(&redaction)), before);
}

#[test]
fn an_exempt_field_does_not_leak_what_is_secret_by_name_elsewhere() {
    let run = job(json!({ "note": "it is plainwords", "password": "plainwords" }));
    hides_by(&Redaction::new().keep("note"), run, &["plainwords"]);
}

#[test]
fn a_cookie_and_the_peer_can_be_exempted() {
    let peer = Some(([203, 0, 113, 7], 4711).into());
    let sent = Request { peer, headers: headers(&[("cookie", "sid=plainwords; theme=k3j5h2g8f1")]), ..get("/") };
    let run = hides_by(&Redaction::new().keep("theme").keep("peer"), served(sent), &["plainwords"]);
    assert!(header(&request(&run).headers, "cookie").ends_with("; theme=k3j5h2g8f1"));
    assert_eq!(request(&run).peer, peer);
}

#[test]
fn an_allow_list_hides_everything_else() {
    let order = r#"{"cart":{"sku":"A-17","note":"ada@lovelace.example","pin":"fourthwords"},"street":"plainwords"}"#;
    let mut sent = post("application/json", order);
    (sent.uri, sent.route) = ("/orders?q=otherwords".into(), Some("/orders".into()));
    sent.headers.extend(headers(&[("user-agent", "thirdwords")]));
    let run = served(sent).calling(json!({ "item": "A-17" })).getting("load", 48151623).failing("no fifthwords");
    let secrets = ["lovelace", "plainwords", "otherwords", "thirdwords", "fourthwords", "fifthwords", "48151623"];
    let run = hides_by(&Redaction::new().allow_only(["cart"]), run, &secrets);
    assert!(request(&run).body.bytes.starts_with(br#"{"cart":{"sku":"A-17""#));
    assert!(request(&run).uri.starts_with("/orders?q="));
    assert_eq!(args(&run, 0)["item"], "A-17");
}

#[test]
fn a_function_sees_each_field_with_its_place_and_name() {
    let redaction = Redaction::new().decide(|field| match (field.place(), field.name(), field.value()) {
        ("input", "streets", _) => Verdict::Secret,
        (_, _, "shop@engine.example") => Verdict::Keep,
        _ => Verdict::Default,
    });
    let run = job(json!({ "streets": ["plainwords"], "from": "shop@engine.example", "password": "otherwords" }));
    let run = hides_by(&redaction, run.getting("load", json!({ "streets": "none" })), &["plainwords", "otherwords"]);
    assert_eq!((text(&input(&run)["from"]), text(&output(&run, 0)["streets"])), ("shop@engine.example", "none"));
}

#[test]
fn a_panic_in_the_function_withholds_that_value_only() {
    let redaction = Redaction::new().decide(|field| {
        assert!(!field.value().ends_with("words"));
        Verdict::Default
    });
    let mut sent = post("application/json", r#"["plainwords"]"#);
    sent.headers.extend(headers(&[("x-note", "otherwords")]));
    let run = served(sent).getting("load", ["thirdwords"]).getting("load", 7);
    let run = hides_by(&redaction, run, &["plainwords", "otherwords", "thirdwords"]);
    let places: Vec<_> = run.omitted.iter().map(|omission| omission.place.as_str()).collect();
    assert_eq!(places, ["request header x-note", "request body", "step 0 output"]);
    assert!(stored(&run, 0).omission().unwrap().contains("panicked"));
    assert_eq!(output(&run, 1), 7);
}

#[test]
fn off_changes_nothing() {
    let run = served(post("text/html", "password=plainwords")).getting("issue_token", JWT);
    assert_eq!(run.to_json(), run.redacted_by(&Redaction::off()).to_json());
}
