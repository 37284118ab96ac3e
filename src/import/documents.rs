//! Cuts text into JSON documents, whether each has a line or many, and finds the next one after one that is torn.

use std::io::Read;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use memchr::memmem::Finder;

use super::{LoadError, LoadErrorKind};
use crate::run::RunId;

/// Jaeger's UI nests a copy of each span's parent in it, so its downloads are three times as deep as the trace.
const MAX_DEPTH: usize = 512;

const CHUNK_BYTES: usize = 256 * 1024;

/// How a line of OTLP starts. After a disk has filled, one can follow a torn line with no line break between.
const OTLP_START: &[u8] = br#"{"resourceSpans":"#;

/// A document, or why the text at its place is none.
type Document<'a> = Result<&'a [u8], LoadError>;

pub(super) struct Documents<R> {
    reader: R,
    limit: usize,
    buffer: Vec<u8>,
    /// Where in the buffer the current document starts.
    start: usize,
    /// The line that `start` is on.
    line: u64,
    /// The bytes that were passed over since the last readable document. They count towards the limit.
    passed: usize,
    /// The length of the document that was handed out last, until it is accepted.
    offered: Option<usize>,
    /// Whether the last readable document had no line break in it.
    in_lines: bool,
    /// If only one run is wanted, a search for each of the [ways that exports write its id](spellings).
    wanted: Vec<Finder<'static>>,
    /// The last line that was searched for them.
    searched_line: u64,
}

impl<R: Read> Documents<R> {
    pub(super) fn new(reader: R, limit: usize, only: Option<RunId>) -> Self {
        let wanted = only.into_iter().flat_map(spellings).map(|text| Finder::new(&text).into_owned()).collect();
        Self {
            reader,
            limit,
            buffer: Vec::new(),
            start: 0,
            line: 1,
            passed: 0,
            offered: None,
            in_lines: false,
            wanted,
            searched_line: 0,
        }
    }

    /// The next document and its line. Unless it is [accepted](Self::accept), the search goes on inside it.
    pub(super) fn next(&mut self) -> Result<Option<(u64, Document<'_>)>, LoadError> {
        if self.offered.take().is_some() {
            self.recover()?;
        }
        loop {
            if !self.skip_space()? {
                return Ok(None);
            }
            if !self.skip_unwanted_line()? {
                break;
            }
        }
        let length = match self.rest()[0] {
            b'{' | b'[' => self.measure()?,
            b'<' if self.rest().starts_with(b"<<<<<<<") => Err("it has a merge conflict"),
            b'<' => Err("it is an HTML page, not an export. A login page or a web UI was probably saved in its place"),
            _ => Err("it is not JSON. Exports are OTLP, Jaeger or Tempo JSON, or the Collector's protobuf files"),
        };
        self.offered = Some(length.unwrap_or(0));
        Ok(Some((self.line, length.map(|length| &self.rest()[..length]).map_err(LoadError::not_an_export))))
    }

    /// Moves past the document that was handed out last.
    pub(super) fn accept(&mut self) {
        let (line, length) = (self.line, self.offered.take().unwrap_or(0));
        self.advance(length);
        self.in_lines = self.line == line;
        self.passed = 0;
    }

    fn rest(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn advance(&mut self, bytes: usize) {
        self.line += memchr::memchr_iter(b'\n', &self.rest()[..bytes]).count() as u64;
        self.start += bytes;
        self.passed = self.passed.saturating_add(bytes);
    }

    /// Reads more, and gives whether there was any.
    fn fill(&mut self) -> Result<bool, LoadError> {
        if self.rest().len() > self.limit || self.passed > self.limit {
            return Err(LoadError::large_message(self.limit));
        }
        self.buffer.drain(..self.start);
        self.start = 0;
        let read = self.reader.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut self.buffer);
        Ok(read.map_err(LoadError::io)? > 0)
    }

    /// Gives whether anything follows the white space.
    fn skip_space(&mut self) -> Result<bool, LoadError> {
        loop {
            self.advance(self.rest().len() - self.rest().trim_ascii_start().len());
            if !self.rest().is_empty() {
                return Ok(true);
            }
            if !self.fill()? {
                return Ok(false);
            }
        }
    }

    /// Moves past a line of JSON that does not mention the wanted run, and gives whether it did.
    fn skip_unwanted_line(&mut self) -> Result<bool, LoadError> {
        if self.wanted.is_empty() || !self.in_lines || self.line == self.searched_line {
            return Ok(false);
        }
        self.searched_line = self.line;
        let mut length = 0;
        loop {
            let found = memchr::memchr(b'\n', &self.rest()[length..]);
            length = found.map_or(self.rest().len(), |found| length + found);
            if found.is_some() || length > self.limit || !self.fill()? {
                break;
            }
        }
        let line = self.rest()[..length].trim_ascii_end();
        let unwanted = length <= self.limit
            && matches!(line, [b'{', .., b'}'])
            && self.wanted.iter().all(|spelling| spelling.find(line).is_none());
        if unwanted {
            self.start += length;
            self.passed = 0;
        }
        Ok(unwanted)
    }

    /// The length of the document that starts here, by its brackets.
    fn measure(&mut self) -> Result<Result<usize, &'static str>, LoadError> {
        const TORN: &str = "its JSON stops before the end. It was cut, or is still being written";
        let mut scan = Scan::default();
        loop {
            match scan.resume(self.rest()) {
                Some(End::At(length)) if length > self.limit => return Err(LoadError::large_message(self.limit)),
                Some(End::At(length)) => return Ok(Ok(length)),
                Some(End::Torn) => return Ok(Err(TORN)),
                Some(End::TooDeep) => {
                    let message = format!("line {}: its JSON nests deeper than the limit of {MAX_DEPTH}", self.line);
                    return Err(LoadError::new(LoadErrorKind::Limit, message));
                }
                None if self.fill()? => {}
                None => return Ok(Err(TORN)),
            }
        }
    }

    /// Moves to the next place where a document is likely to start, or else to the end.
    fn recover(&mut self) -> Result<(), LoadError> {
        self.advance(1);
        loop {
            let rest = self.rest();
            let starts = |at: &usize| rest[..*at].ends_with(b"\n") || rest[*at..].starts_with(OTLP_START);
            if let Some(at) = memchr::memchr_iter(b'{', rest).find(starts) {
                self.advance(at);
                return Ok(());
            }
            // The last few bytes are kept, since the text that starts a document may lie across two reads.
            self.advance(rest.len().saturating_sub(OTLP_START.len()));
            if !self.fill()? {
                self.advance(self.rest().len());
                return Ok(());
            }
        }
    }
}

/// A text for each way that exports write this id. Every span of the run has one of them.
fn spellings(id: RunId) -> [String; 3] {
    // Writers differ on leading zeros, and on how they spell and escape base64's two signs.
    let base64 = BASE64_STANDARD_NO_PAD.encode(id.0.to_be_bytes());
    let base64 = base64.split(['+', '/']).max_by_key(|part| part.len()).unwrap_or_default();
    [format!("{:x}", id.0), format!("{:X}", id.0), base64.to_owned()]
}

/// Follows the brackets and strings of a document as its bytes arrive.
#[derive(Default)]
struct Scan {
    at: usize,
    depth: usize,
    in_string: bool,
    /// Whether a value has just ended. Another that follows with no comma shows that the document is torn.
    after_value: bool,
}

enum End {
    At(usize),
    Torn,
    TooDeep,
}

impl Scan {
    fn resume(&mut self, text: &[u8]) -> Option<End> {
        loop {
            if self.in_string {
                let found = memchr::memchr3(b'"', b'\\', b'\n', text.get(self.at..)?);
                self.at = found.map_or(text.len(), |found| self.at + found);
            }
            let byte = *text.get(self.at)?;
            self.at += 1;
            match byte {
                b'\n' if self.in_string => return Some(End::Torn),
                b'\\' if self.in_string => self.at += 1,
                b'"' if self.in_string => (self.in_string, self.after_value) = (false, true),
                b'"' | b'{' | b'[' if self.after_value => return Some(End::Torn),
                b'"' => self.in_string = true,
                b'{' | b'[' if self.depth == MAX_DEPTH => return Some(End::TooDeep),
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth == 1 => return Some(End::At(self.at)),
                b'}' | b']' => (self.depth, self.after_value) = (self.depth - 1, true),
                b',' | b':' => self.after_value = false,
                b' ' | b'\t' | b'\r' | b'\n' => {}
                _ => self.after_value = true,
            }
        }
    }
}
