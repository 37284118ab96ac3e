use std::borrow::Cow;
use std::error::Error as StdError;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::version::Error;
use super::version::error::{BoxDynError, DatabaseError, ErrorKind};
use super::{EXCLUSION_VIOLATION, NAME};
use crate::fault::sqlx::NAMES;
use crate::fault::{Fault, StoredError, io};

/// A variant of [`Error`], less the error inside it, which is stored as the fault's source.
#[derive(Serialize, Deserialize)]
enum Variant {
    AnyDriverError,
    BeginFailed,
    ColumnDecode {
        index: String,
    },
    ColumnIndexOutOfBounds {
        index: usize,
        len: usize,
    },
    ColumnNotFound(String),
    Configuration,
    Database(Details),
    Decode,
    Encode,
    InvalidSavePointStatement,
    Io,
    PoolClosed,
    PoolTimedOut,
    Protocol(String),
    RowNotFound,
    Tls,
    TypeNotFound {
        type_name: String,
    },
    WorkerCrashed,
    /// `InvalidArgument`, which displays as its text alone, and so also stands for the variants that cannot be built.
    Other,
}

#[derive(Debug, Serialize, Deserialize)]
struct Details {
    message: String,
    kind: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    constraint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table: Option<String>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Kind {
    UniqueViolation,
    ForeignKeyViolation,
    NotNullViolation,
    CheckViolation,
    ExclusionViolation,
    Other,
}

/// Keeps the variant and, of a database error, the message, code, kind, constraint and table. The driver's own type is
/// not rebuilt: `try_downcast_ref::<PgDatabaseError>()` gives `None` on replay.
///
/// `RowNotFound` is [expected](Fault::expected).
///
/// A fault from elsewhere arrives as `Error::Database` if its code is an SQLSTATE, and otherwise inside `Error::Io`.
impl StoredError for Error {
    fn to_fault(&self) -> Fault {
        let (variant, source) = match self {
            Self::Database(error) => return database_fault(self, &**error),
            Self::Io(error) => match io::carried(error) {
                Some(foreign) if foreign.type_name() != io::NAME => return foreign.clone(),
                _ => (Variant::Io, Some(error.to_fault())),
            },
            Self::AnyDriverError(source) => (Variant::AnyDriverError, Some(source.to_fault())),
            Self::Configuration(source) => (Variant::Configuration, Some(source.to_fault())),
            Self::Decode(source) => (Variant::Decode, Some(source.to_fault())),
            Self::Encode(source) => (Variant::Encode, Some(source.to_fault())),
            Self::Tls(source) => (Variant::Tls, Some(source.to_fault())),
            Self::ColumnDecode { index, source } => {
                (Variant::ColumnDecode { index: index.clone() }, Some(source.to_fault()))
            }
            &Self::ColumnIndexOutOfBounds { index, len } => (Variant::ColumnIndexOutOfBounds { index, len }, None),
            Self::ColumnNotFound(name) => (Variant::ColumnNotFound(name.clone()), None),
            Self::Protocol(text) => (Variant::Protocol(text.clone()), None),
            Self::TypeNotFound { type_name } => (Variant::TypeNotFound { type_name: type_name.clone() }, None),
            Self::BeginFailed => (Variant::BeginFailed, None),
            Self::InvalidSavePointStatement => (Variant::InvalidSavePointStatement, None),
            Self::PoolClosed => (Variant::PoolClosed, None),
            Self::PoolTimedOut => (Variant::PoolTimedOut, None),
            Self::RowNotFound => (Variant::RowNotFound, None),
            Self::WorkerCrashed => (Variant::WorkerCrashed, None),
            _ => (Variant::Other, self.source().map(Fault::of_dyn)),
        };
        let mut fault = Fault::new(self.to_string()).with_type_name(NAME).with_data(&variant);
        fault.0.source = source;
        if matches!(self, Self::RowNotFound) { fault.expected() } else { fault }
    }

    fn from_fault(fault: Fault) -> Self {
        let Some(variant) = fault.data_as().filter(|_| NAMES.contains(&fault.type_name())) else {
            return foreign(fault);
        };
        let source = fault.source_fault().unwrap_or(&fault).clone();
        match variant {
            Variant::Database(details) => Rebuilt { details, display: source.0.message, fault }.into(),
            Variant::Io => Self::Io(StoredError::from_fault(source)),
            Variant::AnyDriverError => Self::AnyDriverError(BoxDynError::from_fault(source)),
            Variant::Configuration => Self::Configuration(BoxDynError::from_fault(source)),
            Variant::Decode => Self::Decode(BoxDynError::from_fault(source)),
            Variant::Encode => Self::Encode(BoxDynError::from_fault(source)),
            Variant::Tls => Self::Tls(BoxDynError::from_fault(source)),
            Variant::ColumnDecode { index } => Self::ColumnDecode { index, source: BoxDynError::from_fault(source) },
            Variant::ColumnIndexOutOfBounds { index, len } => Self::ColumnIndexOutOfBounds { index, len },
            Variant::ColumnNotFound(name) => Self::ColumnNotFound(name),
            Variant::Protocol(text) => Self::Protocol(text),
            Variant::TypeNotFound { type_name } => Self::TypeNotFound { type_name },
            Variant::BeginFailed => Self::BeginFailed,
            Variant::InvalidSavePointStatement => Self::InvalidSavePointStatement,
            Variant::PoolClosed => Self::PoolClosed,
            Variant::PoolTimedOut => Self::PoolTimedOut,
            Variant::RowNotFound => Self::RowNotFound,
            Variant::WorkerCrashed => Self::WorkerCrashed,
            Variant::Other => Self::InvalidArgument(fault.0.message),
        }
    }
}

fn database_fault(whole: &Error, error: &dyn DatabaseError) -> Fault {
    if let Some(rebuilt) = error.try_downcast_ref::<Rebuilt>() {
        return rebuilt.fault.clone();
    }
    let details = Details {
        message: error.message().to_owned(),
        kind: match error.kind() {
            ErrorKind::UniqueViolation => Kind::UniqueViolation,
            ErrorKind::ForeignKeyViolation => Kind::ForeignKeyViolation,
            ErrorKind::NotNullViolation => Kind::NotNullViolation,
            ErrorKind::CheckViolation => Kind::CheckViolation,
            ErrorKind::Other => Kind::Other,
            kind if kind == EXCLUSION_VIOLATION => Kind::ExclusionViolation,
            _ => Kind::Other,
        },
        constraint: error.constraint().map(str::to_owned),
        table: error.table().map(str::to_owned),
    };
    let mut fault = Fault::of(whole).with_type_name(NAME).with_data(&Variant::Database(details));
    fault.0.code = error.code().map(Cow::into_owned);
    fault
}

fn foreign(fault: Fault) -> Error {
    let is_sqlstate = |code: &str| {
        code.len() == 5
            && code.bytes().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
            && code.bytes().any(|byte| byte.is_ascii_digit())
    };
    let kind = match fault.code() {
        Some("23505") => Kind::UniqueViolation,
        Some("23503") => Kind::ForeignKeyViolation,
        Some("23502") => Kind::NotNullViolation,
        Some("23514") => Kind::CheckViolation,
        Some("23P01") => Kind::ExclusionViolation,
        Some(code) if is_sqlstate(code) => Kind::Other,
        _ => return Error::Io(StoredError::from_fault(fault)),
    };
    let details = Details { message: fault.message().to_owned(), kind, constraint: None, table: None };
    Rebuilt { display: details.message.clone(), details, fault }.into()
}

/// Stands for the error of any database driver.
struct Rebuilt {
    details: Details,
    display: String,
    fault: Fault,
}

/// `unwrap` puts this text into its panic, which a replay compares. For SQLite it can be the driver's own.
impl fmt::Debug for Rebuilt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (code, message) = (self.fault.code().unwrap_or_default(), &self.details.message);
        if self.display == format!("(code: {code}) {message}") {
            f.debug_struct("SqliteError").field("code", &format_args!("{code}")).field("message", message).finish()
        } else {
            f.debug_struct("Rebuilt").field("code", &code).field("details", &self.details).finish()
        }
    }
}

impl fmt::Display for Rebuilt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.display)
    }
}

impl StdError for Rebuilt {}

impl DatabaseError for Rebuilt {
    fn message(&self) -> &str {
        &self.details.message
    }

    fn code(&self) -> Option<Cow<'_, str>> {
        self.fault.code().map(Cow::Borrowed)
    }

    fn constraint(&self) -> Option<&str> {
        self.details.constraint.as_deref()
    }

    fn table(&self) -> Option<&str> {
        self.details.table.as_deref()
    }

    fn kind(&self) -> ErrorKind {
        match self.details.kind {
            Kind::UniqueViolation => ErrorKind::UniqueViolation,
            Kind::ForeignKeyViolation => ErrorKind::ForeignKeyViolation,
            Kind::NotNullViolation => ErrorKind::NotNullViolation,
            Kind::CheckViolation => ErrorKind::CheckViolation,
            Kind::ExclusionViolation => EXCLUSION_VIOLATION,
            Kind::Other => ErrorKind::Other,
        }
    }

    fn as_error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        self
    }

    fn as_error_mut(&mut self) -> &mut (dyn StdError + Send + Sync + 'static) {
        self
    }

    fn into_error(self: Box<Self>) -> BoxDynError {
        self
    }
}
