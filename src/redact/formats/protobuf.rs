//! Protobuf: the names of its fields, from the user's descriptor set, and its wire format.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use prost::Message as _;
use prost::encoding::decode_varint;
use prost_types::{DescriptorProto, FileDescriptorSet};

/// The messages and the methods of every descriptor set that was given.
#[derive(Clone, Debug, Default)]
pub(crate) struct Schema {
    /// By their full names, such as `shop.Order`.
    messages: HashMap<String, Arc<DescriptorProto>>,
    /// The types of the request and the response, by a route or by `/package.Service/Method`.
    routes: HashMap<String, [String; 2]>,
}

impl Schema {
    pub(crate) fn add(&mut self, descriptor_set: &[u8]) -> Result<(), prost::DecodeError> {
        let join = |scope: &str, name: &str| if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") };
        for mut file in FileDescriptorSet::decode(descriptor_set)?.file {
            let package = file.package().to_owned();
            let mut pending: Vec<_> = file.message_type.drain(..).map(|message| (package.clone(), message)).collect();
            while let Some((scope, mut message)) = pending.pop() {
                let name = join(&scope, message.name());
                pending.extend(message.nested_type.drain(..).map(|nested| (name.clone(), nested)));
                self.messages.insert(name, Arc::new(message));
            }
            for service in &file.service {
                for method in &service.method {
                    let path = format!("/{}/{}", join(&package, service.name()), method.name());
                    self.route(&path, [method.input_type(), method.output_type()]);
                }
            }
        }
        Ok(())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(crate) fn route(&mut self, route: &str, types: [&str; 2]) {
        self.routes.insert(route.to_owned(), types.map(str::to_owned));
    }

    pub(crate) fn message(&self, name: &str) -> Option<&DescriptorProto> {
        self.messages.get(name.trim_start_matches('.')).map(|message| &**message)
    }

    /// The types of the messages on a route. Twirp and Connect may put a prefix before a method's path.
    pub(crate) fn types(&self, route: &str, path: &str) -> Option<&[String; 2]> {
        let method = || path.rmatch_indices('/').nth(1).and_then(|(at, _)| self.routes.get(&path[at..]));
        self.routes.get(route).or_else(method)
    }
}

/// One field as it is on the wire.
pub(crate) struct WireField {
    pub(crate) number: u64,
    /// Its number and its wire type, encoded.
    pub(crate) key: Range<usize>,
    pub(crate) value: WireValue,
    pub(crate) end: usize,
}

pub(crate) enum WireValue {
    Varint(u64),
    /// Four or eight bytes.
    Fixed(Range<usize>),
    /// A string, bytes, a message or a packed list.
    Sized(Range<usize>),
}

/// The fields of a message, or `None` if it is malformed.
pub(crate) fn fields(message: &[u8]) -> Option<Vec<WireField>> {
    let (mut fields, mut rest) = (Vec::new(), message);
    let at = |rest: &[u8]| message.len() - rest.len();
    while !rest.is_empty() {
        let (start, tag) = (at(rest), decode_varint(&mut rest).ok()?);
        let key = start..at(rest);
        let take = |rest: &mut &[u8], length: usize| {
            let start = at(rest);
            rest.split_off(..length).map(|_| start..start + length)
        };
        let value = match tag & 7 {
            0 => WireValue::Varint(decode_varint(&mut rest).ok()?),
            1 => WireValue::Fixed(take(&mut rest, 8)?),
            5 => WireValue::Fixed(take(&mut rest, 4)?),
            2 => {
                let length = decode_varint(&mut rest).ok()?.try_into().ok()?;
                WireValue::Sized(take(&mut rest, length)?)
            }
            _ => return None,
        };
        fields.push(WireField { number: tag >> 3, key, value, end: at(rest) });
    }
    Some(fields)
}
