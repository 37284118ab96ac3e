use serde::{Serialize, Serializer};

/// The struct name by which a [`Label`] makes itself known to the encoder.
pub(super) const LABEL: &str = "$tower_replay::Label";

/// Text that belongs to the program or its schema, and never to its data: a column's name, say.
///
/// It is stored like the name of a unit variant, which redaction leaves alone. It reads back as a string.
#[derive(Clone, Copy, Debug)]
pub struct Label<'a>(pub &'a str);

impl Serialize for Label<'_> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_newtype_struct(LABEL, self.0)
    }
}
