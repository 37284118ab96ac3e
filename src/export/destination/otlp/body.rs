//! The body of a request to a collector, over either protocol.

use std::io::Write;

use bytes::{BufMut, Bytes, BytesMut};
use flate2::Compression;
use flate2::write::GzEncoder;

/// Builds each body in the memory of the last, once the connection has let go of that.
pub(super) struct Bodies {
    buffer: BytesMut,
    gzip: bool,
}

impl Bodies {
    pub(super) fn new(gzip: bool) -> Self {
        Self { buffer: BytesMut::new(), gzip }
    }

    /// `head` and `parts` as one, compressed if the settings say so.
    pub(super) fn plain(&mut self, head: &[u8], parts: &[&[u8]]) -> Bytes {
        self.append(head, parts);
        self.finish()
    }

    /// The same as a gRPC message, which begins with whether it is compressed and its length.
    #[cfg(feature = "grpc")]
    pub(super) fn framed(&mut self, head: &[u8], parts: &[&[u8]]) -> Bytes {
        self.buffer.reserve(5 + self.room_for(head, parts));
        self.buffer.extend_from_slice(&[self.gzip.into(), 0, 0, 0, 0]);
        self.append(head, parts);
        let length = self.buffer.len() as u32 - 5;
        self.buffer[1..5].copy_from_slice(&length.to_be_bytes());
        self.finish()
    }

    /// Hands the body over. The memory of one that is larger than a usual batch is not kept.
    fn finish(&mut self) -> Bytes {
        let is_large = self.buffer.capacity() > 2 << 20;
        if is_large { std::mem::take(&mut self.buffer) } else { self.buffer.split() }.freeze()
    }

    fn room_for(&self, head: &[u8], parts: &[&[u8]]) -> usize {
        (head.len() + parts.iter().map(|part| part.len()).sum::<usize>()) / if self.gzip { 2 } else { 1 }
    }

    fn append(&mut self, head: &[u8], parts: &[&[u8]]) {
        self.buffer.reserve(self.room_for(head, parts));
        let mut parts = [head].into_iter().chain(parts.iter().copied());
        if self.gzip {
            // The default level takes several times as long as all the rest of recording, and saves a third more.
            let mut packer = GzEncoder::new((&mut self.buffer).writer(), Compression::fast());
            let packed = parts.try_for_each(|part| packer.write_all(part)).and_then(|()| packer.try_finish());
            packed.expect("the buffer has room for anything");
        } else {
            parts.for_each(|part| self.buffer.extend_from_slice(part));
        }
    }
}
