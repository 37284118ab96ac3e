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
mod forks;
mod generated;
mod health;
mod idempotency;
mod journals;
mod keys;
mod killed;
mod launching;
mod limits;
mod model;
mod operated;
mod parking;
mod postgres;
mod recording;
mod redoing;
mod released;
mod resuming;
mod schedules;
mod secrets;
mod sources;
mod takeovers;
mod tampered;
mod transactions;
mod turns;
mod waiting;
mod workers;
