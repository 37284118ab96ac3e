//! Makes outgoing HTTP calls commands.

mod body;
mod call;
mod layer;
#[cfg(feature = "reqwest")]
mod reqwest;
mod service;
mod stored;

pub use self::body::ClientBody;
pub use self::layer::ClientLayer;
pub use self::service::Client;
