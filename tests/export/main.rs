//! Getting runs out: sampling, the memory budget, OTLP, files, shutdown, and real Jaegers and Collectors.

mod budget;
mod clients;
mod collectors;
mod conventions;
#[cfg(unix)]
mod dying;
mod exporters;
mod file;
mod in_flight;
mod jaeger;
#[cfg(unix)]
mod logging;
mod otlp;
mod outliving;
mod peer;
mod pool;
mod receivers;
mod sampling;
#[path = "../servers/mod.rs"]
mod servers;
mod settings;
mod shop;
mod shutdown;
mod support;
mod tls;
mod worth;
