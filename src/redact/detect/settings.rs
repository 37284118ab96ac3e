//! Values that go by lines, as in YAML, TOML and `.env` files.

use std::ops::Range;

use memchr::memmem;

use super::personal::is_complaint;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::{MAX_LABEL, Names};
use crate::redact::text::{run_end, run_start, trim};

fn line_end(text: &[u8], from: usize) -> usize {
    run_end(text, from, |byte| !matches!(byte, b'\n' | b'\r'))
}

/// Where the line starts, if only blanks and the dash of a list stand before `name` in it.
pub(super) fn line_start(text: &[u8], name: usize) -> Option<usize> {
    let start = run_start(text, name, |byte| matches!(byte, b' ' | b'\t' | b'-'));
    matches!(text[..start], [] | [.., b'\n']).then_some(start)
}

/// What the line above says about the `value:` at `name`, if it is `name: DB_PASSWORD` or the like.
pub(super) fn label_above(text: &[u8], name: usize, names: &Names) -> Option<Class> {
    let start = line_start(text, name)?;
    let above =
        text[start.saturating_sub(2 * MAX_LABEL)..start].trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?;
    let label = above[run_end(above, 0, |byte| matches!(byte, b' ' | b'-'))..].strip_prefix(b"name:")?;
    names.class_of_label(&label[trim(label, 0..label.len(), |byte| matches!(byte, b' ' | b'"' | b'\''))])
}

/// The credential after the `separator` of the `name` that starts a line, unless it is one word or in plain quotes.
pub(super) fn value(text: &[u8], name: usize, separator: usize, class: Class) -> Option<Range<usize>> {
    let column = name - line_start(text, name)?;
    let mut start = run_end(text, separator + 1, |byte| byte == b' ');
    let end = line_end(text, start);
    // One line alone is more likely a message.
    (name > column || end < text.len()).then_some(())?;
    if start > separator + 1 && text.get(start) == Some(&b'&') {
        start = run_end(text, run_end(&text[..end], start, |byte| byte != b' '), |byte| byte == b' ');
    }
    let comment = memmem::find(&text[start..end], b" #").map(|length| start + length);
    let value = trim(text, start..comment.unwrap_or(end), |byte| byte == b' ');
    match &text[value.clone()] {
        [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => {
            let (quotes, start) = (&text[start..start + 3], start + 3);
            Some(start..memmem::find(&text[start..], quotes).map_or(text.len(), |length| start + length))
        }
        [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+' | b'0'..=b'9'] => Some(below(text, end, |indent, _| indent > column)),
        // The members of a map have names of their own.
        [] => {
            let is_scalar = |line: &[u8]| memmem::find(line, b": ").is_none() && !line.ends_with(b":");
            let items = below(text, end, |indent, line| {
                is_scalar(line)
                    && (indent > column
                        || line.starts_with(b"- ")
                        || column == 0 && !line.iter().any(|byte| b" =[".contains(byte)))
            });
            Some(trim(text, items, |byte| matches!(byte, b'-' | b' ' | b'"' | b'\'')))
        }
        [b'"' | b'\'' | b'[' | b'{' | b'$' | b'?' | b'>' | b':' | b'=', ..] => None,
        line => {
            let others = &line[run_end(line, 0, |byte| byte != b' ')..];
            let is_phrase = class == Class::Password && !others.iter().any(|byte| b"=:\",".contains(byte));
            (if others.is_empty() {
                comment.is_some() || start > separator + 2
            } else {
                is_phrase && !is_complaint(line)
            })
            .then_some(value)
        }
    }
}

/// The lines after `from`, for as long as each `belongs` by its indent and its text.
fn below(text: &[u8], from: usize, belongs: impl Fn(usize, &[u8]) -> bool) -> Range<usize> {
    let next = |end: usize| run_end(text, end, |byte| byte.is_ascii_whitespace());
    let mut end = from;
    loop {
        let start = next(end);
        let line = start..line_end(text, start);
        if line.is_empty() || !belongs(start - run_start(text, start, |byte| byte == b' '), &text[line.clone()]) {
            return next(from).min(end)..end;
        }
        end = line.end;
    }
}
