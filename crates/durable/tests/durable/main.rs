//! Durable runs, through the public API. Tests on PostgreSQL are ignored: run them under `.ci/with-postgres`.

#[macro_use]
mod support;

mod cancels;
mod children;
mod control;
mod crashes;
mod deploys;
mod events;
mod fixture;
mod generated;
mod idempotency;
mod journals;
mod killed;
mod model;
mod parking;
mod postgres;
mod recording;
mod released;
mod resuming;
mod secrets;
mod sources;
mod takeovers;
mod tampered;
mod waiting;
mod workers;
