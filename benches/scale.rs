//! How recording and replay grow with a run, and what replaying many small runs costs beside recording them.

#[path = "support/sink.rs"]
#[expect(dead_code, reason = "the peers are not timed here")]
mod sink;
#[path = "support/stats.rs"]
mod stats;

use std::time::Instant;

use cpu_time::ProcessTime;
use tokio::runtime::{Builder, Runtime};
use tower_replay::{Fault, Recorder, Replay, Run, command, parallel};

use self::stats::median;

async fn call(id: u64) -> Result<String, Fault> {
    let fetch = || async move {
        tokio::task::yield_now().await;
        Ok(format!("{id:>250}"))
    };
    command("fetch").arg("id", &id).run(fetch).await
}

#[derive(Clone, Copy, Debug)]
enum Shape {
    Loop,
    Branches,
}

async fn flow(shape: Shape, size: u64) -> Result<usize, Fault> {
    match shape {
        Shape::Loop => {
            let mut bytes = 0;
            for id in 0..size {
                bytes += call(id).await?.len();
            }
            Ok(bytes)
        }
        Shape::Branches => Ok(parallel(0..size).run(call).await?.len()),
    }
}

fn record(runtime: &Runtime, recorder: &Recorder, shape: Shape, size: u64, runs: usize) {
    runtime.block_on(async {
        for _ in 0..runs {
            recorder.run("job", size, |size| flow(shape, size)).await.unwrap();
        }
        recorder.flush().await.unwrap();
    });
}

/// CPU milliseconds of the whole process, and milliseconds on the wall.
fn time(work: impl FnOnce()) -> [f64; 2] {
    let (cpu, wall) = (ProcessTime::now(), Instant::now());
    work();
    [cpu.elapsed(), wall.elapsed()].map(|time| time.as_secs_f64() * 1e3)
}

/// The medians of: recording (CPU), replay (CPU), replay (wall).
fn measure(runtime: &Runtime, shape: Shape, size: u64, runs: usize) -> [f64; 3] {
    let (memory, exported) = (Recorder::in_memory(), sink::recorder().from_env().unwrap());
    record(runtime, &memory, shape, size, runs);
    let recorded: Vec<Run> = runtime.block_on(memory.runs()).unwrap();
    let replay = |run| drop(Replay::of(run).job(move |size| flow(shape, size)).unwrap());
    let samples: Vec<_> = (0..15)
        .map(|_| (time(|| record(runtime, &exported, shape, size, runs)), time(|| recorded.iter().for_each(replay))))
        .map(|([recording, _], [cpu, wall])| [recording, cpu, wall])
        .collect();
    [0, 1, 2].map(|column| median(samples.iter().map(|sample| sample[column])))
}

fn main() {
    // A stack that a flow would overflow if it grew by even a word for each step.
    let bench = std::thread::Builder::new().stack_size(128 << 10).spawn(|| {
        let runtime = Builder::new_current_thread().build().unwrap();
        println!("{:24} {:>10} {:>10} {:>12}", "ms", "record CPU", "replay CPU", "replay wall");
        let row = |name: String, [record, replay, wall]: [f64; 3]| {
            println!("{name:24} {record:10.2} {replay:10.2} {wall:12.2}")
        };
        for (shape, size) in [(Shape::Loop, 20_000), (Shape::Branches, 5000)] {
            let [small, large] = [size / 10, size].map(|size| measure(&runtime, shape, size, 1));
            row(format!("{shape:?} of {}", size / 10), small);
            row(format!("{shape:?} of {size}"), large);
            row("  times as long".to_owned(), [0, 1, 2].map(|column| large[column] / small[column]));
        }
        let small = measure(&runtime, Shape::Loop, 5, 1000);
        row("1000 runs of 5 steps".to_owned(), small);
        row("  times the recording".to_owned(), small.map(|time| time / small[0]));
    });
    bench.unwrap().join().unwrap();
}
