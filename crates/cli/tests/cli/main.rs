//! The real binary, in temporary folders and with no environment.

mod files;
mod jaeger;
mod pull;
mod reports;
mod support;
