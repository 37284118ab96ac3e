//! Durable runs, through the public API. Tests on PostgreSQL are ignored: run them under `.ci/with-postgres`.

#[macro_use]
mod support;

mod children;
mod control;
mod crashes;
mod events;
mod fixture;
mod idempotency;
mod journals;
mod killed;
mod model;
mod parking;
mod recording;
mod resuming;
mod secrets;
mod tampered;
mod waiting;
mod workers;
