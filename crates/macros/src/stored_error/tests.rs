use super::expand;

#[track_caller]
fn assert_refused(item: &str, advice: &str) {
    let message = expand(item.parse().unwrap()).unwrap_err().to_string();
    assert!(message.contains(advice), "{message}");
}

#[test]
fn a_foreign_fault_must_have_one_place_to_land() {
    assert_refused("enum E { Gone, Db(#[from] sqlx::Error) }", "add one variant such as `Other(Fault)`");
    assert_refused("enum E { Cache(Fault), Queue(Fault) }", "mark a variant `#[stored(fallback)]`");
    assert_refused("struct E { status: u16, body: String }", "mark a field that can take it");
    assert_refused("enum E { #[stored(fallback)] A, #[stored(fallback)] B }", "only one fallback");
    assert_refused("#[stored(fallback = f)] enum E { #[stored(fallback)] A }", "only one fallback");
    assert_refused("enum E { #[stored(fallback)] A(u16, String) }", "mark exactly one field");
}

#[test]
fn a_misplaced_mark_is_answered_with_those_that_fit() {
    assert_refused("enum E { #[stored(skip)] A(Fault) }", "a variant takes `expected`, `fallback` or `opaque`");
    assert_refused("enum E { A(#[stored(opaque)] Fault) }", "a field takes `source`, `data`, `skip` or `fallback`");
    assert_refused("#[stored(fallback)] struct E(String);", "the type takes `fallback = function`");
}

#[test]
fn shapes_that_cannot_be_stored_are_refused() {
    assert_refused("union E { a: u8 }", "an enum or a struct");
    assert_refused("enum E { Both(Fault, #[source] io::Error) }", "only one error can be wrapped");
}
