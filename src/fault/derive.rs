//! What the code from `#[derive(StoredError)]` calls.
//!
//! A variant's fault has the type name `ShopError::Declined`, its fields as data, and the error that it wraps as
//! source. A variant that adds nothing to the error that it wraps is stored as that error, under
//! `ShopError::Db(sqlx::Error)`, so that the chain of messages is the original's and the code stays in sight.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Fault, StoredError};
use crate::value::{self, Value};

/// A field that is stored as data.
#[diagnostic::on_unimplemented(
    message = "a field of type `{Self}` cannot be stored in an error",
    note = "derive `Serialize` and `Deserialize` for it, or mark it `#[stored(source)]` if it is a `StoredError`",
    note = "or leave it out, with `#[stored(skip)]` on the field or `#[stored(opaque)]` on the variant"
)]
pub trait Field: Serialize + DeserializeOwned {}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned> Field for T {}

/// Builds the fault of one variant.
#[derive(Debug)]
pub struct VariantWriter {
    fault: Fault,
    fields: Vec<u8>,
}

impl VariantWriter {
    /// Starts the fault of the variant `name`.
    pub fn new(name: &str, error: &impl Display) -> Self {
        Self { fault: Fault::new(error.to_string()).with_type_name(name), fields: Vec::new() }
    }

    /// Adds a field.
    #[must_use]
    pub fn field<T: Field>(mut self, name: &str, field: &T) -> Self {
        self.fields.push(if self.fields.is_empty() { b'{' } else { b',' });
        value::encode_key(name, &mut self.fields);
        value::encode_or_omit(field, &mut self.fields, usize::MAX);
        self
    }

    /// The fault of a variant that wraps no error.
    pub fn finish(mut self) -> Fault {
        if !self.fields.is_empty() {
            self.fields.push(b'}');
            self.fault.0.data = Some(Value::from_encoded(self.fields));
        }
        self.fault
    }

    /// The fault of a variant that wraps `source`.
    pub fn wrapping<E: StoredError>(self, source: &E) -> Fault {
        let (fault, source) = (self.finish(), source.to_fault());
        if fault.data().is_some() || fault.message() != source.message() {
            return fault.with_source(source);
        }
        let name = format!("{}({})", fault.type_name(), source.type_name());
        source.with_type_name(name)
    }
}

/// Takes apart the fault of one variant.
#[derive(Debug)]
pub struct VariantReader<'a> {
    fault: &'a Fault,
    /// The type name of the wrapped error, if the fault is that error's.
    wrapped: Option<&'a str>,
}

impl<'a> VariantReader<'a> {
    /// Starts to read `fault`, if it is that of the variant `name`.
    pub fn new(name: &str, fault: &'a Fault) -> Option<Self> {
        let wrapped = match fault.type_name().strip_prefix(name)? {
            "" => None,
            rest => Some(rest.strip_prefix('(')?.strip_suffix(')')?),
        };
        Some(Self { fault, wrapped })
    }

    /// Reads a field. One that was not stored reads as `null`, so a variant can gain an `Option`.
    pub fn field<T: Field>(&self, name: &str) -> Option<T> {
        let stored = self.fault.data().filter(|_| self.wrapped.is_none()).and_then(|data| data.get(name));
        stored.unwrap_or_else(|| Value::from_encoded("null")).to().ok()
    }

    /// Rebuilds the wrapped error.
    pub fn source<E: StoredError>(&self) -> Option<E> {
        Some(E::from_fault(match self.wrapped {
            Some(name) => self.fault.clone().with_type_name(name),
            None => self.fault.source_fault()?.clone(),
        }))
    }
}
