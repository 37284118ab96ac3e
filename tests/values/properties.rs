//! Seeded random values, whole and damaged. `VALUE_CASES` sets how many.

use std::collections::{BTreeMap, HashMap, HashSet};

use fastrand::Rng;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use tower_replay::{Fault, Value};

#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
enum Key {
    Text(String),
    Number(i64),
    Pair(bool, char),
}

#[derive(Debug, Serialize, Deserialize)]
struct Floats(f32, f64);

impl PartialEq for Floats {
    fn eq(&self, other: &Self) -> bool {
        format!("{self:?}") == format!("{other:?}")
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "$some")]
enum Buffered {
    Held { any: Box<Any> },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
enum Any {
    Unit,
    Wide(u128, i128),
    Floats(Floats),
    Text(String),
    Bytes(Vec<u8>, ByteBuf),
    Set(HashSet<Key>),
    Maybe(Option<Option<Option<Box<Any>>>>),
    List(Vec<Any>),
    Hashed(HashMap<Key, Any>),
    #[serde(rename = "$map")]
    Sorted {
        map: BTreeMap<Key, Any>,
    },
    Buffered(Buffered),
}

const PIECES: [&str; 24] = [
    "$",
    "$set",
    "$map",
    "$some",
    "$omitted",
    "\"",
    "\\",
    "\n",
    "\0",
    " ",
    "é",
    "🦀",
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "null",
    "1e999",
    "-0",
    "\\ud800",
    "{\"$utf8\":",
    "{\"$map\":[[",
];

fn text(rng: &mut Rng) -> String {
    many(rng, |rng| rng.choice(PIECES).unwrap())
}

fn many<T, C: FromIterator<T>>(rng: &mut Rng, mut item: impl FnMut(&mut Rng) -> T) -> C {
    (0..rng.usize(..4)).map(|_| item(rng)).collect()
}

fn key(rng: &mut Rng) -> Key {
    match rng.u8(..4) {
        0 => Key::Number(rng.i64(..)),
        1 => Key::Pair(rng.bool(), rng.char(..)),
        _ => Key::Text(text(rng)),
    }
}

fn any(rng: &mut Rng, depth: u8, buffered: bool) -> Any {
    let inner = |rng: &mut Rng| any(rng, depth - 1, buffered);
    match rng.u8(..if depth == 0 { 6 } else { 14 }) {
        // serde's own buffer has no room for 128 bits.
        0 if !buffered => Any::Wide(rng.u128(..) >> rng.u8(..128), rng.i128(..) >> rng.u8(..128)),
        0 | 1 => Any::Unit,
        2 => Any::Floats(Floats(f32::from_bits(rng.u32(..)), f64::from_bits(rng.u64(..) << rng.u8(..12)))),
        3 => Any::Text(text(rng)),
        4 => Any::Bytes(many(rng, |rng| rng.u8(..)), ByteBuf::from(text(rng))),
        5 => Any::Set(many(rng, key)),
        6 => Any::Maybe(rng.bool().then(|| rng.bool().then(|| rng.bool().then(|| Box::new(inner(rng)))))),
        7 | 8 => Any::List(many(rng, inner)),
        9 | 10 => Any::Hashed(many(rng, |rng| (key(rng), inner(rng)))),
        11 => Any::Sorted { map: many(rng, |rng| (key(rng), inner(rng))) },
        _ => Any::Buffered(Buffered::Held { any: Box::new(any(rng, depth - 1, true)) }),
    }
}

fn seeds() -> impl Iterator<Item = Rng> {
    (0..std::env::var("VALUE_CASES").map_or(2_000, |cases| cases.parse().unwrap())).map(Rng::with_seed)
}

#[test]
fn any_value_comes_back_and_differs_from_exactly_the_others() {
    for mut rng in seeds() {
        let (value, other) = (any(&mut rng, 4, false), any(&mut rng, 1, false));
        let stored = Value::of(&value).unwrap();
        let read: Any = stored.to().unwrap_or_else(|error| panic!("{error} in {stored}"));
        assert_eq!(read, value, "{stored}");
        assert_eq!(stored.omission(), None, "{stored}");
        for other in [read, other] {
            let second = Value::of(&other).unwrap();
            assert_eq!(stored.diff(&second).is_empty(), value == other, "{stored} and {second}");
            assert_eq!(stored.fingerprint() == second.fingerprint(), value == other, "{stored} and {second}");
        }
    }
}

#[test]
fn damaged_text_is_refused_or_read_but_never_panics() {
    let mut read = 0;
    for mut rng in seeds() {
        let whole = Value::of(&any(&mut rng, 3, false)).unwrap();
        // Swapping, dropping and adding whole tokens keeps much of the text valid, so the damage gets past the parser.
        let mut tokens: Vec<_> = whole.as_str().split_inclusive(['{', '[', ',', ':']).collect();
        for _ in 0..rng.usize(1..3) {
            let (at, from) = (rng.usize(..tokens.len()), rng.usize(..tokens.len()));
            match rng.u8(..6) {
                0 => tokens.swap(at, from),
                1 => tokens[at] = "",
                2 => tokens.insert(at, tokens[from]),
                3 => tokens.insert(at, rng.choice(PIECES).unwrap()),
                _ if tokens[at].ends_with(':') => {
                    let tags = ["\"$some\":", "\"$float\":", "\"$utf8\":", "\"$base64\":", "\"$map\":", "\"$set\":"];
                    tokens[at] = rng.choice(tags).unwrap();
                }
                _ => tokens[at] = rng.choice(["null,", "-0,", "1e999,", "\"\\ud800\",", "[],", "{},"]).unwrap(),
            }
        }
        let damaged = Value::from_encoded(tokens.concat());
        let results =
            [damaged.to::<Any>().err(), damaged.to::<serde_json::Value>().err(), Fault::from_value(&damaged).err()];
        assert!(results.iter().flatten().all(|error| !error.to_string().contains("panicked")), "{damaged}");
        read += usize::from(results[1].is_none());
        assert_eq!(whole.diff(&damaged).is_empty(), whole.fingerprint() == damaged.fingerprint(), "{whole} {damaged}");
        assert_eq!(damaged.omission(), None, "{damaged}");
    }
    assert!(read > seeds().count() / 20, "only {read} damaged values reached the decoder");
}
