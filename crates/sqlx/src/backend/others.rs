//! The databases whose queries work live and leave a span, but cannot be replayed.

use real::Error;
use serde::Serializer;

use super::{Backend, Binds, Done, Item, Table};
use crate::version::Arguments;

macro_rules! unrecorded {
    ($db:ty, $reason:literal) => {
        impl Backend for $db {
            const UNRECORDED: Option<&'static str> = Some($reason);

            fn binds(_: &mut Arguments<'_, Self>, _: usize) -> Result<Binds, &'static str> {
                Err($reason)
            }

            fn write_value<S: Serializer>(_: &Self::Row, _: usize, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_unit()
            }

            fn write_type<S: Serializer>(_: &Self::TypeInfo, to: S) -> Result<S::Ok, S::Error> {
                to.serialize_unit()
            }

            fn done(_: &Self::QueryResult) -> Done {
                Done::default()
            }

            fn check(_: &Table) -> Result<(), String> {
                Err($reason.to_owned())
            }

            fn rebuild(_: Table) -> Result<Vec<Item<Self>>, Error> {
                Err(Error::InvalidArgument($reason.to_owned()))
            }
        }
    };
}

#[cfg(feature = "mysql")]
unrecorded!(real::MySql, "only PostgreSQL and SQLite are recorded, and this is MySQL: make the query inside a command");
#[cfg(feature = "any")]
unrecorded!(real::Any, "only PostgreSQL and SQLite are recorded, and this is `Any`: make the query inside a command");
