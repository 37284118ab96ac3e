//! Reads PostgreSQL's bind values, for which sqlx has no getter.
//!
//! Their types are in the `Debug` output. Their bytes are shown to a value that is being added, and if that value then
//! fails, sqlx leaves the others as they were.

use std::cell::RefCell;
use std::fmt::{self, Write};

use real::encode::IsNull;
use real::error::BoxDynError;
use real::postgres::{PgArgumentBuffer, PgArguments, PgTypeInfo};
use real::{Arguments, Encode, Postgres, Type};

use super::decode::{self, nullable};
use super::types::{JSON, JSONB, built_in_name, built_in_oid, element_of};
use super::wire::Reader;
use crate::backend::{Binds, TOO_LARGE};
use crate::cell::Cell;

const UNREADABLE: &str = "this release of sqlx keeps its bind values in a way that is not known";

pub(super) fn read(arguments: &mut PgArguments, limit: usize) -> Result<Binds, &'static str> {
    if arguments.len() == 0 {
        return Ok(Binds::default());
    }
    let (oids, types) = Some(types(arguments)).filter(|(oids, _)| oids.len() == arguments.len()).ok_or(UNREADABLE)?;
    let found = RefCell::new(Err(UNREADABLE));
    _ = arguments.add(Peek { oids: &oids, limit, found: &found });
    Ok(Binds { values: found.into_inner()?, types })
}

struct Peek<'a> {
    oids: &'a [u32],
    limit: usize,
    found: &'a RefCell<Result<Vec<Cell<'static>>, &'static str>>,
}

impl Type<Postgres> for Peek<'_> {
    fn type_info() -> PgTypeInfo {
        <bool as Type<Postgres>>::type_info()
    }
}

impl Encode<'_, Postgres> for Peek<'_> {
    fn encode_by_ref(&self, buffer: &mut PgArgumentBuffer) -> Result<IsNull, BoxDynError> {
        let mut from = Reader(buffer);
        let cell = |&oid: &u32| {
            let bytes = from.value().ok_or(UNREADABLE)?;
            let is_small = bytes.is_none_or(|bytes| bytes.len() <= self.limit);
            is_small.then(|| nullable(bytes, |bytes| value(oid, bytes, 0)).into_owned()).ok_or(TOO_LARGE)
        };
        *self.found.borrow_mut() = self.oids.iter().map(cell).collect();
        Err(fmt::Error.into())
    }
}

/// A type that is not built in has only a name as yet, so its bytes must show what it is. Only a composite and an array
/// begin with a zero byte and add up exactly.
fn value(oid: u32, bytes: &[u8], depth: usize) -> Cell<'_> {
    const DEEPEST: usize = 16;
    let array = || decode::array(bytes, |oid, bytes| value(oid, bytes, depth + 1));
    let record = || {
        let fields = decode::record(bytes).filter(|fields| !fields.is_empty())?.into_iter();
        Some(Cell::Fields(fields.map(|(oid, bytes)| nullable(bytes, |bytes| value(oid, bytes, depth + 1))).collect()))
    };
    let cell = match oid {
        JSON | JSONB => str::from_utf8(bytes.strip_prefix(&[1]).unwrap_or(bytes)).ok().and_then(Cell::json),
        _ if depth == DEEPEST => None,
        _ if built_in_name(oid).is_none() => Some(record().or_else(array).unwrap_or_else(|| decode::unknown(bytes))),
        _ => element_of(oid).and_then(|_| array()),
    };
    cell.unwrap_or_else(|| decode::built_in(oid, bytes))
}

/// The OID of each value's type, or 0 if it is not built in, and its name.
///
/// They are read from `PgArguments { types: [PgTypeInfo(Int8), PgTypeInfo(DeclareWithName(mood))], buffer: ..`, of
/// which each bracket comes as a piece of its own. If it did not, no type would be found, and the caller would say so.
fn types(arguments: &PgArguments) -> (Vec<u32>, Vec<Cell<'static>>) {
    /// Keeps what stands between the parentheses of each `PgTypeInfo`, and stops before the buffer, which may be large.
    struct Head {
        shown: String,
        depth: usize,
        types: (Vec<u32>, Vec<Cell<'static>>),
    }

    impl Write for Head {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            self.depth -= usize::from(piece == ")" && self.depth > 0);
            match (self.depth, piece) {
                (0, "]") => return Err(fmt::Error),
                (0, ")") => {
                    self.types.extend([type_(&self.shown)]);
                    self.shown.clear();
                }
                (0, _) => {}
                _ => self.shown.push_str(piece),
            }
            self.depth += usize::from(piece == "(");
            Ok(())
        }
    }

    let types = (Vec::with_capacity(arguments.len()), Vec::with_capacity(arguments.len()));
    let mut head = Head { shown: String::with_capacity(32), depth: 0, types };
    _ = write!(head, "{arguments:?}");
    head.types
}

fn type_(shown: &str) -> (u32, Cell<'static>) {
    if let Some((oid, name)) = oid(shown).and_then(|oid| Some((oid, built_in_name(oid)?))) {
        return (oid, Cell::label(name));
    }
    // The other ways to name a type have OIDs, which differ between databases.
    (0, Cell::label(declared_name(shown).unwrap_or("custom")).into_owned())
}

fn oid(shown: &str) -> Option<u32> {
    if let Some(oid) = shown.strip_prefix("DeclareWithOid(") {
        return oid.trim_matches(|c: char| !c.is_ascii_digit()).parse().ok();
    }
    let element = shown.strip_suffix("Array");
    built_in_oid(declared_name(shown).or(element).unwrap_or(shown), element.is_some())
}

fn declared_name(shown: &str) -> Option<&str> {
    shown.strip_prefix("DeclareWithName(")?.strip_suffix(')')
}
