//! Decides on replay whether a value differs from its recording only by a secret that the flow made.

use crate::run::Run;

#[derive(Clone, Debug, Default)]
pub(crate) struct StandIns {}

impl StandIns {
    pub(crate) fn of(_run: &Run) -> Self {
        Self {}
    }

    /// Whether `actual` may stand where `recorded` did. What it learns is tentative until [`Self::commit`].
    pub(crate) fn same(&mut self, _place: &str, recorded: &str, actual: &str) -> bool {
        recorded == actual
    }

    pub(crate) fn commit(&mut self) {}

    pub(crate) fn rollback(&mut self) {}

    /// The places where a secret that the flow made matched at first sight.
    pub(crate) fn matched(&self) -> Vec<String> {
        Vec::new()
    }
}
