//! Where a replayed response differs from the recorded one.

use std::collections::BTreeMap;

use http::Method;
use http::header::{CONTENT_TYPE, HeaderValue};
use serde::Serialize;
use serde::de::IgnoredAny;

use crate::replay::values::{self, Comparer, Site, Within, digest, within};
use crate::run::http::{Body, BodyEnd, Headers, Request, Response};
use crate::run::{Input, Output, Part, Run};
use crate::value::{Difference, Leniency, Value, diff_json};

pub(super) fn endings(comparer: &Comparer, run: &Run, actual: &Output) -> Vec<Difference> {
    let (Input::Request(request), Output::Response(recorded), Output::Response(actual)) =
        (&run.input, &run.output, actual)
    else {
        return values::endings(comparer, run, actual);
    };
    let part = |compare: &dyn Fn(&mut dyn Leniency) -> Vec<Difference>| comparer.compare(Site::Ending, compare);
    let mut found = Vec::new();
    if recorded.status != actual.status {
        found.extend(part(&|_| vec![differs("status", &recorded.status.as_u16(), &actual.status.as_u16())]));
    }
    match &recorded.body.omitted {
        Some(reason) => found.extend(omitted_body(comparer, &recorded.body, reason, &actual.body)),
        None => found.extend(part(&|rules| body(recorded, &actual.body, rules))),
    }
    found.extend(part(&|rules| end(&recorded.body, &actual.body, rules)));
    match run.omitted.iter().find(|omission| omission.place == Part::ResponseHead) {
        Some(omission) => {
            let mut lines: Vec<_> =
                actual.headers.iter().map(|(name, value)| [name.as_ref(), value.as_bytes()].join(&b':')).collect();
            lines.sort();
            comparer.omitted(Site::Ending, "headers", &omission.reason, digest(&lines.join(&b'\n')));
        }
        None => found.extend(part(&|rules| {
            let ignored = |name: &str, both: bool, was: bool| is_incidental(name, both, was, request);
            headers("headers", &recorded.headers, &actual.headers, &ignored, rules)
        })),
    }
    found
}

/// Of a body that was left out, the recording may still have the length.
fn omitted_body(comparer: &Comparer, recorded: &Body, reason: &str, actual: &Body) -> Vec<Difference> {
    let reason = recorded.omitted_length.map_or(reason.to_owned(), |length| format!("{length} bytes, as {reason}"));
    comparer.omitted(Site::Ending, "body", &reason, digest(&actual.bytes));
    // Times, ids and dummies may have other lengths, but they do not make up half of such a body.
    let length = actual.bytes.len() as u64;
    let was = recorded.omitted_length.filter(|&was| was.min(length) < was.max(length) / 2);
    comparer.compare(Site::Ending, |_| Vec::from_iter(was.map(|was| differs("body.length", &was, &length))))
}

/// Whether a header may differ, given whether both responses have it and whether the recorded one does.
fn is_incidental(name: &str, in_both: bool, was_recorded: bool, request: &Request) -> bool {
    match name {
        // It follows from the body, where a secret may have another length, and routers add it outside their layers.
        "content-length" => !(in_both && request.method == Method::HEAD),
        // axum adds it outside a layer that could see the route.
        "allow" => !was_recorded && request.route.is_some(),
        // It is a hash of a key that redaction replaces.
        "sec-websocket-accept" => in_both,
        _ => false,
    }
}

/// Values are compared in their order, and names in any.
fn headers(
    at: &str,
    recorded: &Headers,
    actual: &Headers,
    is_ignored: &dyn Fn(&str, bool, bool) -> bool,
    rules: &mut dyn Leniency,
) -> Vec<Difference> {
    let mut by_name = BTreeMap::<&str, [Vec<&HeaderValue>; 2]>::new();
    for (side, headers) in [recorded, actual].into_iter().enumerate() {
        headers.iter().for_each(|(name, value)| by_name.entry(name.as_str()).or_default()[side].push(value));
    }
    let mut found = Vec::new();
    for (name, [recorded, mut actual]) in by_name {
        if is_ignored(name, !recorded.is_empty() && !actual.is_empty(), !recorded.is_empty()) {
            continue;
        }
        let at = within(at, name);
        let (shown, is_unordered) = ([&recorded, &actual].map(|values| show(values)), rules.unordered(&at));
        let reordered = sorted(&recorded) == sorted(&actual);
        let matches = recorded.len() == actual.len()
            && recorded.iter().all(|value| {
                let mut candidates = actual.iter().take(if is_unordered { usize::MAX } else { 1 });
                let equal = candidates.clone().position(|candidate| candidate == value);
                let index =
                    equal.or_else(|| candidates.position(|other| same(&at, value.as_ref(), other.as_ref(), rules)));
                index.map(|index| actual.remove(index)).is_some()
            });
        if !matches {
            let [recorded, actual] = shown;
            found.push(Difference { at, recorded, actual, reordered });
        }
    }
    found
}

fn sorted<'a>(values: &[&'a HeaderValue]) -> Vec<&'a HeaderValue> {
    let mut values = values.to_vec();
    values.sort();
    values
}

fn show(values: &[&HeaderValue]) -> Option<Value> {
    let texts: Vec<_> = values.iter().map(|value| value.as_bytes().escape_ascii().to_string()).collect();
    match &texts[..] {
        [] => None,
        [text] => Value::of(text).ok(),
        texts => Value::of(texts).ok(),
    }
}

fn body(recorded: &Response, actual: &Body, rules: &mut dyn Leniency) -> Vec<Difference> {
    // Redaction packs a body again in a way of its own, so only what is inside can be equal.
    let unpacked =
        recorded.body.unpacked(&recorded.headers).and_then(|left| Some((left, actual.unpacked(&recorded.headers)?)));
    let (left, right) = unpacked.as_ref().map_or((&recorded.body, actual), |(left, right)| (left, right));
    let (left, mut right) = (&left.bytes[..], &right.bytes[..]);
    if !is_over(&recorded.body) && is_over(actual) && right.starts_with(left) {
        right = left;
    }
    if left == right {
        return Vec::new();
    }
    let (Ok(left), Ok(right)) = (str::from_utf8(left), str::from_utf8(right)) else {
        let is_same = same("body", left, right, rules);
        return Vec::from_iter((!is_same).then(|| differs("body", &left.to_vec(), &right.to_vec())));
    };
    let content_type = recorded.headers.iter().find(|(name, _)| name == CONTENT_TYPE);
    let is_type = |word| content_type.is_some_and(|(_, value)| value.to_str().is_ok_and(|value| value.contains(word)));
    let lines = [left, right].map(|text| text.split('\n'));
    if !(is_json(left) && is_json(right))
        && (is_type("json") || is_type("event-stream"))
        && lines[0].clone().count() == lines[1].clone().count()
    {
        let [left, right] = lines;
        let compare = |(number, (left, right)): (usize, (&str, &str))| {
            let (left, right) = left.strip_prefix("data:").zip(right.strip_prefix("data:")).unwrap_or((left, right));
            text(&format!("body[{number}]"), left, right, true, rules)
        };
        return left.zip(right).enumerate().filter(|(_, (left, right))| left != right).flat_map(compare).collect();
    }
    // A browser reads a page as it is spelled, so there an escape that JSON would not mind is a difference.
    text("body", left, right, is_type("json") || left.starts_with(['{', '[']) && !is_type("html"), rules)
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(text).is_ok()
}

/// Compares field by field if both are JSON and may be taken for it, and otherwise as one string.
fn text(at: &str, recorded: &str, actual: &str, may_be_json: bool, rules: &mut dyn Leniency) -> Vec<Difference> {
    if !(may_be_json && is_json(recorded) && is_json(actual)) {
        return Vec::from_iter((!rules.same(at, recorded, actual)).then(|| differs(at, recorded, actual)));
    }
    let mut found = diff_json(recorded, actual, &mut Within { at, rules });
    found.iter_mut().for_each(|difference| difference.at = within(at, &difference.at));
    found
}

fn is_over(body: &Body) -> bool {
    matches!(body.end, BodyEnd::Finished | BodyEnd::Failed(_))
}

/// Compares how two bodies ended, as far as the client saw it live.
fn end(recorded: &Body, actual: &Body, rules: &mut dyn Leniency) -> Vec<Difference> {
    let describe = |body: &Body| match &body.end {
        BodyEnd::Finished => "finished".to_owned(),
        BodyEnd::Failed(message) => format!("failed: {message}"),
        BodyEnd::Unread | BodyEnd::Stalled => format!("unfinished after {} frames", body.frames),
    };
    if !is_over(recorded) && (actual.end == BodyEnd::Finished || (!is_over(actual) && actual.frames == recorded.frames))
    {
        return Vec::new();
    }
    let [left, right] = [recorded, actual].map(|body| body.trailers.clone().unwrap_or_default());
    let mut found = headers("trailers", &left, &right, &|_, _, _| false, rules);
    let [left, right] = [recorded, actual].map(describe);
    if left != right {
        found.extend(text("end of the body", &left, &right, false, rules));
    }
    found
}

/// Asks the rules about bytes. Those that are not text are spelled one character a byte, which loses nothing.
fn same(at: &str, recorded: &[u8], actual: &[u8], rules: &mut dyn Leniency) -> bool {
    if let (Ok(recorded), Ok(actual)) = (str::from_utf8(recorded), str::from_utf8(actual)) {
        return rules.same(at, recorded, actual);
    }
    let [recorded, actual] = [recorded, actual].map(|bytes| bytes.iter().copied().map(char::from).collect::<String>());
    rules.same(at, &recorded, &actual)
}

fn differs<T: Serialize + ?Sized>(at: &str, recorded: &T, actual: &T) -> Difference {
    let [recorded, actual] = [recorded, actual].map(|value| Value::of(value).ok());
    Difference { at: at.to_owned(), recorded, actual, reordered: false }
}
