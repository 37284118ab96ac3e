//! HTTP messages as values.

use tower_replay::run::http::{Body, Request, Response};

/// The stored form of the body, once it is known to come back exactly.
fn stored(bytes: &[u8]) -> String {
    let response = Response { body: Body { bytes: bytes.into(), ..Body::default() }, ..Response::default() };
    let value = response.to_value();
    assert_eq!(Response::from_value(&value).unwrap(), response);
    assert_eq!(value.omission(), None);
    value.get("body").unwrap().to_string()
}

#[test]
fn compact_json_nests_as_it_is() {
    for json in [r#"{"b":1.50,"a":"$5 \u00e9 \ud83d\ude00","b":null}"#, "null", r#"["$set"]"#, "1e999"] {
        assert_eq!(stored(json.as_bytes()), format!(r#"{{"json":{json}}}"#));
    }
}

#[test]
fn json_that_a_value_would_misread_is_text() {
    let deep = "[".repeat(200) + &"]".repeat(200);
    let tags = [r#"{"$omitted":"x"}"#, r#"[{"\u0024set":[]}]"#];
    for json in tags.into_iter().chain([r#""Active" "#, "{}\n", r#""\ud83d""#, r#"{"a":"#, "\"\\", &deep]) {
        assert_eq!(stored(json.as_bytes()), serde_json::json!({ "text": json }).to_string());
    }
}

#[test]
fn other_bytes_are_base64() {
    assert_eq!(stored(b"\xff\x00"), r#"{"base64":"/wA="}"#);
}

#[test]
fn an_omitted_body_is_an_omission_of_the_value() {
    let request =
        Request { body: Body { omitted: Some("too long".to_owned()), ..Body::default() }, ..Request::default() };
    assert_eq!(request.to_value().omission().as_deref(), Some("too long"));
    assert_eq!(Request::from_value(&request.to_value()).unwrap(), request);
}

#[test]
fn a_response_is_no_request() {
    let error = Request::from_value(&Response::default().to_value()).unwrap_err();
    assert_eq!(error.to_string(), "not a stored HTTP message: it has no method");
}
