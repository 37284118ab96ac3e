//! Errors as a run stores them: [`Fault`], and the [`StoredError`] impls that turn other errors into one and back.

mod boxed;
#[cfg(feature = "macros")]
pub(crate) mod derive;
mod error;
mod io;
pub(crate) mod row_detail;
#[cfg(any(feature = "sqlx", feature = "sqlx08"))]
mod sqlx;
mod stored_error;
#[cfg(feature = "tonic")]
mod tonic;

pub use self::error::Fault;
pub use self::stored_error::StoredError;
