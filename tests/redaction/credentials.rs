//! Credentials that no field's name gives away, and values under such names that are none.

use axum::routing::post as route;
use axum::{Json, Router};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tower_replay::run::http::Request;
use tower_replay::run::{Answer, Output};
use tower_replay::{Replay, Run, command, random};

use crate::served::{pass_on, serve, upload};
use crate::support::*;

const TOKEN: &str = "Zx81Qm27Lp93Vb46Nc50Hd72";
const UUID: &str = "67e55044-10b1-426f-9247-bb680e5fe0c8";

fn made(run: &Run) -> Vec<&str> {
    run.redacted.iter().flat_map(|redacted| &redacted.made).map(String::as_str).collect()
}

#[test]
fn a_value_goes_by_the_name_that_it_is_paired_with() {
    for pair in [
        json!([["X-Api-Key", "plainwords"]]),
        json!(["password", "plainwords"]),
        json!([{ "name": "DB_PASSWORD", "value": "plainwords" }]),
        json!({ "Value": "plainwords", "ParameterKey": "ClientSecret" }),
        json!({ "key": "otp:7", "value": "plainwords" }),
        json!({ "args": ["serve", "--password", "plainwords"] }),
        json!({ "kind": "Secret", "stringData": { "anything": "plainwords" } }),
    ] {
        hides(job(&pair), &["plainwords"]);
        hides(job(pair.to_string()), &["plainwords"]);
    }
    let asked = Some(value(json!({ "key": "reset_token:7" })));
    hides(job(()).step("cache_get", asked, Answer::Output(value("plainwords"))), &["plainwords"]);
    keeps(job(
        json!({ "tags": ["secret", "santa"], "scopes": ["phone", "email"], "item": { "name": "Secret Garden", "value": 1200 } }),
    ));
}

#[test]
fn a_token_in_a_path_is_hidden_by_its_host_its_name_or_the_word_before_it() {
    for link in [
        json!(format!("posting to https://hooks.slack.com/services/T01/B02/{TOKEN} failed")),
        json!(format!("https://discord.com/api/webhooks/81234/{TOKEN}")),
        json!({ "alert_webhook_url": format!("https://chat.example/in/{TOKEN}") }),
        json!(format!("Open https://shop.example/invite/{TOKEN}.")),
    ] {
        hides(job(link), &[TOKEN]);
    }
    let call = |uri: &str| {
        let args = tower_replay::Value::from_encoded(format!(r#"{{"request":{}}}"#, get(uri).to_value()));
        job(()).step("GET", Some(args), Answer::Dropped).last_step(|step| step.marks.http = true)
    };
    hides(call(&format!("https://rpc.example/v3/{TOKEN}")), &[TOKEN]);
    keeps(call(&format!("https://pay.example/customers/cus_9s6XKzkNRiz8i3abcd/orders/{UUID}/annual-report-2026.pdf")));
}

#[test]
fn json_in_base64_is_redacted_and_still_decodes() {
    let message = json!({ "order": 7, "password": "k3j5h2g8f1" });
    for json in [message.to_string(), format!("{message:#}"), json!([message]).to_string()] {
        let after = input(&job(json!({ "data": BASE64_STANDARD.encode(&json) })).redacted());
        let after = String::from_utf8(BASE64_STANDARD.decode(text(&after["data"])).unwrap()).unwrap();
        assert!(
            after.contains("\"order\"")
                && !after.contains("k3j5h2g8f1")
                && serde_json::from_str::<Value>(&after).is_ok(),
            "{after}"
        );
    }
}

#[test]
fn a_secret_is_followed_into_base64_hex_and_html() {
    let spellings = |secret: &str| {
        let hex: String = secret.bytes().map(|byte| format!("{byte:02x}")).collect();
        json!({ "a": BASE64_STANDARD.encode(secret), "b": hex, "c": secret.replace('&', "&amp;").replace('<', "&lt;").replace('\'', "&#x27;") })
    };
    let run = job(json!({ "password": "k3j5&h2<g8'f1" })).calling(spellings("k3j5&h2<g8'f1")).redacted();
    assert_ne!(input(&run)["password"], "k3j5&h2<g8'f1");
    assert_eq!(args(&run, 0), spellings(text(&input(&run)["password"])));
    assert_eq!(made(&run), [""; 0]);
    hides(job("write to ada&#64;lovelace.example"), &["lovelace"]);
}

#[test]
fn a_marked_secret_of_any_length_is_hidden_where_it_came_in() {
    for code in [json!("7"), json!("q7z"), json!(4821), json!("4821"), json!("null")] {
        let run = job(json!({ "entry": code }))
            .calling(json!({ "it": code }))
            .last_step(|step| step.marks.secret_args = 1)
            .redacted();
        assert_ne!(input(&run)["entry"], code);
        assert_eq!(input(&run)["entry"], args(&run, 0)["it"]);
    }
}

#[test]
fn a_password_that_is_a_plain_word_cannot_be_read_from_its_echo() {
    for password in ["password", "correct", "Welcome", "null", "true"] {
        let echo = "Welcome! It is true that this password is not correct, or null.";
        let run = job(json!({ "password": password, "type": "password" }))
            .ending(Output::Value(value(json!({ "error": echo }))))
            .redacted();
        let Output::Value(output) = &run.output else { panic!("no output") };
        let (stand_in, after) = (input(&run)["password"].clone(), output.to::<Value>().unwrap()["error"].clone());
        assert!(stand_in != password && input(&run)["type"] == "password", "{}", input(&run));
        assert!(!text(&after).contains(text(&stand_in)) && !text(&after).contains("that this"), "{after}");
        assert_eq!(made(&run), [text(&after)]);
    }
}

#[tokio::test]
async fn a_token_from_random_bytes_is_hidden_with_those_bytes() {
    let app = || {
        let issue = async || {
            let token: String = random::<[u8; 16]>().iter().map(|byte| format!("{byte:02x}")).collect();
            Json(json!({ "token": token, "arm": random::<u8>() % 2 }))
        };
        Router::new().route("/", route(issue))
    };
    let served = serve(app, upload("text/plain", "")).await;
    let token = text(&serde_json::from_slice::<Value>(&served.answer).unwrap()["token"]).to_owned();
    let drawn: String =
        stored(&served.run, 0).to::<[u8; 16]>().unwrap().iter().map(|byte| format!("{byte:02x}")).collect();
    assert_ne!(drawn, token);
    served.hides(&[&token]);
    Replay::of(&served.run).pin("response.body.token", drawn).service(app).unwrap();
}

#[tokio::test]
async fn the_number_behind_a_code_is_hidden() {
    let app = || {
        let issue = async || {
            let number = random::<u64>();
            command("text").arg("otp", &format!("{:06}", number % 1_000_000)).run_infallible(|| async {}).await;
            pass_on(()).await;
            number.to_string()
        };
        Router::new().route("/", route(issue))
    };
    let served = serve(app, upload("text/plain", "")).await;
    assert_ne!(stored(&served.run, 0).as_str().as_bytes(), served.answer);
}

#[test]
fn what_could_not_be_a_credential_stays_under_an_ambiguous_name() {
    keeps(job(json!({
        "token": UUID, "source": { "token": "tok_1Pgc76B7WZ01zgkW" }, "sid": "AC0123456789abcdef0123456789abcdef",
        "next_page_token": TOKEN, "task_key": "nightly-cleanup", "object": { "key": "scans/2026/3f2a9c81d7e4.jpg" },
        "session": { "id": 812, "total": 1500 }, "by_source": { "card": 1500 }, "clone": "git@code.example:shop/site.git",
        "authorization": { "id": "a81", "outcome": "approved", "sum": "56.78" }, "remote": "ssh://git@code.example/site",
    })));
    keeps(served(Request {
        headers: headers(&[("cookie", "lang=de; consent=accepted; sidebar_state=collapsed")]),
        ..get("/")
    }));
}

#[test]
fn what_could_be_one_is_hidden_and_so_is_a_uuid_that_its_name_or_route_vouches_for() {
    for name in ["token", "key", "sid", "stripe_key"] {
        hides(job(json!({ name: TOKEN })), &[TOKEN]);
    }
    hides(job(json!({ "access_token": UUID })), &[UUID]);
    hides(job(json!({ "session": { "id": UUID } })), &[UUID]);
    hides(job(()).step("verify_email", Some(value(json!({ "token": UUID }))), Answer::Done), &[UUID]);
    let cookies = format!("pref={TOKEN}; connect.sid={UUID}");
    hides(served(Request { headers: headers(&[("cookie", &cookies)]), ..get("/") }), &[TOKEN, UUID]);
}

#[test]
fn only_the_literals_of_a_query_are_rewritten() {
    for (before, after) in [
        ("UPDATE users SET password = crypt('", "', gen_salt()), token = $2 WHERE api_key = ANY($1) AND pin = u.pin"),
        ("insert into users (id, \"password\", plan) values (7, '", "', 'pro')"),
        ("mutation($token: String!) { login(password: \"", "\", token: $token) { session: id } }"),
    ] {
        let run = hides(job(format!("{before}password1{after}")), &["password1"]);
        let redacted = input(&run);
        assert_eq!(
            text(&redacted).strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).map(str::len),
            Some(9),
            "{redacted}"
        );
    }
    const SQL: &str = "SELECT id, password FROM users WHERE name = $1";
    assert_eq!(args(&job(json!({ "password": "password" })).calling(json!({ "sql": SQL })).redacted(), 0)["sql"], SQL);
}

#[test]
fn a_signature_keeps_its_labels_and_its_time() {
    for (name, label) in
        [("x-hub-signature-256", "sha256="), ("stripe-signature", "t=1790000000,v1="), ("webhook-signature", "v1,")]
    {
        let run =
            hides(served(Request { headers: headers(&[(name, &format!("{label}{TOKEN}"))]), ..get("/") }), &[TOKEN]);
        assert!(header(&request(&run).headers, name).starts_with(label));
    }
}

#[tokio::test]
async fn random_bytes_that_are_shown_as_an_id_stay_though_the_flow_sends_a_key() {
    let app = || {
        let create = async || {
            let hex: String = random::<[u8; 12]>().iter().map(|byte| format!("{byte:02x}")).collect();
            let uuid = uuid::Builder::from_random_bytes(random()).into_uuid().to_string();
            command("create").arg("id", &hex).arg("api_key", TOKEN).run_infallible(|| async {}).await;
            Json(json!({ "id": uuid }))
        };
        Router::new().route("/", route(create))
    };
    let served = serve(app, upload("text/plain", "")).await;
    Replay::of(&served.hides(&[TOKEN]).run).dummy(TOKEN).service(app).unwrap();
}

#[test]
fn an_authorization_header_is_hidden_though_it_looks_like_an_id() {
    let key = "acme_8f3k2j4h5g6d7s8a";
    hides(served(Request { headers: headers(&[("authorization", key)]), ..get("/") }), &[key]);
    keeps(job(json!({ "authorization": key })));
}

#[test]
fn the_data_of_an_event_about_a_password_stays() {
    keeps(job(json!({ "type": "user.password_changed", "data": { "device": "laptop", "attempts": 12 } })));
    hides(job(json!({ "type": "client_secret", "data": { "current": "plainwords" } })), &["plainwords"]);
}

#[test]
fn an_apostrophe_in_a_comment_does_not_hide_a_literal_from_the_rules() {
    hides(served(post("text/javascript", "// don't edit\nconst password = 'plainwords';")), &["plainwords"]);
}

#[test]
fn a_route_about_logging_in_names_what_is_sent_to_it() {
    let sent = |path: &str, content_type, body: &str| {
        served(tower_replay::run::http::Request { uri: path.to_owned(), ..post(content_type, body) })
    };
    for (content_type, change, code) in [
        ("application/json", r#"{"old":"moonshine","new":"sunshine"}"#, r#"{"code":"482913"}"#),
        ("application/x-www-form-urlencoded", "old=moonshine&new=sunshine", "code=482913"),
    ] {
        hides(sent("/account/password", content_type, change), &["shine"]);
        hides(sent("/mfa", content_type, code), &["482913"]);
        keeps(sent("/login/theme", content_type, change));
        keeps(sent("/coupons", content_type, code));
    }
    hides(job(json!({ "code": "SplxlOBeZQQ", "grant_type": "authorization_code" })), &["SplxlOBeZQQ"]);
}

#[test]
fn a_token_in_a_list_of_protocols_and_a_password_that_broke_its_url() {
    for (name, value) in [("sec-websocket-protocol", "chat.v2, dK9xQ2mZ7pL4vB8"), ("authentication", "dK9xQ2mZ7pL4vB8")]
    {
        let request = tower_replay::run::http::Request { headers: headers(&[(name, value)]), ..get("/") };
        hides(served(request), &["dK9xQ2mZ7pL4vB8"]);
    }
    hides_marked("text/plain", "postgres://«shop»:«moon@light»/«sun#shine»@db/shop");
    hides_marked("text/plain", "https://«shop»:«k3j5h2g8f1»@registry/@shop/site");
}

#[test]
fn a_stand_in_passes_the_checks_that_a_service_makes_of_its_own_keys_and_passwords() {
    assert!(by_name("acme_live_K9xQ2mZ7pL4vB8nC3").starts_with("acme_live_"));
    assert!(!by_name("correct_horse_battery").contains("correct"));
    assert!((0..20).all(|_| by_name("Abcdefg1#").ends_with('!')));
}
