/// Why spans do not make a run. The text finishes a sentence about the run, and has no control characters.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Damage {
    /// A span, an attribute or a piece is missing.
    #[error("is incomplete: {0}")]
    Incomplete(String),
    /// All is there, but the checksum differs.
    #[error("was edited after it was recorded: {0}")]
    Edited(String),
    /// It says something that no recorder writes.
    #[error("is not valid: {0}")]
    Invalid(String),
    /// A later version wrote it.
    #[error("is in format {0}, and this version reads formats up to {ours}. Upgrade tower-replay", ours = super::FORMAT)]
    Future(i64),
}
