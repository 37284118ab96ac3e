//! Both sides of each limit. The endless inputs show that nothing is read far past one.

use std::io::{self, Read};

use tower_replay::import::LoadErrorKind::*;
use tower_replay::import::Loader;
use tower_replay::{LoadError, Runs};

use crate::support::*;

fn limited(reader: impl Read, bytes: usize) -> Result<Runs, LoadError> {
    Loader::new().reader(reader).max_message_bytes(bytes).load()
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: usize| format!(r#"{{"data":[],"x":{}{}}}"#, "[".repeat(depth - 1), "]".repeat(depth - 1));
    assert!(Runs::read(nested(512).as_bytes()).is_ok());
    assert_says(&Runs::read(nested(513).as_bytes()).unwrap_err(), Limit, "nests deeper than the limit of 512");
    assert_says(&Runs::read(io::repeat(b'[')).unwrap_err(), Limit, "nests deeper");
}

#[test]
fn a_message_is_limited_but_a_file_of_lines_is_not() {
    let (text, binary) = (otlp(&run(0)).to_string(), protobuf(&run(0)));
    let cases = [
        (format!("{text}\n").into_bytes(), text.len()),
        (gzip(&text), text.len()),
        (frame(&binary), binary.len()),
        (frame(zstd(&binary)), binary.len()),
    ];
    for (message, bytes) in cases {
        assert_eq!(limited(&message.repeat(100)[..], bytes).unwrap().len(), 1);
        assert_says(&limited(&message[..], bytes - 1).unwrap_err(), Limit, &format!("limit of {} bytes", bytes - 1));
    }
}

#[test]
fn endless_input_is_refused() {
    for (start, filler) in [("", b' '), ("", b'\n'), ("", b'x'), ("{\"a\":\"", b'x'), ("{}\n{", b' '), ("{}\n", 0)] {
        let endless = || start.as_bytes().chain(io::repeat(filler));
        assert_says(&limited(endless(), 100_000).unwrap_err(), Limit, "over the limit");
        let search = Loader::new().reader(endless()).max_message_bytes(100_000).find(run(0).id);
        assert_says(&search.unwrap_err(), Limit, "over the limit");
    }
    assert_says(&Runs::read(io::repeat(0)).unwrap_err(), NotAnExport, "message 1");
}

#[test]
fn decompression_stops_at_the_limit() {
    struct Cycle(Vec<u8>, usize);

    impl Read for Cycle {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&self.0[self.1..]).read(buffer).inspect(|bytes| self.1 = (self.1 + bytes) % self.0.len())
        }
    }

    let spaces = vec![b' '; 100_000];
    for bomb in [gzip(&spaces), zstd(&spaces), frame(zstd(&spaces).repeat(1000))] {
        assert_says(&limited(Cycle(bomb, 0), 200_000).unwrap_err(), Limit, "over the limit");
    }
}

#[test]
fn a_run_is_limited_and_repeats_do_not_count() {
    let export = line_per_span(&run(0))[1].repeat(100) + &line(&run(0));
    let load = |bytes| Loader::new().reader(export.as_bytes()).max_run_bytes(bytes).load();
    assert_eq!(load(4000).unwrap().len(), 1);
    assert_says(&load(700).unwrap_err(), Limit, "run 0beffbe3ffabcd00 is over the limit of 700 bytes");
}
