use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use anyhow::Context;
use tonic::{Code, Status};
use tower::BoxError;
use tower_replay::{Fault, StoredError, Value};

pub(crate) fn messages(fault: &Fault) -> Vec<&str> {
    fault.messages().collect()
}

/// Takes an error through its stored text, and checks what every rebuilt error has to keep.
#[track_caller]
pub(crate) fn rebuilt<E: StoredError + Display>(error: &E) -> E {
    let fault = error.to_fault();
    let loaded = Fault::from_value(&fault.to_value()).unwrap();
    assert_eq!(loaded, fault);
    let rebuilt = E::from_fault(loaded);
    assert_eq!(format!("{rebuilt} | {rebuilt:#}"), format!("{error} | {error:#}"));
    assert_eq!(messages(&rebuilt.to_fault()), messages(&fault));
    rebuilt
}

#[derive(Debug, thiserror::Error)]
#[error("cannot load the settings")]
struct Settings(#[source] io::Error);

fn settings() -> Settings {
    Settings(io::Error::new(ErrorKind::NotFound, "no such file"))
}

#[test]
fn a_fault_is_stored_as_readable_json() {
    let source = Fault::of(settings()).with_data(&Some(()));
    let fault = Fault::new("no \"start\"").with_code("E1").with_data(&()).with_source(source);
    let text = concat!(
        r#"{"message":"no \"start\"","code":"E1","data":null,"sources":[{"message":"cannot load the settings","#,
        r#""type":"values::errors::Settings","data":{"$some":null}},{"message":"no such file"}]}"#,
    );
    assert_eq!(fault.to_value().as_str(), text);
    assert_eq!(rebuilt(&fault), fault);
    assert!(Fault::from_value(&Value::of(&7).unwrap()).unwrap_err().to_string().contains("expected a stored error"));
}

#[test]
fn an_endless_chain_of_sources_is_cut() {
    #[derive(Debug)]
    struct Loop;
    impl Display for Loop {
        fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Loop {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }
    assert_eq!(rebuilt(&Fault::of(Loop)).messages().count(), 33);
    assert_eq!(anyhow::Error::new(Loop).to_fault().messages().count(), 33);
}

#[test]
fn a_foreign_fault_keeps_its_messages_in_every_error_type() {
    fn check<E: StoredError>() {
        let veto = Fault::new("vetoed").with_source(Fault::new("over budget"));
        assert_eq!(messages(&E::from_fault(veto).to_fault()), ["vetoed", "over budget"]);
    }
    check::<io::Error>();
    check::<BoxError>();
    check::<anyhow::Error>();
    check::<eyre::Report>();
    check::<sqlx::Error>();
    check::<Status>();
    assert_eq!(String::from_fault(Fault::new("vetoed")), "vetoed");
}

#[test]
fn an_io_error_keeps_its_kind_and_number() {
    for number in 1..140 {
        let error = io::Error::from_raw_os_error(number);
        let back = rebuilt(&error);
        assert_eq!((back.kind(), back.raw_os_error()), (error.kind(), Some(number)));
    }
    assert_eq!(rebuilt(&io::Error::from(ErrorKind::UnexpectedEof)).kind(), ErrorKind::UnexpectedEof);
    assert_eq!(rebuilt(&io::Error::new(ErrorKind::TimedOut, Fault::new("slow"))).kind(), ErrorKind::TimedOut);
    assert_eq!(rebuilt(&io::Error::other(settings())).source().unwrap().to_string(), "no such file");
}

#[test]
fn an_os_error_from_another_system_keeps_its_kind_and_text() {
    let fault = Fault::new("Connection refused (os error 9961)").with_code("ConnectionRefused");
    let error = io::Error::from_fault(fault.with_data(&serde_json::json!({"os_error": 9961})));
    assert_eq!(
        (error.kind(), &*error.to_string()),
        (ErrorKind::ConnectionRefused, "Connection refused (os error 9961)")
    );
}

#[test]
fn a_known_error_can_still_be_downcast_to_under_context() {
    let report = Err::<(), _>(sqlx::Error::RowNotFound).context("loading the cart").context("checkout").unwrap_err();
    assert!(matches!(rebuilt(&report).downcast_ref(), Some(sqlx::Error::RowNotFound)));
    let report = eyre::Report::new(settings().0).wrap_err("starting");
    assert_eq!(rebuilt(&report).downcast_ref::<io::Error>().unwrap().kind(), ErrorKind::NotFound);
    let boxed = BoxError::from(Status::not_found("gone"));
    assert_eq!(rebuilt(&boxed).downcast_ref::<Status>().unwrap().code(), Code::NotFound);
}

#[test]
fn a_downcast_that_failed_live_fails_on_replay() {
    assert!(!rebuilt(&anyhow::Error::new(settings()).context("starting")).is::<io::Error>());
    assert!(!rebuilt(&BoxError::from(settings())).is::<io::Error>());
    rebuilt(&anyhow::anyhow!("plain"));
}

#[test]
fn a_status_keeps_its_code_details_metadata_and_source() {
    let mut status = Status::with_details(Code::ResourceExhausted, "slow \"down\"", vec![0, 255].into());
    status.metadata_mut().append("retry-after", "1".parse().unwrap());
    status.metadata_mut().append("retry-after", "2".parse().unwrap());
    status.set_source(Arc::new(settings()));
    let back = rebuilt(&status);
    assert_eq!((back.code(), back.message(), back.details()), (status.code(), status.message(), status.details()));
    assert_eq!(back.metadata().clone().into_headers(), status.metadata().clone().into_headers());
    assert_eq!(Status::from_fault(Fault::new("down").with_code("Unavailable")).code(), Code::Unavailable);
}
