use tower_replay::Value;

/// Each difference as `place: recorded -> actual`.
fn diff(recorded: &str, actual: &str) -> Vec<String> {
    let (recorded, actual) = (Value::from_encoded(recorded), Value::from_encoded(actual));
    let differences = recorded.diff(&actual);
    assert_eq!(differences.is_empty(), recorded.fingerprint() == actual.fingerprint());
    let side = |value: &Option<Value>| value.as_ref().map_or("none".to_owned(), Value::to_string);
    let arrow = |reordered| if reordered { "~>" } else { "->" };
    (differences.iter())
        .map(|found| {
            format!("{}: {} {} {}", found.at, side(&found.recorded), arrow(found.reordered), side(&found.actual))
        })
        .collect()
}

#[test]
fn a_difference_names_its_field() {
    assert_eq!(
        diff(r#"{"items":[{"id":1},{"id":2}],"a b":1,"$$x":0}"#, r#"{"items":[{"id":1},{"id":3}],"$$x":1,"new":[]}"#),
        ["items[1].id: 2 -> 3", "$x: 0 -> 1", r#"["a b"]: 1 -> none"#, "new: none -> []"],
    );
    assert_eq!(diff(r#"{"$map":[[[1,2],"a"]]}"#, r#"{"$map":[[[1,2],"b"]]}"#), [r#"[[1,2]]: "a" -> "b""#]);
}

#[test]
fn spelling_and_the_order_of_maps_and_sets_make_no_difference() {
    let recorded = r#"{"a":"é","b":{"$set":[1,[2]]},"c":{"$map":[[1,2],[3,4]]},"d":"On" }"#;
    let actual = r#"{ "d": "On", "c": {"$map": [[3,4], [1,2]]}, "b": {"$set": [[2], 1]}, "\u0061": "\u00e9" }"#;
    assert!(diff(recorded, actual).is_empty());
}

#[test]
fn values_that_only_look_alike_differ() {
    let values = [
        "340282366920938463463374607431768211455",
        "340282366920938463463374607431768211454",
        "0.0",
        "-0.0",
        "\"0.0\"",
        "null",
        "[]",
        "{}",
        "[[]]",
        r#"{"$some":null}"#,
        r#"{"$set":[]}"#,
        r#"{"$set":[1]}"#,
        r#"{"$set":[1,1]}"#,
        r#"{"$set":1}"#,
        r#"{"$utf8":"AA=="}"#,
        r#"{"$base64":"AA=="}"#,
        r#"{"a":1,"b":2}"#,
        r#"{"a":2,"b":1}"#,
        r#""\ud800""#,
        r#""\ud801""#,
        "not JSON",
        "",
    ];
    for (recorded, actual) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
        assert_eq!(diff(recorded, actual).is_empty(), recorded == actual, "{recorded} and {actual}");
    }
}

#[test]
fn a_list_in_another_order_is_one_difference() {
    assert_eq!(diff(r#"{"tags":[1,2,3]}"#, r#"{"tags":[3,1,2]}"#), ["tags: [1,2,3] ~> [3,1,2]"]);
    assert_eq!(diff("[1,1,2]", "[1,2,2]"), ["[1]: 1 -> 2"]);
}

#[test]
fn one_change_in_a_large_value_is_one_difference() {
    let list = |skip| format!("{:?}", (0..20_000).filter(|&n| n != skip).collect::<Vec<_>>());
    assert_eq!(diff(&list(-1), &list(70)), ["[70]: 70 -> none"]);
    let set = |skip| format!(r#"{{"$set":{}}}"#, list(skip));
    assert_eq!(diff(&set(70), &set(-1)), ["[70]: none -> 70"]);
    assert_eq!(diff(r#"{"$set":[{"id":1},{"id":2}]}"#, r#"{"$set":[{"id":3},{"id":1}]}"#), ["[1].id: 2 -> 3"]);
}

#[test]
fn hostile_nesting_is_compared_without_overflow() {
    let nested = |leaf| format!("{}{leaf}{}", "[".repeat(50_000), "]".repeat(50_000));
    assert_eq!(diff(&nested("1"), &nested("2")).len(), 1);
    assert!(diff(&nested("1"), &nested(" 1")).is_empty());
    let sets = |leaf: u8| (0..200).fold(leaf.to_string(), |inner, _| format!(r#"{{"$set":[{inner},[{leaf}]]}}"#));
    assert!(!diff(&sets(1), &sets(2)).is_empty());
}

#[test]
fn a_fingerprint_is_the_same_in_every_build() {
    let value = Value::from_encoded(r#"{"a":[1,"b",null],"c":{"$set":[{"$utf8":"d"},{"$some":null}]}}"#);
    assert_eq!(value.fingerprint(), 15_698_030_233_285_299_678);
}
