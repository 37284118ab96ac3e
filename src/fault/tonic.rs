use std::collections::BTreeMap;
use std::error::Error;
use std::fmt;
use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

use super::Fault;
use super::stored_error::StoredError;

pub(super) const NAME: &str = "tonic::Status";

#[derive(Serialize, Deserialize)]
struct Data {
    message: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    details: Vec<u8>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    metadata: BTreeMap<String, Vec<Vec<u8>>>,
}

/// Keeps the code, message, details and metadata. A fault from elsewhere arrives as `Unknown`, unless its code names
/// another: `Fault::new("down").with_code("Unavailable")`.
impl StoredError for Status {
    fn to_fault(&self) -> Fault {
        if let Some(Foreign(fault)) = self.source().and_then(|source| source.downcast_ref()) {
            return fault.clone();
        }
        let mut metadata = BTreeMap::<_, Vec<_>>::new();
        for (name, value) in &self.metadata().clone().into_headers() {
            metadata.entry(name.to_string()).or_default().push(value.as_bytes().to_vec());
        }
        let data = Data { message: self.message().to_owned(), details: self.details().to_vec(), metadata };
        Fault::of(self).with_type_name(NAME).with_code(format!("{:?}", self.code())).with_data(&data)
    }

    fn from_fault(fault: Fault) -> Self {
        let is_named = |code: &Code| fault.code() == Some(&format!("{code:?}"));
        let code = (0..=Code::Unauthenticated as i32).map(Code::from_i32).find(is_named).unwrap_or(Code::Unknown);
        let Some(data) = fault.data_as::<Data>().filter(|_| fault.type_name() == NAME) else {
            let mut status = Self::new(code, fault.message());
            status.set_source(Arc::new(Foreign(fault)));
            return status;
        };
        let pairs = data.metadata.iter().flat_map(|(name, values)| values.iter().map(move |value| (name, value)));
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::from_bytes(value)) {
                _ = headers.try_append(name, value);
            }
        }
        let metadata = MetadataMap::from_headers(headers);
        let mut status = Self::with_details_and_metadata(code, data.message, data.details.into(), metadata);
        if let Some(source) = fault.source_fault() {
            let debug = fault.message().strip_prefix(&format!("{status}, source: ")).unwrap_or(source.message());
            status.set_source(Arc::new(Source { debug: debug.to_owned(), fault: source.clone() }));
        }
        status
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
struct Foreign(Fault);

/// A status displays the `Debug` text of its source, so a rebuilt source has to give the same.
struct Source {
    debug: String,
    fault: Fault,
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.debug)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.fault, f)
    }
}

impl Error for Source {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.fault.source()
    }
}
