//! Things that cannot be stored, such as transactions.

use std::fmt;

use super::command::{Command, Once};
use crate::driver::call::Call;
use crate::driver::codec::{Fallible, Store};
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::fault::StoredError;
use crate::run::{Name, StepKind};
use crate::value::{Probe, Value, ValueError};

/// Acquires something that cannot be stored, as a step that can fail like any other.
///
/// ```
/// use tower_replay::{command, resource};
///
/// async fn close_account(pool: &sqlx::SqlitePool, id: i64) -> sqlx::Result<()> {
///     let mut tx = resource("begin", || pool.begin()).await?;
///     command("delete_account")
///         .arg("id", &id)
///         .run_with(&mut tx, |tx| async move {
///             sqlx::query("DELETE FROM accounts WHERE id = ?").bind(id).execute(&mut **tx).await.map(drop)
///         })
///         .await?;
///     command("commit").run_consuming(tx, |tx| tx.commit()).await
/// }
/// ```
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn resource<R, E, F, Fut>(name: impl Into<Name>, acquire: F) -> impl Future<Output = Result<Resource<R>, E>>
where
    F: FnOnce() -> Fut,
    Fut: Future<Output = Result<R, E>>,
    E: StoredError,
{
    let spec = Spec::new(StepKind::Command, name, Role::Acquire);
    Call::<_, _, _, Fallible<Handle>>::new(spec, || async { acquire().await.map(|real| Resource(Some(real))) })
}

/// A handle that is real when live and empty on replay, so only a command can reach what is inside.
///
/// Dropping it drops the real thing, which for a transaction rolls it back.
pub struct Resource<R>(Option<R>);

impl<R> fmt::Debug for Resource<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Resource").finish_non_exhaustive()
    }
}

enum Handle {}

impl<R> Store<Resource<R>> for Handle {
    const PROBE: Option<Probe> = None;

    fn store(_: &Resource<R>, text: &mut Vec<u8>, _: usize) {
        text.extend_from_slice(b"null");
    }

    fn restore(_: &Value) -> Result<Resource<R>, ValueError> {
        Ok(Resource(None))
    }
}

const EMPTY: &str = "this command runs for real but its resource was answered: answer both, or neither";

impl<S> Command<Once, S> {
    /// Says that the command acquires something which ends with the process, as a [`resource`] does. It is for a
    /// wrapper that keeps the thing itself.
    pub fn acquires(mut self) -> Self {
        self.spec.role = Role::Acquire;
        self
    }

    /// Like [`run`](Self::run), lending the closure what is inside a [`Resource`].
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_with<'r, R, T, E, F, Fut>(
        self,
        resource: &'r mut Resource<R>,
        call: F,
    ) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce(&'r mut R) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
        E: StoredError,
    {
        let real = resource.0.as_mut();
        self.run(move || call(real.expect(EMPTY)))
    }

    /// Like [`run`](Self::run), giving the closure what is inside a [`Resource`], as a commit needs.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run_consuming<R, T, E, F, Fut>(self, resource: Resource<R>, call: F) -> impl Future<Output = Result<T, E>>
    where
        F: FnOnce(R) -> Fut,
        Fut: Future<Output = Result<T, E>>,
        S: Store<T>,
        E: StoredError,
    {
        self.run(move || call(resource.0.expect(EMPTY)))
    }
}
