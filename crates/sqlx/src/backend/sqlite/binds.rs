//! Reads SQLite's bind values, for which sqlx has no getter.

use std::borrow::Cow;

pub(super) use self::this::read;
use crate::cell::Cell;

/// sqlx binds JSON as text.
fn text(text: Cow<'_, str>) -> Cell<'static> {
    let json = (text.starts_with("{\"") || text.starts_with("[{\"")).then(|| Cell::json(&text)).flatten();
    json.unwrap_or_else(|| Cell::Text(text.into_owned().into()))
}

/// In 0.8, a value that is being added is shown those before it. If it then fails, sqlx leaves them as they were.
#[cfg(sqlx08)]
mod this {
    use std::cell::RefCell;

    use real::encode::IsNull;
    use real::error::BoxDynError;
    use real::sqlite::{SqliteArgumentValue as Value, SqliteArguments, SqliteTypeInfo};
    use real::{Arguments, Encode, Sqlite, Type};

    use crate::backend::TOO_LARGE;
    use crate::cell::Cell;

    type Binds = Result<Vec<Cell<'static>>, &'static str>;

    thread_local! {
        /// An added value must outlive the query, so it cannot borrow a place for what it finds.
        static FOUND: RefCell<Binds> = const { RefCell::new(Ok(Vec::new())) };
    }

    pub(in super::super) fn read(arguments: &mut SqliteArguments<'_>, limit: usize) -> Binds {
        if arguments.len() > 0 {
            _ = arguments.add(Peek { limit });
        }
        FOUND.replace(Ok(Vec::new()))
    }

    struct Peek {
        limit: usize,
    }

    impl Type<Sqlite> for Peek {
        fn type_info() -> SqliteTypeInfo {
            <bool as Type<Sqlite>>::type_info()
        }
    }

    impl<'q> Encode<'q, Sqlite> for Peek {
        fn encode_by_ref(&self, values: &mut Vec<Value<'q>>) -> Result<IsNull, BoxDynError> {
            let cell = |value: &Value<'_>| match value {
                Value::Null => Ok(Cell::Null),
                Value::Int(int) => Ok(Cell::Int((*int).into())),
                Value::Int64(int) => Ok(Cell::Int(*int)),
                Value::Double(float) => Ok(Cell::Float(*float)),
                Value::Text(text) if text.len() <= self.limit => Ok(super::text((**text).into())),
                Value::Blob(bytes) if bytes.len() <= self.limit => Ok(Cell::Bytes(bytes.to_vec().into())),
                Value::Text(_) | Value::Blob(_) => Err(TOO_LARGE),
            };
            FOUND.set(values.iter().map(cell).collect());
            Err(std::fmt::Error.into())
        }
    }
}

/// In 0.9, only `Debug` shows them: `SqliteArguments { values: SqliteArgumentsBuffer([Text("a"), Int64(1), Null]) }`.
#[cfg(not(sqlx08))]
mod this {
    use std::fmt::{self, Write};

    use real::Arguments;
    use real::sqlite::SqliteArguments;

    use crate::backend::TOO_LARGE;
    use crate::cell::Cell;

    const UNREADABLE: &str = "this release of sqlx shows its bind values in a way that is not known";

    pub(in super::super) fn read(
        arguments: &mut SqliteArguments,
        limit: usize,
    ) -> Result<Vec<Cell<'static>>, &'static str> {
        if arguments.len() == 0 {
            return Ok(Vec::new());
        }
        // A byte takes up to five characters.
        let mut shown = Bounded { text: String::with_capacity(256), limit: limit.saturating_mul(5) };
        write!(shown, "{arguments:?}").map_err(|_| TOO_LARGE)?;
        let mut rest = around(&shown.text, b'[').ok_or(UNREADABLE)?.1;
        let mut values = Vec::with_capacity(arguments.len());
        for _ in 0..arguments.len() {
            values.push(value(&mut rest).ok_or(UNREADABLE)?);
        }
        Ok(values)
    }

    /// Like `split_once`, which takes several times as long on texts this short.
    fn around(text: &str, mark: u8) -> Option<(&str, &str)> {
        let at = text.bytes().position(|byte| byte == mark)?;
        Some((&text[..at], &text[at + 1..]))
    }

    struct Bounded {
        text: String,
        limit: usize,
    }

    impl Write for Bounded {
        fn write_str(&mut self, piece: &str) -> fmt::Result {
            if self.text.len() + piece.len() > self.limit { Err(fmt::Error) } else { self.text.write_str(piece) }
        }
    }

    /// Takes one value off the front of `rest`.
    fn value(rest: &mut &str) -> Option<Cell<'static>> {
        let start = rest.trim_start_matches([')', ',', ' ']);
        if let Some(after) = start.strip_prefix("Null") {
            *rest = after;
            return Some(Cell::Null);
        }
        let (variant, inside) = around(start, b'(')?;
        if let "Text" | "TextSlice" = variant {
            *rest = inside.strip_prefix('"')?;
            return unquote(rest).map(|text| super::text(text.into()));
        }
        let shown;
        (shown, *rest) = around(inside, b')')?;
        match variant {
            "Int" | "Int64" => shown.parse().ok().map(Cell::Int),
            "Double" => shown.parse().ok().map(Cell::Float),
            "Blob" => serde_json::from_str::<Vec<u8>>(shown).ok().map(|bytes| Cell::Bytes(bytes.into())),
            _ => None,
        }
    }

    /// Takes a string in Rust's syntax off the front of `rest`, through its closing quote.
    fn unquote(rest: &mut &str) -> Option<String> {
        let mut text = String::new();
        loop {
            let (plain, special) = rest.split_at(rest.bytes().position(|byte| byte == b'"' || byte == b'\\')?);
            text.push_str(plain);
            let (character, length) = match special.as_bytes() {
                [b'"', ..] => {
                    *rest = &special[1..];
                    return Some(text);
                }
                [_, b'u', ..] => {
                    let end = special.find('}')?;
                    (char::from_u32(u32::from_str_radix(special.get(3..end)?, 16).ok()?)?, end + 1)
                }
                [_, b'n', ..] => ('\n', 2),
                [_, b'r', ..] => ('\r', 2),
                [_, b't', ..] => ('\t', 2),
                [_, b'0', ..] => ('\0', 2),
                [_, quoted @ (b'"' | b'\'' | b'\\'), ..] => (char::from(*quoted), 2),
                _ => return None,
            };
            text.push(character);
            *rest = &special[length..];
        }
    }
}
