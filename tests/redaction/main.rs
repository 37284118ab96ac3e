//! Redaction: what is hidden, what is kept, and that the result replays.

mod bodies;
mod http;
mod names;
mod settings;
mod shapes;
mod stand_ins;
mod support;
