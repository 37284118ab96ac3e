use std::panic::catch_unwind;
use std::time::Duration;

use tokio::time::Instant;
use tower_replay::{Fault, Recorder, Retry, command, idempotency_key, parallel};

use crate::support::{Log, job, ms, outline, record, record_with, replay, round_trip, step};

/// Breaks until it has been called `times` times.
async fn fails_before(times: usize, calls: &Log<()>) -> Result<usize, Fault> {
    let call = calls.push(());
    if call < times { Err(Fault::new(format!("call {call} broke"))) } else { Ok(call) }
}

#[test]
fn two_retries_make_up_to_three_calls_and_each_is_a_step() {
    let calls = Log::new();
    let (run, output) = round_trip(job!([calls] command("flaky").retries(2).run(|| fails_before(9, &calls)).await?));
    assert_eq!((output, calls.entries().len()), (Err(Fault::new("call 3 broke")), 3));
    assert_eq!(outline(&run), ["0r0 flaky", "0w0 backoff", "0r1 flaky", "0w1 backoff", "0r2 flaky"]);
}

#[test]
fn adding_a_retry_to_a_command_that_succeeded_is_no_divergence() {
    let run = record(job!(command("sure").run(|| async { Ok::<_, Fault>(1) }).await?));
    assert_eq!(
        replay(&run, job!(command("sure").retries(2).run(|| async { Ok::<_, Fault>(1) }).await?)).unwrap(),
        Ok(1)
    );
}

/// The waits between attempts that always break with the message `message`, by the paused clock.
async fn waits(policy: Retry<Fault>, message: &str) -> Vec<u128> {
    let times = Log::new();
    let call = || async { Err::<(), _>((times.push(Instant::now()), Fault::new(message)).1) };
    command("down").retry(policy).run(call).await.unwrap_err();
    times.entries().windows(2).map(|pair| (pair[1] - pair[0]).as_millis()).collect()
}

#[tokio::test(start_paused = true)]
async fn waits_follow_the_policy() {
    let exact = |retries| Retry::times(retries).jitter(0.0);
    assert_eq!(waits(exact(3), "").await, [50, 100, 200]);
    assert_eq!(waits(exact(4).delay(ms(1000)).backoff(3.0).cap(ms(10_000)), "").await, [1000, 3000, 9000, 10_000]);
    assert_eq!(waits(exact(2).delay(Duration::ZERO), "").await, [0, 0]);
    assert_eq!(waits(exact(2000), "").await.last(), Some(&60_000));

    let jittered = waits(Retry::times(50).delay(ms(1000)).backoff(1.0).jitter(0.25), "").await;
    assert!(
        jittered.iter().all(|wait| (750..=1001).contains(wait)) && jittered.iter().any(|wait| *wait != jittered[0])
    );

    let named = || exact(2).wait_for(|fault: &Fault| fault.message().parse().ok().map(Duration::from_secs));
    assert_eq!(waits(named(), "7").await, [7000, 7000]);
    assert_eq!(waits(named(), "no wait named").await, [50, 100]);
    assert_eq!(waits(named(), "3600").await, [0; 0], "past the cap, the attempts have run out");

    let timeouts = || exact(1).when(|fault: &Fault| fault.message() == "timeout");
    assert_eq!((waits(timeouts(), "timeout").await.len(), waits(timeouts(), "refused").await.len()), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_replay_does_not_wait() {
    let job = job!(waits(Retry::times(2).delay(Duration::from_secs(100)).backoff(1.0), "").await.len());
    let recorder = Recorder::in_memory();
    recorder.run("job", (), |()| job()).await.unwrap();
    let run = recorder.runs().await.unwrap().remove(0);
    // Waiting in real time would outlast the watchdog. No closure runs, so there are no waits between calls either.
    let replayed = tower_replay::Replay::of(&run).after_change().job(move |()| job()).unwrap();
    assert_eq!(replayed.commands(), ["down"; 3]);
}

#[test]
fn nonsensical_options_are_refused() {
    let policy = || Retry::<Fault>::times(1);
    let refused: [&(dyn Fn() -> Retry<Fault> + std::panic::RefUnwindSafe); 6] = [
        &|| policy().backoff(0.5),
        &|| policy().backoff(f64::NAN),
        &|| policy().jitter(-0.1),
        &|| policy().jitter(1.5),
        &|| policy().delay(ms(2)).cap(ms(1)),
        &|| policy().cap(ms(1)).delay(ms(2)),
    ];
    for make in refused {
        assert!(catch_unwind(make).unwrap_err().downcast::<String>().unwrap().starts_with("a retry's"));
    }
}

fn quick(retries: u32) -> Retry<Fault> {
    Retry::times(retries).delay(Duration::ZERO)
}

#[test]
fn a_block_runs_again_from_its_start() {
    let calls = Log::new();
    let (run, output) = round_trip(job! { [calls]
        step("before", 0, Ok(0)).await?;
        let block = || async {
            step("read", 0, Ok(0)).await?;
            command("write").run(|| fails_before(2, &calls)).await.map_err(|fault| Fault::new(format!("saving: {fault}")))
        };
        quick(3).run(block).await?
    });
    assert_eq!(output, Ok(2));
    assert_eq!(
        outline(&run),
        ["0 before", "1r0 attempt", "1r0/0 read", "1r0/1 write", "1r1 attempt", "1r1/0 read", "1r1/1 write"]
    );
}

#[test]
fn a_block_that_timed_out_runs_again() {
    let (run, output) = round_trip(job! {
        let endless = || command("endless").run_infallible(std::future::pending::<()>);
        quick(1).run(|| async { Ok(tower_replay::timeout(ms(1), endless()).await?) }).await.unwrap_err().to_string()
    });
    assert_eq!((run.steps.len(), output.unwrap().as_str()), (6, "the deadline has passed"));
}

#[test]
fn a_failure_that_the_flow_decided_is_never_retried() {
    let (run, _) = round_trip(job! {
        let block = || async {
            _ = step("cache", 0, Err("cache is down")).await;
            Err::<(), _>(Fault::new("sold out"))
        };
        quick(3).run_or_else(block, |_| async { Ok(()) }).await?
    });
    assert_eq!((outline(&run).len(), run.output.to_string().as_str()), (2, "error: sold out"));
}

#[test]
fn the_fallback_runs_when_attempts_run_out() {
    let (run, output) = round_trip(job! {
        let fallback = |fault: Fault| step("cached", fault.message().len() as u64, Ok(5));
        command("live").retry(quick(1)).run_or_else(|| async { Err(Fault::new("down")) }, fallback).await?
    });
    assert_eq!(output, Ok(5));
    assert_eq!(outline(&run), ["0r0 live", "0r1 live", "0rf fallback", "0rf/0 cached"]);
}

#[test]
fn only_a_command_that_failed_for_good_counts_for_the_keep_rule() {
    let failed = |times, is_block: bool| {
        let (seen, calls) = (Log::new(), Log::new());
        let log = seen.clone();
        let recorder = Recorder::builder().keep(move |summary| log.push(summary.step_failed) > 0).in_memory();
        record_with(
            &recorder,
            job! { [calls]
                let call = || command("flaky").retry(quick(u32::from(!is_block))).run(|| fails_before(times, &calls));
                quick(u32::from(is_block)).run(call).await.is_ok()
            },
        );
        seen.entries()[0]
    };
    assert_eq!([failed(2, false), failed(3, false), failed(2, true), failed(3, true)], [false, true, false, true]);
}

/// The keys that `charge` saw, by amount, over two attempts of a block around two attempts of each command.
async fn keys() -> Result<Vec<(u64, String)>, Fault> {
    let keys = Log::new();
    let charge = |cents: u64| {
        let keys = &keys;
        command("charge").arg("cents", &cents).retry(quick(1)).run(move || async move {
            assert_eq!(idempotency_key(), idempotency_key());
            keys.push((cents, idempotency_key().to_string()));
            Err::<(), _>(Fault::new("down"))
        })
    };
    let block = || async { parallel([1, 1, 2]).settled(|cents| quick(0).run(move || charge(cents))).await.remove(0) };
    _ = quick(1).run(block).await;
    _ = charge(1).await;
    Ok(keys.entries())
}

#[tokio::test]
async fn an_idempotency_key_is_shared_by_the_attempts_of_one_call_and_by_nothing_else() {
    let recorder = Recorder::in_memory();
    let mut uses = std::collections::BTreeMap::<_, usize>::new();
    for keys in [keys().await, recorder.run("job", (), |()| keys()).await, recorder.run("job", (), |()| keys()).await] {
        keys.unwrap().into_iter().for_each(|key| *uses.entry(key).or_default() += 1);
    }
    let mut uses: Vec<_> = uses.into_iter().map(|((cents, _), uses)| (cents, uses)).collect();
    uses.sort_unstable();
    assert_eq!(uses, [[(1, 2); 3], [(1, 4); 3], [(1, 4); 3], [(2, 4); 3]].concat());
}
