//! Errors that hold any other. One of a type that this crate knows comes back as that type, so downcasts still work.

use std::error::Error;

use super::Fault;
use super::stored_error::StoredError;

/// Evaluates the block for each known error type, with the name that its faults carry.
macro_rules! for_each_known {
    ($Known:ident, $name:pat => $body:block) => {{
        for_each_known!(@ $Known = std::io::Error, $name = super::io::NAME, $body);
        #[cfg(feature = "sqlx")]
        for_each_known!(@ $Known = sqlx::Error, $name = super::sqlx::v09::NAME, $body);
        #[cfg(feature = "sqlx08")]
        for_each_known!(@ $Known = sqlx08::Error, $name = super::sqlx::v08::NAME, $body);
        #[cfg(feature = "tonic")]
        for_each_known!(@ $Known = tonic::Status, $name = super::tonic::NAME, $body);
    }};
    (@ $Known:ident = $type:ty, $name:pat = $value:expr, $body:block) => {{
        type $Known = $type;
        let $name = $value;
        $body
    }};
}

/// Keeps every message. An `io::Error`, `sqlx::Error` or `tonic::Status` comes back as itself, and others as a
/// [`Fault`].
impl StoredError for Box<dyn Error + Send + Sync> {
    fn to_fault(&self) -> Fault {
        for_each_known!(Known, _ => {
            if let Some(known) = self.downcast_ref::<Known>() {
                return known.to_fault();
            }
        });
        Fault::of_dyn(&**self)
    }

    fn from_fault(fault: Fault) -> Self {
        for_each_known!(Known, name => {
            if fault.type_name() == name {
                return Box::new(Known::from_fault(fault));
            }
        });
        Box::new(fault)
    }
}

macro_rules! report {
    ($feature:literal, $Report:ty, $name:literal, $wrap:ident) => {
        /// Keeps every message. An `io::Error`, `sqlx::Error` or `tonic::Status` under any context comes back as
        /// itself.
        #[cfg(feature = $feature)]
        impl StoredError for $Report {
            fn to_fault(&self) -> Fault {
                fn over<E: StoredError + Error + Send + Sync + 'static>(report: &$Report) -> Option<Fault> {
                    let root = report.downcast_ref::<E>()?.to_fault();
                    let contexts = report.chain().take(Fault::MAX_SOURCES).position(|link| link.is::<E>())?;
                    Some(report.chain().take(contexts).rfold(root, |source, context| {
                        Fault::new(context.to_string()).with_type_name($name).with_source(source)
                    }))
                }

                for_each_known!(Known, _ => {
                    if let Some(fault) = over::<Known>(self) {
                        return fault;
                    }
                });
                over::<Fault>(self).unwrap_or_else(|| Fault::of_dyn(&**self).with_type_name($name))
            }

            fn from_fault(mut fault: Fault) -> Self {
                if fault.type_name() == $name
                    && let Some(source) = fault.0.source.take()
                {
                    return Self::from_fault(source).$wrap(fault.0.message);
                }
                for_each_known!(Known, name => {
                    if fault.type_name() == name {
                        return Self::new(Known::from_fault(fault));
                    }
                });
                Self::new(fault)
            }
        }
    };
}

report!("anyhow", anyhow::Error, "anyhow::Error", context);
report!("eyre", eyre::Report, "eyre::Report", wrap_err);
