//! The parts of a multipart body. The crates that read them give copies, and redaction needs their places.

use std::ops::Range;

use memchr::memmem;

use super::media::MediaType;

pub(crate) struct Part {
    /// Its headers. Empty for what stands before the first boundary and after the last.
    pub(crate) head: Range<usize>,
    pub(crate) content: Range<usize>,
}

impl Part {
    pub(crate) fn start(&self) -> usize {
        if self.head.is_empty() { self.content.start } else { self.head.start }
    }

    pub(crate) fn header<'a>(&self, body: &'a [u8], name: &str) -> MediaType<'a> {
        let mut lines = body[self.head.clone()].split(|&byte| byte == b'\n');
        let value = lines.find_map(|line| {
            let (key, value) = line.split_at(memchr::memchr(b':', line)?);
            key.eq_ignore_ascii_case(name.as_bytes()).then(|| value[1..].trim_ascii())
        });
        MediaType(value.unwrap_or_default())
    }
}

/// The boundary of `body`, if it is multipart. A client may send its form under a type that it set by hand.
pub(crate) fn boundary<'a>(media_type: MediaType<'a>, body: &'a [u8]) -> Option<&'a [u8]> {
    let first_line = || {
        let rest = body.strip_prefix(b"--")?;
        let (line, rest) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest.get(..20)?.eq_ignore_ascii_case(b"content-disposition:").then(|| line.trim_ascii_end())
    };
    media_type.matches("multipart/*").then(|| media_type.parameter("boundary")).flatten().or_else(first_line)
}

/// Everything between the boundaries, or `None` if there is no boundary in `body`.
pub(crate) fn parts(body: &[u8], boundary: &[u8]) -> Option<Vec<Part>> {
    let delimiter = [b"--", boundary].concat();
    let at_line_start = |&at: &usize| at == 0 || body[at - 1] == b'\n';
    let mut starts = memmem::find_iter(body, &delimiter).filter(at_line_start).peekable();
    let mut parts = vec![Part { head: 0..0, content: 0..*starts.peek()? }];
    while let Some(at) = starts.next() {
        let start = at + delimiter.len();
        // The line break before a boundary belongs to the boundary.
        let end = starts.peek().map_or(body.len(), |&next| next - 1 - usize::from(body[..next].ends_with(b"\r\n")));
        let end = end.max(start);
        let mut breaks = memchr::memchr_iter(b'\n', &body[start..end]).map(|length| start + length + 1);
        let content = breaks.find_map(|line| match body[line..end] {
            [b'\n', ..] => Some(line + 1),
            [b'\r', b'\n', ..] => Some(line + 2),
            _ => None,
        });
        parts.push(match content {
            _ if body[start..].starts_with(b"--") => Part { head: 0..0, content: start..end },
            Some(content) => Part { head: start..content, content: content..end },
            None => Part { head: start..end, content: end..end },
        });
    }
    Some(parts)
}
