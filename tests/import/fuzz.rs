//! Mutated exports. For a longer run: `TOWER_REPLAY_CASES=1000000 cargo test --test import fuzz`.

use fastrand::Rng;
use tower_replay::import::Loader;
use tower_replay::{Run, Runs};

use crate::shapes::every_shape;
use crate::support::*;

const TOKENS: &str = r#"" \ { } [ ] , : null -1 1e999 18446744073709551615 4294967296 \ud83d \u0000 \" = _ / .1 é $"#;

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let start = rng.usize(..=bytes.len());
    let longest = rng.choice([1, 1, 8, 400]).unwrap();
    let range = start..bytes.len().min(start + rng.usize(..=longest));
    let replacement = match rng.u8(..8) {
        0 => Vec::new(),
        1 => bytes[range.clone()].repeat(rng.usize(2..5)),
        2 => bytes[rng.usize(..=start)..start].iter().copied().take(longest).collect(),
        3 => range.clone().map(|_| rng.u8(..)).collect(),
        4 => rng.choice(Vec::from_iter(TOKENS.split(' ').chain(["\n"]))).unwrap().into(),
        5 if rng.u8(..4) == 0 => return bytes.truncate(start),
        _ => bytes[range.clone()].iter().map(|&b| if b.is_ascii_digit() { rng.u8(b'0'..=b'9') } else { b }).collect(),
    };
    bytes.splice(range, replacement);
}

/// All that a replay reads.
fn content(run: &Run) -> String {
    format!("{:?}", (run.id, &run.flow, run.outcome, &run.input, &run.output, &run.steps, run.duration, run.cut))
}

#[test]
fn no_mutation_panics_or_passes_for_the_recording() {
    let cases = std::env::var("TOWER_REPLAY_CASES").map_or(1500, |cases| cases.parse().unwrap());
    let (shapes, originals) = (every_shape(), [content(&run(0)), content(&run(1))]);
    for seed in 0..cases {
        let rng = &mut Rng::with_seed(seed);
        let (shape, mut bytes) = rng.choice(&shapes).unwrap().clone();
        (0..rng.usize(1..4)).for_each(|_| mutate(&mut bytes, rng));

        let accept_edits = rng.bool();
        let loader = Loader::new().reader(&bytes[..]).accept_edits(accept_edits);
        let runs =
            if rng.u8(..4) == 0 { loader.find(run(1).id).map(|run| vec![run]) } else { loader.load().map(whole) };
        for run in runs.unwrap_or_default() {
            if !originals.contains(&content(&run)) {
                assert!(accept_edits, "seed {seed} changed a run in {shape}");
                let sealed = only(run.to_json()).unwrap_or_else(|error| panic!("seed {seed}, {shape}: {error}"));
                assert_eq!(content(&sealed), content(&run), "seed {seed}, {shape}");
            }
        }
    }
}

fn whole(runs: Runs) -> Vec<Run> {
    runs.iter().cloned().collect()
}
