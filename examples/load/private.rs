//! Failures whose redaction takes many times their size.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post;
use futures_util::StreamExt;
use http::{Request, StatusCode};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use tokio::net::TcpListener;
use tower::ServiceExt;
use tower_replay::{Fault, command};

use crate::measure::check_peak;
use crate::scenarios::{builder, drain, report, warm_up};

/// Just under the default limit for a value or a request's body.
const BYTES: usize = 950_000;

/// A failure that is cut down to a stub loses this step.
const STEP: &str = "begin_import";

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Kind {
    /// A command's output with 60,000 distinct addresses
    Emails,
    /// A JSON body with one address and as many numbers as fit
    Numbers,
    /// An XML body that is all elements
    Elements,
    /// An HTML body that is all tags
    Tags,
    /// A CSV body of one row
    Cells,
    /// A form of empty fields
    Fields,
    /// An image
    Image,
    /// As many outputs of plain text as a run may hold
    Texts,
}

impl Kind {
    /// The request's content type and body.
    fn message(self) -> (&'static str, Bytes) {
        let fill = |start: &str, part: &str, end: &str| [start, &part.repeat(BYTES / part.len()), end].concat().into();
        match self {
            Self::Emails | Self::Texts => ("text/plain", Bytes::new()),
            Self::Numbers => ("application/json", fill("[", "0,", r#""a@mail.test"]"#)),
            Self::Elements => ("application/xml", fill("<email>a@mail.test", "<a/>", "</email>")),
            Self::Tags => ("text/html", fill("<p>a@mail.test", "<br>", "</p>")),
            Self::Cells => ("text/csv", fill("email", ",a", "\na@mail.test")),
            Self::Fields => ("application/x-www-form-urlencoded", fill("email=a%40mail.test", "&a=", "")),
            Self::Image => ("image/png", [&b"\x89PNG\r\n\x1a\n"[..], &vec![0xfe; BYTES]].concat().into()),
        }
    }

    /// How many commands the request makes, and the output of each. It is shared, so that it is part of the baseline.
    fn outputs(self) -> (usize, Arc<[String]>) {
        match self {
            Self::Emails => (1, (0..60_000).map(|number| format!("u{number}@ex.com")).collect()),
            Self::Texts => (20, ["text, ".repeat(BYTES / 6)].into()),
            _ => (0, [].into()),
        }
    }
}

struct Rows(Arc<[String]>);

impl Serialize for Rows {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0[..].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Rows {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|rows| Self(rows.into()))
    }
}

pub(crate) async fn run(budget: usize, kind: Kind, runs: u64, is_too_large: bool) -> Result<()> {
    static IS_UP: AtomicBool = AtomicBool::new(false);
    static SAW_STEP: AtomicBool = AtomicBool::new(false);
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let collector = listener.local_addr()?;
    let receive = async |body: Body| {
        let mut chunks = body.into_data_stream();
        while let Some(Ok(chunk)) = chunks.next().await {
            SAW_STEP.fetch_or(memchr::memmem::find(&chunk, STEP.as_bytes()).is_some(), Relaxed);
        }
        if IS_UP.load(Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(receive)).into_future());

    let ((content_type, body), (commands, output)) = (kind.message(), kind.outputs());
    let handler = async move |_: Bytes| {
        command(STEP).run_sync_infallible(|| ());
        for _ in 0..commands {
            command("load").run_sync_infallible(|| Rows(Arc::clone(&output)));
        }
        Err::<(), _>(Fault::new("the import is torn"))
    };
    let baseline = warm_up(budget).await?;
    let recorder = builder(collector, budget).from_env()?;
    let service = Router::new().route("/", post(handler)).layer(recorder.layer());
    for _ in 0..runs {
        let request = Request::post("/").header("content-type", content_type).body(Body::from(body.clone()))?;
        service.clone().oneshot(request).await?.into_body().into_data_stream().count().await;
    }
    IS_UP.store(true, Relaxed);
    drain(&recorder).await;
    ensure!(report(&recorder, runs)?.exported == runs, "not every failure was exported");
    check_peak(baseline, budget)?;
    ensure!(is_too_large || SAW_STEP.load(Relaxed), "every failure was cut down to a stub");
    Ok(())
}
