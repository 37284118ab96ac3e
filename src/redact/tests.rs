//! The quick screen never clears what the close reading would hide.
//!
//! A function that judges each value turns the screen off, so the two must hide the same places. The names are drawn
//! from the whole vocabulary, which is why this test is not among those of the public API.

use std::time::SystemTime;

use fastrand::Rng;
use serde_json::{Value as Json, json};

use super::rules::vocabulary;
use super::{Redaction, Verdict};
use crate::run::http::{Body, Request};
use crate::run::{Input, Run, RunId, TraceId};
use crate::value::Value;

#[rustfmt::skip]
const VALUES: &[&str] = &[
    "plainwords", "Ada Lovelace", "k3j5h2g8f1d7s4a6", "12 Madeup Lane", "1971-03-09", "555-555-0143", "(415) 555-0143",
    "+15555550143", "900554321", "203.0.113.7", "ada@engine.example", "4242 4242 4242 4242", "9", "1971", "51.50735",
    "67e55044-10b1-426f-9247-bb680e5fe0c8", "eyJwaW4iOiI4MTQxIn0=", "W3sicGluIjoiODE0MSJ9XQ==", "pin&#61;8141",
    "https://shop.example/reset/k3j5h2g8f1", "https://hooks.chat.example/T0/k3j5h2g8f1d7s4a6", "<a><pin>8141</pin></a>",
    "insert into t (pin) values ('8141')", "sk_live_Zx81Qm27Lp93", "--pin",
    "cGxhbj1wcm8mcGFzc3dvcmQ9ODE0MQ==", "iVBORw0KGgoA", "447700900461", "4242424242424241", "Your IP is 203.0.113.7", "Name: Ada Lovelace",
    "BEGIN:VCARD\nFN:Ada", "update t set a = 1 where pin like ?", "select 1 where pin like @P1", "ada.engine.example",
    "NL55INGB0000000000", "IBAN NL55 INGB 0000 0000 00", "415-555-0143", "900-55-4321", "4242 4242 4242 4241",
    "authorization_code", "insert into t (pin) values ($1)", "id,pin\n1,8141", "Report: all\n\nid; pin;\r\n1; 8141;",
    "Lot\t\tOrder\nid\t\"pin\"\tn\n1\t8141\t2", "\u{feff}pin,größe\n8141,2",
];

fn name(rng: &mut Rng, words: &[&str]) -> String {
    const COMMON: [&str; 19] = [
        "name", "name", "value", "value", "key", "type", "user", "to", "data", "first", "id", "x", "field", "text",
        "params", "email", "account", "number", "code",
    ];
    match rng.u8(..6) {
        0..3 => COMMON[rng.usize(..COMMON.len())].to_owned(),
        3..5 => words[rng.usize(..words.len())].to_owned(),
        _ => [words[rng.usize(..words.len())], &name(rng, words)].join("_"),
    }
}

/// Now and then with white space around it, as people type and paste.
fn padded(value: &str, rng: &mut Rng) -> String {
    let mut blank = || ["", "", "", "", "", " ", "\t", "\n "][rng.usize(..8)];
    [blank(), value, blank()].concat()
}

fn document(rng: &mut Rng, words: &[&str], depth: u8) -> Json {
    match rng.u8(if depth == 0 { 0..4 } else { 0..9 }) {
        0 => name(rng, words).into(),
        1 => padded(VALUES[rng.usize(..3)], rng).into(),
        2 => padded(VALUES[rng.usize(..VALUES.len())], rng).into(),
        3 => [9, 8141, 900554321][rng.usize(..3)].into(),
        4 => json!([name(rng, words), document(rng, words, depth - 1)]),
        8 => (0..rng.usize(1..4)).map(|_| document(rng, words, depth - 1)).collect(),
        5 => document(rng, words, depth - 1).to_string().into(),
        _ => Json::Object((0..rng.usize(1..4)).map(|_| (name(rng, words), document(rng, words, depth - 1))).collect()),
    }
}

fn input(rng: &mut Rng, words: &[&str]) -> Input {
    let json = json!({ name(rng, words): document(rng, words, 2), name(rng, words): document(rng, words, 0) });
    // A long document is replaced by the notes of the first turn.
    let json = match rng.u8(..3) {
        0 => json,
        1 => json!({ "a": json, "b": ". ".repeat(256) }),
        // Its clean rows are passed over.
        _ => {
            json!({ name(rng, words): [{ "a": json, "b": ". ".repeat(rng.usize(32..300)) }, document(rng, words, 1)] })
        }
    };
    let mut pairs = |separator: &str| {
        let mut pair = || format!("{}{separator}{}", name(rng, words), VALUES[rng.usize(..VALUES.len())]);
        [pair(), pair()]
    };
    let (form, lines) = (pairs("=").join("&").replace(' ', "+"), pairs(": ").join("\n"));
    let (content_type, bytes) = match rng.u8(..6) {
        0 => ("application/json", format!("{json:#}")),
        1 => ("application/x-www-form-urlencoded", form),
        2 => ("text/plain", lines),
        _ => return Input::Value(Value::of(&json).unwrap()),
    };
    let headers = vec![(http::header::CONTENT_TYPE, content_type.parse().unwrap())];
    Input::Request(Request {
        uri: "/".into(),
        headers,
        body: Body { bytes: bytes.into(), ..Body::default() },
        ..Request::default()
    })
}

#[test]
fn the_screen_clears_nothing_that_the_close_reading_hides() {
    let (screened, close, words) = (Redaction::new(), Redaction::new().decide(|_| Verdict::Default), vocabulary::all());
    let cases = std::env::var("TOWER_REPLAY_CASES").map_or(6000, |cases| cases.parse().unwrap());
    let (mut hidden, mut missed) = (0, Vec::new());
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let flow = ["job", "POST /users", "POST /login"][rng.usize(..3)];
        let run = Run::new(TraceId(1), RunId(1), flow, SystemTime::UNIX_EPOCH, input(rng, &words));
        let count = |redaction: &Redaction| {
            let mut run = run.clone();
            redaction.apply(&mut run);
            run.redacted.iter().map(|redacted| redacted.handed.len()).sum::<usize>()
        };
        let by_reading = count(&close);
        hidden += u64::from(by_reading > 0);
        // A very short name may be drawn as itself, and is then not counted. A gap in the screen shows every time.
        if count(&screened) != by_reading && (0..8).all(|_| count(&screened) != count(&close)) {
            let text = match &run.input {
                Input::Value(value) => value.to_string(),
                Input::Request(request) => String::from_utf8_lossy(&request.body.bytes).into_owned(),
                Input::Startup => String::new(),
            };
            missed.push(format!("seed {seed}, {flow}: {text}"));
        }
    }
    missed.sort_by_key(String::len);
    assert!(missed.is_empty(), "{} missed:\n{}", missed.len(), missed[..missed.len().min(20)].join("\n"));
    assert!((cases / 5..cases * 4 / 5).contains(&hidden), "{hidden} of {cases} had a secret, so the test says little");
}
