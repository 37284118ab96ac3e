//! Tells a body's format, and says where its names and values lie. Nothing here knows what is secret.
//!
//! To add a format, give it a reader here and a case in `walk/scrub/content.rs`.

pub(super) mod charset;
pub(super) mod files;
pub(super) mod markup;
pub(super) mod media;
pub(super) mod multipart;
pub(super) mod protobuf;
pub(super) mod table;
