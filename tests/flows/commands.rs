//! One command at a time: its forms, its values, its errors and its panics.

use std::collections::{HashMap, HashSet};
use std::io;

use serde::{Deserialize, Serialize};
use tower_replay::run::{Answer, Outcome};
use tower_replay::{DivergenceKind, Fault, Recorder, Replay, Run, capture, command, now, random, scope, uuid};

use crate::support::{Log, RUNTIME, job, kind_of, outline, record, record_with, replay, round_trip, step};

#[tokio::test]
async fn outside_a_run_a_command_simply_runs() {
    let ran = Log::new();
    let future = command("note").arg("n", &1).run_infallible(|| async { ran.push(()) });
    assert!(ran.entries().is_empty(), "it is lazy");
    assert_eq!(future.await, 1);
    assert_eq!(command("note").run_sync(|| Ok::<_, Fault>(ran.push(()))), Ok(2));
}

#[test]
fn a_replay_answers_every_form_and_runs_none() {
    let ran = Log::new();
    let (run, output) = round_trip(job! { [ran]
        (
            command("fallible").run(|| async { Ok::<_, Fault>(ran.push(())) }).await?,
            command("infallible").run_infallible(|| async { ran.push(()) }).await,
            command("sync").run_sync(|| Ok::<_, Fault>(ran.push(())))?,
            command("sync_infallible").run_sync_infallible(|| ran.push(())),
            capture("captured", || ran.push(())),
        )
    });
    assert_eq!((output, ran.entries().len()), (Ok((1, 2, 3, 4, 5)), 5));
    assert_eq!(outline(&run), ["0 fallible", "1 infallible", "2 sync", "3 sync_infallible", "4 captured"]);
}

#[test]
fn the_clock_and_random_values_come_back_as_recorded() {
    let seen = Log::new();
    round_trip(job!([seen] _ = seen.push((now(), random::<u128>(), random::<f64>(), uuid())))).1.unwrap();
    let [live, replayed] = seen.entries().try_into().unwrap();
    assert_eq!(live, replayed);
    assert_eq!(live.3.get_version_num(), 4);
}

#[test]
fn a_closure_may_borrow_mutably_or_take_its_argument() {
    let (_, output) = round_trip(job! {
        let (mut calls, order) = (0, "tea".to_owned());
        command("count").run_infallible(|| async { calls += 1 }).await;
        command("save").arg("order", &order).run_infallible(|| async move { order.len() }).await
    });
    assert_eq!(output, Ok(3));
}

#[test]
fn an_error_is_rebuilt_as_the_flows_own_type() {
    let (run, output) = round_trip(job! {
        let read = || async { Err::<(), _>(io::Error::new(io::ErrorKind::NotFound, "no such cart")) };
        let error = command("read").run(read).await.unwrap_err();
        (error.kind() == io::ErrorKind::NotFound, error.to_string())
    });
    assert_eq!(output, Ok((true, "no such cart".to_owned())));
    assert!(matches!(&run.steps[0].answer, Answer::Fault(fault) if fault.backtrace().is_none()));
}

#[test]
fn a_fault_carries_a_backtrace_if_asked() {
    let run =
        record_with(&Recorder::builder().backtraces(true).in_memory(), job!(step("a", 0, Err("down")).await.is_ok()));
    let Answer::Fault(fault) = &run.steps[0].answer else { panic!("{run}") };
    assert!(fault.backtrace().unwrap().contains("flows::commands"));
}

#[test]
fn a_panic_is_passed_on_and_happens_again() {
    let job = job!(command("explode").run_infallible(|| async { assert_eq!(1, 2, "the sums are off") }).await);
    let run = record(job);
    assert_eq!(run.outcome, Outcome::Panic);
    assert!(matches!(&run.steps[0].answer, Answer::Panic(message) if message.contains("the sums are off")));
    assert_eq!(Replay::of(&run).job(move |()| job()).unwrap().outcome(), Outcome::Panic);
    assert_eq!(kind_of(Replay::of(&run).after_change().job(move |()| job())), DivergenceKind::Output);
}

#[test]
fn a_command_inside_a_command_is_only_detail() {
    let (run, output) = round_trip(job! {
        let outer = || async { step("inner", 0, Ok(20)).await.map(|inner| inner + 1 + u64::from(random::<bool>()) * 100) };
        scope("pricing", command("outer").run(outer)).await? % 100
    });
    assert_eq!(outline(&run), ["0 pricing", "0/0 outer", "0/0/0 inner", "0/0/1 random"]);
    assert_eq!(output, Ok(21));
}

#[test]
fn an_output_can_be_stored_as_another_type() {
    struct Cents(u64);
    #[derive(Serialize, Deserialize)]
    struct Stored(u64);
    impl From<&Cents> for Stored {
        fn from(cents: &Cents) -> Self {
            Self(cents.0)
        }
    }
    impl From<Stored> for Cents {
        fn from(stored: Stored) -> Self {
            Self(stored.0)
        }
    }
    let (_, output) =
        round_trip(job!(command("price").stored_as::<Stored>().run_infallible(|| async { Cents(5) }).await.0));
    assert_eq!(output, Ok(5));
}

#[test]
fn a_value_that_cannot_be_stored_leaves_the_flow_alone_and_stops_the_replay() {
    #[derive(Deserialize)]
    struct Socket(u8);
    impl Serialize for Socket {
        fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
            Err(serde::ser::Error::custom("a socket has no stored form"))
        }
    }
    let in_output = job!(command("open").run_infallible(|| async { Socket(7) }).await.0);
    let in_args = job!(command("send").arg("to", &Socket(7)).run_infallible(|| async { 7 }).await);
    for (run, error) in [record(in_output), record(in_args)].iter().zip([true, false]).map(|(run, is_output)| {
        (run, if is_output { replay(run, in_output) } else { replay(run, in_args) }.unwrap_err())
    }) {
        assert_eq!(run.output.to_string(), "7");
        assert_eq!(run.omitted.len(), 1);
        assert_eq!(error.divergence().unwrap().kind(), DivergenceKind::Omitted);
        assert!(error.to_string().contains("a socket has no stored form"), "{error}");
    }
}

#[test]
fn hash_maps_and_sets_match_in_any_order() {
    let job = job! {
        let (map, set): (HashMap<_, _>, HashSet<_>) = ((0..20).map(|n| (n.to_string(), n)).collect(), (0..20).collect());
        command("save").arg("map", &map).arg("set", &set).run_infallible(|| async {}).await;
        (map, set)
    };
    let run = record(job);
    (0..20).for_each(|_| _ = replay(&run, job).unwrap());
}

#[test]
fn a_list_that_is_really_a_set_can_be_marked_unordered() {
    let save = |tags: [&'static str; 2]| job!(command("save").arg("tags", &tags).run_infallible(|| async {}).await);
    let (run, swapped) = (record(save(["new", "red"])), save(["red", "new"]));
    assert!(replay(&run, swapped).unwrap_err().to_string().contains(r#".unordered("tags")"#));
    Replay::of(&run).unordered("tags").job(move |()| swapped()).unwrap();
    assert!(Replay::of(&run).unordered("tags").job(move |()| save(["red", "old"])()).is_err());
}

#[test]
fn a_job_inside_a_flow_is_part_of_the_same_run() {
    let recorder = Recorder::in_memory();
    let job = job!([recorder] recorder.run("inner", 1, |id| step("a", id, Ok(2))).await?);
    let run = record_with(&recorder, job.clone());
    assert_eq!((outline(&run), recorder.stats().exported), (vec!["0 a".to_owned()], 1));
    assert_eq!(replay(&run, job).unwrap(), Ok(2));
}

#[test]
fn a_folder_is_replayed_whole_and_every_failure_is_reported() {
    let (folder, recorder) = (tempfile::tempdir().unwrap(), Recorder::in_memory());
    let runs: Vec<Run> = RUNTIME.block_on(async {
        for id in 0..3 {
            recorder.run("job", id, |id| step("a", id, Ok(id))).await.unwrap();
        }
        recorder.runs().await.unwrap()
    });
    assert!(Replay::all(folder.path(), |replay| replay.job(|id| step("a", id, Ok(0)))).is_err(), "no run is no pass");
    runs.iter().for_each(|run| run.save(folder.path().join(format!("{}.json", run.id))).unwrap());
    assert_eq!(Replay::all(folder.path(), |replay| replay.job(|id| step("a", id, Ok(0)))).unwrap(), 3);
    let error = Replay::all(folder.path(), |replay| replay.job(|_: u64| step("a", 1, Ok(0)))).unwrap_err();
    assert_eq!(error.failures().len(), 2);
    assert!(error.to_string().starts_with("2 of 3 recordings failed"), "{error}");
}
