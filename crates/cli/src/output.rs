//! Results go to stdout and all else to stderr, in colour only on a terminal, and with recorded text escaped.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::value::RawValue;
use tower_replay::Value;
use tower_replay::run::{Outcome, printable};

pub(crate) const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();
pub(crate) const GREEN: Style = AnsiColor::Green.on_default();
pub(crate) const RED: Style = AnsiColor::Red.on_default();
pub(crate) const YELLOW: Style = AnsiColor::Yellow.on_default();

/// How much of a value fits on a line.
pub(crate) const VALUE_CHARS: usize = 100;

pub(crate) fn outcome_style(outcome: Outcome) -> Style {
    match outcome {
        Outcome::Ok => GREEN,
        Outcome::Cancelled => YELLOW,
        _ => RED,
    }
}

/// Writes a result.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::new(anstream::stdout().lock());
    write(&mut out)?;
    out.flush()
}

/// Writes the content of a file as it is. [`print`] would strip whatever looks like a colour code.
pub(crate) fn print_bytes(bytes: &[u8]) -> io::Result<()> {
    io::stdout().write_all(bytes)
}

/// Writes a result as one line of JSON. JSON allows some characters raw that a terminal acts on, so they are escaped.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_string(value)?;
    print(|out| {
        let mut buffer = [0; 4];
        for character in text.chars() {
            let plain = &*character.encode_utf8(&mut buffer);
            if character.is_ascii_whitespace() {
                out.write_all(b" ")?;
            } else if printable(plain) == plain {
                out.write_all(plain.as_bytes())?;
            } else {
                character.encode_utf16(&mut [0; 2]).iter().try_for_each(|unit| write!(out, "\\u{unit:04x}"))?;
            }
        }
        writeln!(out)
    })
}

/// A stored value as a part of a JSON result. It is not parsed, so a large number keeps all its digits.
pub(crate) fn nested(value: &Value) -> Box<RawValue> {
    let text = || serde_json::value::to_raw_value(value.as_str()).expect("text is JSON");
    RawValue::from_string(value.as_str().to_owned()).unwrap_or_else(|_| text())
}

pub(crate) fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub(crate) fn error(message: impl Display) {
    report(RED, "error", message);
}

pub(crate) fn warning(message: impl Display) {
    report(YELLOW, "warning", message);
}

pub(crate) fn note(message: impl Display) {
    report(Style::new(), "note", message);
}

fn report(style: Style, label: &str, message: impl Display) {
    let message = message.to_string();
    let (lines, style) = (Vec::from_iter(message.lines().map(printable)), style.bold());
    _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {}", lines.join("\n"));
}
