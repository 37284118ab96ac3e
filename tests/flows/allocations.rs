//! What the request's thread allocates. Unlike time, this is the same on every machine.

use futures_util::FutureExt;
use tower_replay::{Fault, Recorder, command};

async fn commands(count: u64) -> Result<u64, Fault> {
    let mut sum = 0;
    for id in 0..count {
        sum += command("read").arg("id", &id).arg("table", "carts").run(|| async { Ok::<_, Fault>(id) }).await?;
    }
    Ok(sum)
}

fn allocations(flow: impl Future) -> u64 {
    allocation_counter::measure(|| assert!(flow.now_or_never().is_some())).count_total
}

#[test]
fn outside_a_run_a_command_allocates_nothing() {
    assert_eq!(allocations(commands(100)), 0);
    assert_eq!(allocations(async { command("hash").arg("rounds", &3).run_sync_infallible(|| 7) }), 0);
    // The thread's random generator is set up once, by the first idempotency key.
    let retried = || async { command("read").arg("id", &1).retries(2).run(|| async { Ok::<_, Fault>(1) }).await };
    allocations(retried());
    assert_eq!(allocations(retried()), 0);
}

#[test]
fn a_recorded_command_allocates_for_its_span_context_alone() {
    let recorder = Recorder::in_memory();
    let run = |count| allocations(recorder.run("job", count, commands));
    run(1);
    // The worker may not have given back the memory of the run before.
    assert!(run(0) <= 5, "a run with no steps allocated {} times", run(0));
    // The rest is the buffer, which grows by doubling.
    assert!(run(1000) <= 1000 + 30, "1000 commands allocated {} times", run(1000));
}
