//! URLs, headers and addresses, incoming and outgoing.

use std::net::{IpAddr, SocketAddr};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tower_replay::run::http::{Body, BodyEnd, Request, Response};
use tower_replay::run::{Answer, Output};
use tower_replay::{Redaction, Value};

use crate::support::*;

fn routed(uri: &str, route: &str) -> Request {
    Request { route: Some(route.to_owned()), ..get(uri) }
}

fn with_headers(pairs: &[(&str, &str)]) -> Request {
    Request { headers: headers(pairs), ..get("/") }
}

#[test]
fn secret_query_parameters_are_hidden_and_the_others_kept() {
    let run = hides(
        served(get("/feed?page=2&access_token=plainwords&user%5Bpassword%5D=otherwords")),
        &["plainwords", "otherwords"],
    );
    assert!(request(&run).uri.starts_with("/feed?page=2&access_token="));
}

#[test]
fn an_escaped_email_keeps_its_stand_in_when_a_name_is_part_of_it() {
    for email in ["a.lovelace@engine.example", "ada@engine.example", "a.lovelace+shop@engine.example"] {
        let escaped = |email: &str| format!("/users?email={}", email.replace('+', "%2B").replace('@', "%40"));
        let run = served(routed(&escaped(email), "/users"))
            .getting("find_user", json!({ "email": email, "real_name": "Ada Lovelace" }))
            .calling(json!({ "description": format!("GET {} - 200", escaped(email)) }));
        let run = hides(run, &["Lovelace", "engine.example"]);
        let uri = escaped(text(&output(&run, 0)["email"]));
        assert_eq!(request(&run).uri, uri);
        assert_eq!(args(&run, 1)["description"], format!("GET {uri} - 200"));
    }
}

#[test]
fn oauth_code_and_state_are_hidden_in_a_query_and_a_filter_is_not() {
    hides(served(get("/callback?code=plainwords&state=otherwords")), &["plainwords", "otherwords"]);
    hides(served(get("/start?state=af0ifjsldkj")), &["af0ifjsldkj"]);
    keeps(served(get("/issues?state=open")));
    keeps(served(post("application/x-www-form-urlencoded", "code=SUMMER2027&state=CA")));
}

#[test]
fn a_path_parameter_goes_by_its_name_in_the_route() {
    let run = hides(served(routed("/users/7/r/plainwords.json", "/users/{id}/r/{token}.json")), &["plainwords"]);
    assert!(request(&run).uri.starts_with("/users/7/r/") && request(&run).uri.ends_with(".json"));
    hides(served(routed("/get/plainwords/otherwords", "/get/{*secret}")), &["plainwords", "otherwords"]);
    hides(served(routed("/users/ada%40lovelace.example", "/users/{who}")), &["lovelace"]);
    hides(served(routed("/sessions/k3j5h2g8f1", "/sessions/{id}")), &["k3j5h2g8f1"]);
    keeps(served(routed("/orders/4111111111111111", "/orders/{id}")));
}

#[test]
fn without_a_route_a_token_goes_by_the_segment_before_it() {
    hides(served(get("/reset/k3j5h2g8f1")), &["k3j5h2g8f1"]);
    keeps(served(get("/orders/67e55044-10b1-426f-9247-bb680e5fe0c8")));
}

#[test]
fn the_fixed_segments_of_a_route_stay_even_if_they_equal_a_secret() {
    let run = served(routed("/checkout?password=checkout", "/checkout")).redacted();
    assert!(request(&run).uri.starts_with("/checkout?password=") && !request(&run).uri.ends_with("checkout"));
}

#[test]
fn authorization_keeps_only_its_scheme_word() {
    for scheme in ["Bearer ", "Token ", "AWS4-HMAC-SHA256 ", "Digest response=", ""] {
        let run = served(with_headers(&[("authorization", &format!("{scheme}plainwords"))]));
        let run = hides(run, &["plainwords"]);
        assert!(header(&request(&run).headers, "authorization").starts_with(scheme.split(' ').next().unwrap()));
    }
}

#[test]
fn a_bearer_token_is_equal_to_what_the_flow_strips_from_it() {
    let run = served(with_headers(&[("authorization", "Bearer plainwords")]))
        .calling(json!({ "t": "plainwords" }))
        .redacted();
    assert_eq!(header(&request(&run).headers, "authorization").strip_prefix("Bearer "), args(&run, 0)["t"].as_str());
}

#[test]
fn basic_credentials_still_decode_to_what_the_flow_passes_on() {
    let encoded = BASE64_STANDARD.encode("ada:open sesame");
    let run = served(with_headers(&[("authorization", &format!("Basic {encoded}"))]));
    let run = hides(run.calling(json!({ "a": "ada", "b": "open sesame" })), &[&encoded, "sesame"]);
    let decoded = BASE64_STANDARD.decode(&header(&request(&run).headers, "authorization")[6..]).unwrap();
    assert_eq!(decoded, format!("{}:{}", text(&args(&run, 0)["a"]), text(&args(&run, 0)["b"])).as_bytes());
}

#[test]
fn session_cookies_are_hidden_both_ways_and_names_and_attributes_stay() {
    let set_cookie = headers(&[("set-cookie", "cart_session=otherwords; Path=/shop; Max-Age=3600; HttpOnly")]);
    let run = served(with_headers(&[("cookie", "consent=1; sid=s%3Aplainwords")]))
        .calling(json!({ "id": "s:plainwords", "page": 1, "shelf": "1" }))
        .ending(Output::Response(Response { headers: set_cookie, ..Response::default() }));
    let run = hides(run, &["plainwords", "otherwords"]);
    let (consent, sid) = header(&request(&run).headers, "cookie").split_once("; sid=").unwrap();
    assert_eq!(consent, "consent=1");
    assert_eq!(args(&run, 0), json!({ "id": sid.replace("%3A", ":"), "page": 1, "shelf": "1" }));
    let set_cookie = header(&response(&run).headers, "set-cookie");
    assert!(set_cookie.starts_with("cart_session=") && set_cookie.ends_with("; Path=/shop; Max-Age=3600; HttpOnly"));
}

#[test]
fn tokens_in_location_and_referer_are_hidden() {
    let location =
        headers(&[("location", "https://app.example/#access_token=plainwords&next=%2Fa%3Ftoken%3Dthirdwords")]);
    let run = served(with_headers(&[("referer", "https://app.example/reset/k3j5h2g8f1?token=otherwords")]))
        .ending(Output::Response(Response { headers: location, ..Response::default() }));
    hides(run, &["plainwords", "otherwords", "thirdwords", "k3j5h2g8f1"]);
}

#[test]
fn headers_and_trailers_go_by_name_and_by_the_sensitive_flag() {
    let mut sent = with_headers(&[("x-tenant", "otherwords"), ("x-api-key", "plainwords")]);
    sent.headers[0].1.set_sensitive(true);
    let end = BodyEnd::Failed("reset after plainwords".into());
    sent.body = Body { trailers: Some(headers(&[("x-signature", "thirdwords")])), end, ..Body::default() };
    let run = hides(served(sent), &["plainwords", "otherwords", "thirdwords"]);
    assert!(request(&run).headers[0].1.is_sensitive());
}

#[test]
fn a_header_that_is_not_utf8_is_redacted_too() {
    let mut sent = get("/");
    sent.headers.push(("x-api-key".parse().unwrap(), http::HeaderValue::from_bytes(b"\xe9plainwords").unwrap()));
    let run = served(sent).redacted();
    let stand_in = request(&run).headers[0].1.as_bytes();
    assert!(stand_in.len() == 11 && !stand_in.ends_with(b"plainwords"));
}

#[test]
fn a_client_address_is_replaced_alike_everywhere() {
    for address in ["203.0.113.7", "8.8.8.8", "10.20.30.40", "2001:db8::8a2e:370:7334", "::ffff:203.0.113.7"] {
        let ip: IpAddr = address.parse().unwrap();
        let forwarded = with_headers(&[("x-forwarded-for", &format!("{ip}, 198.51.100.23"))]);
        let run = served(Request { peer: Some(SocketAddr::new(ip, 4711)), ..forwarded });
        let run = hides(run.calling(json!({ "who": ip, "log": format!("from {ip}") })), &[address, "198.51.100.23"]);
        let peer = request(&run).peer.unwrap();
        assert_eq!(args(&run, 0), json!({ "who": peer.ip(), "log": format!("from {}", peer.ip()) }));
        assert!(header(&request(&run).headers, "x-forwarded-for").starts_with(&format!("{}, ", peer.ip())));
        assert_eq!(matches!(peer.ip(), IpAddr::V4(ip) if ip.is_private()), address.starts_with("10."));
    }
    keeps(served(Request { peer: Some(([127, 0, 0, 1], 4711).into()), ..get("/") }));
}

#[test]
fn outgoing_calls_follow_the_same_rules() {
    let mut sent = post("application/x-www-form-urlencoded", "grant_type=authorization_code&code=plainwords");
    sent.uri = "https://id.example/token?key=k3j5h2g8f1".into();
    sent.headers.extend(headers(&[("authorization", "Token otherwords")]));
    let answer = Response {
        headers: headers(&[("content-type", "text/html")]),
        body: body("<input name=otp value=thirdwords>"),
        ..Response::default()
    };
    let args = Value::from_encoded(format!(r#"{{"request":{}}}"#, sent.to_value()));
    let run =
        job(()).step("POST", Some(args), Answer::Output(answer.to_value())).last_step(|step| step.marks.http = true);
    let run = hides(run, &["plainwords", "k3j5h2g8f1", "otherwords", "thirdwords"]);
    let sent = Request::from_value(&run.steps[0].args.as_ref().unwrap().get("request").unwrap()).unwrap();
    assert!(sent.uri.starts_with("https://id.example/token?key="));
    assert!(Response::from_value(stored(&run, 0)).unwrap().body.bytes.starts_with(b"<input name=otp"));
}

#[test]
fn a_short_secret_stays_hidden_beside_a_long_one_and_an_escape() {
    hides(served(get("/in?pin=z9q&token=k3j5h2g8f1&q=a%20b")), &["z9q", "k3j5h2g8f1"]);
}

#[test]
fn a_cookie_and_a_field_of_one_name_are_judged_apart() {
    let cookie = Request { headers: headers(&[("cookie", "shelf=k3j5h2g8f1d7s4a6")]), ..get("/") };
    let field = post("application/xml", "<a><shelf>Zx81Qm27Lp93Vb45</shelf></a>");
    for order in [[&cookie, &field], [&field, &cookie]] {
        let redaction = Redaction::new();
        for sent in order {
            let run = served(sent.clone()).redacted_by(&redaction);
            assert_eq!(request(&run).body.bytes, sent.body.bytes);
            assert!(!format!("{:?}", request(&run).headers).contains("k3j5h2g8f1d7s4a6"));
        }
    }
}
