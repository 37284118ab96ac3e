use serde::Serialize;

/// What a [continuing flow](crate::WorkerBuilder::continuing_flow) gives at the end of each turn.
///
/// ```
/// # use tower_replay::Fault;
/// use tower_replay_durable::{Next, receive};
///
/// async fn account(mut balance: i64) -> Result<Next<i64, i64>, Fault> {
///     for _ in 0..100 {
///         match receive::<Option<i64>>("entry").await? {
///             Some(cents) => balance += cents,
///             None => return Ok(Next::Done(balance)),
///         }
///     }
///     Ok(Next::ContinueAsNew(balance))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[must_use]
#[non_exhaustive]
pub enum Next<I, T> {
    /// The flow is called again with this input and no steps. The run keeps its id, its key, its data, its limits and
    /// the signals that it has not received.
    ContinueAsNew(I),
    /// The run completes with this output.
    #[serde(untagged)]
    Done(T),
}
