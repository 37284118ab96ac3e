//! From readable values to PostgreSQL's binary ones. Each function gives `None` if the value does not fit the type.

use std::net::IpAddr;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;

use super::numeric;
use super::types::*;
use super::wire::{DAY, EPOCH, Value, put_value};
use crate::cell::Cell;

pub(super) fn nullable(type_: &Type, cell: &Cell<'_>) -> Option<Value> {
    if *cell == Cell::Null { Some(None) } else { cell.as_binary().or_else(|| value(type_, cell)).map(Some) }
}

fn value(type_: &Type, cell: &Cell<'_>) -> Option<Vec<u8>> {
    let definition = match type_ {
        Type::BuiltIn(oid) => return built_in(*oid, cell),
        Type::Unresolved => &Definition::Base,
        Type::Custom(_, definition) => definition,
    };
    match definition {
        Definition::Domain(base) => value(base, cell),
        Definition::Array(element) => array(element, cell.as_list()?),
        Definition::Composite(fields) => {
            record(fields.iter().map(|(name, type_)| Some((type_.clone(), cell.get(name)?))))
        }
        Definition::Base | Definition::Enum(_) | Definition::Range(_) => cell.as_text().map(Vec::from),
    }
}

fn built_in(oid: u32, cell: &Cell<'_>) -> Option<Vec<u8>> {
    let float = || match *cell {
        Cell::Float(float) => Some(float),
        Cell::Int(int) => Some(int as f64),
        _ => None,
    };
    let json = || cell.as_text().map(Vec::from).or_else(|| serde_json::to_vec(cell).ok());
    Some(match oid {
        TEXT | VARCHAR | BPCHAR | NAME | UNKNOWN => cell.as_text()?.into(),
        JSON => json()?,
        JSONB => [vec![1], json()?].concat(),
        BYTEA => cell.as_bytes()?,
        BOOL => vec![[Cell::Bool(false), Cell::Bool(true)].iter().position(|it| it == cell)? as u8],
        CHAR => cell.as_int::<i8>()?.to_be_bytes().into(),
        INT2 => cell.as_int::<i16>()?.to_be_bytes().into(),
        INT4 => cell.as_int::<i32>()?.to_be_bytes().into(),
        OID => cell.as_int::<u32>()?.to_be_bytes().into(),
        INT8 | MONEY => cell.as_int::<i64>()?.to_be_bytes().into(),
        FLOAT4 => (float()? as f32).to_be_bytes().into(),
        FLOAT8 => float()?.to_be_bytes().into(),
        NUMERIC => numeric::encode(cell.as_text()?)?,
        UUID => uuid::Uuid::try_parse(cell.as_text()?).ok()?.into_bytes().into(),
        TIMESTAMPTZ => (parse::<Timestamp>(cell)?.as_microsecond() - EPOCH).to_be_bytes().into(),
        TIMESTAMP => microseconds(parse(cell)?)?.to_be_bytes().into(),
        DATE => ((microseconds(parse::<Date>(cell)?.into())? / DAY) as i32).to_be_bytes().into(),
        TIME => microseconds(Date::constant(2000, 1, 1).to_datetime(parse::<Time>(cell)?))?.to_be_bytes().into(),
        INTERVAL => {
            let count = |unit| cell.get(unit)?.as_int::<i32>().map(i32::to_be_bytes);
            [&cell.get("microseconds")?.as_int::<i64>()?.to_be_bytes()[..], &count("days")?, &count("months")?].concat()
        }
        INET | CIDR => {
            let text = cell.as_text()?;
            let (address, bits) = text.split_once('/').map_or((text, None), |(address, bits)| (address, Some(bits)));
            let (family, address) = match address.parse().ok()? {
                IpAddr::V4(address) => (2, address.octets().to_vec()),
                IpAddr::V6(address) => (3, address.octets().to_vec()),
            };
            let length = address.len() as u8;
            let bits = bits.map_or(Ok(length * 8), str::parse).ok().filter(|bits| *bits <= length * 8)?;
            [vec![family, bits, u8::from(oid == CIDR), length], address].concat()
        }
        RECORD => record(cell.as_list()?.iter().map(|field| match field {
            Cell::Object(typed) => typed.first().map(|(name, cell)| (Type::named(name), cell)),
            _ => None,
        }))?,
        _ => array(&Type::BuiltIn(element_of(oid)?), cell.as_list()?)?,
    })
}

fn parse<T: std::str::FromStr>(cell: &Cell<'_>) -> Option<T> {
    cell.as_text()?.parse().ok()
}

fn microseconds(time: DateTime) -> Option<i64> {
    Some(Offset::UTC.to_timestamp(time).ok()?.as_microsecond() - EPOCH)
}

fn array(element: &Type, cells: &[Cell<'_>]) -> Option<Vec<u8>> {
    let header =
        [u32::from(!cells.is_empty()), u32::from(cells.contains(&Cell::Null)), element.oid(), cells.len() as u32, 1];
    let mut out: Vec<_> =
        header[..if cells.is_empty() { 3 } else { 5 }].iter().flat_map(|it| it.to_be_bytes()).collect();
    for cell in cells {
        put_value(&mut out, &nullable(element, cell)?);
    }
    Some(out)
}

fn record<'a, 'c: 'a>(fields: impl ExactSizeIterator<Item = Option<(Type, &'a Cell<'c>)>>) -> Option<Vec<u8>> {
    let mut out = (fields.len() as u32).to_be_bytes().to_vec();
    for field in fields {
        let (type_, cell) = field?;
        out.extend(type_.oid().to_be_bytes());
        put_value(&mut out, &nullable(&type_, cell)?);
    }
    Some(out)
}
