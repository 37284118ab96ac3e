//! What the public API does not reach: the size limit, and lenient comparison.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;

use serde::{Serialize, Serializer};

use super::{Exact, Leniency, Value, diff, diff_json, encode};

#[test]
fn the_limit_is_exact_and_a_refused_value_leaves_nothing_behind() {
    let mut out = b"before".to_vec();
    assert_eq!(encode(&["ab"], &mut out, 5).unwrap_err().to_string(), "it is over the limit of 5 bytes a value");
    encode(&["ab"], &mut out, 6).unwrap();
    assert_eq!(out, br#"before["ab"]"#);
}

#[test]
fn an_endless_value_stops_at_the_limit() {
    struct Endless(Cell<u8>);
    impl fmt::Display for Endless {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            (0_u64..).try_for_each(|_| f.write_str("x"))
        }
    }
    impl Serialize for Endless {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            match self.0.replace(self.0.get() + 1) {
                0 => serializer.collect_seq(0_u64..),
                1 => serializer.collect_seq(std::iter::from_fn(|| Some(0_u8))),
                2 => serializer.collect_map((0_u64..).zip(0_u64..)),
                _ => serializer.collect_str(self),
            }
        }
    }
    let endless = Endless(Cell::new(0));
    for _ in 0..4 {
        assert!(encode(&endless, &mut Vec::new(), 100).unwrap_err().to_string().contains("limit of 100 bytes"));
    }
}

/// Lets recorded text that starts with `?` stand for whatever it is first compared with.
#[derive(Default)]
struct Wildcards(HashMap<String, String>);

impl Leniency for Wildcards {
    fn same(&mut self, _: &str, recorded: &str, actual: &str) -> bool {
        recorded.starts_with('?') && *self.0.entry(recorded.into()).or_insert_with(|| actual.into()) == actual
    }

    fn unordered(&self, at: &str) -> bool {
        at == "tags"
    }
}

fn places(recorded: &str, actual: &str) -> Vec<String> {
    let differences = diff(&Value::from_encoded(recorded), &Value::from_encoded(actual), &mut Wildcards::default());
    differences.into_iter().map(|difference| difference.at).collect()
}

#[test]
fn leniency_reaches_strings_bytes_and_other_text() {
    assert_eq!(places(r#"["?a",{"$utf8":"?a"},"?a"]"#, r#"["x\n",{"$utf8":"x\u000a"},"y"]"#), ["[2]"]);
    assert!(places("?not JSON", "other text").is_empty());
    assert_eq!(places(r#"{"tags":[1,2],"ids":[1,2]}"#, r#"{"tags":[2,1],"ids":[2,1]}"#), ["ids"]);
}

#[test]
fn keys_and_items_that_differ_leniently_are_paired_with_the_most_alike() {
    assert!(places(r#"{"?a":1,"?b":2}"#, r#"{"y":2,"x":1}"#).is_empty());
    assert_eq!(places(r#"{"?a":{"n":1}}"#, r#"{"x":{"n":2}}"#), [r#"["?a"].n"#]);
    assert!(places(r#"{"$set":[["?a",1],["?b",2]]}"#, r#"{"$set":[["y",2],["x",1]]}"#).is_empty());
    assert_eq!(places(r#"{"$set":["?a","b","c"]}"#, r#"{"$set":["x","y"]}"#).len(), 3);
}

#[test]
fn plain_json_has_no_tags() {
    let differences = diff_json(r#"{"$set": [1, 2]}"#, r#"{"$set": [2, 1]}"#, &mut Exact);
    assert!(matches!(&*differences, [only] if only.at == "$set" && only.reordered));
}
