//! What the compiler tells a user who makes a common mistake.
//!
//! Each case is checked as a program of a scratch package. Only the library's own words are asserted, since the
//! compiler's change from one release to the next.

use std::fs;
use std::process::Command;

/// A mistake's name, its code, and what the compiler must say.
const CASES: [(&str, &str, &[&str]); 9] = [
    (
        "output_without_serde",
        r#"async fn flow() { command("open").run_infallible(|| async { Opaque }).await; }"#,
        &["a command cannot store `Opaque`", "`.stored_as::<U>()`"],
    ),
    (
        "error_that_is_not_stored",
        r#"async fn flow() { command("read").run(|| async { Err::<(), _>(Opaque) }).await; }"#,
        &["`Opaque` cannot be stored and rebuilt as an error", "`.map_err(Fault::of)`"],
    ),
    (
        "parameter_without_serde",
        "#[command] async fn read(pool: &Opaque) -> Result<(), Fault> { Ok(()) }",
        &["a parameter of type `&Opaque` cannot be recorded", "`#[command(skip(name))]`"],
    ),
    (
        "error_field_without_serde",
        "#[derive(Debug, StoredError)] enum Error { Held(Opaque), Other(Fault) }
         impl std::fmt::Display for Error {
             fn fmt(&self, _: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { Ok(()) }
         }
         impl std::error::Error for Error {}",
        &["a field of type `Opaque` cannot be stored in an error", "`#[stored(skip)]`"],
    ),
    (
        "batch_with_one_result",
        r#"fn flow() {
             let save = pipeline::Stage::new("save").batches_of(5);
             pipeline::Pipeline::<u8, Fault, _>::iter(0..9).batch(save, |_| async { Ok(true) });
         }"#,
        &["a batch cannot give `bool`", "one result for each item"],
    ),
    (
        "answer_in_a_strict_replay",
        r#"fn amend(run: &Run) { Replay::of(run).answer("refund", ()); }"#,
        &["a strict replay takes no answers", "call `.after_change()` first"],
    ),
    (
        "command_without_a_body",
        "trait Store { #[command] async fn read(&self) -> Result<(), Fault>; }",
        &["put it on each impl"],
    ),
    (
        "skip_of_an_unknown_parameter",
        "#[command(skip(poool))] async fn read(pool: &Opaque) -> Result<(), Fault> { Ok(()) }",
        &["`poool`"],
    ),
    ("union_as_an_error", "#[derive(StoredError)] union Error { code: u8 }", &["must be an enum or a struct"]),
];

#[test]
#[ignore = "compiles the library a second time"]
fn each_mistake_is_named_with_its_remedy() {
    let (library, package) = (env!("CARGO_MANIFEST_DIR"), tempfile::tempdir().unwrap());
    let manifest = format!(
        "[package]\nname = 'mistakes'\nedition = '2024'\n[workspace]\n[dependencies]\n\
         tower-replay = {{ path = {library:?}, default-features = false, features = ['macros', 'replay-core'] }}"
    );
    let programs = package.path().join("src/bin");
    fs::create_dir_all(&programs).unwrap();
    fs::write(package.path().join("Cargo.toml"), manifest).unwrap();
    fs::copy(format!("{library}/Cargo.lock"), package.path().join("Cargo.lock")).unwrap();
    for (name, code, expected) in CASES {
        let program = format!("use tower_replay::*;\n#[derive(Debug)] struct Opaque;\nfn main() {{}}\n{code}");
        fs::write(programs.join(format!("{name}.rs")), program).unwrap();
        let output = Command::new(env!("CARGO"))
            .args(["check", "--offline", "--quiet", "--bin", name, "--target-dir", env!("CARGO_TARGET_TMPDIR")])
            .current_dir(package.path())
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{name} compiles");
        expected.iter().for_each(|words| assert!(said.contains(words), "{name} does not say {words}:\n{said}"));
    }
}
