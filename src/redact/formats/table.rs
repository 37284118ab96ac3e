//! CSV, with commas, semicolons, tabs or bars.

use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::redact::text::{run_end, trim};

/// Of two that are as frequent, the later one is taken.
const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

fn first_line(text: &[u8]) -> &[u8] {
    &text[..run_end(&text[..text.len().min(4096)], 0, |byte| !matches!(byte, b'\r' | b'\n'))]
}

/// The delimiter that the first line has most of, past a title or a comment.
pub(crate) fn delimiter(text: &[u8]) -> u8 {
    let mut lines = text[..text.len().min(4096)].split(|byte| matches!(byte, b'\r' | b'\n'));
    let line = lines.find(|line| line.iter().any(|byte| DELIMITERS.contains(byte))).unwrap_or_default();
    let unquoted = || line.split(|&byte| byte == b'"').step_by(2).flatten();
    DELIMITERS.into_iter().max_by_key(|delimiter| unquoted().filter(|byte| *byte == delimiter).count()).unwrap_or(b',')
}

/// The delimiter of text that nothing declares to be a table, if its first line is a row of names with another below.
pub(crate) fn sniff(text: &[u8]) -> Option<u8> {
    let (line, delimiter) = (first_line(text), delimiter(text));
    // Markdown has a bar at each end of a row, and blanks around each cell.
    let framed = line.strip_prefix(b"|").and_then(|line| line.strip_suffix(b"|"));
    let is_name = |cell: &[u8]| {
        let cell = if framed.is_some() { cell.trim_ascii() } else { cell };
        let cell = &cell[trim(cell, 0..cell.len(), |byte| byte == b'"')];
        cell.first().is_some_and(u8::is_ascii_alphabetic)
            && cell.len() <= 40
            && cell.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(byte))
    };
    let has_columns =
        line.contains(&delimiter) && first_line(text[line.len()..].trim_ascii_start()).contains(&delimiter);
    (has_columns && framed.unwrap_or(line).split(|&byte| byte == delimiter).all(is_name)).then_some(delimiter)
}

/// Gives `visit` each row as the places of its cells, without their quotes.
pub(crate) fn rows(text: &[u8], delimiter: u8, mut visit: impl FnMut(&[Range<usize>])) {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let (mut row, mut unquoted) = (Vec::new(), [0; 1024]);
    let mut start = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let mut end = start;
    loop {
        let (result, read, _) = reader.read_field(&text[end..], &mut unquoted);
        end += read;
        match result {
            ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
            ReadFieldResult::End => return,
            ReadFieldResult::Field { record_end } => {
                // What was read includes the delimiter or the line break after the cell, and blank lines before it.
                let cell = start..if record_end { end } else { end - 1 };
                let cell = trim(text, cell, |byte| matches!(byte, b'\r' | b'\n'));
                row.push(match text[cell.clone()] {
                    [b'"', .., b'"'] => cell.start + 1..cell.end - 1,
                    _ => cell,
                });
                start = end;
                if record_end {
                    visit(&row);
                    row.clear();
                }
            }
        }
    }
}
