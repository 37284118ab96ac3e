//! Where a value's text lies.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, Range};
use std::sync::Arc;

/// Text of its own, or a part of the buffer that a run was recorded in.
///
/// Most values go from that buffer to the wire unchanged, and all that happens to them on the way reads bytes. So they
/// are neither copied out nor checked for UTF-8, which is all that the encoder writes, unless they are read as a `str`.
#[derive(Clone)]
pub(crate) enum Storage {
    Own(Cow<'static, str>),
    #[cfg_attr(not(feature = "record"), expect(dead_code))]
    Part(Arc<[u8]>, Range<usize>),
    /// What an encoder has just written.
    #[cfg_attr(not(feature = "_spans"), expect(dead_code))]
    Written(Vec<u8>),
}

impl Storage {
    #[inline]
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Own(text) => text.as_bytes(),
            Self::Written(bytes) => bytes,
            Self::Part(buffer, range) => &buffer[range.clone()],
        }
    }

    /// Whether this process has encoded it, which is not so of a value that was loaded.
    #[cfg(feature = "_spans")]
    pub(crate) fn is_from_encoder(&self) -> bool {
        !matches!(self, Self::Own(_))
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.as_bytes().len()
    }
}

impl Deref for Storage {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        match self {
            Self::Own(text) => text,
            _ => simdutf8::basic::from_utf8(self.as_bytes()).unwrap_or(r#"{"$omitted":"it is not UTF-8"}"#),
        }
    }
}

impl Default for Storage {
    fn default() -> Self {
        Self::Own(Cow::Borrowed(""))
    }
}

impl<T: Into<Cow<'static, str>>> From<T> for Storage {
    #[inline]
    fn from(text: T) -> Self {
        Self::Own(text.into())
    }
}

impl From<Storage> for Cow<'_, [u8]> {
    fn from(storage: Storage) -> Self {
        match storage {
            Storage::Own(Cow::Borrowed(text)) => text.as_bytes().into(),
            Storage::Own(Cow::Owned(text)) => text.into_bytes().into(),
            Storage::Written(bytes) => bytes.into(),
            Storage::Part(..) => storage.as_bytes().to_vec().into(),
        }
    }
}

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Storage {}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
