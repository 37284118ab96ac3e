//! The recording layer, the replay of services and the client layer, over real sockets.

mod client;
mod comparing;
mod endings;
mod grpc;
mod handlers;
mod limits;
mod load;
mod markers;
mod requests;
mod reqwest_client;
mod routing;
mod startup;
mod startup_copies;
mod streams;
mod support;
mod traces;
mod transparency;
