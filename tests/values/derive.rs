use std::io;
use std::num::ParseIntError;

use tower_replay::{Fault, StoredError};

use crate::errors::{messages, rebuilt};

#[derive(Debug, thiserror::Error, StoredError)]
enum ShopError {
    #[error("sold out")]
    SoldOut,
    #[error("sold out of {0}")]
    SoldOutOf(String),
    #[error("{0} of {1:?}")]
    Short(u128, Option<Option<u8>>),
    #[error("declined")]
    Declined {
        card_number: String,
        r#type: u8,
        #[stored(skip)]
        attempts: std::cell::Cell<u8>,
    },
    #[error("cannot read {path}")]
    Read { path: String, source: io::Error },
    #[error(transparent)]
    Db(#[from] sqlx::Error),
    #[error("while retrying")]
    Retried(#[source] Box<ShopError>),
    #[error("bad quantity")]
    #[stored(opaque)]
    Quantity(#[from] ParseIntError),
    #[error(transparent)]
    Other(Fault),
}

#[test]
fn each_variant_comes_back_with_its_fields_and_its_chain() {
    let errors = [
        ShopError::SoldOut,
        ShopError::SoldOutOf("tea".into()),
        ShopError::Short(u128::MAX, Some(None)),
        ShopError::Declined { card_number: "4242".into(), r#type: 1, attempts: 0.into() },
        ShopError::Read { path: "a.txt".into(), source: io::Error::from_raw_os_error(2) },
        ShopError::Db(sqlx::Error::Io(io::Error::from_raw_os_error(2))),
        ShopError::Retried(Box::new(ShopError::Db(sqlx::Error::RowNotFound))),
        ShopError::Other(Fault::new("odd").with_code("7").with_source(Fault::new("odder"))),
    ];
    for error in &errors {
        assert_eq!(format!("{:?}", rebuilt(error)), format!("{error:?}"));
        assert_eq!(messages(&error.to_fault()), messages(&Fault::of(error)));
    }
}

#[test]
fn fields_are_stored_under_names_that_redaction_can_use() {
    let stored = |error: ShopError| error.to_fault().to_value().to_string();
    assert_eq!(
        stored(ShopError::Declined { card_number: "4242".into(), r#type: 1, attempts: 3.into() }),
        r#"{"message":"declined","type":"ShopError::Declined","data":{"card_number":"4242","type":1}}"#,
    );
    assert!(stored(ShopError::SoldOutOf("tea".into())).ends_with(r#""data":{"SoldOutOf":"tea"}}"#));
    assert_eq!(ShopError::Db(sqlx::Error::PoolClosed).to_fault().type_name(), "ShopError::Db(sqlx::Error)");
}

#[test]
fn what_fits_no_variant_lands_in_the_fallback() {
    let veto = Fault::new("vetoed").with_source(Fault::new("over budget"));
    let changed = Fault::new("declined").with_type_name("ShopError::Declined").with_data(&["old shape"]);
    for fault in [veto, changed] {
        assert!(matches!(ShopError::from_fault(fault.clone()), ShopError::Other(held) if held == fault));
    }
    let opaque = rebuilt(&ShopError::from("x".parse::<u8>().unwrap_err()));
    assert!(
        matches!(opaque, ShopError::Other(held) if messages(&held) == ["bad quantity", "invalid digit found in string"])
    );
}

#[test]
fn a_fallback_can_be_a_variant_a_field_or_a_function() {
    #[derive(Debug, PartialEq, thiserror::Error, StoredError)]
    enum Generic<T> {
        #[error("rejected")]
        Rejected(T),
        #[error("{0}")]
        #[stored(fallback)]
        Internal(String),
    }
    #[derive(Debug, PartialEq, thiserror::Error, StoredError)]
    #[error("{status}: {body}")]
    struct Upstream {
        status: u16,
        #[stored(fallback)]
        body: String,
    }
    #[derive(Debug, PartialEq, thiserror::Error, StoredError)]
    #[error("status {0}")]
    #[stored(fallback = |_| Self(500))]
    struct Status(u16);
    #[derive(Debug, thiserror::Error, StoredError)]
    #[error(transparent)]
    struct App(anyhow::Error);

    let veto = || Fault::new("vetoed");
    assert_eq!(rebuilt(&Generic::Rejected(7)), Generic::Rejected(7));
    assert_eq!(Generic::<u8>::from_fault(veto()), Generic::Internal("vetoed".into()));
    assert_eq!(rebuilt(&Upstream { status: 429, body: "slow".into() }).status, 429);
    assert_eq!(Upstream::from_fault(veto()), Upstream { status: 0, body: "vetoed".into() });
    assert_eq!((rebuilt(&Status(404)), Status::from_fault(veto())), (Status(404), Status(500)));
    assert!(rebuilt(&App(sqlx::Error::RowNotFound.into())).0.is::<sqlx::Error>());
    assert_eq!(App::from_fault(veto()).to_string(), "vetoed");
}
