//! Values that are drawn anew in each trial.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use foldhash::HashSet;
use uuid::Uuid;

use super::marks::{self, Mark};

/// The shortest token that is pinned by its shape, if no seed makes it repeat.
const RANDOM: usize = 15;

/// Whether each trial drew a UUID of its own, of the recorded version and in the recorded spelling.
///
/// The time in a version 7 is not checked: its generator is shared by the process, and never goes back.
pub(super) fn is_fresh(was: &str, now: &[&str]) -> bool {
    let version = |text: &str| Uuid::try_parse(text).ok().map(|id| id.get_version_num());
    let has = |text: &str, case: fn(&u8) -> bool| text.bytes().any(|byte| case(&byte));
    let (is_lower, is_upper) = (has(was, u8::is_ascii_lowercase), has(was, u8::is_ascii_uppercase));
    let is_recased =
        |now: &str| is_lower && has(now, u8::is_ascii_uppercase) || is_upper && has(now, u8::is_ascii_lowercase);
    let wanted = version(was);
    let is_like = |now: &&str| now.len() == was.len() && version(now) == wanted && !is_recased(now);
    wanted.is_some_and(is_drawn)
        && now.len() > 1
        && now.iter().all(is_like)
        && now.iter().collect::<HashSet<_>>().len() == now.len()
}

/// Whether UUIDs of this version come from chance or the clock, and not from a name.
fn is_drawn(version: usize) -> bool {
    matches!(version, 1 | 4 | 6 | 7)
}

/// Whether two texts differ only in such UUIDs, and in what could be two readings of a clock. `one` is from a run that
/// `ended` then.
pub(super) fn are_other_draws(one: &str, other: &str, ended: SystemTime) -> bool {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let rest = |text| marks::splice(text, marks::find(text).map(|(range, _)| (range, "?")));
    let are_alike = |((_, one), (_, other))| match (one, other) {
        (Mark::Uuid(one), Mark::Uuid(other)) => [one, other].iter().all(|id| is_drawn(id.get_version_num())),
        (Mark::Time(one), Mark::Time(other)) => one == other || one.could_be_read_by(ended) && one.is_near(other, YEAR),
        _ => false,
    };
    rest(one) == rest(other) && marks::find(one).zip(marks::find(other)).all(are_alike)
}

/// What two texts have in common, if they differ only in UUIDs and long tokens.
pub(super) fn shape(one: &str, other: &str) -> Option<String> {
    let ids = |text| marks::find(text).filter(|(_, mark)| matches!(mark, Mark::Uuid(_))).map(|(range, _)| range);
    let fresh: Vec<_> = ids(one).zip(ids(other)).filter(|(a, b)| one[a.clone()] != other[b.clone()]).collect();
    let one = marks::splice(one, fresh.iter().map(|(range, _)| (range.clone(), "<uuid>")));
    let other = marks::splice(other, fresh.iter().map(|(_, range)| (range.clone(), "<uuid>")));
    let [one, other] = [&one, &other].map(|text| marks::pieces(text).collect::<Vec<_>>());
    let pieces = one.iter().zip(&other).enumerate().map(|(at, (one, other))| {
        // A fraction has many digits, but its size means something.
        let is_fraction = one.contains('.') && one.parse::<f64>().is_ok();
        let is_token = at % 2 == 0 && one.len().min(other.len()) >= RANDOM && !is_fraction;
        if one == other { Some((*one).to_owned()) } else { is_token.then(|| token(one, other))? }
    });
    pieces.collect::<Option<String>>().filter(|_| one.len() == other.len())
}

/// What two draws of one token have in common. Text in base64, such as a JWT's claims, is more than its random part.
fn token(one: &str, other: &str) -> Option<String> {
    let decode = |part: &str| {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(part).ok()?).ok()?;
        (part.len() >= RANDOM && !text.contains(|c: char| c.is_control() && !c.is_whitespace())).then_some(text)
    };
    let parts = Vec::from_iter(one.split('.').zip(other.split('.')));
    let texts = Vec::from_iter(parts.iter().map(|(one, other)| decode(one).zip(decode(other))));
    if texts.iter().all(Option::is_none) || one.matches('.').count() != other.matches('.').count() {
        return Some(random([one, other]));
    }
    let shapes = parts.into_iter().zip(texts).map(|((one, other), texts)| match texts {
        _ if one == other => Some(one.to_owned()),
        Some((one, other)) => Some(format!("<base64 of {}>", shape(&one, &other)?)),
        None => Some(random([one, other])),
    });
    Some(shapes.collect::<Option<Vec<_>>>()?.join("."))
}

/// Describes two draws of one token. Its length is rounded up, since a number may lose leading zeros.
fn random(draws: [&str; 2]) -> String {
    let length = draws[0].len().max(draws[1].len()).next_multiple_of(8);
    let is_number = draws.iter().all(|draw| draw.bytes().all(|byte| byte.is_ascii_digit()));
    format!("<up to {length} random {}>", if is_number { "digits" } else { "characters" })
}
