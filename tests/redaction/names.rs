//! Secrets that a name or a mark gives away.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_replay::run::{Answer, ContextEntry, Omission, Output, Probe};
use tower_replay::{Fault, Value};

use crate::support::*;

#[test]
fn secret_names_match_as_whole_words_in_any_case_style() {
    let names = "password newPassword NEW_PASSWORD password_confirmation passwordHash client_secret X-Api-Key APIKey \
                 apikey access_token accesstoken refreshToken private_key signing-key signature session sessionId \
                 cookie card_number cardNumber iban account_number ssn tax_id passport_number pin otp password2";
    for name in names.split(' ') {
        // Both at the start of a short value, and far into a long one.
        hides(job(json!({ name: "plainwords7" })), &["plainwords"]);
        hides(job(json!({ "A": "x".repeat(70), name: "plainwords7" })), &["plainwords"]);
    }
}

#[test]
fn names_that_only_resemble_secret_ones_are_kept() {
    keeps(job(json!({
        "keyboard": "mechanical", "authority": "Port Of Leeds", "sort_key": "2024#order-88123", "token_count": 1200,
        "token_type": "Bearer", "max_tokens": 4096, "code": "SUMMER2027", "state": "CA", "key": "colour",
        "idempotency_key": "a81b22c9d0e1", "passenger": "window", "password_changed_at": 1790000000, "price": 19.99,
        "session": { "expires_at": 1790000000, "user_id": 7, "role": "admin" }, "card": { "brand": "visa" },
        "id": "67e55044-10b1-426f-9247-bb680e5fe0c8",
    })));
}

#[test]
fn members_of_a_secret_are_secret_except_for_details() {
    let before = json!({
        "credentials": { "github": "plainwords", "all": ["otherwords"], "type": "oauth" },
        "session": { "id": "thirdwords" }, "card": { "number": "fourthwords" },
    });
    let run = hides(job(before), &["plainwords", "otherwords", "thirdwords", "fourthwords"]);
    assert_eq!(input(&run)["credentials"]["type"], "oauth");
}

#[test]
fn a_number_stays_a_number() {
    let after = input(&job(json!({ "cvv": 737, "pin": -1.25 })).redacted());
    assert!((100..1000).contains(&after["cvv"].as_u64().unwrap()) && after["cvv"] != 737);
    assert!(after["pin"].as_f64().unwrap() < 0.0 && after["pin"] != -1.25);
}

#[test]
fn null_booleans_empty_strings_variants_and_timestamps_stay() {
    #[derive(Serialize)]
    enum Kind {
        OneTime,
    }
    #[derive(Serialize)]
    struct Secrets(Option<u8>, bool, &'static str, Kind, &'static str, f64);
    let secrets = Secrets(None, true, "", Kind::OneTime, "2027-01-02T09:30:00.5Z", f64::NAN);
    keeps(job(BTreeMap::from([("token", secrets)])));
}

#[test]
fn a_bare_output_takes_the_name_of_its_command() {
    let run = job(()).getting("issue_token", "plainwords").getting("loadApiKey", Some(["otherwords"]));
    hides(run, &["plainwords", "otherwords"]);
}

#[test]
fn a_bare_output_is_hidden_whoever_its_command_says_it_belongs_to() {
    let owned = ["pin_of", "password_of_user", "api_key_of", "secret_of_charge", "hash_of_password"];
    for name in owned.into_iter().chain(["get_store_api_key", "create_refund_token", "get_or_insert_token"]) {
        hides(job(()).getting(name, "plainwords"), &["plainwords"]);
    }
    keeps(job(()).getting("name_of_user", "ada").getting("verify_token_of", 42).getting("get_store", "north"));
}

#[test]
fn a_command_that_only_uses_a_secret_keeps_its_output() {
    let run = job(()).getting("verify_token", 42).getting("find_user_by_token", "ada").getting("charge_card", "ch_1");
    keeps(run.getting("fetch_token", json!({ "user_id": 42, "plan": "pro" })));
}

#[test]
fn marks_cover_arguments_and_answers() {
    let run = job(())
        .calling(json!({ "a": "keptwords", "b": ["plainwords"] }))
        .last_step(|step| step.marks.secret_args = 0b10)
        .step("call", Some(value(json!({ "a": "otherwords" }))), Answer::Output(value(json!({ "name": "thirdwords" }))))
        .last_step(|step| step.marks.secret = true)
        .failing("cannot parse fourthwords")
        .last_step(|step| step.marks.secret = true);
    let run = hides(run, &["plainwords", "otherwords", "thirdwords", "fourthwords"]);
    assert_eq!(args(&run, 0)["a"], "keptwords");
}

#[test]
fn a_secret_found_once_is_replaced_in_every_part_of_the_run() {
    const SECRET: &str = "hunter2hunter2";
    let error = || {
        let source = Fault::new(format!("near {SECRET}")).with_data(&[SECRET]);
        Fault::new(format!("bad {SECRET}")).with_code("28P01").with_source(source)
    };
    let mut run = job(json!({ "note": format!("x{SECRET}x") }))
        .step("call", None, Answer::Fault(error()))
        .step("call", None, Answer::Veto(error()))
        .step("call", None, Answer::Panic(format!("no user has {SECRET}")))
        .getting("load", BTreeMap::from([(SECRET, SECRET.as_bytes().to_vec())]))
        .getting("load", Value::omitted(&format!("cannot store {SECRET}")).as_str())
        .calling(json!({ "password": SECRET }))
        .last_step(|step| step.name = format!("call {SECRET}").into())
        .ending(Output::Panic(format!("wrong: {SECRET}")));
    run.omitted.push(Omission { place: "step 4 output".into(), reason: format!("cannot store {SECRET}") });
    run.context.push(ContextEntry {
        name: "Note".into(),
        value: value(SECRET),
        missed: false,
        varied: false,
        own: false,
        probe: None,
    });
    let run = hides(run, &[SECRET]);
    assert_eq!(fault(&run, 0).message(), format!("bad {}", text(&args(&run, 5)["password"])));
    assert_eq!(fault(&run, 0).code(), Some("28P01"));
}

#[test]
fn a_context_value_takes_the_name_of_its_type() {
    let mut run = job(());
    let name = "shop::auth::AccessToken".into();
    run.context.push(ContextEntry {
        name,
        value: value("plainwords"),
        missed: false,
        varied: false,
        own: false,
        probe: None,
    });
    hides(run, &["plainwords"]);
}

#[test]
fn names_in_free_text_are_read() {
    for message in [
        r#"called `unwrap` on Login { user: "ada", password: "plainwords" }"#,
        r#"Login { token: Some("plainwords") }"#,
        "host=db password=plainwords sslmode=require",
        "bad password: plainwords",
        "Key (api_key)=(plainwords) already exists.",
        r#"upstream said {"client_secret": "plainwords"} and left"#,
        r#"Error("{\"password\":\"plainwords\"}")"#,
        "GET https://api.example/v1?a=1&access_token=plainwords&b=2 failed",
        "first line\npin=plainwords",
        "sent Authorization: Token plainwords",
        "sent cookie: sid=plainwords; b=2",
    ] {
        hides(job(()).ending(Output::Panic(message.into())), &["plainwords"]);
        hides(job([message]), &["plainwords"]);
    }
}

#[test]
fn prose_about_secrets_is_kept() {
    for message in
        ["invalid token: expired", "password: must be longer", "at shop::token::verify", "Bearer token missing"]
    {
        keeps(job(()).failing(message));
    }
}

#[test]
fn json_inside_a_string_is_read_at_any_depth() {
    let mut nested = json!({ "pass\u{77}ord": "plainwords", "cvv": 737 });
    for _ in 0..4 {
        nested = json!({ "payload": nested.to_string() });
        let mut after = input(&hides(job(&nested), &["plainwords"]));
        while let Some(payload) = after["payload"].as_str() {
            after = serde_json::from_str(payload).unwrap();
        }
        assert!(after["cvv"].is_u64() && after["cvv"] != 737);
    }
}

#[test]
fn a_secret_may_be_a_map_key() {
    let run =
        job(json!({ "owners": { "ada@lovelace.example": 1 }, "sessions": { "9f8e7d6c5b4a3921": { "user_id": 7 } } }));
    hides(run, &["lovelace", "9f8e7d6c5b4a3921"]);
}

#[test]
fn the_password_password_does_not_rename_its_field() {
    let after = input(&job(json!({ "password": "password" })).redacted());
    assert_ne!(text(&after["password"]), "password");
}

#[test]
fn bytes_are_redacted_whether_or_not_they_are_text() {
    let binary = [&[0xff, 0][..], b"hunter2hunter2"].concat();
    let run = job(json!({ "password": "hunter2hunter2" }))
        .getting("read", br#"{"token":"plainwords"}"#.to_vec())
        .getting("read", &binary)
        .getting("load_key_bytes_for_signing", vec![0xfe_u8; 32])
        .getting("derive_secret", [200_u8, 7, 255, 31]);
    let run = hides(run, &["plainwords"]);
    let stand_in = input(&run)["password"].as_str().unwrap().as_bytes().to_vec();
    assert_eq!(stored(&run, 1).to::<Vec<u8>>().unwrap(), [&[0xff, 0][..], &stand_in].concat());
    assert_ne!(stored(&run, 2).to::<Vec<u8>>().unwrap(), [0xfe; 32]);
    assert_ne!(stored(&run, 3).to::<[u8; 4]>().unwrap(), [200, 7, 255, 31]);
}

#[test]
fn an_output_whose_type_refuses_the_stand_in_is_omitted_with_the_reason() {
    #[derive(Deserialize)]
    #[serde(try_from = "String")]
    struct Checked;
    impl TryFrom<String> for Checked {
        type Error = &'static str;
        fn try_from(text: String) -> Result<Self, Self::Error> {
            (text == "plainwords").then_some(Self).ok_or("bad checksum")
        }
    }
    let run = job(()).getting("issue_token", "plainwords").last_step(|step| step.probe = Some(Probe::of::<Checked>()));
    let run = hides(run, &["plainwords"]);
    let reason = stored(&run, 0).omission().unwrap();
    assert!(reason.contains("Checked") && reason.contains("bad checksum"), "{reason}");
    assert_eq!(run.omitted[0].place, "step 0 output");
}

#[test]
fn the_run_lists_where_secrets_were_replaced() {
    let run = job(json!({ "pin": "8141" })).getting("load", 1).calling(json!({ "pin": "8141" })).redacted();
    let places: Vec<_> = run.redacted.iter().map(|redacted| (&*redacted.place, redacted.made.len())).collect();
    assert_eq!(places, [("input", 0), ("step 1 args", 0)]);
}
