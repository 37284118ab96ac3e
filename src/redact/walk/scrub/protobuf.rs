//! Protobuf and gRPC, by the names in the user's descriptor set.
//!
//! A stand-in for a number may need more or fewer bytes, and a message states its length. So each message is written
//! anew, as a protobuf encoder would write it.

use prost::encoding::encode_varint;
use prost_types::field_descriptor_proto::Type;
use prost_types::{DescriptorProto, FieldDescriptorProto};

use super::Scrubber;
use super::content::Envelope;
use crate::redact::formats::protobuf::{self, WireField, WireValue};
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::Text;
use crate::run::http::packing::Packing;

const NO_DESCRIPTORS: &str = "it is gRPC, which redaction can read only with `Redaction::protobuf_descriptors`; \
                              `Redaction::keep_bodies_of_type` or `keep_bodies_on_route` records it anyway";

/// As deep as prost reads.
const MAX_DEPTH: usize = 100;

/// The bytes are not the message that they should be.
struct Malformed;

impl Scrubber<'_> {
    /// Reads a body if it is gRPC, or protobuf of a known type, and says whether it did.
    pub(super) fn protobuf_body(&mut self, body: Text<'_>, envelope: &Envelope<'_>, rule: Rule) -> bool {
        let media_type = envelope.media_type;
        let is_framed = media_type.matches("application/grpc*") || media_type.matches("application/connect+proto");
        if !is_framed && !media_type.is(&["protobuf", "proto", "vnd.google.protobuf", "octet-stream"]) {
            return false;
        }
        let declared =
            ["proto", "messageType"].into_iter().find_map(|name| str::from_utf8(media_type.parameter(name)?).ok());
        let Some(message) = declared.or(envelope.message).and_then(|name| self.rules.schema.message(name)) else {
            // A gRPC handler decodes every message, so filler would only make it fail in a way that misleads.
            let is_withheld = is_framed && !envelope.is_kept;
            self.trouble = self.trouble.or(is_withheld.then_some(NO_DESCRIPTORS));
            return is_withheld;
        };
        let new = if is_framed {
            self.frames(body.old, message, envelope, rule)
        } else {
            self.proto_message(body.old, message, rule, 0)
        };
        match new {
            Ok(new) if self.is_replacing() => self.put(body, new),
            Ok(_) => {}
            Err(Malformed) => self.opaque(body, false),
        }
        true
    }

    /// Messages that each follow a byte of flags and their length.
    fn frames(
        &mut self,
        mut rest: &[u8],
        message: &DescriptorProto,
        envelope: &Envelope<'_>,
        rule: Rule,
    ) -> Result<Vec<u8>, Malformed> {
        let mut new = Vec::with_capacity(rest.len());
        while !rest.is_empty() {
            let (&[flags, length @ ..], after) = rest.split_first_chunk::<5>().ok_or(Malformed)?;
            let old;
            (old, rest) = after.split_at_checked(u32::from_be_bytes(length) as usize).ok_or(Malformed)?;
            let frame = match flags {
                0 => self.proto_message(old, message, rule, 0)?,
                1 => {
                    let packing = Packing::named(envelope.grpc_encoding, old).ok_or(Malformed)?;
                    let plain = self.unpack(packing, old, envelope.limit).map_err(|_| Malformed)?;
                    let redacted = self.proto_message(&plain, message, rule, 0)?;
                    if redacted == plain { old.to_vec() } else { packing.pack(&redacted) }
                }
                // gRPC-Web and Connect end with their trailers, as text.
                _ => self.rewritten(old, |this, text| this.text(text, Kind::String)).unwrap_or_else(|| old.to_vec()),
            };
            new.push(flags);
            new.extend((frame.len() as u32).to_be_bytes());
            new.extend(frame);
        }
        Ok(new)
    }

    fn proto_message(
        &mut self,
        old: &[u8],
        message: &DescriptorProto,
        holder: Rule,
        depth: usize,
    ) -> Result<Vec<u8>, Malformed> {
        let (names, base) = (&self.rules.names, self.rules.base());
        let fields = protobuf::fields(old).filter(|_| depth < MAX_DEPTH).ok_or(Malformed)?;
        let describe = |field: &WireField| message.field.iter().find(|known| known.number() as u64 == field.number);
        let numbers: Vec<_> =
            fields.iter().map(|field| describe(field).and_then(|known| digits(old, field, known.r#type()))).collect();
        let mut record = Record::default();
        for ((field, number), known) in fields.iter().zip(&numbers).filter_map(|pair| Some((pair, describe(pair.0)?))) {
            let value = match &field.value {
                WireValue::Sized(range) if known.r#type() != Type::Message => Some(&old[range.clone()]),
                _ => number.as_ref().map(String::as_bytes),
            };
            record.note(names.class(known.name().as_bytes()), value, names);
        }
        let (mut new, any) = (Vec::with_capacity(old.len()), type_in_any(old, message, &fields));
        for (field, number) in fields.iter().zip(&numbers) {
            // A decoder passes over a field that it does not know, and nothing says whether that one is secret.
            let Some(known) = describe(field) else {
                self.shared.table.has_other_changes = true;
                continue;
            };
            let (name, rule) =
                (known.name().as_bytes(), record.rule(holder, names.class(known.name().as_bytes()), names, base));
            new.extend(&old[field.key.clone()]);
            let stand_in = number.as_ref().and_then(|number| {
                self.rewritten(number.as_bytes(), |this, text| this.field(text, name, rule, Kind::Number))
            });
            let stand_in = stand_in.and_then(|digits| String::from_utf8(digits).ok());
            match (&field.value, stand_in) {
                (WireValue::Sized(range), _) => {
                    let bytes = self.proto_sized(&old[range.clone()], known, any, rule, depth)?;
                    encode_varint(bytes.len() as u64, &mut new);
                    new.extend(bytes);
                }
                (_, Some(digits)) => write_number(&digits, field, old, known.r#type(), &mut new),
                (_, None) => new.extend(&old[field.key.end..field.end]),
            }
        }
        Ok(new)
    }

    /// A string, bytes, a message or a packed list of numbers.
    fn proto_sized(
        &mut self,
        old: &[u8],
        field: &FieldDescriptorProto,
        any: Option<&str>,
        rule: Rule,
        depth: usize,
    ) -> Result<Vec<u8>, Malformed> {
        let name = field.name().as_bytes();
        let inner =
            if field.r#type() == Type::Message { Some(field.type_name()) } else { any.filter(|_| field.number() == 2) };
        if let Some(message) = inner.and_then(|name| self.rules.schema.message(name)) {
            return self.proto_message(old, message, rule, depth + 1);
        }
        let new = self.rewritten(old, |this, bytes| match field.r#type() {
            _ if old.is_empty() => {}
            Type::String => this.field(bytes, name, rule, Kind::String),
            Type::Bytes if inner.is_none() => this.bytes(bytes, name, rule),
            // Zeros are a valid list of any numbers.
            _ if inner.is_none() && !rule.is_searched() && !matches!(rule, Rule::Exempt | Rule::Allowed) => {
                this.shared.table.has_other_changes = true;
                bytes.new.fill(0);
            }
            _ if inner.is_none() => {}
            // Such as a `Timestamp`, if the set was made without its imports.
            _ => this.field(bytes, name, rule, Kind::Bytes),
        });
        Ok(new.unwrap_or_else(|| old.to_vec()))
    }
}

/// The type that a `google.protobuf.Any` says that it holds.
fn type_in_any<'a>(old: &'a [u8], message: &DescriptorProto, fields: &[WireField]) -> Option<&'a str> {
    let WireValue::Sized(url) = &fields.first().filter(|field| field.number == 1 && message.name() == "Any")?.value
    else {
        return None;
    };
    str::from_utf8(&old[url.clone()]).ok()?.rsplit('/').next()
}

/// A number as JSON would have it, without its sign. Enums and booleans are never hidden, so they have none.
fn digits(message: &[u8], field: &WireField, kind: Type) -> Option<String> {
    let fixed = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte));
    Some(match (&field.value, kind) {
        (WireValue::Varint(number), Type::Int32 | Type::Int64) => (*number as i64).unsigned_abs().to_string(),
        (WireValue::Varint(number), Type::Uint32 | Type::Uint64) => number.to_string(),
        (WireValue::Varint(number), Type::Sint32 | Type::Sint64) => number.div_ceil(2).to_string(),
        (WireValue::Fixed(bytes), Type::Double) => f64::from_bits(fixed(&message[bytes.clone()])).abs().to_string(),
        (WireValue::Fixed(bytes), Type::Float) => {
            f32::from_bits(fixed(&message[bytes.clone()]) as u32).abs().to_string()
        }
        (WireValue::Fixed(bytes), _) => fixed(&message[bytes.clone()]).to_string(),
        _ => return None,
    })
}

/// Writes `digits` as the value of `field`, with the sign that it had.
fn write_number(digits: &str, field: &WireField, message: &[u8], kind: Type, out: &mut Vec<u8>) {
    let number = digits.parse::<u64>().unwrap_or(1);
    match (&field.value, kind) {
        (WireValue::Varint(old), Type::Int32 | Type::Int64) if (*old as i64) < 0 => {
            encode_varint(number.wrapping_neg(), out)
        }
        (WireValue::Varint(old), Type::Sint32 | Type::Sint64) => {
            encode_varint(number.wrapping_mul(2).wrapping_sub(old & 1), out)
        }
        (WireValue::Fixed(bytes) | WireValue::Sized(bytes), _) => {
            let sign = if message[bytes.end - 1] >= 0x80 { -1.0 } else { 1.0 };
            let float = digits.parse::<f64>().unwrap_or(1.0) * sign;
            let bits = match kind {
                Type::Double => float.to_bits(),
                Type::Float => (float as f32).to_bits().into(),
                _ => number,
            };
            out.extend(&bits.to_le_bytes()[..bytes.len()]);
        }
        (WireValue::Varint(_), _) => encode_varint(number, out),
    }
}
