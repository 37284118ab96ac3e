//! Bodies that are redacted in place, and bodies that are withheld.

use tower_replay::Redaction;
use tower_replay::run::Output;
use tower_replay::run::http::{BodyEnd, Request, Response};

use crate::support::*;

#[track_caller]
fn withheld(sent: Request) -> String {
    let run = served(sent).redacted();
    assert!(request(&run).body.bytes.is_empty());
    assert_eq!(run.omitted[0].place, "request body");
    assert_eq!(request(&run).body.omitted.as_ref(), Some(&run.omitted[0].reason));
    run.omitted[0].reason.clone()
}

fn cut(mut request: Request) -> Request {
    request.body.end = BodyEnd::Unread;
    request
}

#[test]
fn stand_ins_are_spliced_into_the_original_bytes() {
    for (content_type, before, after) in [
        ("application/json; charset=utf-8", "{ \"a\" : 1.50,\n  \"password\"\n : \"", "\" }\n"),
        ("application/vnd.api+json", r#"{"$set":{"token":""#, r#""}}"#),
        ("application/x-www-form-urlencoded", "a=1+2&access_token=", "&b=%2f"),
        ("text/plain", "my password=", " is safe"),
        ("text/plain", r#"{"api key":""#, r#""}"#),
        ("application/x-ndjson", "{\"a\":1}\n{\"card\":{\"number\":\"", "\"}}\n"),
        ("text/event-stream", "event: login\ndata: {\"session\":{\"id\":\"", "\"}}\n\n"),
        ("", r#"{"token":""#, r#""}"#),
    ] {
        let run = hides(served(post(content_type, format!("{before}plainwords{after}"))), &["plainwords"]);
        let body = str::from_utf8(&request(&run).body.bytes).unwrap();
        assert_eq!(
            body.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).map(str::len),
            Some(10),
            "{body}"
        );
    }
}

#[test]
fn bodies_that_cannot_be_inspected_are_withheld_with_the_reason() {
    for content_type in
        ["application/grpc", "multipart/form-data; boundary=b", "text/html", "application/xml", "text/csv"]
    {
        assert!(withheld(post(content_type, "words")).contains("keep_bodies_of_type"));
    }
    assert!(withheld(post("application/json", r#"{"password":"plain"#)).contains("not valid JSON"));
    assert!(withheld(post("text/plain", b"p\0i\0n\0")).contains("not UTF-8"));
    assert!(withheld(post("", b"\xff\xd8")).contains("not UTF-8"));
    assert!(withheld(post("", "<pin>8141</pin>")).contains("not JSON"));
}

#[test]
fn a_secret_in_a_withheld_body_is_still_hidden_where_an_error_quotes_it() {
    hides(
        served(post("application/json", r#"{"password":"plainwords",}"#)).failing("near plainwords"),
        &["plainwords"],
    );
}

#[test]
fn a_body_that_stops_in_the_middle_is_withheld() {
    for (content_type, start) in [("text/plain", "card 4111 1111 1111 11"), ("application/json", r#"{"to":"ada@lov"#)] {
        assert!(withheld(cut(post(content_type, start))).contains("only a part"));
    }
}

#[test]
fn a_body_that_stops_at_a_boundary_is_kept() {
    keeps(served(cut(post("text/event-stream", "data: 1\n\n"))));
    keeps(served(cut(post("application/json", r#"{"a":1}"#))));
    keeps(served(cut(post("image/png", ""))));
    let mut whole = cut(post("text/plain", "words"));
    whole.headers.extend(headers(&[("content-length", "5")]));
    keeps(served(whole));
}

#[test]
fn a_compressed_response_says_where_to_put_the_layer() {
    let headers = headers(&[("content-type", "application/json"), ("content-encoding", "gzip")]);
    let compressed = Response { headers, body: body(b"\x1f\x8b"), ..Response::default() };
    let run = served(get("/")).ending(Output::Response(compressed)).redacted();
    assert!(response(&run).body.omitted.as_ref().unwrap().contains("inside the compression layer"));
    assert_eq!(run.omitted[0].place, "response body");
}

#[test]
fn opting_in_by_content_type_keeps_the_body_but_not_the_known_secrets_in_it() {
    let redaction = Redaction::new().keep_bodies_of_type("application/grpc*");
    let mut sent = post("application/grpc+proto", b"\0\x0aplainwords\x10\x07");
    sent.headers.extend(headers(&[("x-api-key", "plainwords")]));
    let run = served(sent).redacted_by(&redaction);
    let key = header(&request(&run).headers, "x-api-key");
    assert_eq!(request(&run).body.bytes, format!("\0\x0a{key}\x10\x07").as_bytes());
    assert_ne!(key, "plainwords");
    assert_eq!(served(post("text/html", "<p>")).redacted_by(&redaction).omitted.len(), 1);
}

#[test]
fn opting_in_by_route_covers_both_bodies_of_that_route_only() {
    let omissions = |route: &str| {
        let sent = Request { route: Some(route.to_owned()), ..post("text/html", "<p>") };
        let answer = Response { headers: sent.headers.clone(), body: body("<p>"), ..Response::default() };
        let redaction = Redaction::new().keep_bodies_on_route("/pages/{id}");
        served(sent).ending(Output::Response(answer)).redacted_by(&redaction).omitted.len()
    };
    assert_eq!((omissions("/pages/{id}"), omissions("/pages")), (0, 2));
}

#[test]
fn a_request_with_no_route_is_opted_in_by_its_path() {
    let redaction = Redaction::new().keep_bodies_on_route("/shop.Stock/Count");
    let is_kept = |uri: &str| {
        let sent = Request { uri: uri.to_owned(), ..post("application/grpc", [0, 0, 0, 0, 0]) };
        served(sent).redacted_by(&redaction).omitted.is_empty()
    };
    assert!(is_kept("/shop.Stock/Count?a=1") && is_kept("http://shop:50051/shop.Stock/Count"));
    assert!(!is_kept("http://shop:50051/shop.Stock/Take") && !is_kept("/a://b/shop.Stock/Count"));
}
