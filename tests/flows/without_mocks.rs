//! `after_change`, answers by name, walking, and fault exploration.

use std::time::Duration;

use tower_replay::run::Answer;
use tower_replay::{
    Answers, Asked, DivergenceKind, Fault, Replay, Resolver, Retry, Run, Walk, command, now, parallel, timeout,
};

use crate::support::{Log, call, job, kind_of, record, step};

/// Charges for two items and saves the order, with a refund if that fails.
async fn order() -> Result<u64, Fault> {
    let total = parallel([1, 2]).run(|id| step("price", id, Ok(100 * id))).await?.iter().sum();
    let charge = command("charge").arg("cents", &total).retries(1).run(|| async { Ok::<u64, Fault>(77) }).await?;
    let saved = step("save", total, Ok(5)).await;
    if saved.is_err() {
        step("refund", charge, Ok(0)).await?;
    }
    saved
}

fn recording() -> Run {
    record(order)
}

#[test]
fn after_a_change_steps_line_up_by_name_and_the_differences_are_data() {
    let changed = job! {
        let total = step("price", 2, Ok(0)).await? + step("price", 1, Ok(0)).await?;
        step("audit", 0, Ok(0)).await? + step("save", total, Ok(0)).await?
    };
    let replay = Replay::of(&recording()).after_change();
    assert_eq!(kind_of(replay.clone().job(move |()| changed())), DivergenceKind::Unanswered);

    let replayed = replay.answer("audit", 1).job(move |()| changed()).unwrap();
    assert_eq!(replayed.output(), &Ok(6));
    assert_eq!((replayed.skipped(), replayed.added()), (vec!["charge"], vec!["audit"]));
    assert_eq!(replayed.differences()[0].actual.as_ref().unwrap().as_str(), "6");
}

#[test]
fn after_a_change_other_arguments_fail_unless_allowed() {
    let (replay, changed) = (Replay::of(&recording()).after_change(), job!(step("save", 1, Ok(0)).await?));
    assert_eq!(kind_of(replay.clone().job(move |()| changed())), DivergenceKind::Arguments);
    let replayed = replay.allow_args("save").job(move |()| changed()).unwrap();
    let [(name, differences)] = replayed.changed_args()[..] else { panic!("{replayed}") };
    assert_eq!((replayed.output(), name, differences[0].at.as_str()), (&Ok(5), "save", "id"));
}

#[test]
fn after_a_change_races_end_as_recorded_and_a_new_clock_reading_is_of_that_day() {
    let race = job!(tokio::select! { _ = call("a", 0) => "a", _ = call("b", 0) => "b" });
    let mut run = record(job!(
        tokio::select! { _ = step("a", 0, Ok(0)) => "a", () = command("b").arg("id", &0).run_infallible(std::future::pending) => "b" }
    ));
    run.started -= Duration::from_secs(86_400);
    let started = run.started;
    let changed = job!((race().await?, now().duration_since(started).unwrap().as_secs() < 3600));
    assert_eq!(Replay::of(&run).after_change().job(move |()| changed()).unwrap().into_output(), Ok(("a", true)));
}

#[test]
fn a_test_overrides_a_recorded_answer() {
    let replay = Replay::of(&recording()).after_change().fail("save", Fault::new("disk full")).answer("refund", 0);
    let replayed = replay.job(|()| order()).unwrap();
    assert_eq!((replayed.output(), replayed.skipped().len()), (&Err(Fault::new("disk full")), 0));
}

#[test]
fn answers_come_by_name_in_sequence_or_from_a_closure() {
    let answers = Answers::new()
        .answer_with("price", |asked| Ok::<_, Fault>(asked.arg::<u64>("id")))
        .fail("charge", Fault::new("busy"))
        .answer("charge", 1)
        .answer("save", 9);
    let tested = answers.run(order).unwrap();
    assert_eq!((tested.output(), tested.commands()), (&Ok(9), vec!["price", "price", "charge", "charge", "save"]));
    assert_eq!(tested.run().steps[4].args.as_ref().unwrap().as_str(), r#"{"id":3}"#);
}

#[test]
fn a_missing_or_mistyped_answer_is_an_error() {
    assert_eq!(kind_of(Answers::new().run(order)), DivergenceKind::Unanswered);
    assert_eq!(kind_of(Answers::new().answer("price", "dear").run(order)), DivergenceKind::Unreadable);
    assert_eq!(kind_of(Answers::new().fail("a", Fault::new("no")).run(|| call("a", 0))), DivergenceKind::Unreadable);
}

#[test]
fn with_answers_no_timer_is_waited_for() {
    let hour = Duration::from_secs(3600);
    let tested = Answers::new().run(move || async move {
        let before = now();
        tower_replay::sleep(24 * hour).await;
        (
            timeout(hour, std::future::pending::<()>()).await.is_err(),
            now().duration_since(before).unwrap().as_secs() / 3600,
        )
    });
    assert_eq!(tested.unwrap().into_output(), (true, 25));
}

#[test]
fn resolvers_chain() {
    let rest = |asked: &Asked| Some(Answer::Fault(Fault::new(format!("{} is down", asked.name))));
    let resolver = Answers::new().answer("price", 1).or(recording()).or(rest);
    assert_eq!(Answers::new().resolver(resolver).run(order).unwrap().into_output(), Err(Fault::new("charge is down")));
    assert_eq!(Answers::new().resolver(recording().or(rest)).run(order).unwrap().into_output(), Ok(5));
}

#[tokio::test]
async fn on_its_own_runtime_a_test_may_run_the_unanswered_commands() {
    let ran = Log::new();
    let real = |name| command(name).run_infallible(|| async { ran.push(()) });
    let output = Answers::new().answer("a", 10).or_live(|| async { (real("a").await, real("b").await) }).await;
    assert_eq!(output, (10, 1));
}

#[test]
fn a_walk_goes_through_parallels_and_retries() {
    let mut walk = Walk::new(order);
    for id in [1, 2] {
        let price = walk.next().unwrap();
        assert_eq!((&*price.name, price.arg::<u64>("id")), ("price", id));
        price.answer(id);
    }
    walk.next().unwrap().fail(Fault::new("busy"));
    let again = walk.next().unwrap();
    assert_eq!((again.path.as_str(), again.arg::<u64>("cents")), ("1r1", 3));
    again.answer(1);
    walk.next().unwrap().answer(4);
    assert_eq!(walk.finish().unwrap(), Ok(4));
}

#[test]
fn a_walk_that_expects_too_much_or_too_little_fails() {
    assert_eq!(kind_of(Walk::new(order).finish()), DivergenceKind::Extra);
    assert_eq!(kind_of(Walk::new(|| async {}).next()), DivergenceKind::Missing);
}

#[test]
fn exploration_breaks_each_command_in_turn() {
    let explore = Replay::of(&recording()).explore().fault(Fault::new("down"));
    let error = explore.clone().job(|()| order()).unwrap_err().to_string();
    assert!(error.contains("nothing answers `refund") && error.contains("with step 2 (save) breaking"), "{error}");

    let cases = explore.answer("refund", 0).job(|()| order()).unwrap();
    assert!(cases.iter().all(|case| case.replayed.output() == &Err(Fault::new("down"))));
    let paths: Vec<_> =
        cases.iter().map(|case| (case.broken.path.as_str(), case.replayed.commands().join(" "))).collect();
    let expected = [
        ("0p0/0", "price"),
        ("0p1/0", "price price"),
        ("1r0", "price price charge charge"),
        ("2", "price price charge save refund"),
    ];
    assert_eq!(paths, expected.map(|(path, commands)| (path, commands.to_owned())));
}

#[test]
fn exploration_repeats_the_earlier_answers_of_a_retried_block() {
    let job = || {
        Retry::times(1).run(|| async { Ok::<_, Fault>(step("read", 0, Ok(1)).await? + step("write", 0, Ok(2)).await?) })
    };
    let cases = Replay::of(&record(job)).explore().job(move |()| job()).unwrap();
    let commands: Vec<_> = cases.iter().map(|case| case.replayed.commands().join(" ")).collect();
    assert_eq!(commands, ["read read", "read write read write"]);
}

#[test]
fn exploration_retries_a_command_whose_arguments_hold_a_configured_secret() {
    let job = |api_key: &'static str| {
        move || command("quote").arg("api_key", api_key).retries(2).run(|| async { Ok::<u64, Fault>(7) })
    };
    let run = record(job("9f8e7d6c5b4a"));
    let cases = Replay::of(&run).dummy("dummy").explore().job(move |()| job("dummy")()).unwrap();
    assert_eq!(cases.len(), 1);
    assert_eq!(cases[0].replayed.commands(), ["quote"; 3]);
    assert_eq!(cases[0].replayed.output(), &Err(Fault::new("injected failure")));
}

#[test]
fn an_answer_of_the_wrong_type_is_blamed_on_the_test_only_if_the_test_gave_it() {
    let run = recording();
    let wrapped = Replay::of(&run).after_change().answer("save", Ok::<u64, ()>(5)).job(|()| order());
    let report = wrapped.unwrap_err().to_string();
    assert!(report.contains("The answer is the test's own") && !report.contains("serde(default)"), "{report}");

    let as_text = |()| command("charge").arg("cents", &300).run(|| async { Ok::<_, Fault>(String::new()) });
    let report = Replay::of(&run).after_change().job(as_text).unwrap_err().to_string();
    assert!(report.contains("serde(default)"), "{report}");
}

#[test]
fn a_report_names_no_recording_if_there_is_none() {
    let report = Answers::new().run(|| step("price", 1, Ok(0))).unwrap_err().to_string();
    assert!(report.starts_with("step 0: nothing answers `price"), "{report}");
}
