//! Copies a message into its run as it passes by, within the limits.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::IoSlice;
use std::task::Poll;

use bytes::Buf;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame};

use super::message_buffer::{Head, OVERHEAD, Tag, headers_size, omit_body, put, put_headers};
use crate::record::{Recording, Side, SideBytes, Tap};

/// The most that is set aside for a body before any of it has come.
const MAX_ADVANCE: u64 = 2048;

/// The most pieces that one frame may have, if its buffer is not contiguous.
const MAX_PIECES: usize = 64;

pub(super) struct Copier {
    tap: Tap,
    side: Side,
    limit: usize,
    /// The least that the body will come to, by its own account.
    announced: u64,
    bytes: u64,
    frames: u64,
    is_omitted: bool,
    is_waiting: bool,
    has_ended: bool,
}

impl Copier {
    /// Writes the head. Gives `None` if there is no body to copy.
    #[inline]
    pub(super) fn begin(recording: &Recording, side: Side, head: &impl Head, body: &impl Body) -> Option<Self> {
        let limits = recording.limits();
        let limit = if side == Side::Input { limits.request_body_bytes } else { limits.response_body_bytes };
        let (is_empty, announced) = (body.is_end_stream(), body.size_hint().lower());
        let size = head.size();
        recording.write(side, size, |out, room| {
            out.reserve(if room.is_ok() { size + announced.min(MAX_ADVANCE) as usize + 2 * OVERHEAD } else { 0 });
            head.write(out, room);
            if is_empty {
                put(out, Tag::Finished, &[]);
            }
        });
        (!is_empty).then(|| Self {
            tap: recording.tap(),
            side,
            limit,
            announced,
            bytes: 0,
            frames: 0,
            is_omitted: false,
            is_waiting: false,
            has_ended: false,
        })
    }

    /// How many bytes of data have passed.
    pub(super) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Whether the last poll found nothing ready.
    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Whether the body has finished or failed.
    pub(super) fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Takes note of what a poll gave, and of whether the body said afterwards that it is over.
    #[inline]
    pub(super) fn observe<D: Buf, E: Display>(&mut self, poll: &Poll<Option<Result<Frame<D>, E>>>, is_last: bool) {
        if self.has_ended {
            return;
        }
        self.is_waiting = poll.is_pending();
        match poll {
            Poll::Pending => {}
            Poll::Ready(None) => self.finish(),
            Poll::Ready(Some(Err(error))) => self.fail(&error.to_string()),
            Poll::Ready(Some(Ok(frame))) => match (frame.data_ref(), frame.trailers_ref()) {
                (Some(data), _) => self.data(data, is_last),
                (_, Some(trailers)) => self.trailers(trailers),
                (None, None) => {}
            },
        }
    }

    #[inline]
    fn data(&mut self, data: &impl Buf, is_last: bool) {
        let size = data.remaining();
        (self.bytes, self.frames) = (self.bytes + size as u64, self.frames + 1);
        if !self.is_omitted {
            let fits = self.bytes.max(self.announced) <= self.limit as u64;
            match if fits { peek(data) } else { Err(over_limit(self.limit)) } {
                Ok(bytes) => return self.store(size, is_last, |out| put(out, Tag::Data, &[&bytes])),
                Err(reason) => self.omit(&reason),
            }
        }
        if is_last {
            self.finish();
        }
    }

    fn trailers(&mut self, trailers: &HeaderMap) {
        self.store(headers_size(trailers), true, |out| {
            put(out, Tag::Trailers, &[]);
            put_headers(out, trailers);
        });
    }

    /// Lets `write` add about `size` bytes, or else omits the body.
    #[inline]
    fn store(&mut self, size: usize, is_last: bool, write: impl FnOnce(&mut SideBytes)) {
        let (size, mut refusal) = (size + 2 * OVERHEAD, None);
        self.tap.write(self.side, size, |out, room| {
            if let Err(reason) = room {
                return refusal = Some(reason);
            }
            out.reserve(size);
            write(out);
            if is_last {
                put(out, Tag::Finished, &[]);
            }
        });
        self.has_ended = is_last;
        if let Some(reason) = refusal {
            self.omit(&reason);
            if is_last {
                self.finish();
            }
        }
    }

    #[cold]
    fn omit(&mut self, reason: &str) {
        self.is_omitted = true;
        self.tap.write(self.side, 0, |out, _| *out = omit_body(out, reason));
        self.tap.trim();
    }

    fn finish(&mut self) {
        self.has_ended = true;
        let length = self.bytes.to_le_bytes();
        self.mark(Tag::Finished, if self.is_omitted { &length } else { &[] });
    }

    #[cold]
    fn fail(&mut self, message: &str) {
        self.has_ended = true;
        self.tap.write(self.side, message.len(), |out, room| {
            put(out, Tag::Failed, &[room.as_ref().err().map_or(message, String::as_str).as_bytes()]);
        });
    }

    fn mark(&self, tag: Tag, content: &[u8]) {
        self.tap.write(self.side, 0, |out, _| {
            out.reserve(OVERHEAD + content.len());
            put(out, tag, &[content]);
        });
    }
}

impl Drop for Copier {
    fn drop(&mut self) {
        if !self.has_ended && (self.is_waiting || self.frames > 0) {
            self.mark(if self.is_waiting { Tag::Stalled } else { Tag::Unread }, &self.frames.to_le_bytes());
        }
    }
}

pub(super) fn over_limit(limit: usize) -> String {
    format!("it is over the limit of {limit} bytes a body")
}

/// The bytes of a buffer, if it can show them all without being advanced.
#[inline]
fn peek(data: &impl Buf) -> Result<Cow<'_, [u8]>, String> {
    if data.chunk().len() == data.remaining() {
        return Ok(data.chunk().into());
    }
    let mut pieces = [IoSlice::new(&[]); MAX_PIECES];
    let count = data.chunks_vectored(&mut pieces);
    let mut whole = Vec::with_capacity(data.remaining());
    pieces[..count].iter().for_each(|piece| whole.extend_from_slice(piece));
    if whole.len() < data.remaining() {
        return Err("one of its frames is in too many pieces to copy".to_owned());
    }
    Ok(whole.into())
}

pub(super) fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
