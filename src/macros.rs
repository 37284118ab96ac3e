//! The macros, and what the code that they write calls.

/// Implements [`StoredError`](trait@crate::StoredError) for an enum or a struct that implements `Display`.
///
/// ```
/// use tower_replay::{Fault, StoredError};
///
/// #[derive(Debug, thiserror::Error, StoredError)]
/// enum GatewayError {
///     #[error("declined: {reason}")]
///     Declined { reason: String },
///     #[error("the gateway cannot be reached")]
///     Unreachable(#[from] std::io::Error),
///     #[error(transparent)]
///     Other(Fault),
/// }
///
/// let fault = GatewayError::Declined { reason: "expired".into() }.to_fault();
/// assert!(matches!(GatewayError::from_fault(fault), GatewayError::Declined { reason } if reason == "expired"));
/// assert!(matches!(GatewayError::from_fault(Fault::new("vetoed")), GatewayError::Other(_)));
/// ```
///
/// Fields are stored through serde, under their names. A variant may also wrap one other `StoredError`: a field that is
/// a `Fault`, is named `source`, or has thiserror's `#[from]`, `#[source]` or `#[error(transparent)]`.
///
/// A fault that is of no variant, such as a veto, lands in the *fallback*. Unless one is marked, that is the one
/// variant that holds just a `Fault`, or a struct's only field if it is a `String` or a wrapped error.
///
/// | `#[stored(..)]` | On | Effect |
/// | --- | --- | --- |
/// | `expected` | A variant, or the type | It is an [ordinary answer](crate::Fault::expected), such as "not found", and no reason to keep a run |
/// | `fallback` | A variant | It is the fallback. Its one field, if it has any, is a `StoredError` |
/// | `fallback` | A field | It takes the fault, and the variant's other fields their defaults |
/// | `fallback = function` | The type | A `fn(Fault) -> Self` is the fallback |
/// | `opaque` | A variant | Only its messages are stored, and it comes back as the fallback |
/// | `source` | A field | It is the wrapped `StoredError` |
/// | `data` | A field | It is stored through serde, although it is the source |
/// | `skip` | A field | It is not stored, and comes back as its default |
///
pub use tower_replay_macros::StoredError;
/// Makes a function a [`command()`](crate::command()) that is named after it, with its parameters as arguments.
///
/// ```
/// use tower_replay::command;
///
/// struct Db(sqlx::SqlitePool);
///
/// impl Db {
///     #[command]
///     async fn stock(&self, sku: &str) -> sqlx::Result<i64> {
///         sqlx::query_scalar("SELECT count FROM stock WHERE sku = ?").bind(sku).fetch_one(&self.0).await
///     }
/// }
/// ```
///
/// It goes on functions and methods, in trait impls and under `#[async_trait]` too. They may be synchronous, `async`,
/// or return `impl Future` or a boxed future. If the result is a `Result`, under any alias, its `Err` means that the
/// call broke. `self` is not recorded unless `args` names it, and of a pattern each name that it binds is.
///
/// On an `impl` block it marks each async function but the constructors, and its options apply to all of them:
///
/// ```
/// # use tower_replay::command;
/// # struct Mailer;
/// struct User {
///     id: u64,
/// }
///
/// #[command(args(user.id))]
/// impl Mailer {
///     async fn welcome(&self, user: &User) -> std::io::Result<()> {
///         Ok(())
///     }
///
///     #[command(secret(code))]
///     async fn send_code(&self, user: &User, code: u32) -> std::io::Result<()> {
///         Ok(())
///     }
/// }
/// ```
///
/// The manual [lists its options](crate::manual::flows#commands).
///
/// To give a call an undo, pass it to [`undoable`](crate::undoable).
///
/// A resource is lent if it is taken by `&mut`, and consumed if it is taken by value:
///
/// ```
/// use tower_replay::{Resource, command};
///
/// type Tx = sqlx::Transaction<'static, sqlx::Sqlite>;
///
/// #[command(resource = tx)]
/// async fn delete_account(tx: &mut Resource<Tx>, id: i64) -> sqlx::Result<()> {
///     sqlx::query("DELETE FROM accounts WHERE id = ?").bind(id).execute(&mut **tx).await.map(drop)
/// }
///
/// #[command(resource = tx)]
/// async fn commit(tx: Resource<Tx>) -> sqlx::Result<()> {
///     tx.commit().await
/// }
/// ```
///
pub use tower_replay_macros::command;

/// Not part of the API.
#[doc(hidden)]
pub mod __private {
    use std::marker::PhantomData;
    use std::ops::Deref;

    pub use serde;
    use serde::Serialize;

    use crate::driver::codec::Store;
    use crate::fault::StoredError;
    pub use crate::fault::derive::{Field, VariantReader, VariantWriter};
    use crate::flow::{Command, Idempotent, Once};

    /// Hides that a closure could be called twice, so that one which changes what it has taken needs no `mut`.
    pub fn once<T>(call: impl FnOnce() -> T) -> impl FnOnce() -> T {
        call
    }

    /// A parameter that is recorded.
    #[diagnostic::on_unimplemented(
        message = "a parameter of type `{Self}` cannot be recorded",
        note = "derive `Serialize` for it, or record a part of it with `#[command(args(name.field))]`",
        note = "leave out a pool or a client with `#[command(skip(name))]`",
        note = "for a `Resource`, write `#[command(resource = name)]`"
    )]
    pub trait Param {
        /// The parameter's own type.
        type Recorded: Serialize;

        /// The parameter itself.
        fn recorded(&self) -> &Self::Recorded;
    }

    #[diagnostic::do_not_recommend]
    impl<T: Serialize> Param for T {
        type Recorded = T;

        fn recorded(&self) -> &T {
            self
        }
    }

    /// Picks the form of a command by the type of its result, which a macro cannot see through an alias. The methods
    /// here apply to a `Result`. For other types, the lookup goes on to those of [`CannotFail`].
    #[derive(Debug)]
    pub struct Returns<R, P>(PhantomData<fn() -> (R, P)>);

    impl<R, P> Returns<R, P> {
        /// The only value.
        pub const NEW: Self = Self(PhantomData);
    }

    impl<R, P> Deref for Returns<R, P> {
        type Target = CannotFail<P>;

        fn deref(&self) -> &CannotFail<P> {
            &CannotFail(PhantomData)
        }
    }

    /// Runs the commands whose result is not a `Result`.
    #[derive(Debug)]
    pub struct CannotFail<P>(PhantomData<fn() -> P>);

    impl<P> Clone for CannotFail<P> {
        fn clone(&self) -> Self {
            *self
        }
    }

    impl<P> Copy for CannotFail<P> {}

    /// The methods for commands with this policy, which may ask more of the closure.
    macro_rules! forms {
        ($policy:ty $(, $bound:path)?) => {
            impl<T, E> Returns<Result<T, E>, $policy> {
                /// See [`Command::run`].
                pub fn run<S, F, Fut>(self, command: Command<$policy, S>, call: F) -> impl Future<Output = Result<T, E>>
                where
                    F: FnOnce() -> Fut $(+ $bound)?,
                    Fut: Future<Output = Result<T, E>>,
                    S: Store<T>,
                    E: StoredError,
                {
                    command.run(call)
                }

                /// See [`Command::run_sync`].
                pub fn run_sync<S, F>(self, command: Command<$policy, S>, call: F) -> Result<T, E>
                where
                    F: FnOnce() -> Result<T, E> $(+ $bound)?,
                    S: Store<T>,
                    E: StoredError,
                {
                    command.run_sync(call)
                }
            }

            impl CannotFail<$policy> {
                /// See [`Command::run_infallible`].
                pub fn run<T, S, F, Fut>(self, command: Command<$policy, S>, call: F) -> impl Future<Output = T>
                where
                    F: FnOnce() -> Fut $(+ $bound)?,
                    Fut: Future<Output = T>,
                    S: Store<T>,
                {
                    command.run_infallible(call)
                }

                /// See [`Command::run_sync_infallible`].
                pub fn run_sync<T, S, F>(self, command: Command<$policy, S>, call: F) -> T
                where
                    F: FnOnce() -> T $(+ $bound)?,
                    S: Store<T>,
                {
                    command.run_sync_infallible(call)
                }
            }
        };
    }

    forms!(Once);
    forms!(Idempotent, Clone);
}
