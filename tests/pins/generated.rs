//! Three properties over generated flows. Each makes one value from sources and a transform, and puts it in some place.
//!
//! `TOWER_REPLAY_CASES` sets the number of mutants, and `TOWER_REPLAY_SEED` the first flow.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use fastrand::Rng;
use tower_replay::Redaction;
use tower_replay_sandbox::{Seeds, World};

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Source {
    Constant(&'static str),
    Setting(&'static str, &'static str),
    Handed(&'static str),
    Uuid,
    Hex,
    /// The time in milliseconds, this many minutes from now.
    Clock(u64),
}

const SOURCES: [Source; 18] = [
    Source::Constant("oak"),
    Source::Constant("elm"),
    Source::Constant("audit@shop.example"),
    Source::Constant("sales@shop.example"),
    Source::Setting("live@mail.example", "test@mail.example"),
    Source::Setting("boss@mail.example", "fake@mail.example"),
    Source::Handed("user_id"),
    Source::Handed("team_id"),
    Source::Handed("email"),
    Source::Handed("backup_email"),
    Source::Handed("password"),
    Source::Handed("old_password"),
    Source::Handed("invoice"),
    Source::Uuid,
    Source::Handed("access_token"),
    Source::Hex,
    Source::Clock(0),
    Source::Clock(1),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Transform {
    None,
    Upper,
    Escape,
    Base64,
    Hash,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Place {
    Plain,
    Secret,
    Key,
    Header,
    Html,
}

#[derive(Clone, Debug, PartialEq)]
struct Recipe {
    sources: Vec<Source>,
    transform: Transform,
    place: Place,
    /// Whether the flow is also handed cookies and ids that equal other values.
    has_decoys: bool,
    /// Whether it reads the clock and chance through the library.
    is_wrapped: bool,
    /// The live secrets, of which each row has the same shapes.
    secrets: usize,
}

/// Stand-ins keep the order of email addresses, so those of both sets sort alike.
const SECRETS: [[&str; 5]; 2] = [
    ["grace@navy.example", "alan@park.example", "Plum7Kettle9", "Fig4Lantern2", "7d3f9a1c5e8b2d4f6a0c9e1b3d5f7a2c"],
    ["gwynn@nerd.example", "abel@peak.example", "Pear3Candle5", "Ash8Harbour6", "2b8e4c6a1f3d9e7b5c0a4f8d6b2e1c9a"],
];

const MUTANTS_OF_EACH: u64 = 10;
const BATCH: u64 = 250;

impl Recipe {
    fn new(seed: u64) -> Self {
        use {Place::*, Transform::*};
        let mut rng = Rng::with_seed(seed);
        let recipe = Self {
            sources: (0..rng.usize(1..=3)).map(|_| rng.choice(SOURCES).unwrap()).collect(),
            transform: rng.choice([None, None, Upper, Escape, Base64, Hash]).unwrap(),
            place: rng.choice([Plain, Secret, Key, Header, Html]).unwrap(),
            has_decoys: rng.bool(),
            is_wrapped: false,
            secrets: 0,
        };
        // Encoded in plain sight, a setting looks like a constant that has changed, which no pin accepts.
        let has_setting = recipe.sources.iter().any(|source| matches!(source, Source::Setting(..)));
        if has_setting && matches!(recipe.transform, Base64 | Hash) { Self { place: Secret, ..recipe } } else { recipe }
    }

    /// One source is changed, for the first mutants to its neighbour, which has the same shape.
    fn mutant(&self, seed: u64, number: u64) -> Self {
        let (mut mutant, mut rng) = (self.clone(), Rng::with_seed(seed << 8 | number));
        let source = &mut mutant.sources[number as usize % self.sources.len()];
        let index = SOURCES.iter().position(|other| other == source).unwrap();
        let is_near = number < self.sources.len() as u64;
        *source = SOURCES[if is_near { index ^ 1 } else { (index + rng.usize(1..SOURCES.len())) % SOURCES.len() }];
        mutant
    }

    fn flow(&self) -> impl Flow + use<> {
        let recipe = self.clone();
        move |_| recipe.clone().run()
    }

    async fn run(self) -> Ending {
        let [email, backup_email, password, old_password, access_token] = SECRETS[self.secrets];
        let mut row = json!({
            "user_id": "58", "team_id": "91", "invoice": "0b9e7c1d-52aa-4f06-8d3e-71c4a9e2f650", "email": email,
            "backup_email": backup_email, "password": password, "old_password": old_password, "access_token": access_token,
        });
        if self.has_decoys {
            row["decoys"] = json!({ "cookie": "theme=oak; tab=58", "session": { "id": "91" } });
        }
        let row = load(row).await;
        let parts = self.sources.iter().map(|source| match (*source, self.is_wrapped) {
            (Source::Constant(text), _) | (Source::Setting(text, _), true) => text.to_owned(),
            (Source::Setting(live, test), false) => setting(live, test).to_owned(),
            (Source::Handed(name), _) => text(&row[name]).to_owned(),
            (Source::Uuid, true) => tower_replay::uuid().to_string(),
            (Source::Uuid, false) => new_id().to_string(),
            (Source::Hex, true) => hex(&tower_replay::random::<[u8; 12]>()),
            (Source::Hex, false) => hex(&rand::random::<[u8; 12]>()),
            (Source::Clock(minutes), is_wrapped) => {
                let now = if is_wrapped { tower_replay::now() } else { SystemTime::now() };
                (now.duration_since(UNIX_EPOCH).unwrap().as_millis() as u64 + 60_000 * minutes).to_string()
            }
        });
        let value = parts.collect::<Vec<_>>().join(" ");
        let value = match self.transform {
            Transform::None => value,
            Transform::Upper => value.to_uppercase(),
            Transform::Escape => value.replace('@', "%40").replace(' ', "%20"),
            Transform::Base64 => base64(value),
            Transform::Hash => sha(&value),
        };
        match self.place {
            Place::Plain => store("note", value).await,
            Place::Secret => store("secret", value).await,
            Place::Key => store("counts", json!({ value: 1 })).await,
            Place::Header => store("headers", [["x-note", &value]]).await,
            Place::Html => Ok(json!(format!("<p title=\"{value}\">Hello</p>"))),
        }
    }
}

fn variable(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

fn mutants() -> u64 {
    variable("TOWER_REPLAY_CASES", 400)
}

fn unredacted(recipe: &Recipe) -> Run {
    record_with(&Recorder::builder().redaction(Redaction::off()).in_memory(), recipe.flow())
}

/// Pins each recording in `folder`, which is named after its seed.
fn pin_all(folder: &Path) -> Result<(), ReplayError> {
    let pin = |replay: Replay| {
        let seed = replay.recording().source.as_ref().unwrap().file_stem().unwrap().to_str().unwrap().parse().unwrap();
        play(replay, Recipe::new(seed).flow(), 0)
    };
    Replay::all(folder, pin).map(drop)
}

#[test]
fn once_pinned_unchanged_code_passes_and_redaction_blinds_nothing() {
    let start = variable("TOWER_REPLAY_SEED", 0);
    let end = start + mutants() / MUTANTS_OF_EACH;
    let (mut needed_pins, mut refused, mut passed) = (0, Vec::new(), Vec::new());
    for first in (start..end).step_by(BATCH as usize) {
        let Some(folder) = Folder::or_pin(pin_all) else { return };
        let (seeds, path) = (first..end.min(first + BATCH), |seed| folder.path(&format!("{seed}.json")));
        seeds.clone().for_each(|seed| record(Recipe::new(seed).flow()).save(path(seed)).unwrap());
        // A flow that cannot be pinned fails below, with its recipe.
        folder.try_pin(&[]);
        for seed in seeds.clone().rev() {
            let (recipe, run) = (Recipe::new(seed), Run::load(path(seed)).unwrap());
            refused.extend(play(Replay::of(&run), recipe.flow(), 0).err().map(|error| format!("{recipe:?}\n{error}")));
            let pins = std::fs::read_to_string(path(seed).with_extension("pins")).unwrap_or_default();
            needed_pins += u64::from(pins.contains(r#""pins": {"#));
            for mutant in (0..MUTANTS_OF_EACH).map(|number| recipe.mutant(seed, number)) {
                if play(Replay::of(&run), mutant.flow(), 0).is_ok() {
                    let [recipe, mutant] =
                        [&recipe, &mutant].map(|recipe| Recipe { is_wrapped: true, ..recipe.clone() });
                    // With no redaction and nothing raw, a replay compares every value exactly.
                    let is_a_bug = play(Replay::of(&unredacted(&recipe)), mutant.flow(), 0).is_err();
                    passed.extend(is_a_bug.then(|| format!("{recipe:?} passes as {mutant:?}\n{run}\n{pins}")));
                }
            }
        }
        let (flows, refused, passed) = (seeds.end - start, refused.len(), passed.len());
        println!("{flows} flows: {needed_pins} needed a pin, {refused} failed, and {passed} of their mutants passed");
    }
    assert!(refused.is_empty() && passed.is_empty(), "{}", [passed, refused].concat().join("\n\n"));
    assert!(needed_pins > 0 && needed_pins < end - start);
}

#[test]
fn exports_do_not_depend_on_secrets() {
    let mut compared = 0;
    for recipe in (0..mutants() / 2).map(Recipe::new) {
        let is_repeatable = |source: &Source| !matches!(source, Source::Uuid | Source::Hex | Source::Clock(_));
        // What a flow computes from a secret and does not hide is exported, and its pin says so.
        let is_exception = matches!(recipe.transform, Transform::Base64 | Transform::Hash);
        if is_exception || !recipe.sources.iter().all(is_repeatable) {
            continue;
        }
        let export = |secrets| {
            let mut run = unredacted(&Recipe { secrets, ..recipe.clone() });
            let redact = move || {
                let _world = World::enter(Seeds::default(), UNIX_EPOCH).unwrap();
                Redaction::new().apply(&mut run);
                format!("{:?}", (Vec::from_iter(run.steps.iter().map(|step| (&step.args, &step.answer))), &run.output))
            };
            std::thread::spawn(redact).join().unwrap()
        };
        assert_eq!(export(0), export(1), "{recipe:?}");
        compared += 1;
    }
    assert!(compared > 0);
}
