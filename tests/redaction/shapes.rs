//! Secrets that their looks give away.

use serde_json::json;

use crate::support::*;

#[test]
fn well_known_shapes_are_hidden_in_any_text() {
    let key = |prefix: &str| format!("{prefix}Zx81Qm27Lp93Vb46Nc50");
    let bcrypt = "$2b$12$R9h/cIPz0gi.URNNX3kh2OPST9/PgBkqquzi.Ss7KIUgO2t0jWMUW";
    let keys = ["sk_live_", "sk-", "ghp_", "xoxb-", "AKIA", "Bearer "].map(key);
    let others = [JWT, ARGON2, bcrypt, "ada.lovelace@engine.example", "4242424242424242", "3782 822463 10005"];
    for secret in keys.iter().map(String::as_str).chain(others) {
        let tail = &secret[secret.len() - 12..];
        hides(job(()).getting("load", secret), &[tail]);
        // The screen samples the text, so every alignment counts.
        for padding in 0..70 {
            let after = by_shape(&format!("{}\n{secret}, and so on", "z".repeat(padding)));
            assert!(!after.contains(tail) && after.ends_with(", and so on"), "{after}");
        }
    }
}

#[test]
fn a_private_key_is_hidden_and_a_certificate_is_not() {
    let pem = |label| format!("-----BEGIN {label}-----\nMC4CAQAwBQYDK2VwBCIEIPlainWords\n-----END {label}-----\n");
    let after = by_shape(&pem("PRIVATE KEY"));
    assert!(after.starts_with("-----BEGIN PRIVATE KEY-----\n") && after.ends_with("\n-----END PRIVATE KEY-----\n"));
    assert!(!after.contains("PlainWords"));
    assert!(!by_shape(&pem("RSA PRIVATE KEY")[..66]).contains("MC4CAQAw"));
    keeps(job(pem("CERTIFICATE")));
}

#[test]
fn url_credentials_in_an_error_are_hidden_and_the_host_is_not() {
    for password in ["plainwords", "plainwords%40x", "plainwords@x", "x/plainwords"] {
        let message = format!("cannot reach postgres://shopuser:{password}@db.internal:5432/shop");
        let run = hides(job(()).failing(&message), &["plainwords", "shopuser"]);
        assert!(fault(&run, 0).message().ends_with("@db.internal:5432/shop"), "{}", fault(&run, 0));
    }
    keeps(job("see http://db.internal:5432/@ada"));
}

#[test]
fn a_duplicate_key_error_loses_its_email_and_nothing_else() {
    let run = hides(job(()).failing("Key (email)=(ada@lovelace.example) already exists."), &["lovelace"]);
    let message = fault(&run, 0).message();
    assert!(message.starts_with("Key (email)=(") && message.ends_with(") already exists."), "{message}");
}

#[test]
fn card_numbers_are_hidden_however_they_are_grouped() {
    for card in ["4111 1111 1111 1111", "5555-5555-5555-4444", "ref 12 4111111111111111 09 29"] {
        assert_ne!(by_shape(card), card);
    }
    hides(job(json!({ "number": 4111111111111111_u64 })), &["4111111111111111"]);
}

#[test]
fn ids_and_timestamps_that_pass_the_card_checksum_are_kept() {
    let order = 4111111111111111_u64;
    keeps(job(json!([order, 4458362065291029503_u64, "4458362065291029503"])));
    keeps(served(get("/orders/4111111111111111")));
    keeps(job(json!({ "at": 1700000000004_u64, "note": "at 1700000000004", "ratio": 0.4111111111111111 })));
    keeps(job(json!({ "order_id": order, "orderNumber": order.to_string(), "note": format!("order {order}") })));
    keeps(job([
        "41111111-1111-1111-8111-111111111111",
        "4111111111111112",
        "serde@1.0.220",
        "task-0123456789abcdefgh",
    ]));
}

#[test]
fn escapes_do_not_hide_a_secret_and_are_spelled_as_before() {
    let request = post(
        "application/json",
        r#"{"p\u0061ssword":"h\u0075nter2 \"é\u00e9\ud83d\ude00","a":"ada\u0040lovelace.example"}"#,
    );
    let run = served(request).failing("got hunter2%20%22%C3%A9%c3%a9%F0%9F%98%80").failing("hunter2+\"éé😀");
    let run = hides(run, &["nter2", "lovelace"]);
    let body: serde_json::Value = serde_json::from_slice(&crate::support::request(&run).body.bytes).unwrap();
    let stand_in = text(&body["password"]);
    let decoded = percent_encoding::percent_decode_str(fault(&run, 0).message()).decode_utf8().unwrap();
    assert_eq!(decoded, format!("got {stand_in}"));
    assert_eq!(fault(&run, 1).message(), stand_in.replace(' ', "+"));
    assert!(!stand_in.contains("éé😀"));
}

#[test]
fn text_under_too_many_layers_of_escapes_is_withheld() {
    let under = |layers: usize| job(format!("ada%{}40lovelace.example", "25".repeat(layers - 1)));
    assert!(hides(under(16), &["lovelace"]).omitted.is_empty());
    assert!(hides(under(17), &["lovelace"]).omitted[0].reason.contains("16 layers"));
}
