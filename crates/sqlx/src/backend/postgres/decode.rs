//! From PostgreSQL's binary values to readable ones. What has no readable form, or is malformed, stays bytes.

use std::net::IpAddr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use real::postgres::{PgTypeInfo, PgTypeKind};

use super::numeric;
use super::types::{self, *};
use super::wire::{DAY, EPOCH, Reader};
use crate::cell::{Cell, Plain};

/// A column's value, in a form that [`encode`](super::encode) turns into the same bytes again.
pub(super) fn column<'a>(info: &'a PgTypeInfo, bytes: &'a [u8]) -> Cell<'a> {
    let oid = info.oid().map_or(0, |oid| oid.0);
    if built_in_name(oid).is_some() {
        return built_in(oid, bytes);
    }
    let cell = match types::kind(info) {
        Some(PgTypeKind::Enum(_)) => str::from_utf8(bytes).ok().map(Cell::label),
        Some(PgTypeKind::Domain(base)) => Some(column(base, bytes)),
        Some(PgTypeKind::Array(element)) => array(bytes, |_, bytes| column(element, bytes)),
        Some(PgTypeKind::Composite(fields)) => {
            record(bytes).filter(|values| values.len() == fields.len()).map(|values| {
                let cells = fields.iter().zip(values);
                let cells =
                    cells.map(|((name, info), (_, bytes))| (name.into(), nullable(bytes, |it| column(info, it))));
                Cell::Object(cells.collect())
            })
        }
        _ => Some(unknown(bytes)),
    };
    cell.unwrap_or_else(|| Cell::binary(bytes))
}

/// A value of a type that nothing is known about, such as an extension's.
pub(super) fn unknown(bytes: &[u8]) -> Cell<'_> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.map_or_else(|| Cell::binary(bytes), |text| Cell::Text(text.into()))
}

pub(super) fn built_in(oid: u32, bytes: &[u8]) -> Cell<'_> {
    plain(oid, bytes).map(Cell::from).or_else(|| readable(oid, bytes)).unwrap_or_else(|| Cell::binary(bytes))
}

#[inline(always)]
pub(super) fn plain(oid: u32, bytes: &[u8]) -> Option<Plain<'_>> {
    Some(match oid {
        TEXT | VARCHAR | BPCHAR | NAME | UNKNOWN | JSON => Plain::Text(str::from_utf8(bytes).ok()?),
        JSONB => Plain::Text(str::from_utf8(bytes.strip_prefix(&[1])?).ok()?),
        BOOL => Plain::Bool(u8::from_be_bytes(bytes.try_into().ok()?) != 0),
        CHAR => Plain::Int(i8::from_be_bytes(bytes.try_into().ok()?).into()),
        INT2 => Plain::Int(i16::from_be_bytes(bytes.try_into().ok()?).into()),
        INT4 => Plain::Int(i32::from_be_bytes(bytes.try_into().ok()?).into()),
        OID => Plain::Int(u32::from_be_bytes(bytes.try_into().ok()?).into()),
        INT8 | MONEY => Plain::Int(i64::from_be_bytes(bytes.try_into().ok()?)),
        FLOAT4 => Plain::Float(f32::from_be_bytes(bytes.try_into().ok()?).into()),
        FLOAT8 => Plain::Float(f64::from_be_bytes(bytes.try_into().ok()?)),
        _ => return None,
    })
}

/// A value that is not [`plain`].
fn readable(oid: u32, bytes: &[u8]) -> Option<Cell<'_>> {
    let (int4, int8) =
        (|| bytes.try_into().ok().map(i32::from_be_bytes), || bytes.try_into().ok().map(i64::from_be_bytes));
    Some(match oid {
        BYTEA => Cell::Bytes(bytes.into()),
        NUMERIC => Cell::Spelled(numeric::decode(bytes)?),
        UUID => spelled(uuid::Uuid::from_slice(bytes).ok()?),
        TIMESTAMPTZ => spelled(instant(int8()?)?),
        TIMESTAMP => spelled(civil(int8()?)?),
        DATE => spelled(civil(i64::from(int4()?).checked_mul(DAY)?)?.date()),
        TIME => spelled(civil(int8().filter(|time| (0..DAY).contains(time))?)?.time()),
        INTERVAL => {
            let mut from = Reader(bytes);
            let microseconds = Cell::Int(i64::from_be_bytes(from.array()?));
            let [days, months] = [from.u32()?, from.u32()?].map(|count| Cell::Int(count.cast_signed().into()));
            from.finish(Cell::object([("months", months), ("days", days), ("microseconds", microseconds)]))?
        }
        INET | CIDR => {
            let (&[_, bits, _, _], address) = bytes.split_first_chunk()?;
            let ip = <[u8; 4]>::try_from(address).map(IpAddr::from).or(<[u8; 16]>::try_from(address).map(IpAddr::from));
            let is_whole = usize::from(bits) == address.len() * 8;
            if is_whole { spelled(ip.ok()?) } else { spelled(format_args!("{}/{bits}", ip.ok()?)) }
        }
        // With no definition to go by, each field says what type it has.
        RECORD => {
            let field =
                |(oid, bytes)| Some(Cell::object([(built_in_name(oid)?, nullable(bytes, |it| built_in(oid, it)))]));
            Cell::List(record(bytes)?.into_iter().map(field).collect::<Option<_>>()?)
        }
        _ => element_of(oid).and_then(|element| array(bytes, |_, bytes| built_in(element, bytes)))?,
    })
}

fn spelled(value: impl std::fmt::Display) -> Cell<'static> {
    use std::fmt::Write;

    let mut text = String::with_capacity(40);
    _ = write!(text, "{value}");
    Cell::Spelled(text)
}

fn instant(microseconds: i64) -> Option<Timestamp> {
    Timestamp::from_microsecond(microseconds.checked_add(EPOCH)?).ok()
}

fn civil(microseconds: i64) -> Option<DateTime> {
    instant(microseconds).map(|instant| Offset::UTC.to_datetime(instant))
}

pub(super) fn nullable<'a>(bytes: Option<&'a [u8]>, decode: impl FnOnce(&'a [u8]) -> Cell<'a>) -> Cell<'a> {
    bytes.map_or(Cell::Null, decode)
}

/// An array of one dimension that counts from 1. `element` gets the OID that the array gives for its elements.
pub(super) fn array<'a>(bytes: &'a [u8], element: impl Fn(u32, &'a [u8]) -> Cell<'a>) -> Option<Cell<'a>> {
    let mut from = Reader(bytes);
    let (dimensions, has_nulls, oid) = (from.u32()?, from.u32()?, from.u32()?);
    let length = match (dimensions, has_nulls) {
        (0, 0) => 0,
        (1, 0 | 1) => from.u32().filter(|_| from.u32() == Some(1))?,
        _ => return None,
    };
    let cells =
        (0..length).map(|_| Some(nullable(from.value()?, |bytes| element(oid, bytes)))).collect::<Option<_>>()?;
    from.finish(Cell::List(cells))
}

/// A field's OID and its bytes.
type Field<'a> = (u32, Option<&'a [u8]>);

pub(super) fn record(bytes: &[u8]) -> Option<Vec<Field<'_>>> {
    let mut from = Reader(bytes);
    let fields = (0..from.u32()?).map(|_| Some((from.u32()?, from.value()?))).collect::<Option<_>>()?;
    from.finish(fields)
}
