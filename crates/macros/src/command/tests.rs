use super::expand;

#[track_caller]
fn assert_refused(options: &str, item: &str, advice: &str) {
    let message = expand(options.parse().unwrap(), item.parse().unwrap()).unwrap_err().to_string();
    assert!(message.contains(advice), "{message}");
}

const LOAD: &str = "async fn load(&self, id: u64, tx: &mut Tx) -> Result<u8> { todo!() }";

#[test]
fn a_wrong_option_is_answered_with_the_right_ones() {
    for options in ["rename = \"x\"", "skip", "skip = id", "retries", "secret = true", "name(x)"] {
        assert_refused(options, LOAD, "expected `name = \"..\"`, `skip(param)`");
    }
    assert_refused("\"fetch\"", LOAD, "write `name = \"fetch\"`");
    assert_refused("retries = 1, retry = policy()", LOAD, "already set");
}

#[test]
fn a_misspelt_parameter_is_never_ignored() {
    for options in ["skip(di)", "secret(id, di)", "resource = di"] {
        assert_refused(options, LOAD, "no parameter is named `di`: this function has `id`, `tx`");
    }
    assert_refused("skip(self)", LOAD, "`self` is recorded only");
    assert_refused("skip(id), secret(id)", LOAD, "keep either");
}

#[test]
fn only_a_function_with_a_body_can_be_a_command() {
    for item in ["struct Db;", "trait Db {}", "async fn load(&self);"] {
        assert_refused("", item, "goes on a function with a body");
    }
    assert_refused("", "const fn one() -> u8 { 1 }", "remove `const`");
    assert_refused("", "async fn all() -> Result<impl Iterator> { todo!() }", "implements `Deserialize`");
}

#[test]
fn a_retry_needs_a_call_that_can_be_made_again() {
    assert_refused("retries = 2", "fn load() -> Result<u8> { todo!() }", "needs an async function");
    assert_refused("retries = 2", "async fn ping() {}", "returns a `Result`");
    assert_refused("retries = 2", LOAD, "`&mut` has none");
    assert_refused("retries = 2", "async fn next(&mut self) -> Result<u8> { todo!() }", "`&mut` has none");
    assert_refused("retries = 2, resource = tx", LOAD, "retry the block that acquires it");
}

#[test]
fn a_resource_must_be_a_whole_parameter_that_can_be_lent() {
    assert_refused("resource = tx", "async fn f(tx: &Resource<Tx>) -> Result<u8> { todo!() }", "`&mut Resource<_>`");
    assert_refused("resource = tx", "async fn f((tx, _): Pair) -> Result<u8> { todo!() }", "parameter of its own");
}

#[test]
fn an_idempotent_command_needs_a_call_that_can_be_made_again() {
    assert_refused("idempotent", LOAD, "`&mut` has none");
    assert_refused("idempotent, resource = tx", LOAD, "cannot be lent twice");
}

#[test]
fn a_part_needs_a_name_of_its_own() {
    assert_refused("args(id + 1)", LOAD, "give this argument a name");
    assert_refused("args(tx.id, tx.id())", LOAD, "another argument is named `tx.id`");
    assert_refused("args(id = tx.id)", LOAD, "another argument is named `id`");
}

#[test]
fn a_mark_on_a_block_must_apply_to_something() {
    let block = format!("impl Db {{ {LOAD} fn hash(&self, pin: u8) {{}} }}");
    assert_refused("secret(pin)", &block, "no async method of this block has a parameter named `pin`");
    assert_refused("args(user.id)", &block, "has such a parameter");
    assert_refused("", "impl Db { fn name(&self) {} async fn open() -> io::Result<Arc<Db>> {} }", "no async method");
}

#[test]
fn foreign_types_are_listed_in_full() {
    const CHECK: &str = "async fn check(token: &str) -> Result<TokenData> { todo!() }";
    assert_refused("refusals()", CHECK, "list the errors");
    assert_refused("fields = TokenData { claims, .. }", CHECK, "name every field");
    assert_refused("refusals(Denied), retries = 1", CHECK, "do not go with a retry");
}
