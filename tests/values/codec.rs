use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::fmt::Debug;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::ByteBuf;
use serde_json::json;
use serde_json::value::RawValue;
use tower_replay::Value;

/// Compares by `Debug`, which tells NaN and `-0.0` as `==` does not.
#[track_caller]
fn stored_as<T: Serialize + DeserializeOwned + Debug>(value: T, text: &str) {
    let stored = Value::of(&value).unwrap();
    assert_eq!(stored.as_str(), text);
    assert_eq!(format!("{:?}", stored.to::<T>().unwrap()), format!("{value:?}"));
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Shape {
    Dot,
    Line(u8),
    Pair(u8, u8),
    #[serde(rename = "$set")]
    Named {
        #[serde(rename = "$omitted")]
        name: String,
    },
}

#[test]
fn numbers_come_back_exactly() {
    stored_as(u64::MAX, "18446744073709551615");
    stored_as(i128::MIN, "-170141183460469231731687303715884105728");
    stored_as(u128::MAX, "340282366920938463463374607431768211455");
    stored_as((-0.0_f64, 0.1_f32, 5e-324_f64), "[-0.0,0.1,5e-324]");
    stored_as(f64::NAN, r#"{"$float":"NaN"}"#);
    stored_as([f32::INFINITY, f32::NEG_INFINITY], r#"[{"$float":"inf"},{"$float":"-inf"}]"#);
}

#[test]
fn an_option_is_tagged_only_where_it_would_read_as_another() {
    stored_as(Some(Some(1)), "1");
    stored_as(None::<Option<u8>>, "null");
    stored_as(Some(None::<u8>), r#"{"$some":null}"#);
    stored_as(Some(Some(())), r#"{"$some":{"$some":null}}"#);
    stored_as(Some(json!(null)), r#"{"$some":null}"#);
}

#[test]
fn bytes_are_text_where_they_can_be() {
    stored_as(b"a\"\n".to_vec(), r#"{"$utf8":"a\"\n"}"#);
    stored_as(Vec::<u8>::new(), r#"{"$utf8":""}"#);
    stored_as(VecDeque::from([255_u8]), r#"{"$base64":"/w=="}"#);
    stored_as(ByteBuf::from([0, 159, 146, 150]), r#"{"$base64":"AJ+Slg=="}"#);
    stored_as([1_u8, 2], "[1,2]");
}

#[test]
fn any_type_can_be_a_key() {
    stored_as(BTreeMap::from([((1, 2), 'a'), ((3, 4), 'b')]), r#"{"$map":[[[1,2],"a"],[[3,4],"b"]]}"#);
    stored_as(BTreeMap::from([(7, true)]), r#"{"$map":[[7,true]]}"#);
    stored_as(BTreeMap::from([(Shape::Dot, 1)]), r#"{"Dot" :1}"#);
    stored_as(
        BTreeMap::from([(Shape::Dot, Shape::Dot), (Shape::Line(1), Shape::Dot)]),
        r#"{"$map":[["Dot" ,"Dot" ],[{"Line":1},"Dot" ]]}"#,
    );
    stored_as(
        BTreeMap::from([(Ok("$a".to_owned()), 1), (Err(()), 2)]),
        r#"{"$map":[[{"Ok":"$a"},1],[{"Err":null},2]]}"#,
    );
}

#[test]
fn a_users_dollar_key_is_never_taken_for_a_tag() {
    stored_as(json!({"$set": [1]}), r#"{"$$set":[1]}"#);
    stored_as(json!({"$$": {"$some": null}}), r#"{"$$$":{"$$some":null}}"#);
    stored_as(Shape::Named { name: "x".into() }, r#"{"$$set":{"$$omitted":"x"}}"#);
    assert_eq!(Value::of(&json!({"$a": 1, "$$a": 2})).unwrap().get("$a").unwrap().as_str(), "1");
}

#[test]
fn only_a_real_omission_counts_as_one() {
    let lookalikes = json!([{"$omitted": "a"}, "{\"$omitted\":\"b\"}", "$omitted", {"\"$omitted": "c"}]);
    assert_eq!(Value::of(&lookalikes).unwrap().omission(), None);
    let partly = Value::from_encoded(format!(r#"{{"a":"$omitted","b":[{}]}}"#, Value::omitted("too \"big\"")));
    assert_eq!(partly.omission().as_deref(), Some("too \"big\""));
    let error = partly.to::<serde_json::Value>().unwrap_err().to_string();
    assert!(error.ends_with("at `b[0]`: it was not recorded: too \"big\""), "{error}");
}

#[test]
fn hash_collections_are_sorted_while_small_and_equal_at_any_size() {
    assert_eq!(Value::of(&HashSet::from([3_u8, 1, 2])).unwrap().as_str(), r#"{"$set":[1,2,3]}"#);
    assert_eq!(Value::of(&HashMap::from([("b", 1), ("a", 2)])).unwrap().as_str(), r#"{"a":2,"b":1}"#);
    assert_eq!(Value::of(&HashMap::from([(2, 0), (1, 0)])).unwrap().as_str(), r#"{"$map":[[1,0],[2,0]]}"#);
    stored_as(BTreeSet::from([1, 2]), "[1,2]");
    for size in [0, 31, 32, 33, 500] {
        let make = || (0..size).map(|n| (n, (0..n % 40).collect())).collect::<HashMap<u32, HashSet<u32>>>();
        let (first, second) = (Value::of(&make()).unwrap(), Value::of(&make()).unwrap());
        assert_eq!(first.to::<HashMap<_, _>>().unwrap(), make());
        assert_eq!(first.diff(&second), []);
        assert_eq!(first.fingerprint(), second.fingerprint());
    }
}

#[test]
fn types_that_serde_buffers_lose_nothing() {
    #[derive(Debug, Serialize, Deserialize)]
    struct Awkward(Option<Option<u8>>, f64, Vec<u8>, ByteBuf, BTreeMap<u8, Shape>, BTreeMap<(u8, u8), ()>, f32);
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Text(String),
        Awkward(Awkward),
    }
    #[derive(Debug, Serialize, Deserialize)]
    #[serde(tag = "type")]
    enum Tagged {
        Held { held: Untagged },
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct Flat {
        #[serde(rename = "$id")]
        id: u8,
        #[serde(flatten)]
        tagged: Tagged,
    }
    #[derive(Debug, Serialize, Deserialize)]
    struct MixedKeys {
        #[serde(rename = "$flat")]
        flat: Flat,
        #[serde(flatten)]
        rest: BTreeMap<u32, u8>,
    }

    let shapes = BTreeMap::from([(1, Shape::Dot), (2, Shape::Pair(1, 2))]);
    let pairs = BTreeMap::from([((1, 2), ())]);
    let awkward = Awkward(Some(None), f64::NAN, vec![255], ByteBuf::from("hi"), shapes, pairs, 7.038531e-26);
    let flat = Flat { id: 1, tagged: Tagged::Held { held: Untagged::Awkward(awkward) } };
    let value = MixedKeys { flat, rest: BTreeMap::from([(5, 6), (7, 8)]) };
    assert_eq!(format!("{:?}", Value::of(&value).unwrap().to::<MixedKeys>().unwrap()), format!("{value:?}"));
}

#[test]
fn raw_json_keeps_its_spelling() {
    let raw = RawValue::from_string("{ \"$set\": [1.50] }".into()).unwrap();
    stored_as((raw, 1), r#"["{ \"$set\": [1.50] }",1]"#);
    assert!(Value::of("{ broken").unwrap().to::<Box<RawValue>>().is_err());
}

#[test]
fn plain_json_reads_as_serde_json_reads_it_and_back() {
    type Mixed = (BTreeMap<i8, f32>, BTreeMap<bool, Shape>, Vec<u8>, HashSet<u8>);
    let plain = json!([{"-1": 2}, {"true": "Dot"}, [104], [1]]);
    assert_eq!(Value::of(&plain).unwrap().to::<Mixed>().unwrap(), serde_json::from_value::<Mixed>(plain).unwrap());
    let tagged = Value::of(&(BTreeMap::from([(1, b"h".to_vec())]), HashSet::from([1]))).unwrap();
    assert_eq!(tagged.to::<serde_json::Value>().unwrap(), json!([{"1": [104]}, [1]]));
}

#[test]
fn a_read_error_names_the_type_and_the_field() {
    #[derive(Debug, Deserialize)]
    #[expect(dead_code, reason = "it is never read successfully")]
    struct Cart {
        items: Vec<BTreeMap<String, u8>>,
        owner: String,
    }
    let error = |value| Value::of(&value).unwrap().to::<Cart>().unwrap_err().to_string();
    let wrong = error(json!({"items": [{}, {"count": 300}]}));
    assert!(wrong.ends_with("Cart` at `items[1].count`: invalid value: integer `300`, expected u8"), "{wrong}");
    assert!(error(json!({"items": []})).ends_with("Cart`: missing field `owner`"));
    assert!(Value::from_encoded("[1,2,3]").to::<(u8, u8)>().is_err());
}

#[test]
fn whatever_nesting_is_written_can_be_read() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    assert_eq!(Value::of(&nested(120)).unwrap().to::<serde_json::Value>().unwrap(), nested(120));
    assert_eq!(Value::of(&nested(121)).unwrap_err().to_string(), "it is nested more than 120 levels deep");

    let hostile = Value::from_encoded("[".repeat(100_000) + &"]".repeat(100_000));
    assert!(hostile.to::<serde_json::Value>().unwrap_err().to_string().contains("levels deep"));

    #[derive(Debug, Serialize, Deserialize)]
    struct Endless(Option<Box<Endless>>);
    assert!(Value::from_encoded("1").to::<Endless>().is_err());
    assert!(Value::of(&(0..200).fold(Endless(None), |inner, _| Endless(Some(Box::new(inner))))).is_err());
}

#[test]
fn a_broken_serialize_impl_is_an_error() {
    struct Broken {
        panics: bool,
    }
    impl Serialize for Broken {
        fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            assert!(!self.panics);
            Err(serde::ser::Error::custom("the lock is poisoned"))
        }
    }
    assert_eq!(Value::of(&[Broken { panics: false }]).unwrap_err().to_string(), "the lock is poisoned");
    assert!(Value::of(&Broken { panics: true }).unwrap_err().to_string().ends_with("Broken` panicked"));
}
