//! CSV, with commas, semicolons, tabs or bars.

use std::mem;
use std::ops::Range;

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::redact::text::{BOM, range_in, trim};

/// Of two that are as frequent, the later one is taken.
const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];

/// Markdown has this line before and after a table that it quotes.
const FENCE: &[u8] = b"```";

/// The longest name of a column, in text that nothing declares to be a table.
pub(crate) const MAX_NAME: usize = 40;

/// The lines among which a table's names are looked for.
fn first_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let (text, mut start) = (text.strip_prefix(BOM).unwrap_or(text), 0);
    let ends = memchr::memchr2_iter(b'\r', b'\n', text).chain([text.len()]);
    ends.map(move |end| &text[mem::replace(&mut start, end + 1)..end]).filter(|line| !line.is_empty()).take(12)
}

/// How often `delimiter` stands in `line`, outside quotes.
fn count(line: &[u8], delimiter: u8) -> usize {
    line.split(|&byte| byte == b'"').step_by(2).flatten().filter(|&&byte| byte == delimiter).count()
}

fn commonest_delimiter(line: &[u8]) -> u8 {
    DELIMITERS.into_iter().max_by_key(|&delimiter| count(line, delimiter)).unwrap_or(b',')
}

/// Whether `byte` may stand in a row of names, in text that nothing declares to be a table.
pub(crate) fn is_in_row_of_names(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_- \"".contains(&byte) || DELIMITERS.contains(&byte)
}

/// The delimiter of `line`, if it has nothing but names and gaps.
fn delimiter_of_names(line: &[u8]) -> Option<u8> {
    let delimiter = line.iter().all(|&byte| is_in_row_of_names(byte)).then(|| commonest_delimiter(line))?;
    let is_name = |cell: &[u8]| {
        let name = &cell[trim(cell, 0..cell.len(), |byte| matches!(byte, b'"' | b' '))];
        name.len() <= MAX_NAME
            && name.iter().all(|byte| !DELIMITERS.contains(byte))
            && !name.first().is_some_and(u8::is_ascii_digit)
    };
    (line.contains(&delimiter) && line.split(|&byte| byte == delimiter).all(is_name)).then_some(delimiter)
}

/// The rows of names near the top, with their delimiters. Prose has commas too, so the lines below must be as wide.
fn rows_of_names(text: &[u8]) -> impl Iterator<Item = (&[u8], u8)> {
    first_lines(text).enumerate().filter_map(move |(index, line)| {
        let delimiter = delimiter_of_names(line)?;
        let mut below = first_lines(text).skip(index + 1).take(2).filter(|line| !line.starts_with(FENCE)).peekable();
        let has_rows = below.peek().is_some() && below.all(|row| count(row, delimiter) >= count(line, delimiter));
        has_rows.then_some((line, delimiter))
    })
}

/// The delimiter of a table, past a title or a comment.
pub(crate) fn delimiter(text: &[u8]) -> u8 {
    let first = || first_lines(text).find(|line| line.iter().any(|byte| DELIMITERS.contains(byte)));
    rows_of_names(text).next().map_or_else(|| commonest_delimiter(first().unwrap_or_default()), |(_, it)| it)
}

/// The first line and its delimiter, if it is a row of names as a program writes one, with another row below.
fn plain_header(text: &[u8]) -> Option<(&[u8], u8)> {
    let mut lines = first_lines(text);
    let line = lines.next()?;
    let delimiter = delimiter_of_names(line)?;
    // Markdown has a bar at each end of a row, and blanks around each cell.
    let is_framed = line.starts_with(b"|") && line.ends_with(b"|");
    let is_tight = || line.split(|&byte| byte == delimiter).all(|cell| cell.first().is_some_and(|&byte| byte != b' '));
    ((is_framed || is_tight()) && lines.next()?.contains(&delimiter)).then_some((line, delimiter))
}

/// The delimiter of text that nothing declares to be a table, if it plainly is one or names a private column.
pub(crate) fn sniff(text: &[u8], is_private: impl Fn(&[u8]) -> bool) -> Option<u8> {
    plain_header(text).map(|(_, delimiter)| delimiter).or_else(|| first_private(rows_of_names(text), is_private))
}

/// The same for a body that otherwise becomes filler. The rules must know its language, and no other text may follow
/// it.
pub(crate) fn sniff_whole(text: &[u8], is_private: impl Fn(&[u8]) -> bool) -> Option<u8> {
    let is_readable = |(names, _): &(&[u8], u8)| names.is_ascii();
    let reaches_the_end = |&(names, delimiter): &(&[u8], u8)| {
        let (start, mut is_table) = (range_in(text, names).unwrap_or_default().start, true);
        rows(&text[start..], delimiter, |row| is_table &= row.len() > 1 || text[start..][row[0].clone()] == *FENCE);
        is_table
    };
    let titled = || first_private(rows_of_names(text).filter(is_readable).filter(reaches_the_end), is_private);
    plain_header(text).filter(is_readable).map(|(_, delimiter)| delimiter).or_else(titled)
}

/// The delimiter of `text`, if it is a table that names a private column.
pub(crate) fn sniff_private(text: &[u8], is_private: impl Fn(&[u8]) -> bool) -> Option<u8> {
    first_private(plain_header(text).into_iter().chain(rows_of_names(text)), is_private)
}

/// The delimiter of the first of `rows` that names a private column.
fn first_private<'a>(mut rows: impl Iterator<Item = (&'a [u8], u8)>, is_private: impl Fn(&[u8]) -> bool) -> Option<u8> {
    rows.find(|&(line, delimiter)| line.split(|&byte| byte == delimiter).any(&is_private)).map(|(_, it)| it)
}

/// Whether all the rows are equally wide, with no blank line between them.
pub(crate) fn is_even(text: &[u8], delimiter: u8) -> bool {
    let (mut width, mut is_even) = (None, true);
    rows(text, delimiter, |row| is_even &= *width.get_or_insert(row.len()) == row.len());
    is_even && text.trim_ascii().split(|&byte| byte == b'\n').all(|line| !line.trim_ascii().is_empty())
}

/// Gives `visit` each row as the places of its cells, without their quotes.
pub(crate) fn rows(text: &[u8], delimiter: u8, mut visit: impl FnMut(&[Range<usize>])) {
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let (mut row, mut unquoted) = (Vec::new(), [0; 1024]);
    let mut start = if text.starts_with(BOM) { BOM.len() } else { 0 };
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
