//! The clock and entropy, as the crates that services use see them.
#![cfg(interposed)]

use std::hash::{BuildHasher, RandomState};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rand08::RngCore;
use tower_replay_sandbox::{Broken, Seeds, Stopwatch, World, forbid, outside, self_test};
use uuid::Uuid;

const SECONDS: u64 = 1_234_567_890;

fn then() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(SECONDS)
}

fn in_world<T: Send>(entropy: u64, hash: u64, work: impl FnOnce(&World) -> T + Send) -> T {
    let work = || work(&World::enter(Seeds { entropy, hash }, then()).unwrap());
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

fn draws() -> [u128; 4] {
    [Uuid::new_v4().as_u128(), rand::random(), rand08::random(), rand08::rngs::OsRng.next_u64().into()]
}

fn hash() -> u64 {
    RandomState::new().hash_one("key")
}

#[test]
fn the_self_test_passes() {
    assert_eq!(self_test(), Ok(()));
}

#[test]
fn every_time_crate_reads_the_set_clock() {
    let read = || {
        let std = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        let time = time::OffsetDateTime::now_utc().unix_timestamp();
        [std, time, chrono::Utc::now().timestamp(), jiff::Timestamp::now().as_second()]
    };
    in_world(0, 0, |world| {
        assert_eq!(read(), [SECONDS as i64; 4]);
        world.clock().set(then() + Duration::from_secs(60));
        assert_eq!(thread::spawn(read).join().unwrap(), [SECONDS as i64 + 60; 4]);
        assert_eq!((world.clock_reads(), world.entropy_draws()), (8, 0));
    });
}

#[test]
fn timed_waits_still_end() {
    in_world(0, 0, |world| {
        let (started, (_sender, never)) = (Instant::now(), mpsc::channel::<()>());
        assert!(never.recv_timeout(Duration::from_millis(1)).is_err());
        assert!(Instant::now() > started);
        assert_eq!(world.clock_reads(), 0);
    });
}

#[test]
fn entropy_and_hash_keys_each_follow_their_own_seed() {
    let here = || (draws(), hash());
    let in_a_child = || thread::spawn(|| (draws(), hash())).join().unwrap();
    for read in [here as fn() -> _, in_a_child] {
        let [first, again, other_entropy, other_hash] =
            [(1, 1), (1, 1), (2, 1), (1, 2)].map(|(entropy, hash)| in_world(entropy, hash, |_| read()));
        assert_eq!(first, again);
        assert!(first.0.iter().zip(other_entropy.0).all(|(first, other)| *first != other));
        assert_eq!((first.0, first.1), (other_hash.0, other_entropy.1));
        assert_ne!(first.1, other_hash.1);
    }
}

#[test]
fn no_two_draws_or_threads_get_the_same_bytes() {
    let mut ids = in_world(1, 1, |_| {
        let child = || thread::spawn(Uuid::new_v4).join().unwrap();
        vec![Uuid::new_v4(), Uuid::new_v4(), child(), child()]
    });
    ids.sort();
    ids.dedup();
    assert_eq!(ids.len(), 4);
}

#[test]
fn a_seed_gives_the_same_bytes_in_every_release_and_after_other_draws() {
    let after_another_draw = |_: &World| {
        rand08::rngs::OsRng.fill_bytes(&mut [0; 64]);
        Uuid::new_v4().to_string()
    };
    assert_eq!(in_world(1, 1, |_| Uuid::new_v4().to_string()), "7da5c8f0-70db-49ce-9a01-d794fbe918e7");
    assert_eq!(in_world(1, 1, after_another_draw), "7da5c8f0-70db-49ce-9a01-d794fbe918e7");
}

#[test]
fn other_threads_and_work_outside_are_untouched() {
    let read = || (SystemTime::now(), Uuid::new_v4());
    let [first, second] =
        [(); 2].map(|()| in_world(1, 1, |_| outside(|| [read(), thread::spawn(read).join().unwrap()])));
    for (first, second) in first.into_iter().zip(second) {
        assert!(first.0 != then() && first.1 != second.1);
    }
}

#[test]
fn a_thread_that_outlives_its_world_is_released() {
    let outlive = || {
        let (go, wait) = mpsc::channel();
        let late = in_world(1, 1, |_| thread::spawn(move || wait.recv().map(|()| (SystemTime::now(), Uuid::new_v4()))));
        go.send(()).unwrap();
        late.join().unwrap().unwrap()
    };
    let (first, second) = (outlive(), outlive());
    assert!(first.0 != then() && first.1 != second.1);
}

#[test]
fn no_world_is_entered_where_it_is_forbidden() {
    let enter = || (World::enter(Seeds::default(), then()).is_some(), self_test());
    let refused = (false, Err(Broken::Forbidden));
    assert_eq!(forbid(|| [enter(), outside(enter), thread::spawn(enter).join().unwrap()]), [refused; 3]);
    assert_eq!(enter(), (true, Ok(())));
}

#[test]
fn a_stopwatch_counts_reads_and_can_make_them_race() {
    let (plain, racing) = (Stopwatch::new(), Stopwatch::racing());
    let before = Instant::now();
    let watched = plain.during(Instant::now);
    assert!(before <= watched && watched <= Instant::now());
    assert_eq!(plain.reads(), 1);
    let (first, second) = racing.during(|| (Instant::now(), Instant::now()));
    assert!(second - first == Duration::from_secs(1) && second <= Instant::now());
}
