//! Redaction: what is hidden, what is kept, and that the result replays.

mod bodies;
mod coincidences;
mod credentials;
mod files;
mod hostile;
mod http;
mod layouts;
mod memory;
mod names;
mod personal;
mod planted;
mod positions;
mod protobuf;
mod read_back;
mod replay;
mod served;
mod settings;
mod shapes;
mod stand_ins;
mod support;
mod uploads;
