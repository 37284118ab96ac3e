//! Personal data: what is hidden, and what its stand-ins keep.

use std::time::{Duration, SystemTime};

use axum::routing::post as route;
use axum::{Json, Router};
use serde_json::{Value, json};
use tower_replay::{Redaction, Run};

use crate::served::{pass_on, serve, upload};
use crate::support::*;

fn person() -> Value {
    json!({
        "givenName": "Philippa", "surname": "Thistlewood", "mobile": "07700 900123", "dob": "1984-06-21",
        "address": { "line1": "4 Larkspur Row", "city": "Bath", "latitude": 51.38139 }, "email": "pip@post.example",
        "ip_address": "203.0.113.7", "ssn_last_4": "7731", "bank": { "routing": "110000025", "account": "88120045" },
    })
}

#[test]
fn each_kind_is_hidden_under_its_usual_names() {
    let private = [
        "Philippa",
        "Thistlewood",
        "900123",
        "1984-06-21",
        "Larkspur",
        "51.38139",
        "203.0.113.7",
        "110000025",
        "88120045",
    ];
    let after = input(&hides(job(person()), &private));
    assert_eq!(after["address"]["city"], "Bath");
    assert_ne!(after["ssn_last_4"], "7731");
    assert!((51.3..51.4).contains(&after["address"]["latitude"].as_f64().unwrap()));
}

#[test]
fn one_setting_keeps_personal_data_and_no_credential() {
    let before = json!({ "customer": { "name": "Pip Thistlewood", "all": person() }, "note": "+447700900123", "password": "k3j5h2g8f1" });
    let mut after = input(&hides_by(&Redaction::new().keep_personal_data(), job(&before), &["k3j5h2g8f1"]));
    after["password"] = before["password"].clone();
    assert_eq!(after, before);
}

#[test]
fn a_name_is_a_persons_by_what_holds_it_what_is_beside_it_or_its_command() {
    for record in [
        json!({ "customer": { "name": "Pip Thistlewood" } }),
        json!({ "owner": "Pip Thistlewood" }),
        json!({ "name": "Pip Thistlewood", "email": "pip@post.example" }),
        json!({ "name": [{ "family": "Thistlewood" }] }),
        json!({ "from": "Pip Thistlewood <pip@post.example>" }),
        json!({ "log": "Signup { last_name: \"Thistlewood\" }" }),
    ] {
        hides(job(record), &["Thistlewood"]);
    }
    hides(job(()).getting("load_users", json!([{ "id": 1, "name": "Pip Thistlewood" }])), &["Thistlewood"]);
    hides(served(post("application/x-www-form-urlencoded", "user[name]=Pip+Thistlewood")), &["Thistlewood"]);
}

#[test]
fn the_names_of_things_and_complaints_about_fields_stay() {
    keeps(job(json!({
        "name": "Cast Iron Skillet", "repository": { "name": "Site", "full_name": "shop/site" }, "font": { "family": "Garamond" },
        "store": { "name": "North Branch", "phone": null }, "server_ip": "198.51.100.2", "address": "0x52908400098527886E",
        "errors": { "first_name": ["is required"], "street": "must not be blank" }, "checks": { "last_name": "match" },
    })));
}

#[test]
fn names_and_emails_keep_their_order() {
    for seed in seeds(50) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let mut word =
            || (0..rng.usize(2..6)).map(|_| rng.choice(['a', 'b', 'm', 'z', 'é']).unwrap()).collect::<String>();
        let rows: Vec<_> = (0..20).map(|_| json!({ "full_name": format!("B{} M{}", word(), word()), "email": format!("{}@{}.example", word(), word()) })).collect();
        let after = input(&job(&rows).redacted());
        for field in ["full_name", "email"] {
            let order = |rows: &[Value]| {
                let mut indexes: Vec<usize> = (0..rows.len()).collect();
                indexes.sort_by_key(|&index| text(&rows[index][field]).to_owned());
                indexes
            };
            assert_eq!(order(&rows), order(after.as_array().unwrap()), "seed {seed}: {after}");
            assert!(
                rows.iter().zip(after.as_array().unwrap()).all(|(old, new)| old[field] != new[field]),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_birth_date_keeps_the_age_at_the_time_of_the_run_in_every_format() {
    // With the last seed, no other date gives the same ages when its day and month are read either way round.
    for seed in seeds(300).chain([1150]) {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let (year, month, day) = (rng.u64(1930..2020), rng.u64(1..=12), rng.u64(1..=28));
        let started = SystemTime::UNIX_EPOCH + Duration::from_secs(rng.u64(1_700_000_000..1_800_000_000));
        let today = jiff::Timestamp::try_from(started).unwrap().to_string();
        let age = |date: &str| {
            today[..4].parse::<i32>().unwrap()
                - date[..4].parse::<i32>().unwrap()
                - i32::from(date[5..10] > today[5..10])
        };
        let spelled = |year: u64, month: u64, day: u64| {
            let iso = format!("{year}-{month:02}-{day:02}");
            json!({ "birthDate": iso, "born_at": format!("{iso}T00:00:00Z"), "dob": { "day": day, "month": month, "year": year } })
        };
        let before = spelled(year, month, day);
        let mut run: Run = job((&before, json!({ "birthday": format!("{day}.{month}.{}", year - 40) })));
        run.started = started;
        let after = input(&run.redacted());
        let part = |name: &str| after[0]["dob"][name].as_u64().unwrap();
        assert_eq!(after[0], spelled(part("year"), part("month"), part("day")), "seed {seed}");
        assert_ne!(after[0], before, "seed {seed}");
        assert_eq!(age(text(&after[0]["birthDate"])), age(text(&before["birthDate"])), "seed {seed}");
        let dotted: Vec<u32> = text(&after[1]["birthday"]).split('.').map(|part| part.parse().unwrap()).collect();
        let dotted = format!("{}-{:02}-{:02}", dotted[2], dotted[1], dotted[0]);
        assert_eq!(age(&dotted), age(text(&before["birthDate"])) + 40, "seed {seed}");
    }
}

#[test]
fn a_phone_keeps_its_country_and_is_one_number_in_every_format() {
    let run = job(
        json!({ "phone": "+1 604-555-0143", "to": "+16045550143", "shown": "(604) 555-0143", "fax": "+298 123456" }),
    );
    let after = input(&hides(run, &["555-0143", "5550143", "123456"]));
    let digits = |field: &str| text(&after[field]).replace(|char: char| !char.is_ascii_digit(), "");
    assert!(digits("phone").starts_with("1604") && digits("fax").starts_with("298"), "{after}");
    assert_eq!([digits("to"), format!("1{}", digits("shown"))], [digits("phone"), digits("phone")]);
}

#[tokio::test]
async fn what_a_handler_makes_of_a_name_replays() {
    let app = || {
        let greet = async |Json(user): Json<Value>| {
            let (first, last) = text(&user["full_name"]).split_once(' ').unwrap();
            pass_on([last, &first.to_uppercase(), &text(&user["phone"])[8..]]).await;
            format!("<p>Dear {first} {}, welcome.</p>", last.replace('\'', "&#39;"))
        };
        Router::new().route("/", route(greet))
    };
    for (name, hidden) in
        [("Zoë O'Neil", "Neil"), ("Philippa O'Callaghan", "Callaghan"), ("Émile Thistlewood-Ray", "mile")]
    {
        let user = json!({ "full_name": name, "phone": "+16045550143" });
        serve(app, upload("application/json", user.to_string())).await.hides(&[hidden]).replays();
    }
}

#[test]
fn a_name_beside_a_content_or_data_is_still_a_persons() {
    for record in [
        json!({ "name": "Ada Lovelace", "email": "ada@engine.example", "content": "Hello" }),
        json!({ "user": { "name": "Ada Lovelace", "data": {} } }),
        json!({ "user": { "data": "Ada Lovelace" } }),
        json!({ "billing_name": "Ada Lovelace" }),
    ] {
        hides(job(record), &["Lovelace"]);
    }
    keeps(job(json!({ "customer": { "attributes": [{ "name": "colour", "value": "red" }] } })));
}

#[test]
fn a_destination_is_hidden_if_it_is_a_street() {
    hides(job(json!({ "destination_address": "12 Madeup Lane" })), &["Madeup"]);
    keeps(job(json!({ "destination_address": "203.0.113.7", "service_address": "db.internal:5432" })));
}

#[test]
fn a_birth_date_stays_a_date_of_its_format_or_stays_none() {
    use jiff::civil::Date;

    for (before, format) in [
        ("17 March 1984", "%d %B %Y"),
        ("September 7, 1984", "%B %d, %Y"),
        ("17-Mar-1954", "%d-%b-%Y"),
        ("31 May 1984", "%d %B %Y"),
        ("17. März 1984", "%d. März %Y"),
        ("17/03/84", "%d/%m/%y"),
        ("1984-02-30", "%F"),
        ("1983-02-29", "%F"),
        ("31/04/1984", "%d/%m/%Y"),
        ("1984-17-03", "%F"),
    ] {
        let read = |text: &str| Date::strptime(format.replace("März", "%B"), text.replace("März", "March")).ok();
        let age = |date: Date| Date::constant(1970, 1, 1).year() - date.year() - i16::from(date.day_of_year() > 1);
        for _ in 0..20 {
            let iso = read(before).filter(|_| !before.contains('ä')).map(|date| date.to_string());
            let run = job(json!({ "dob": before })).calling(&iso).redacted();
            let after = text(&input(&run)["dob"]).to_owned();
            assert_ne!(after, before);
            assert_eq!(read(&after).map(age), read(before).map(age), "{before} became {after}");
            assert_eq!(args(&run, 0), json!(iso.and(read(&after)).map(|date| date.to_string())), "{before}");
        }
    }
    keeps(job(json!({ "dob": ["0000-00-00", "0001-01-01T00:00:00"] })));
}

#[tokio::test]
async fn a_name_that_the_handler_decodes_in_the_wrong_charset_is_hidden_and_replays() {
    let app = || {
        let store = async |body: axum::body::Bytes| {
            let name = body.rsplit(|byte| matches!(byte, b'\n' | b'=')).next().unwrap();
            let name: Vec<u8> = percent_encoding::percent_decode(name).collect();
            pass_on(format!("Dear {},", String::from_utf8_lossy(&name))).await;
            pass_on(name.into_iter().map(char::from).collect::<String>()).await;
        };
        Router::new().route("/", route(store))
    };
    for (content_type, body) in [
        ("text/csv", &b"full_name\nJ\xfcrgen M\xfcllerschmidt"[..]),
        ("application/x-www-form-urlencoded", b"last_name=M%FCllerschmidt"),
    ] {
        serve(app, upload(content_type, body)).await.hides(&["llerschmidt", "rgen"]).replays();
    }
}

#[test]
fn a_name_is_replaced_wherever_else_it_stands_in_a_long_document() {
    let (rows, user) = (vec![json!({ "sku": "tea", "count": 3 }); 40], json!({ "full_name": "Li O'Neil" }));
    for quote in [json!("ask Li now"), json!("a\nLi"), json!({ "Li": 1 }), json!("LI%20O'NEIL"), json!(["Li O'Neil"])] {
        let run = job(json!([rows, user, quote])).getting("load", json!([rows, quote])).redacted();
        assert_ne!(input(&run)[2], quote);
        assert_eq!(output(&run, 0), json!([rows, input(&run)[2]]));
    }
}

#[test]
fn what_payment_and_payroll_apis_send() {
    for record in [
        json!({ "paymentMethod": { "number": "4242424242424241" } }),
        json!({ "gift_card": { "gan": "4242424242424241" } }),
        json!({ "taxInformation": [{ "country": "AU", "number": "42424242424" }] }),
        json!({ "houseNumberOrName": "42424242424" }),
    ] {
        hides(job(record), &["42424242424"]);
    }
    hides(
        job(json!({ "user_name": "Pip Thistlewood", "actor": { "display_name": "Emma" } })),
        &["Thistlewood", "Emma"],
    );
    keeps(job(json!({
        "legalName": "Larkspur Ltd.", "cvcResult": "1 Matches", "tax_id": 2, "version_token": "TPtNEOBOa6Qq6E3C",
        "user_name": "pip", "invoice": { "number": "4242424242424241" },
    })));
}

#[test]
fn a_name_never_rewrites_a_part_of_a_field_or_a_label() {
    let run = job(json!({ "surname": "Shepherd", "germanShepherd": 1, "type": "germanShepherd" })).redacted();
    assert!(input(&run)["germanShepherd"] == 1 && input(&run)["type"] == "germanShepherd");
}

#[test]
fn what_shops_and_identity_providers_send() {
    // A stand-in may have a few of the same digits by chance, so each text here is too long for that.
    for (record, private) in [
        (json!({ "streetAndNumber": "Lindenweg 42424" }), "Lindenweg"),
        (json!({ "details": { "consumerAccount": "NL55INGB0004242400" } }), "0004242400"),
        (json!({ "receiver": { "address": "110000025-42424001" } }), "42424001"),
        (json!({ "dni": "42424001Z" }), "42424001"),
        (json!({ "number": "4242 4242 4242 4241" }), "4242 4242 4241"),
    ] {
        hides(job(record), &[private]);
    }
    for record in [
        json!({ "consumerName": "Pip Thistlewood" }),
        json!({ "surname": "<b>Thistlewood</b>" }),
        json!({ "surname": "\u{1b}[31mThistlewood\u{1b}[0m" }),
        json!({ "first": "Pip", "last": "Thistlewood", "email": "pip@post.example" }),
        json!({ "text": "Thistlewood", "field": { "ref": "name" } }),
        json!({ "email": "Thistlewood.post.example" }),
        json!({ "email": "Thistlewood@post" }),
    ] {
        hides(job(record), &["Thistlewood"]);
    }
    assert_eq!(text(&input(&job(json!({ "email": "pip@post,example" })).redacted())["email"]).find('@'), Some(3));
    keeps(job(json!([
        { "street_view": "on", "account": "AB12", "consumer_name": "billing-worker", "email": "is invalid." },
        { "identity_document": "drivers_license", "ssn": "not_provided", "first": "Alpha", "last": "Omega" },
    ])));
}

#[test]
fn a_name_is_followed_however_it_was_first_spelled() {
    let user =
        json!({ "user": { "name": "pippa", "first_name": "Pippa", "last_name": "Quist" }, "slip": "TO P QUIST" });
    let run = hides(job(user).calling("Dear Pippa,"), &["Pippa", "QUIST"]);
    assert_eq!(args(&run, 0), format!("Dear {},", text(&input(&run)["user"]["first_name"])));
}

#[test]
fn a_month_in_another_language_keeps_the_age_in_every_month() {
    // On 20 June 1970.
    let now = SystemTime::UNIX_EPOCH + Duration::from_secs(170 * 86_400);
    for _ in 0..40 {
        let mut run = job(json!({ "dob": "17. März 1952" }));
        run.started = now;
        assert!(text(&input(&run.redacted())["dob"]).ends_with(". März 1952"));
    }
}
