//! The file of pins, and folders of recordings.

use std::fs;

use tower_replay::import::Loader;

use crate::support::*;

async fn mail(bug: u8) -> Ending {
    store("id", new_id()).await?;
    store("to", if bug == 1 { "sales@shop.example" } else { "audit@shop.example" }).await?;
    store("total", if bug == 2 { 8 } else { 7 }).await
}

/// Pins the bug that the variable `BUG` names.
fn folder() -> Option<Folder> {
    Folder::or_pin(|folder| Replay::all(folder, |replay| play(replay, mail, bug())).map(drop))
}

#[test]
fn the_report_is_a_few_lines() {
    let folder = Folder::new();
    let run = folder.keep(&record(mail));
    let stand_in = &run.redacted[0].made[0];
    let report =
        report(play(Replay::of(&run), mail, 0)).replace(stand_in, "[stand-in]").replace(&run.id.to_string(), "[id]");
    let (start, end) = report.split_once("support.rs:").unwrap();
    let report = format!("{start}support.rs{}", &end[end.find('.').unwrap()..]);
    insta::assert_snapshot!(report.replace(folder.path("").to_str().unwrap(), ""));
}

#[test]
fn pins_are_readable_and_the_same_from_every_process() {
    let Some(folder) = folder() else { return };
    let run = folder.keep(&record(mail));
    let printed = folder.pin();
    assert!(printed.contains("audit@shop.example") && printed.contains(&run.redacted[0].made[0]), "{printed}");
    let pins = fs::read_to_string(folder.path("run.pins")).unwrap();
    let expected = json!({ "pins": { "step 1 args.to": "audit@shop.example" }, "free": ["step 0 args.id"] });
    assert_eq!(serde_json::from_str::<Json>(&pins).unwrap(), json!({ run.id.to_string(): expected }));
    assert_eq!(folder.pin(), "", "nothing is written again");
    assert_eq!(Replay::all(folder.path(""), |replay| play(replay, mail, 0)).unwrap(), 1);

    fs::write(folder.path("run.pins"), format!("\u{feff}{}", pins.replace('\n', "\r\n"))).unwrap();
    play(Replay::of(&run), mail, 0).unwrap();
    let utf16 = format!("\u{feff}{pins}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    fs::write(folder.path("run.pins"), utf16).unwrap();
    play(Replay::of(&run), mail, 0).unwrap();
    for (broken, cause) in [
        ("", "the file is empty"),
        (&pins[..40], "it is not JSON"),
        (&format!("// checked\n{pins}"), "it is not JSON"),
        (&format!("<<<<<<< HEAD\n{pins}"), "the file has a merge conflict"),
        (&pins.replace("pins", "pints"), "it is not a file of pins"),
        (&pins.replace(&run.id.to_string(), "latest"), "\"latest\" is no run's id"),
    ] {
        fs::write(folder.path("run.pins"), broken).unwrap();
        let report = report(play(Replay::of(&run), mail, 0));
        assert!(report.contains(&format!("run.pins cannot be read: {cause}")), "{report}");
    }
}

#[test]
fn the_runs_of_one_file_share_one_file_of_pins() {
    let Some(folder) = folder() else { return };
    fs::write(folder.path("runs.jsonl"), record(mail).to_json() + &record(mail).to_json()).unwrap();
    folder.pin();
    assert_eq!(Replay::all(folder.path(""), |replay| play(replay, mail, 0)).unwrap(), 2);
}

#[test]
fn pinning_again_shows_the_old_pin_and_refuses_an_ordinary_difference() {
    let Some(folder) = folder() else { return };
    let run = folder.keep(&record(mail));
    assert!(!folder.try_pin(&[("BUG", "2")]).status.success());
    assert!(!folder.path("run.pins").exists());
    folder.pin();
    let printed = String::from_utf8(folder.try_pin(&[("BUG", "1")]).stderr).unwrap();
    assert!(printed.contains("audit@shop.example") && printed.contains("sales@shop.example"), "{printed}");
    play(Replay::of(&run), mail, 1).unwrap();
}

#[test]
fn nothing_is_written_under_ci() {
    let Some(folder) = folder() else { return };
    folder.keep(&record(mail));
    let output = folder.try_pin(&[("CI", "true")]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("because `CI` is set"));
    assert!(!output.status.success() && !folder.path("run.pins").exists());
}

#[test]
fn what_looks_like_a_real_key_is_neither_pinned_nor_printed() {
    let flow = |_| {
        let key = std::env::var("KEY").unwrap_or_else(|_| "Fig4Lantern2Oak5Harbour3".to_owned());
        store("authorization", key)
    };
    let Some(folder) = Folder::or_pin(|folder| play(Replay::of(&Run::load(folder)?), flow, 0)) else { return };
    folder.keep(&record(flow));
    let basic = base64("shop:Plum7Kettle9Elm2Anchor8");
    for key in [&format!("sk_live_{}", "a1".repeat(12)), "Plum7Kettle9Elm2Anchor8", &sha("a")[..32], &sha("a"), &basic]
    {
        let printed = String::from_utf8(folder.try_pin(&[("KEY", key)]).stdout).unwrap();
        assert!(printed.contains("`.dummy(value)`") && !printed.contains(key), "{printed}");
        assert!(!folder.path("run.pins").exists());
    }
    assert!(folder.try_pin(&[("KEY", "test-key")]).status.success());
}

#[test]
fn a_key_of_any_shape_is_refused_also_inside_a_url() {
    let keys = [
        "hT4sWq/Lp0Ze/mVc8YbN2xKd",
        "6f1c2a9e-4b7d-4e08-9a35-d2c81f0e7b64",
        "Qz7#pL2$wR9!",
        "Qz7pL2wR9kD4",
        "zkwqhvnrtxbmjdlfgpcs",
        // Only its prefix gives this one away.
        "sk_live_bananabananabanana424242",
    ];
    let forms = ["KEY", "https://pay.example/?api_key=KEY", "postgres://app:KEY@db.internal/shop"];
    for (number, form) in forms.into_iter().enumerate() {
        let keys = keys.into_iter().filter(|key| number == 0 || !key.contains('#'));
        for (key, is_real) in keys.map(|key| (key, true)).chain([("not-a-secret", number == 2)]) {
            let name = if number == 0 { "api_key" } else { "url" };
            let flow = move |_| store(name, form.replace("KEY", setting("Fig4Lantern2Oak5Harbour3", key)));
            let report = report(play(Replay::of(&record(flow)), flow, 0));
            assert_eq!((report.contains("`.dummy(value)`"), report.contains(key)), (is_real, !is_real), "{report}");
        }
    }
}

#[test]
fn a_password_of_plain_words_needs_a_dummy() {
    let forms = [
        ("password", "KEY"),
        ("db_passphrase", "KEY"),
        ("url", "postgres://app:KEY@db.internal/shop"),
        ("url", "https://mail.example/send?user=shop&password=KEY"),
        ("dsn", "host=db user=app password=KEY"),
        ("secret", r#"{"user":"app","password":"KEY"}"#),
        ("authorization", "Basic LOGIN"),
        ("headers", "Authorization: Basic LOGIN"),
        ("secret", "postgres://app:other-words@db.internal/shop amqp://app:KEY@queue.internal"),
    ];
    for (name, form) in forms {
        let flow = move |_| {
            let key = setting("Fig4Lantern2Oak5", "opensesame");
            store(name, form.replace("KEY", key).replace("LOGIN", &base64(format!("shop:{key}"))))
        };
        let run = record(flow);
        let refused = report(play(Replay::of(&run), flow, 0));
        assert!(refused.contains("`.dummy(value)`") && !refused.contains("opensesame"), "{refused}");
        let with_dummy = play(Replay::of(&run).dummy("opensesame").dummy("other-words"), flow, 0)
            .err()
            .map(|error| error.to_string());
        assert!(with_dummy.as_ref().is_none_or(|report| report.contains("`.pin(")), "{with_dummy:?}");
    }
}

#[test]
fn a_recording_that_replaces_a_pinned_one_must_be_pinned_too() {
    let flow = |_| store("total", 7);
    let Some(folder) = Folder::or_pin(|folder| Replay::all(folder, |replay| play(replay, flow, 0)).map(drop)) else {
        return;
    };
    let (old, neighbour) = (folder.keep(&record(flow)), record(flow));
    neighbour.save(folder.path("run.jsonl")).unwrap();
    folder.pin();
    let new = folder.keep(&record(flow));
    let report = report(play(Replay::of(&new), flow, 0));
    assert!(report.contains(&format!("for run {}", old.id)) && report.contains("TOWER_REPLAY=pin"), "{report}");

    assert!(folder.pin().contains(&format!("The pins of run {} were removed", old.id)));
    play(Replay::of(&new), flow, 0).unwrap();
    let pins: Json = serde_json::from_str(&fs::read_to_string(folder.path("run.pins")).unwrap()).unwrap();
    assert_eq!(pins, json!({ new.id.to_string(): {}, neighbour.id.to_string(): {} }));
}

#[test]
fn the_pins_of_a_recording_that_is_only_damaged_are_kept() {
    let flow = |_| store("total", 7);
    let pin = |folder: &std::path::Path| play(Replay::of(&Run::load(folder.join("run.json"))?), flow, 0);
    let Some(folder) = Folder::or_pin(pin) else { return };
    let (first, second) = (record(flow), record(flow));
    let (first_line, second_line) = (first.to_json().replace('\n', ""), second.to_json().replace('\n', ""));
    folder.keep(&record(flow));
    for damaged in
        [String::new(), format!("<<<<<<< HEAD\n{second_line}"), format!("{first_line}\n{}", &second_line[..90])]
    {
        fs::write(folder.path("run.jsonl"), damaged).unwrap();
        fs::write(folder.path("run.pins"), json!({ second.id.to_string(): { "free": ["output"] } }).to_string())
            .unwrap();
        folder.pin();
        assert!(fs::read_to_string(folder.path("run.pins")).unwrap().contains(&second.id.to_string()));
    }
}

#[test]
fn what_a_recording_in_format_1_hides_is_unchecked() {
    let flow = |_| async {
        let user = load(json!({ "email": "grace@navy.example" })).await;
        store("to", "audit@shop.example").await?;
        Ok(json!({ "etag": sha(text(&user["email"]))[..16] }))
    };
    let mut export: Json = serde_json::from_str(&record(flow).to_json()).unwrap();
    for attribute in export["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"].as_array_mut().unwrap() {
        let stored = attribute["value"]["stringValue"].as_str().unwrap_or_default();
        attribute["value"] = match text(&attribute["key"]) {
            "replay.format" => json!({ "intValue": "1" }),
            "replay.order" => json!({ "stringValue": stored.split(" at ").next() }),
            "replay.redacted" => {
                let made = &serde_json::from_str::<Json>(stored).unwrap()[1][1][0];
                json!({ "stringValue": json!(["step 0 output", ["step 1 args", made]]).to_string() })
            }
            _ => continue,
        };
    }
    let export = export.to_string();
    let run = Loader::new().reader(export.as_bytes()).accept_edits(true).load().unwrap().only().unwrap();
    let error = play(Replay::of(&run), flow, 0).unwrap_err();
    let divergence = error.divergence().unwrap();
    assert_eq!(divergence.kind(), DivergenceKind::Unchecked, "{error}");
    assert_eq!(Vec::from_iter(divergence.differences().iter().map(|it| &*it.at)), ["step 1 args.to", "output.etag"]);
}

#[test]
fn a_folder_with_a_broken_recording_fails_and_names_it() {
    let flow = |_| store("total", 7);
    let (folder, other) = (Folder::new(), record(flow).to_json());
    folder.keep(&record(flow));
    fs::write(folder.path("README.md"), "Recordings.").unwrap();
    let all = || Replay::all(folder.path(""), |replay| play(replay, flow, 0));
    assert_eq!(all().unwrap(), 1);
    let conflict = format!("<<<<<<< HEAD\n{other}=======\n{other}>>>>>>> main\n");
    let inner_conflict = other.replacen("      \"kind\"", "<<<<<<< HEAD\n      \"kind\"", 1);
    let torn_line = format!("{}\n{}", other.replace('\n', ""), &other.replace('\n', "")[..200]);
    for name in ["broken.json", "broken.jsonl"] {
        for text in ["", "\n", "{}", &other[..other.len() / 2], &conflict, &inner_conflict, &torn_line] {
            fs::write(folder.path(name), text).unwrap();
            let error = all().map(|_| text).unwrap_err().to_string();
            assert!(error.contains(name), "{error}");
        }
        fs::remove_file(folder.path(name)).unwrap();
    }
}
