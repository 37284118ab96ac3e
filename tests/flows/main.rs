//! Recording and replaying flows, through jobs.

mod allocations;
mod commands;
mod concurrency;
mod context;
mod hooks;
mod limits;
mod parallel;
mod pipelines;
mod random_flows;
mod random_pipelines;
mod reports;
mod resources;
mod retry;
mod runtime;
mod sagas;
mod sandbox;
mod strictness;
mod support;
mod validation;
mod without_mocks;
