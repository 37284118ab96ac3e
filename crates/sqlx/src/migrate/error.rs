//! How the error of a migration is stored.

use real::migrate::MigrateError;
use serde::{Deserialize, Serialize};
use tower_replay::{Fault, StoredError};

use crate::step::{Failure, fault_of};

const NAME: &str = "sqlx::migrate::MigrateError";

pub(super) struct MigrateFailure(pub(super) MigrateError);

/// A variant of [`MigrateError`], less the error inside it, which is stored as the fault's source.
#[derive(Serialize, Deserialize)]
enum Variant {
    Execute,
    ExecuteMigration(i64),
    VersionMissing(i64),
    VersionMismatch(i64),
    Dirty(i64),
    /// One that running migrations on PostgreSQL or SQLite does not give.
    Other,
}

impl StoredError for MigrateFailure {
    fn to_fault(&self) -> Fault {
        let (variant, source) = match self.0 {
            MigrateError::Execute(ref source) => (Variant::Execute, Some(source)),
            MigrateError::ExecuteMigration(ref source, version) => (Variant::ExecuteMigration(version), Some(source)),
            MigrateError::VersionMissing(version) => (Variant::VersionMissing(version), None),
            MigrateError::VersionMismatch(version) => (Variant::VersionMismatch(version), None),
            MigrateError::Dirty(version) => (Variant::Dirty(version), None),
            _ => (Variant::Other, None),
        };
        let fault = Fault::new(self.0.to_string()).with_type_name(NAME).with_data(&variant);
        source.map(fault_of).into_iter().fold(fault, Fault::with_source)
    }

    fn from_fault(fault: Fault) -> Self {
        let variant = fault.data_as().filter(|_| fault.type_name() == NAME);
        let source = || Failure::from_fault(fault.source_fault().unwrap_or(&fault).clone()).0;
        Self(match variant {
            Some(Variant::Execute) => MigrateError::Execute(source()),
            Some(Variant::ExecuteMigration(version)) => MigrateError::ExecuteMigration(source(), version),
            Some(Variant::VersionMissing(version)) => MigrateError::VersionMissing(version),
            Some(Variant::VersionMismatch(version)) => MigrateError::VersionMismatch(version),
            Some(Variant::Dirty(version)) => MigrateError::Dirty(version),
            Some(Variant::Other) | None => MigrateError::Execute(Failure::from_fault(fault).0),
        })
    }
}
