//! OTLP's `ExportTraceServiceRequest`. Each length is worked out before its field, so nothing is moved afterwards.

use opentelemetry::Value;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use prost::{Message, length_delimiter_len};

use super::{LOCAL, STATUS_ERROR, message_of};
use crate::spans::span::{Attribute, Content, Head, SCOPE};

const fn varint(field: u8) -> u8 {
    field << 3
}

const fn fixed64(field: u8) -> u8 {
    field << 3 | 1
}

/// The key of a field that has a length: text, bytes or a message.
const fn sized(field: u8) -> u8 {
    field << 3 | 2
}

/// The fields `trace_id`, `span_id` and `flags` of a link.
const LINK_BYTES: usize = 18 + 10 + 5;

/// What goes before the spans of each request.
pub(crate) struct Envelope {
    resource: Vec<u8>,
    scope: Vec<u8>,
}

impl Envelope {
    pub(crate) fn new(resource: &opentelemetry_sdk::Resource) -> Self {
        let mut envelope = Self { resource: Vec::new(), scope: Vec::new() };
        put(&mut envelope.resource, sized(1), &message_of(resource).encode_to_vec());
        open(&mut envelope.scope, sized(1), size(SCOPE.len()));
        put(&mut envelope.scope, sized(1), SCOPE.as_bytes());
        envelope
    }

    /// The start of a request that goes on with so many bytes of [spans](write).
    pub(crate) fn head(&self, spans: usize) -> Vec<u8> {
        let (mut head, scope_spans) = (Vec::with_capacity(self.resource.len() + 48), self.scope.len() + spans);
        open(&mut head, sized(1), self.resource.len() + size(scope_spans));
        head.extend_from_slice(&self.resource);
        open(&mut head, sized(2), scope_spans);
        head.extend_from_slice(&self.scope);
        head
    }
}

/// Appends one item of `ScopeSpans.spans`.
pub(crate) fn write(head: &Head<'_>, attributes: &[Attribute<'_>], out: &mut Vec<u8>) {
    let (state, message) = (head.trace.state_header.as_bytes(), head.error().unwrap_or_default().as_bytes());
    let (parent, times) = (head.parent.to_be_bytes(), [(7, head.start), (8, head.end)]);
    let parent = if head.parent == 0 { &[][..] } else { &parent };
    let status = size_if_any(message) + if head.error().is_some() { 2 } else { 0 };
    // The two ids, the kind and the flags are always there, and always as long.
    let length = (18 + 10 + 2 + 6)
        + size_if_any(state)
        + size_if_any(parent)
        + size_if_any(head.name.as_bytes())
        + 9 * times.iter().filter(|(_, time)| *time != 0).count()
        + attributes.iter().map(attribute_size).sum::<usize>()
        + head.link.map_or(0, |_| size(LINK_BYTES))
        + size(status);

    out.reserve(size(length));
    open(out, sized(2), length);
    put_ids(out, head.trace.id.0, head.id);
    put_if_any(out, sized(3), state);
    put_if_any(out, sized(4), parent);
    put_if_any(out, sized(5), head.name.as_bytes());
    out.extend_from_slice(&[varint(6), head.kind_number()]);
    for (field, time) in times.into_iter().filter(|(_, time)| *time != 0) {
        let [a, b, c, d, e, f, g, h] = time.to_le_bytes();
        out.extend_from_slice(&[fixed64(field), a, b, c, d, e, f, g, h]);
    }
    attributes.iter().for_each(|attribute| put_attribute(out, attribute));
    if let Some((trace_id, id)) = head.link {
        open(out, sized(13), LINK_BYTES);
        put_ids(out, trace_id.0, id.0);
        out.push(6 << 3 | 5);
        out.extend_from_slice(&LOCAL.to_le_bytes());
    }
    open(out, sized(15), status);
    put_if_any(out, sized(2), message);
    if head.error().is_some() {
        out.extend_from_slice(&[varint(3), STATUS_ERROR]);
    }
    // The key of field 16, a fixed32, takes two bytes.
    let [a, b, c, d] = head.flags().to_le_bytes();
    out.extend_from_slice(&[0x85, 0x01, a, b, c, d]);
}

/// An attribute whose key and text are shorter than this together has four lengths of one byte each, as most have.
const SHORT: usize = 0x80 - 6;

#[inline(always)]
fn attribute_size(&Attribute { key, content }: &Attribute<'_>) -> usize {
    let key = key.as_str();
    match content {
        Content::Text(text) if key.len() + text.len() < SHORT => key.len() + text.len() + 8,
        _ => size(size(key.len()) + size(value_size(content))),
    }
}

#[inline(always)]
fn put_attribute(out: &mut Vec<u8>, &Attribute { key, content }: &Attribute<'_>) {
    let key = key.as_str();
    if let Content::Text(text) = content
        && key.len() + text.len() < SHORT
    {
        out.extend_from_slice(&[sized(9), (key.len() + text.len() + 6) as u8, sized(1), key.len() as u8]);
        out.extend_from_slice(key.as_bytes());
        out.extend_from_slice(&[sized(2), text.len() as u8 + 2, sized(1), text.len() as u8]);
        return out.extend_from_slice(text);
    }
    let (key, value) = (key.as_bytes(), value_size(content));
    open(out, sized(9), size(key.len()) + size(value));
    put(out, sized(1), key);
    open(out, sized(2), value);
    match content {
        Content::Text(text) => put(out, sized(1), text),
        Content::Other(other) => any_value(other).encode(out).expect("a vector has room for anything"),
    }
}

/// The length of an `AnyValue`.
#[inline]
fn value_size(content: Content<'_>) -> usize {
    match content {
        Content::Text(text) => size(text.len()),
        Content::Other(other) => any_value(other).encoded_len(),
    }
}

/// It allocates only for a list.
#[inline(never)]
fn any_value(value: &Value) -> AnyValue {
    value.clone().into()
}

#[inline]
fn put_ids(out: &mut Vec<u8>, trace_id: u128, id: u64) {
    put(out, sized(1), &trace_id.to_be_bytes());
    put(out, sized(2), &id.to_be_bytes());
}

/// What a field takes whose content is `length` bytes long.
#[inline]
fn size(length: usize) -> usize {
    length + if length < 0x4000 { 2 + usize::from(length >= 0x80) } else { 1 + length_delimiter_len(length) }
}

#[inline]
fn size_if_any(content: &[u8]) -> usize {
    if content.is_empty() { 0 } else { size(content.len()) }
}

/// Writes a field's key and its length.
#[inline(always)]
fn open(out: &mut Vec<u8>, key: u8, length: usize) {
    match length {
        ..0x80 => out.extend_from_slice(&[key, length as u8]),
        0x80..0x4000 => out.extend_from_slice(&[key, length as u8 | 0x80, (length >> 7) as u8]),
        _ => open_long(out, key, length),
    }
}

#[cold]
fn open_long(out: &mut Vec<u8>, key: u8, length: usize) {
    out.push(key);
    prost::encode_length_delimiter(length, out).expect("a vector has room for anything");
}

#[inline(always)]
fn put(out: &mut Vec<u8>, key: u8, content: &[u8]) {
    open(out, key, content.len());
    out.extend_from_slice(content);
}

/// Protobuf leaves out a field that has its default.
#[inline(always)]
fn put_if_any(out: &mut Vec<u8>, key: u8, content: &[u8]) {
    if !content.is_empty() {
        put(out, key, content);
    }
}
