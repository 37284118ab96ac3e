//! Bodies of text, which are redacted in place.

use serde_json::json;
use tower_replay::Redaction;
use tower_replay::run::Output;
use tower_replay::run::http::{BodyEnd, Request, Response};

use crate::support::*;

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
        ("application/octet-stream", r#"{"token":""#, r#""}"#),
        ("application/json", "\u{feff}{\"count\":3,\"token\":\"", "\",}"),
        ("application/json", "{count: 3, 'password': '", "'}"),
        ("application/json", r#"{"count":3,"note":""#, ""),
        ("application/yaml", "db:\n  token: ", "\n  pool: 4\n"),
        ("text/xml", "<?xml version=\"1.0\"?>\n<s:Login a='1'><s:Password Type=\"text\">", "</s:Password></s:Login>"),
        (
            "application/soap+xml",
            "<Order><Customer><Name><![CDATA[",
            "]]></Name></Customer><Name>Tea &amp; Co</Name></Order>",
        ),
        ("application/xml", "<a><entry key=\"api_key\">", "</entry><entry key=\"pool\">4</entry></a>"),
        ("application/xml", "<a><db pool=\"4\" password=\"", "\"/><broken"),
        ("", "<pin>", "</pin>"),
        (
            "text/html",
            "<!DOCTYPE html><label for=password>Password</label><INPUT value=",
            " name=password><p>Hi &amp; bye",
        ),
        (
            "text/html",
            "<input type='submit' name='new_password' value='Go'><meta name=\"csrf-token\" content=\"",
            "\">",
        ),
        ("text/html", "<textarea name=\"street\">", "</textarea><a href='/a?b=1&amp;c=2'>x</a>"),
        ("text/html", "<script>let token = data.token; if (a<b) init({ apiKey: '", "' });</script>"),
        ("text/html", "<p>&lt;b&gt;<a href=\"/in?a=1&amp;token=", "\">in</a><!-- note -->"),
        ("text/csv", "sku,note,password\r\ntea,\"a, \"\"b\"\"\r\nc\",", "\r\n"),
        ("text/csv", "\u{feff}Last Name;Count\n\"", "\";3"),
        ("text/plain", "count\tapi_key\n3\t", "\n"),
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
fn opting_in_does_not_turn_the_rules_off() {
    let redaction = Redaction::new().keep_bodies_of_type("*");
    hides_by(&redaction, served(post("text/xml", "<Password>plainwords</Password>")), &["plainwords"]);
    hides_by(&redaction, served(post("text/vtt", "URL:/in?token=plainwords")), &["plainwords"]);
}

#[test]
fn another_charset_is_redacted_as_the_same_text() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let latin1 = |text: &str| text.chars().map(|char| u8::try_from(char).unwrap()).collect::<Vec<_>>();
    type Encode<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let cases: [(&str, &str, Encode<'_>); 5] = [
        ("text/csv", "\u{feff}surname,café\n{},1", &utf16),
        ("application/json; charset=UTF-16LE", r#"{"surname":"{}"}"#, &utf16),
        ("text/xml", "<surname>{}</surname>", &utf16),
        ("text/csv", "surname,café\n{},1", &latin1),
        ("text/xml", "<?xml version='1.0' encoding='ISO-8859-1'?><surname>{}</surname>", &latin1),
    ];
    for (content_type, layout, encode) in cases {
        let run = served(post(content_type, encode(&layout.replace("{}", "Müller"))))
            .calling(json!({ "it": "Müller" }))
            .redacted();
        let stand_in = text(&args(&run, 0)["it"]).to_owned();
        assert_ne!(stand_in, "Müller", "{layout}");
        assert_eq!(request(&run).body.bytes, encode(&layout.replace("{}", &stand_in)), "{layout}");
    }
}

#[test]
fn a_secret_in_broken_json_is_hidden_where_an_error_quotes_it() {
    hides(
        served(post("application/json", r#"{"password":"k3j5h2g8f1",}"#)).failing("near k3j5h2g8f1"),
        &["k3j5h2g8f1"],
    );
}

#[test]
fn the_unfinished_value_of_a_body_that_stops_in_the_middle_is_hidden() {
    hides(served(cut(post("text/plain", "a line\ncard 4111 1111 1111 11"))), &["4111 1111"]);
    hides(served(cut(post("application/json", r#"{"to":"ada@lovel"#))), &["lovel"]);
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
fn a_response_in_brotli_says_where_to_put_the_layer() {
    let headers = headers(&[("content-type", "application/json"), ("content-encoding", "br")]);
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
    assert_eq!(served(post("image/png", "an image")).redacted_by(&redaction).redacted.len(), 1);
}

#[test]
fn opting_in_by_route_covers_both_bodies_of_that_route_only() {
    let omissions = |route: &str| {
        let sent = Request { route: Some(route.to_owned()), ..post("application/grpc", "<p>") };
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
