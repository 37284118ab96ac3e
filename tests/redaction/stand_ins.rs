//! What a handler can still do with a stand-in.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::json;

use crate::support::*;

/// Stand-ins are random, so each check is made on many.
fn many(secret: &str) -> impl Iterator<Item = String> {
    (0..50).map(move |_| by_name(secret))
}

fn passes_luhn(card: &str) -> bool {
    let digits = card.chars().rev().filter_map(|digit| digit.to_digit(10));
    digits.zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight / 10 + digit * weight % 10).sum::<u32>()
        % 10
        == 0
}

#[test]
fn the_kinds_of_characters_stay_and_the_characters_do_not() {
    let kinds = |text: &str| -> Vec<_> {
        text.chars().map(|c| (c.is_uppercase(), c.is_lowercase(), c.is_numeric(), c.len_utf8())).collect()
    };
    let secret = "Tr0ub4dor&3#éÉ語😀";
    let stand_ins: HashSet<String> = many(secret).collect();
    assert_eq!(stand_ins.len(), 50);
    assert!(stand_ins.iter().all(|stand_in| kinds(stand_in) == kinds(secret) && !stand_in.contains('#')));
    by_name("--------");
}

#[test]
fn a_uuid_keeps_its_version_and_variant() {
    for stand_in in many("67e55044-10b1-426f-9247-bb680e5fe0c8").chain(many("67E5504410B1426FB247BB680E5FE0C8")) {
        let uuid: uuid::Uuid = stand_in.parse().unwrap();
        assert_eq!((uuid.get_version_num(), uuid.get_variant()), (4, uuid::Variant::RFC4122));
    }
}

#[test]
fn a_jwt_still_decodes_and_keeps_only_its_header_and_times() {
    for stand_in in many(JWT) {
        let parts: Vec<_> = stand_in.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
        let claims: serde_json::Value = serde_json::from_slice(&parts[1]).unwrap();
        assert_eq!(parts[0], br#"{"alg":"HS256"}"#);
        assert!(claims["exp"] == 1790000000 && text(&claims["sub"]) != "user-8812");
        assert!(parts[2].len() == 32 && !parts[2].starts_with(b"signature"));
    }
}

#[test]
fn a_password_hash_still_parses() {
    for stand_in in many(ARGON2) {
        assert!(stand_in.starts_with("$argon2id$v=19$m=19456,t=2,p=1$") && !stand_in.contains("c29tZXNhbHQ"));
        argon2::PasswordHash::new(&stand_in).unwrap();
    }
}

#[test]
fn base64_and_hex_still_decode() {
    for length in 1..40 {
        let bytes: Vec<u8> = (0..length).map(|index| 37_u8.wrapping_mul(index + length)).collect();
        let stand_in = by_name(&BASE64_STANDARD.encode(&bytes));
        assert_eq!(BASE64_STANDARD.decode(&stand_in).expect(&stand_in).len(), bytes.len());
    }
    assert!(many("deadbeef0123456789abcdef").all(|stand_in| u128::from_str_radix(&stand_in, 16).is_ok()));
}

#[test]
fn an_integer_still_fits_its_type() {
    assert!(many("101").all(|stand_in| stand_in.parse::<i8>().is_ok()));
    assert!(many("65535").all(|stand_in| stand_in.parse::<u16>().is_ok()));
    assert!(many("2147483647").all(|stand_in| stand_in.parse::<i32>().is_ok()));
    assert!(many("18446744073709551615").all(|stand_in| stand_in.parse::<u64>().is_ok()));
}

#[test]
fn a_card_keeps_its_network_and_whether_it_passes_the_checksum() {
    assert!(many("5555 5555 5555 4444").all(|card| card.starts_with("55") && passes_luhn(&card)));
    assert!(many("4242424242424241").all(|card| card.starts_with('4') && !passes_luhn(&card)));
}

#[test]
fn an_iban_keeps_its_country_and_passes_its_checksum() {
    for iban in many("DE89 3704 0044 0532 0130 00").map(|iban| iban.replace(' ', "")) {
        let number: u128 = format!("{}1314{}", &iban[4..], &iban[2..4]).parse().unwrap();
        assert!(iban.starts_with("DE") && number % 97 == 1, "{iban}");
    }
}

#[test]
fn what_a_flow_derives_from_a_card_follows_its_stand_in() {
    let derived = |card: &str| {
        let (digits, last) = (card.replace(' ', ""), &card[15..]);
        json!({ "number": digits, "tail": last, "text": format!("Visa ending in {last}."), "masked": format!("xxxx-{last}") })
    };
    let run =
        job("4000 0566 5566 5556").calling(derived("4000 0566 5566 5556")).calling(json!({ "cents": 5556 })).redacted();
    assert_eq!(args(&run, 0), derived(text(&input(&run))));
    assert_ne!(args(&run, 0)["tail"], "5556");
    assert_eq!(args(&run, 1)["cents"], 5556);
    assert!(run.redacted.iter().all(|redacted| redacted.made.is_empty()));
}

#[test]
fn what_a_flow_derives_from_an_email_follows_its_stand_in() {
    let derived = |email: &str| json!({ "to": email.trim().to_lowercase(), "org": email.trim().split('@').nth(1) });
    let run = job(" Ada.L@Engine.example ").calling(derived(" Ada.L@Engine.example ")).redacted();
    assert_eq!(args(&run, 0), derived(text(&input(&run))));
    assert!(!run.to_json().to_lowercase().contains("engine"));
}

#[test]
fn the_parts_of_a_signed_value_follow_its_stand_in() {
    let run = job(json!({ "token": "k3j5h2g8f1.s9d7f6g5h4j3" })).calling(json!({ "id": "k3j5h2g8f1" })).redacted();
    assert_eq!(text(&input(&run)["token"]).split('.').next(), args(&run, 0)["id"].as_str());
}

#[test]
fn short_secrets_are_equal_wherever_the_flow_passes_them() {
    let passed = |cvv: &str, otp: u64| json!({ "code": cvv, "n": otp, "sms": format!("Your code is {otp}.") });
    let run = job(json!({ "cvv": "737", "otp": 481516 })).calling(passed("737", 481516)).redacted();
    assert_eq!(args(&run, 0), passed(text(&input(&run)["cvv"]), input(&run)["otp"].as_u64().unwrap()));
    assert_ne!(args(&run, 0)["code"], "737");
}

#[test]
fn a_short_secret_leaves_equal_inputs_alone() {
    let after = input(&job(json!({ "cvv": 123, "quantity": 123, "shelf": "123" })).redacted());
    assert_eq!((&after["quantity"], &after["shelf"]), (&json!(123), &json!("123")));
}

#[test]
fn different_secrets_get_different_stand_ins_even_when_few_are_left() {
    let pins: Vec<String> = (0..900).map(|pin| format!("{pin:03}")).collect();
    let after = input(&job(json!({ "pin": pins })).redacted());
    let stand_ins: Vec<&str> = after["pin"].as_array().unwrap().iter().map(text).collect();
    assert_eq!(stand_ins.iter().collect::<HashSet<_>>().len(), 900);
    assert!(pins.iter().zip(stand_ins).all(|(pin, stand_in)| pin != stand_in));
}
