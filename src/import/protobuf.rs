//! One OTLP message in protobuf.
//!
//! The generated types take over a hundred times the size of a message made of empty spans. So the few fields that
//! matter are read in place, by their numbers in OTLP's `trace.proto`.

use std::borrow::Cow;
use std::iter;
use std::sync::Arc;

use super::LoadError;
use super::collect::Collector;
use crate::spans::{FieldKey, Origin, Span};

pub(super) fn read(message: &[u8], collector: &mut Collector<'_>) -> Result<(), LoadError> {
    if !message.starts_with(&[0x0a]) {
        return Err(invalid());
    }
    for resource_spans in numbered(message, 1) {
        let resource_spans = resource_spans?;
        let origin = Arc::new(origin(numbered(resource_spans, 1).next().unwrap_or(Ok(&[]))?)?);
        for scope_spans in numbered(resource_spans, 2) {
            for span in numbered(scope_spans?, 2) {
                if let Some(span) = read_span(span?, &origin)? {
                    collector.add(span)?;
                }
            }
        }
    }
    Ok(())
}

fn origin(resource: &[u8]) -> Result<Origin, LoadError> {
    let mut origin = Origin::default();
    for attribute in numbered(resource, 1) {
        let attribute = attribute?;
        match &*key(attribute)? {
            Origin::SERVICE => origin.service = Some(value(attribute)?),
            Origin::BUILD => origin.build = Some(value(attribute)?),
            _ => {}
        }
    }
    Ok(origin)
}

/// `None` for a log record or a metric, which stand in the same place. Neither has both ids and a kind or an end.
fn read_span(message: &[u8], origin: &Arc<Origin>) -> Result<Option<Span>, LoadError> {
    let (mut trace_id, mut id, mut kind_or_end) = (None, None, false);
    let mut span = Span { origin: origin.clone(), ..Span::default() };
    for field in fields(message) {
        match field? {
            (1, bytes) => trace_id = bytes.try_into().ok().map(u128::from_be_bytes),
            (2, bytes) => id = bytes.try_into().ok().map(u64::from_be_bytes),
            (3, bytes) => span.trace_state = String::from_utf8_lossy(bytes).into_owned(),
            (4, bytes) => span.parent = bytes.try_into().map_or(0, u64::from_be_bytes),
            (5, bytes) => span.name = String::from_utf8_lossy(bytes).into_owned(),
            (6 | 8, _) => kind_or_end = true,
            (7, bytes) => span.start_micros = bytes.try_into().map_or(0, u64::from_le_bytes) / 1000,
            (9, attribute) => {
                if let Some(slot) = key(attribute).ok().and_then(|key| FieldKey::of(&key)) {
                    span.attributes.push((slot, value(attribute)?));
                }
            }
            _ => {}
        }
    }
    Ok(trace_id.zip(id).filter(|_| kind_or_end).map(|(trace_id, id)| Span { trace_id, id, ..span }))
}

fn key(attribute: &[u8]) -> Result<Cow<'_, str>, LoadError> {
    numbered(attribute, 1).next().unwrap_or(Ok(&[])).map(String::from_utf8_lossy)
}

/// A string or an integer as text. Anything else is empty.
fn value(attribute: &[u8]) -> Result<String, LoadError> {
    let value = numbered(attribute, 2).next().unwrap_or(Ok(&[]))?;
    Ok(match fields(value).next().transpose()? {
        Some((1, text)) => String::from_utf8_lossy(text).into_owned(),
        Some((3, mut varint)) => prost::decode_length_delimiter(&mut varint).map_err(|_| invalid())?.to_string(),
        _ => String::new(),
    })
}

fn numbered(message: &[u8], number: usize) -> impl Iterator<Item = Result<&[u8], LoadError>> {
    fields(message).filter_map(move |field| field.map(|(other, bytes)| (other == number).then_some(bytes)).transpose())
}

/// The number and the bytes of each field.
fn fields(mut message: &[u8]) -> impl Iterator<Item = Result<(usize, &[u8]), LoadError>> {
    iter::from_fn(move || (!message.is_empty()).then(|| split_field(&mut message).ok_or_else(invalid)))
}

fn split_field<'a>(message: &mut &'a [u8]) -> Option<(usize, &'a [u8])> {
    let tag = prost::decode_length_delimiter(&mut *message).ok()?;
    let length = match tag % 8 {
        0 => message.iter().position(|byte| *byte < 0x80)? + 1,
        1 => 8,
        2 => prost::decode_length_delimiter(&mut *message).ok()?,
        5 => 4,
        _ => return None,
    };
    Some((tag / 8, message.split_off(..length)?))
}

fn invalid() -> LoadError {
    LoadError::not_an_export("it is not OTLP in protobuf")
}
