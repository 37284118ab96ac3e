use std::io::{Error, ErrorKind};

use serde::{Deserialize, Serialize};

use super::Fault;
use super::stored_error::StoredError;

pub(super) const NAME: &str = "std::io::Error";

#[derive(Serialize, Deserialize)]
struct Data {
    os_error: i32,
}

/// Keeps the kind, as the fault's code, and the OS error number. So `Fault::new("slow").with_code("TimedOut")` arrives
/// as a timeout.
impl StoredError for Error {
    fn to_fault(&self) -> Fault {
        if let Some(fault) = carried(self) {
            return fault.clone();
        }
        let fault = Fault::of(self).with_type_name(NAME).with_code(format!("{:?}", self.kind()));
        match self.raw_os_error() {
            Some(os_error) => fault.with_data(&Data { os_error }),
            None => fault,
        }
    }

    fn from_fault(fault: Fault) -> Self {
        // On another operating system the number may stand for another error.
        let from_os = fault.data_as().map(|Data { os_error }| Self::from_raw_os_error(os_error));
        from_os.filter(|error| error.to_string() == fault.message()).unwrap_or_else(|| Self::new(kind(&fault), fault))
    }
}

/// The fault that `error` was rebuilt from, if it was.
pub(super) fn carried(error: &Error) -> Option<&Fault> {
    error.get_ref()?.downcast_ref().filter(|fault| kind(fault) == error.kind())
}

fn kind(fault: &Fault) -> ErrorKind {
    macro_rules! by_name {
        ($($kind:ident)*) => {
            match fault.code() {
                $(Some(stringify!($kind)) => ErrorKind::$kind,)*
                _ => ErrorKind::Other,
            }
        };
    }

    by_name! {
        AddrInUse AddrNotAvailable AlreadyExists ArgumentListTooLong BrokenPipe ConnectionAborted ConnectionRefused
        ConnectionReset CrossesDevices Deadlock DirectoryNotEmpty ExecutableFileBusy FileTooLarge HostUnreachable
        Interrupted InvalidData InvalidFilename InvalidInput IsADirectory NetworkDown NetworkUnreachable NotADirectory
        NotConnected NotFound NotSeekable OutOfMemory PermissionDenied QuotaExceeded ReadOnlyFilesystem ResourceBusy
        StaleNetworkFileHandle StorageFull TimedOut TooManyLinks UnexpectedEof Unsupported WouldBlock WriteZero
    }
}
