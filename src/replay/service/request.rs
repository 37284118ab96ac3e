//! Rebuilds a recorded request.

use std::fmt;

use http::header::UPGRADE;
use http::{Method, Request};

use crate::replay::edits::Edits;
use crate::replay::recorded_body::RecordedBody;
use crate::run::narration::Brief;
use crate::run::{Input, Part, Run};
use crate::schedule::{Divergence, DivergenceKind};

pub(super) fn rebuild(run: &Run, edits: &Edits) -> Result<Request<RecordedBody>, Divergence> {
    if run.is_startup() {
        return Err(Divergence::lone_startup());
    }
    let Input::Request(recorded) = &run.input else {
        return Err(Divergence::new(DivergenceKind::Setup, "the recording is of a job: replay it with `.job(..)`"));
    };
    if let Some(omission) = run.omitted.iter().find(|omission| omission.place == Part::RequestHead) {
        return Err(Divergence::omitted("the request's URI and headers", &omission.reason));
    }
    let unreadable =
        |what: fmt::Arguments<'_>| Divergence::new(DivergenceKind::Unreadable, what.to_string()).advise("");
    let mut request = Request::new(RecordedBody::of(recorded));
    *request.method_mut() = recorded.method.clone();
    *request.version_mut() = recorded.version;
    *request.uri_mut() = (recorded.uri.parse())
        .map_err(|error| unreadable(format_args!("the recorded URI `{}` is not one: {error}", Brief(&recorded.uri))))?;
    for (name, value) in &recorded.headers {
        (request.headers_mut().try_append(name, value.clone()))
            .map_err(|_| unreadable(format_args!("the recorded request has more headers than a request can hold")))?;
    }
    if let Some(peer) = recorded.peer {
        request.extensions_mut().insert(peer);
        #[cfg(feature = "axum")]
        request.extensions_mut().insert(axum::extract::ConnectInfo(peer));
        #[cfg(feature = "tonic")]
        request
            .extensions_mut()
            .insert(tonic::transport::server::TcpConnectInfo { local_addr: None, remote_addr: Some(peer) });
    }
    if request.headers().contains_key(UPGRADE) || request.method() == Method::CONNECT {
        // A handler finds this before it agrees to upgrade. It never yields a connection.
        let upgrade = hyper::upgrade::on(&mut request);
        request.extensions_mut().insert(upgrade);
    }
    edits.0.iter().for_each(|edit| edit(&mut request));
    Ok(request)
}
