use std::env;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use tokio::net::TcpListener;
use tower_replay::Recorder;
use tracing_subscriber::filter::LevelFilter;

use crate::shop::{World, routes};

pub(crate) async fn run(port: u16, out: Option<PathBuf>) -> anyhow::Result<()> {
    tracing_subscriber::fmt().with_max_level(LevelFilter::WARN).with_writer(std::io::stderr).init();
    let mut recorder = Recorder::builder();
    if env::var_os("OTEL_SERVICE_NAME").is_none() {
        recorder = recorder.service_name("checkout");
    }
    let recorder = match out {
        Some(file) => recorder.to_file(file)?,
        None => {
            let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
            let places = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "TOWER_REPLAY_FILE"];
            ensure!(
                places.into_iter().any(is_set),
                "runs have nowhere to go: give --out FILE, or set OTEL_EXPORTER_OTLP_ENDPOINT"
            );
            recorder.from_env()?
        }
    };

    let world = World::start().await?;
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await.with_context(|| format!("cannot listen on port {port}"))?;
    let (address, app) = (listener.local_addr()?, routes(world.shop.clone()).layer(recorder.layer()));
    let served = recorder.serve(|stop| {
        println!("listening on http://{address}");
        axum::serve(listener, app).with_graceful_shutdown(stop)
    });
    let served = served.await;
    world.stop().await?;
    Ok(served?)
}
