use super::Fault;

/// An error that a recording can store, and rebuild on replay.
pub trait StoredError: Sized {
    /// The error's stored form.
    fn to_fault(&self) -> Fault;

    /// Rebuilds the error. The fault may come from elsewhere, such as a veto or a test.
    fn from_fault(fault: Fault) -> Self;
}

impl StoredError for Fault {
    fn to_fault(&self) -> Fault {
        self.clone()
    }

    fn from_fault(fault: Fault) -> Self {
        fault
    }
}

impl StoredError for String {
    fn to_fault(&self) -> Fault {
        Fault::new(self).with_type_name("String")
    }

    fn from_fault(fault: Fault) -> Self {
        fault.0.message
    }
}
