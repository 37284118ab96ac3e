//! A column's type, stored without the OIDs that only its own database knows.

use std::hash::BuildHasher;

use real::TypeInfo;
use real::postgres::{PgTypeInfo, PgTypeKind};

use crate::cell::Cell;

/// Declares the types that sqlx knows without asking the server: a constant for the OID, the name, and the OID of an
/// array of it.
macro_rules! built_in {
    ($($constant:ident $name:literal $oid:literal $array:literal,)*) => {
        $(pub(super) const $constant: u32 = $oid;)*
        const BUILT_IN: &[BuiltIn] = &[$(BuiltIn { name: $name, oid: $constant, array: $array },)*];

        #[inline]
        pub(super) fn built_in_name(oid: u32) -> Option<&'static str> {
            match oid {
                $($constant => Some($name),)*
                $(_ if oid == $array && oid != 0 => Some(concat!($name, "[]")),)*
                _ => None,
            }
        }
    };
}

built_in! {
    TEXT "text" 25 1009, INT8 "int8" 20 1016, INT4 "int4" 23 1007, UUID "uuid" 2950 2951, BOOL "bool" 16 1000,
    TIMESTAMPTZ "timestamptz" 1184 1185, VARCHAR "varchar" 1043 1015, JSONB "jsonb" 3802 3807,
    TIMESTAMP "timestamp" 1114 1115, NUMERIC "numeric" 1700 1231, FLOAT8 "float8" 701 1022, DATE "date" 1082 1182,
    BYTEA "bytea" 17 1001, INT2 "int2" 21 1005, FLOAT4 "float4" 700 1021, JSON "json" 114 199, TIME "time" 1083 1183,
    CHAR "char" 18 1002, NAME "name" 19 1003, OID "oid" 26 1028, BPCHAR "bpchar" 1042 1014, INET "inet" 869 1041,
    CIDR "cidr" 650 651, MONEY "money" 790 791, INTERVAL "interval" 1186 1187, TIMETZ "timetz" 1266 1270,
    RECORD "record" 2249 2287, UNKNOWN "unknown" 705 0, VOID "void" 2278 0, JSONPATH "jsonpath" 4072 4073,
    BIT "bit" 1560 1561, VARBIT "varbit" 1562 1563, MACADDR "macaddr" 829 1040, MACADDR8 "macaddr8" 774 775,
    POINT "point" 600 1017, LSEG "lseg" 601 1018, PATH "path" 602 1019, BOX "box" 603 1020, LINE "line" 628 629,
    POLYGON "polygon" 604 1027, CIRCLE "circle" 718 719, INT4RANGE "int4range" 3904 3905,
    INT8RANGE "int8range" 3926 3927, NUMRANGE "numrange" 3906 3907, TSRANGE "tsrange" 3908 3909,
    TSTZRANGE "tstzrange" 3910 3911, DATERANGE "daterange" 3912 3913,
}

struct BuiltIn {
    name: &'static str,
    oid: u32,
    array: u32,
}

/// Case makes no difference.
pub(super) fn built_in_oid(name: &str, is_array: bool) -> Option<u32> {
    BUILT_IN.iter().find(|it| it.name.eq_ignore_ascii_case(name)).map(|it| if is_array { it.array } else { it.oid })
}

/// The type of the elements, if this is a built-in array.
pub(super) fn element_of(oid: u32) -> Option<u32> {
    BUILT_IN.iter().find(|it| it.array == oid && oid != 0).map(|it| it.oid)
}

/// The name that sqlx gives a type which it has not looked up, as after a query with no bind values.
pub(super) const UNRESOLVED: &str = "?";

/// What a type that is not built in consists of.
pub(super) fn kind(info: &PgTypeInfo) -> Option<&PgTypeKind> {
    // sqlx panics if it is asked about one that it has not looked up.
    (info.name() != UNRESOLVED).then(|| info.kind())
}

/// The stored form, which [`Type::read`] reads.
pub(super) fn describe(info: &PgTypeInfo) -> Cell<'_> {
    if let Some(name) = info.oid().and_then(|oid| built_in_name(oid.0)) {
        return Cell::label(name);
    }
    let parts = match kind(info) {
        None => return Cell::label(UNRESOLVED),
        Some(PgTypeKind::Enum(labels)) => ("enum", Cell::List(labels.iter().map(|it| Cell::label(it)).collect())),
        Some(PgTypeKind::Domain(base)) => ("domain", describe(base)),
        Some(PgTypeKind::Array(element)) => ("array", describe(element)),
        Some(PgTypeKind::Range(bound)) => ("range", describe(bound)),
        Some(PgTypeKind::Composite(fields)) => {
            ("composite", Cell::Object(fields.iter().map(|(name, info)| (name.into(), describe(info))).collect()))
        }
        Some(_) => ("base", Cell::Null),
    };
    Cell::object([("type", Cell::label(info.name())), parts])
}

#[derive(Clone, Debug, Hash)]
pub(super) enum Type {
    BuiltIn(u32),
    Unresolved,
    Custom(String, Box<Definition>),
}

#[derive(Clone, Debug, Hash)]
pub(super) enum Definition {
    Base,
    Enum(Vec<String>),
    Domain(Type),
    Array(Type),
    Range(Type),
    Composite(Vec<(String, Type)>),
}

impl Type {
    pub(super) fn read(stored: &Cell<'_>) -> Option<Self> {
        let fields = match stored {
            Cell::Text(name) => return Some(Self::named(name)),
            Cell::Object(fields) => fields,
            _ => return None,
        };
        let (kind, parts) = fields.iter().find(|(key, _)| key != "type")?;
        let definition = match (&**kind, parts) {
            ("base", _) => Definition::Base,
            ("enum", Cell::List(labels)) => {
                Definition::Enum(labels.iter().map(|label| label.as_text().map(str::to_owned)).collect::<Option<_>>()?)
            }
            ("domain", base) => Definition::Domain(Self::read(base)?),
            ("array", element) => Definition::Array(Self::read(element)?),
            ("range", bound) => Definition::Range(Self::read(bound)?),
            ("composite", Cell::Object(fields)) => Definition::Composite(
                fields
                    .iter()
                    .map(|(name, type_)| Some((name.to_string(), Self::read(type_)?)))
                    .collect::<Option<_>>()?,
            ),
            _ => return None,
        };
        Some(Self::Custom(stored.get("type")?.as_text()?.to_owned(), Box::new(definition)))
    }

    /// A name that is not built in comes from a test's answer, and is taken for that of a type whose values are text.
    pub(super) fn named(name: &str) -> Self {
        let element = name.strip_suffix("[]");
        match built_in_oid(element.unwrap_or(name), element.is_some()) {
            Some(oid) => Self::BuiltIn(oid),
            None if name == UNRESOLVED => Self::Unresolved,
            None => Self::Custom(name.to_owned(), Box::new(Definition::Base)),
        }
    }

    /// The type for a column of a test's answer that names none.
    pub(super) fn suiting<'a>(mut cells: impl Iterator<Item = &'a Cell<'static>>) -> Self {
        Self::BuiltIn(match cells.find(|cell| **cell != Cell::Null) {
            Some(Cell::Bool(_)) => BOOL,
            Some(Cell::Int(_)) => INT8,
            Some(Cell::Float(_)) => FLOAT8,
            Some(Cell::List(_) | Cell::Object(_)) => JSONB,
            _ => TEXT,
        })
    }

    /// A custom type's OID follows from its definition, so what sqlx has learnt about an OID is never out of date.
    pub(super) fn oid(&self) -> u32 {
        match self {
            Self::BuiltIn(oid) => *oid,
            _ => foldhash::quality::FixedState::default().hash_one(self) as u32 | 1 << 31,
        }
    }
}
