use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;

use futures_util::future::join_all;
use serde_json::{Value, json};

/// The example's binary, which `cargo test --workspace` has already built.
static EXAMPLE: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--workspace", "--example", "checkout", "--message-format", "json"]).stderr(Stdio::inherit());
    // Cargo gives a test these, and some build scripts run again when they change.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_set_for_tests)) {
        build.env_remove(name);
    }
    let messages = String::from_utf8(build.output().unwrap().stdout).unwrap();
    let executable = |line| serde_json::from_str::<Value>(line).ok()?["executable"].as_str().map(PathBuf::from);
    messages.lines().rev().find_map(executable).expect("the example builds")
});

fn is_set_for_tests(name: &str) -> bool {
    name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") || name == "OUT_DIR"
}

fn example() -> Command {
    let mut command = Command::new(&*EXAMPLE);
    command.env_clear();
    command
}

fn replay(file: &Path) -> Output {
    example().arg("replay").arg(file).output().unwrap()
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn the_demo_records_replays_and_fixes_the_failure() {
    let output = example().output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    for line in ["fetch_cart", "ending   failure: 502 Bad Gateway", "ending   ok: 200 OK", "skipped  charge_card"] {
        assert!(stdout.contains(line), "no {line:?} in:\n{stdout}");
    }
    assert!(!stdout.contains("4242424242424242"));
}

#[test]
fn serving_with_nowhere_to_export_to_is_an_error() {
    let output = example().args(["serve", "--port", "0"]).output().unwrap();
    assert!(!output.status.success() && String::from_utf8(output.stderr).unwrap().contains("--out FILE"));
}

#[tokio::test]
async fn many_clients_order_at_once_and_after_a_signal_every_run_replays() {
    for signal in ["-INT", "-TERM"] {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("runs.jsonl");
        let mut server = Server(
            example().args(["serve", "--port", "0", "--out"]).arg(&file).stdout(Stdio::piped()).spawn().unwrap(),
        );
        let line = BufReader::new(server.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let url = format!("http://127.0.0.1:{}/checkout", line.strip_prefix("listening on http://127.0.0.1:").unwrap());

        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let order = async |number: usize| {
            let promo = number.is_multiple_of(4).then_some("FREE100");
            let order = json!({"cart_id": 1, "promo": promo, "email": "a@example.com", "card_number": "4111 1111 1111 1111", "gift": true});
            let status = client.post(&url).bearer_auth("ignored").json(&order).send().await.unwrap().status();
            assert_eq!(status, if promo.is_some() { 502 } else { 200 });
        };
        join_all((0..40).map(order)).await;
        assert!(Command::new("kill").args([signal, &server.0.id().to_string()]).status().unwrap().success());
        assert!(server.0.wait().unwrap().success());

        let output = replay(&file);
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            "all runs match: 40\n",
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let export = std::fs::read_to_string(&file).unwrap();
        for changed in [export.replacen("kettle", "teapot", 1), String::new()] {
            std::fs::write(&file, changed).unwrap();
            assert_eq!(replay(&file).status.code(), Some(1));
        }
    }
}
