//! Redaction: what is hidden, what is kept, and that the result replays.

mod bodies;
mod hostile;
mod http;
mod names;
mod planted;
mod replay;
mod settings;
mod shapes;
mod stand_ins;
mod support;
