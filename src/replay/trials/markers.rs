//! Names the marker that a diverging flow lacks, and shows its line.
//!
//! A check of a token or a password, and a read of a cache, look like plain code. Each leaves its own evidence in the
//! recording, and a changed flow leaves none of it.

use http::header::{AUTHORIZATION, COOKIE};
use http::{HeaderName, StatusCode};

use crate::run::narration::Brief;
use crate::run::{Answer, Input, Output, Run, Step, StepKind};
use crate::schedule::Divergence;

/// How the hashes of argon2, bcrypt, scrypt and PBKDF2 begin. Their stand-ins begin alike.
const HASHES: [&str; 6] = ["$argon2", "$2a$", "$2b$", "$2y$", "$scrypt$", "$pbkdf2"];

const CACHE_LINE: &str = "+ let cached = tower_replay::capture(\"cache\", || cache.get(&key).cloned());";

/// The hint, and the cause in a few words if it is a check that refuses a stand-in.
///
/// `status` is that of the replay's response, if it got so far.
pub(super) fn missing(
    run: &Run,
    divergence: &Divergence,
    status: Option<StatusCode>,
) -> Option<(String, Option<&'static str>)> {
    let (hint, check) = password(run, divergence)
        .map(|hint| (hint, Some("the check of a password is not marked")))
        .or_else(|| Some((token(run, divergence, status)?, Some("the check of a token is not marked"))))
        .or_else(|| Some((cache(run, divergence)?, None)))?;
    Some((hint.replace('\n', "\n    "), check))
}

/// For a flow that took the recorded steps in one replay, and does not in the very same replay again.
pub(super) fn kept_state() -> String {
    format!(
        "The flow takes other steps once it has run, so it reads a cache or other state in a `static`. Mark the read, \
         and record again:\n    {CACHE_LINE}"
    )
}

fn handed(run: &Run) -> impl Iterator<Item = &str> {
    run.redacted.iter().flat_map(|redacted| &redacted.handed).map(String::as_str)
}

fn takes(step: &Step, text: &str) -> bool {
    step.args.as_ref().is_some_and(|args| args.as_str().contains(text))
}

/// The stand-ins in the request's credentials, each with its header.
fn credentials(run: &Run) -> Vec<(&HeaderName, &str)> {
    let Input::Request(request) = &run.input else { return Vec::new() };
    let credentials = request.headers.iter().filter(|(name, _)| name == AUTHORIZATION || name == COOKIE);
    credentials
        .filter_map(|(name, value)| Some((name, value.to_str().ok()?)))
        .flat_map(|(name, value)| handed(run).filter(|token| value.contains(token)).map(move |token| (name, token)))
        .collect()
}

/// Whether a command takes the request's credential, so that its stand-in serves as well as the real one did.
pub(super) fn is_credential_checked(run: &Run) -> bool {
    credentials(run).iter().any(|(_, token)| run.steps.iter().any(|step| takes(step, token)))
}

/// The replay turns away a credential that was good live, and that no command takes.
fn token(run: &Run, divergence: &Divergence, status: Option<StatusCode>) -> Option<String> {
    let status = status.filter(|status| !matches!(&run.output, Output::Response(live) if live.status == *status))?;
    // A `capture` that has matched may be the check, since it records no token.
    let matched = &run.steps[..divergence.0.last_matched.map_or(0, |last| last + 1)];
    if is_credential_checked(run) || matched.iter().any(|step| step.kind == StepKind::Sync && step.args.is_none()) {
        return None;
    }
    let is_refusal = |token: &str| match status.as_u16() {
        401 | 403 => true,
        302 | 303 | 307 | 400 => token.starts_with("eyJ"),
        _ => false,
    };
    let (header, _) = credentials(run).into_iter().find(|(_, token)| is_refusal(token))?;
    Some(format!(
        "The check of the token is no command, and refuses the stand-in in the request header {header}. Mark it, and record \
         again:\n+ #[tower_replay::command(refusals(ErrorKind::ExpiredSignature, ErrorKind::InvalidToken))]\n  \
         fn check_token(token: &str) -> Result<Claims, Error>"
    ))
}

/// The request has a secret, the last step that matched gave a password's hash, and no command takes that hash.
fn password(run: &Run, divergence: &Divergence) -> Option<String> {
    let Input::Request(request) = &run.input else { return None };
    let step = &run.steps[divergence.0.last_matched?];
    let Answer::Output(output) = &step.answer else { return None };
    let has_hash = |text: &str| HASHES.iter().any(|start| text.contains(start));
    let (body, basic) = (String::from_utf8_lossy(&request.body.bytes), request.headers.iter().find(is_basic));
    // An address is hidden too, and may be all that the request has.
    let has_secret = basic.is_some() || handed(run).any(|secret| body.contains(secret) && !secret.contains('@'));
    let has_taken = |step: &Step| HASHES.iter().any(|start| takes(step, start));
    // A step that gives back the hash which it was given has stored it, as for a new user.
    let is_taken = has_taken(step) || run.steps.iter().any(|step| step.kind == StepKind::Sync && has_taken(step));
    (has_hash(output.as_str()) && has_secret && !is_taken).then(|| {
        format!(
            "The check of the password is no command, and the stand-in does not fit the hash from `{}`. Mark it, and \
             record again:\n+ #[tower_replay::command]\n  fn verify_password(password: &str, hash: &str) -> bool",
            Brief(&step.name)
        )
    })
}

fn is_basic((name, value): &&(HeaderName, http::HeaderValue)) -> bool {
    name == AUTHORIZATION && value.as_bytes().starts_with(b"Basic ")
}

/// The replay makes a call that the recording lacks, and that the recorded process had made in an earlier run.
fn cache(run: &Run, divergence: &Divergence) -> Option<String> {
    let asked = divergence.0.asked.as_ref().filter(|asked| asked.kind == StepKind::Command)?;
    let is_recorded = run.steps.iter().any(|step| step.name == asked.name && step.args == asked.args);
    let was_made = run.process_calls.as_ref()?.was_made_before(run.started, &asked.name, asked.args.as_ref());
    (was_made && !is_recorded).then(|| {
        format!(
            "An earlier run of the same process made this very call of `{}`, so this run may have had the result from a \
             cache. Mark the read, and record again:\n{CACHE_LINE}",
            Brief(&asked.name)
        )
    })
}
