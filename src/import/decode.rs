//! Tells what a stream is by its first bytes, and takes it apart into messages.

use std::cell::Cell;
use std::io::{self, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::collect::Collector;
use super::documents::Documents;
use super::{LoadError, LoadErrorKind, json, protobuf};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];

/// Reads one file or stream. What cannot be read is passed over, as long as something else in it can.
pub(super) fn read(reader: impl Read, collector: &mut Collector<'_>) -> Result<(), LoadError> {
    let cut = Cell::new(false);
    let (start, reader) = peek(reader)?;
    let reader: Box<dyn Read> = if start.starts_with(GZIP) {
        Box::new(Unfinished(MultiGzDecoder::new(reader), &cut))
    } else if start.starts_with(ZSTD) {
        Box::new(Unfinished(zstd::Decoder::new(reader).map_err(LoadError::io)?, &cut))
    } else {
        Box::new(reader)
    };

    let (start, reader) = peek(reader)?;
    let mut tally = Tally::default();
    // A binary export starts with its first message's length in four bytes, highest first. Below 144 MiB that first
    // byte is less than a tab, which no text starts with.
    if start.first().is_some_and(|byte| *byte < b'\t') {
        read_frames(reader, collector, &mut tally)?;
    } else {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
        read_text(text, collector, &mut tally)?;
    }
    if cut.get() {
        tally.unread.insert(0, LoadError::not_an_export("its compressed stream stops before the end"));
    }
    tally.finish(collector)
}

fn peek<R: Read>(mut reader: R) -> Result<(Vec<u8>, impl Read), LoadError> {
    let mut start = Vec::new();
    read_up_to(&mut reader, 4, &mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(reader)))
}

fn read_up_to(reader: impl Read, bytes: usize, out: &mut Vec<u8>) -> Result<usize, LoadError> {
    out.clear();
    reader.take(bytes as u64).read_to_end(out).map_err(LoadError::io)
}

fn read_text(text: impl Read, collector: &mut Collector<'_>, tally: &mut Tally) -> Result<(), LoadError> {
    let mut documents = Documents::new(text, collector.settings.max_message_bytes, collector.settings.only);
    while let Some((line, document)) = documents.next()? {
        // `{}` is how OTLP writes an export with no spans, so it is no error. But any script may have such a line, so
        // it does not count as proof that the file is an export.
        let empty = matches!(document, Ok(b"{}"));
        if empty || tally.count(document.and_then(|text| json::read(text, collector)), "line", line, collector)? {
            documents.accept();
        }
    }
    Ok(())
}

/// Reads messages that each follow their length, as the Collector writes protobuf and anything that it compresses.
fn read_frames(mut reader: impl Read, collector: &mut Collector<'_>, tally: &mut Tally) -> Result<(), LoadError> {
    let limit = collector.settings.max_message_bytes;
    let (mut frame, mut plain) = (Vec::new(), Vec::new());
    for number in 1.. {
        if read_up_to(&mut reader, 4, &mut frame)? == 0 {
            break;
        }
        let length = frame.first_chunk().map(|length| u32::from_be_bytes(*length) as usize);
        // After a message that could not be read, these four bytes may be no length, so the limit is not blamed for
        // them.
        if length.is_some_and(|length| length > limit) && tally.unread.is_empty() {
            return Err(LoadError::large_message(limit));
        }
        let length = length.filter(|length| (1..=limit).contains(length));
        if length.is_none() || Some(read_up_to(&mut reader, length.unwrap_or(0), &mut frame)?) != length {
            let torn = LoadError::not_an_export("it is not whole, so nothing from there on can be read");
            return tally.count(Err(torn), "message", number, collector).map(drop);
        }
        let read = decompress(&frame, limit, &mut plain).and_then(|message| match message.first() {
            Some(b'{') => json::read(message, collector),
            _ => protobuf::read(message, collector),
        });
        tally.count(read, "message", number, collector)?;
    }
    Ok(())
}

fn decompress<'a>(frame: &'a [u8], limit: usize, plain: &'a mut Vec<u8>) -> Result<&'a [u8], LoadError> {
    if !frame.starts_with(ZSTD) {
        return Ok(frame);
    }
    let decoder = zstd::Decoder::with_buffer(frame).map_err(LoadError::io)?;
    match read_up_to(decoder, limit.saturating_add(1), plain) {
        Ok(bytes) if bytes > limit => Err(LoadError::large_message(limit)),
        Ok(_) => Ok(plain),
        Err(error) => Err(LoadError::not_an_export(format!("it is not valid zstd ({error})"))),
    }
}

/// Keeps track of the messages of one stream that could not be read.
#[derive(Default)]
struct Tally {
    /// Whether any message could.
    readable: bool,
    /// Those since the last that could.
    unread: Vec<LoadError>,
}

impl Tally {
    /// After so many unreadable messages in a row, the stream is no export, however long it goes on.
    const PATIENCE: usize = 10_000;

    /// Gives whether the message was read.
    fn count(
        &mut self,
        read: Result<(), LoadError>,
        unit: &str,
        number: u64,
        collector: &mut Collector<'_>,
    ) -> Result<bool, LoadError> {
        match read {
            Ok(()) => {
                self.readable = true;
                self.unread.drain(..).for_each(|error| collector.skip(&error));
                Ok(true)
            }
            Err(error) if error.kind() != LoadErrorKind::NotAnExport => Err(error),
            Err(_) if self.unread.len() == Self::PATIENCE => Err(self.unread.swap_remove(0)),
            Err(error) => {
                self.unread.push(LoadError::not_an_export(format!("{unit} {number}: {error}")));
                Ok(false)
            }
        }
    }

    fn finish(mut self, collector: &mut Collector<'_>) -> Result<(), LoadError> {
        if !self.readable && !self.unread.is_empty() {
            return Err(self.unread.swap_remove(0));
        }
        self.unread.iter().for_each(|error| collector.skip(error));
        Ok(())
    }
}

/// Lets a compressed stream that is still being written end where it is, and notes that it did.
struct Unfinished<'a, R>(R, &'a Cell<bool>);

impl<R: Read> Read for Unfinished<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.1.set(true);
                Ok(0)
            }
            read => read,
        }
    }
}
