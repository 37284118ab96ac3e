//! Plain hyper, with no framework: a server that appends notes to a file. It works without the feature `axum`.

use std::convert::Infallible;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::service::TowerToHyperService;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tower::{ServiceBuilder, service_fn};
use tower_replay::{Recorder, Replay, command};

/// Gives the new size of the file.
#[command(skip(file))]
async fn append_note(file: &Path, note: &str) -> io::Result<u64> {
    let mut file = tokio::fs::File::options().create(true).append(true).open(file).await?;
    file.write_all(format!("{note}\n").as_bytes()).await?;
    file.flush().await?;
    Ok(file.metadata().await?.len())
}

/// Generic over the body, because the layer wraps hyper's and a replay brings its own.
async fn handle<B: Body>(file: PathBuf, request: Request<B>) -> Result<Response<Full<Bytes>>, Infallible> {
    let Ok(body) = request.into_body().collect().await else {
        return Ok(reply(StatusCode::BAD_REQUEST, "the note did not arrive".to_owned()));
    };
    Ok(match append_note(&file, &String::from_utf8_lossy(&body.to_bytes())).await {
        Ok(size) => reply(StatusCode::CREATED, format!("{size} bytes of notes")),
        Err(_) => reply(StatusCode::INTERNAL_SERVER_ERROR, "the note was not saved".to_owned()),
    })
}

fn reply(status: StatusCode, text: String) -> Response<Full<Bytes>> {
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain");
    response.body(text.into()).expect("the header is valid")
}

async fn serve(listener: TcpListener, file: PathBuf, recorder: Recorder) -> io::Result<()> {
    loop {
        let ((stream, peer), file) = (listener.accept().await?, file.clone());
        let service = ServiceBuilder::new()
            // The layer records a `SocketAddr` extension as the peer, and a replay puts it back.
            .map_request(move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            })
            .layer(recorder.layer())
            .service_fn(move |request| handle(file.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), TowerToHyperService::new(service)));
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let (folder, recorder) = (tempfile::tempdir()?, Recorder::in_memory());
    let (file, listener) = (folder.path().join("notes.txt"), TcpListener::bind("127.0.0.1:0").await?);
    let url = format!("http://{}/notes", listener.local_addr()?);
    let server = tokio::spawn(serve(listener, file.clone(), recorder.clone()));

    let request = Request::post(url).header(header::CONTENT_TYPE, "text/plain").body(Full::<Bytes>::from("buy tea"))?;
    let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    let live = response.into_body().collect().await?.to_bytes();
    server.abort();
    recorder.shutdown().await?;
    std::fs::remove_file(&file)?;

    let (run, offline) = (recorder.runs().await?.remove(0), file.clone());
    let replayed = Replay::of(&run).narrate().service(move || {
        let file = offline.clone();
        service_fn(move |request| handle(file.clone(), request))
    })?;
    ensure!(replayed.status() == StatusCode::CREATED && replayed.body() == &live, "the replay gave another answer");
    ensure!(!file.exists(), "the replay wrote the note");
    Ok(())
}

#[test]
fn a_request_to_plain_hyper_replays() -> anyhow::Result<()> {
    main()
}
