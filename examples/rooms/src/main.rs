//! Serves the rooms, and records each request.
//!
//! ```sh
//! TOWER_REPLAY_FILE=runs.jsonl cargo run -p rooms -- sqlite://rooms.db 127.0.0.1:3000
//! ```

use std::error::Error;

use tokio::net::TcpListener;
use tower_replay::{Recorder, shutdown_signal};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let [_, url, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: rooms DATABASE_URL ADDRESS".into());
    };
    let recorder = Recorder::from_env()?;
    let app = recorder.startup(rooms::app(url)).await?.layer(recorder.layer());
    let listener = TcpListener::bind(address).await?;
    println!("listening on http://{}", listener.local_addr()?);
    axum::serve(listener, app).with_graceful_shutdown(shutdown_signal()).await?;
    Ok(recorder.shutdown().await?)
}
