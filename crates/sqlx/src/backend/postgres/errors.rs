//! PostgreSQL's errors, stored so that `downcast_ref::<PgDatabaseError>()` works on replay.

use std::collections::BTreeMap;

use real::Error;
use real::postgres::{PgDatabaseError, PgErrorPosition};
use tower_replay::Fault;

use super::stand_in;
use super::wire::Reply;
use crate::cell::Cell;

const NAME: &str = "sqlx::postgres::PgDatabaseError";

type Getter = fn(&PgDatabaseError) -> Option<Cell<'_>>;

/// The fields that are stored, with their codes on the wire.
///
/// `detail` and `where` are not among them. They quote whole rows and bind values with no names for redaction to go by,
/// even columns that the code never selected.
const FIELDS: [(&str, u8, Getter); 13] = [
    ("severity", b'V', |error| Some(Cell::Label(format!("{:?}", error.severity()).to_uppercase().into()))),
    ("sqlstate", b'C', |error| Some(Cell::label(error.code()))),
    ("message", b'M', |error| Some(Cell::Text(error.message().into()))),
    ("hint", b'H', |error| error.hint().map(|hint| Cell::Text(hint.into()))),
    ("position", b'P', |error| match error.position()? {
        PgErrorPosition::Original(position) => Some(Cell::Label(position.to_string().into())),
        PgErrorPosition::Internal { .. } => None,
    }),
    ("schema", b's', |error| error.schema().map(Cell::label)),
    ("table", b't', |error| error.table().map(Cell::label)),
    ("column", b'c', |error| error.column().map(Cell::label)),
    ("data_type", b'd', |error| error.data_type().map(Cell::label)),
    ("constraint", b'n', |error| error.constraint().map(Cell::label)),
    ("file", b'F', |error| error.file().map(Cell::label)),
    ("line", b'L', |error| error.line().map(|line| Cell::Label(line.to_string().into()))),
    ("routine", b'R', |error| error.routine().map(Cell::label)),
];

/// `None` if the error is not the server's.
pub(crate) fn store(whole: &Error) -> Option<Fault> {
    let error = whole.as_database_error()?.try_downcast_ref::<PgDatabaseError>()?;
    let fields = FIELDS.iter().filter_map(|(name, _, get)| Some(((*name).into(), get(error)?)));
    Some(Fault::of(whole).with_type_name(NAME).with_code(error.code()).with_data(&Cell::Object(fields.collect())))
}

/// `None` if the fault is not one that [`store`] made.
pub(crate) fn rebuild(fault: &Fault) -> Option<Error> {
    let mut stored: BTreeMap<String, String> = (fault.type_name() == NAME).then(|| fault.data_as())??;
    let fields = FIELDS.iter().filter_map(|(name, code, _)| Some((*code, stored.remove(*name)?.replace('\0', ""))));
    stand_in::read(Reply::Error(fields.collect())).err()
}
