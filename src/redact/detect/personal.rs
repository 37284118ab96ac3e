//! What personal data looks like. A name such as `phone` says where to look, and these say whether it is there.

use std::net::IpAddr;
use std::ops::Range;

use super::looks::starts_like;
use super::shapes;
use crate::redact::rules::vocabulary::{List, Words};
use crate::redact::text::{run_end, run_start, runs, trim, words};

pub(super) fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || !byte.is_ascii()
}

/// Whether `text` says what is wrong with a field, as a form's answer does: `{"street": "is required"}`.
pub(crate) fn is_complaint(text: &[u8]) -> bool {
    let mut words = text.split(|byte| matches!(byte, b' ' | b'\'' | b'.'));
    words.any(|word| word.first().is_some_and(u8::is_ascii_lowercase) && List::Complaint.has(word))
}

/// The same, but surely enough to be said of a password.
pub(crate) fn is_verdict(text: &[u8]) -> bool {
    const STARTS: [&str; 7] =
        ["must be at ", "must contain ", "must include ", "is required", "is invalid", "is too ", "can't be blank"];
    STARTS.iter().any(|start| text.starts_with(start.as_bytes()))
}

/// Whether `text` could be a person's name, unlike `#1001` or `shop/site`.
pub(crate) fn is_name(text: &[u8]) -> bool {
    text.trim_ascii().first().is_some_and(|&first| is_letter(first))
        && !text.iter().any(|byte| matches!(byte, b'/' | b'@' | b':' | b'{'))
        && !is_complaint(text)
        && !is_company(text)
        && !text.trim_ascii().split(|&byte| byte == b' ').all(|word| Words::PLACEHOLDERS.has(word))
}

fn is_company(text: &[u8]) -> bool {
    let text = text.strip_suffix(b".").unwrap_or(text);
    memchr::memrchr(b' ', text).is_some_and(|blank| Words::COMPANY.has(&text[blank + 1..]))
}

pub(crate) fn starts_name(byte: u8) -> bool {
    byte.is_ascii_uppercase() || !byte.is_ascii()
}

/// Whether `text` is surely a name: two to four words, with capitals at the first and the last.
pub(crate) fn is_full_name(text: &[u8]) -> bool {
    let mut words = runs(text, |byte| !matches!(byte, b' ' | b'+'));
    text.first().is_some_and(|&first| starts_name(first))
        && text.iter().all(|&byte| is_letter(byte) || b" +.,'-".contains(&byte))
        && words.by_ref().skip(1).take(3).last().is_some_and(|last| starts_name(text[last.start]))
        && words.next().is_none()
        && is_name(text)
}

/// Whether `text` is such a name, where it could as well be `New York` or `In Progress`.
pub(crate) fn is_name_of_person(text: &[u8]) -> bool {
    is_full_name(text) && !runs(text, is_letter).any(|word| Words::NO_PERSON.has(&text[word]))
}

/// The end of the capitalised words from `start`, short of the next field's name.
pub(crate) fn name_end(text: &[u8], start: usize) -> usize {
    let (mut end, mut next) = (start, start);
    for _ in 0..4 {
        let word = next..run_end(text, next, |byte| is_letter(byte) || matches!(byte, b'\'' | b'-'));
        if word.is_empty()
            || !starts_name(text[next])
            || matches!(text.get(word.end), Some(b':' | b'=' | b'@' | b'0'..=b'9'))
        {
            break;
        }
        end = word.end;
        next = end + usize::from(text.get(end) == Some(&b' '));
    }
    end
}

/// The names in a value that has markup around them: `<b>Ada</b>`, `**Ada**`, `(Ada)`.
pub(crate) fn decorated_names(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_decorated = text.first().is_some_and(|first| b"<*_([\"'\x1b".contains(first));
    runs(if is_decorated { text } else { &[] }, is_letter).filter_map(|word| {
        let start = run_end(&text[..word.end], word.start, |byte| !starts_name(byte));
        let is_tag = matches!(text[..word.start], [.., b'<' | b'/']);
        (start + 1 < word.end && !is_tag).then_some(start..word.end)
    })
}

/// Whether `email` is one that a page gives as an example, at a domain that is reserved for those.
pub(crate) fn is_example(email: &[u8]) -> bool {
    let mut parts = email.split(|&byte| byte == b'@');
    let (local, domain) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    matches!(domain, b"example.com" | b"example.org" | b"example.net") && Words::NOBODY.has(local)
}

/// No longer text is taken for a mistyped email address.
pub(crate) const MAX_EMAIL: usize = 64;

/// Whether `text`, which is named as an email address, is a failed attempt at one: `ada.engine.example`, `ada@engine`.
pub(crate) fn is_mistyped_email(text: &[u8]) -> bool {
    let has_sign = text.len() >= 5 && text[1..text.len() - 1].iter().any(|byte| b".@".contains(byte));
    has_sign
        && text.len() <= MAX_EMAIL
        && memchr::memchr_iter(b'@', text).all(|at| shapes::email(text, at).is_none())
        && text.iter().all(|&byte| is_letter(byte) || byte.is_ascii_digit() || b".@-_+,' ".contains(&byte))
        && memchr::memchr_iter(b' ', text).count() <= 1
        && !is_complaint(text)
}

/// The name in `Ada Lovelace <ada@engine.example>`, given where the address starts.
pub(crate) fn name_before_email(text: &[u8], email: usize) -> Option<Range<usize>> {
    let before = text[..email].strip_suffix(b" <")?;
    let end = run_start(before, before.len(), |byte| byte == b'"');
    let from = end.saturating_sub(64);
    let start = from + run_start(&before[from..], end - from, |byte| is_letter(byte) || b" .'-".contains(&byte));
    let words: Vec<_> = words(&text[start..end]).filter(|word| !word.is_empty()).collect();
    let first = words.iter().rev().take(4).take_while(|word| starts_name(text[start + word.start])).last()?;
    Some(start + first.start..end)
}

/// Whether `text` could be a street address, unlike a host, a wallet or an email address.
pub(crate) fn is_street(text: &[u8]) -> bool {
    let text = text.trim_ascii();
    text.iter().any(|&byte| is_letter(byte))
        && text.iter().any(|&byte| matches!(byte, b' ' | b'+' | b'%') || !byte.is_ascii())
        && !text.iter().any(|byte| matches!(byte, b'@' | b':'))
        && !is_complaint(text)
}

fn in_phone(byte: u8) -> bool {
    byte.is_ascii_digit() || matches!(byte, b' ' | b'-' | b'+' | b'(' | b')' | b'.' | b'/')
}

fn digits(text: &[u8]) -> usize {
    text.iter().filter(|byte| byte.is_ascii_digit()).count()
}

/// The phone numbers in a value that is named as holding some.
pub(crate) fn phones(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    runs(text, in_phone).filter_map(|run| {
        let end = run.start + run_start(&text[run.clone()], run.len(), |byte| !byte.is_ascii_digit());
        let phone = trim(text, run.start..end, |byte| b" -./)".contains(&byte));
        let is_in_word = text[..phone.start].last().is_some_and(u8::is_ascii_alphabetic) || text.starts_with(b"/");
        (digits(&text[phone.clone()]) >= 5 && !is_in_word).then_some(phone)
    })
}

/// Whether `text` is a phone number with no `+`, where it could as well be a time in seconds or milliseconds.
pub(crate) fn is_bare_phone(text: &[u8]) -> bool {
    let is_time = matches!(text, [b'1', ..] if matches!(text.len(), 10 | 13)) || starts_like(text, b"0000-00-00");
    (10..=13).contains(&digits(text))
        && !is_time
        && text.iter().all(|byte| byte.is_ascii_digit() || b" -".contains(byte))
}

/// The international phone number whose `+` is at `at`, which needs no name.
#[inline]
pub(crate) fn phone_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    let is_joined = match text[..at] {
        [.., b'\\', b'n' | b'r' | b't'] | [] => false,
        [.., before] => before.is_ascii_alphanumeric() || matches!(before, b'+' | b'/'),
    };
    if is_joined || !matches!(text.get(at + 1), Some(b'1'..=b'9')) {
        return None;
    }
    let window = &text[..text.len().min(at + 24)];
    let end = run_end(window, at + 1, |byte| byte.is_ascii_digit() || b" -()".contains(&byte));
    let end = run_start(text, end, |byte| !byte.is_ascii_digit());
    let goes_on =
        matches!(text[end..], [b'.', b'0'..=b'9', ..]) || text.get(end).is_some_and(u8::is_ascii_alphanumeric);
    ((10..=15).contains(&digits(&text[at..end])) && !goes_on).then_some(at..end)
}

/// How America writes a social security number.
pub(crate) const SSN: &[u8] = b"000-00-0000";

/// The phone or social security number whose last `-` is at `at`, if it is written in a way that needs no name either.
#[inline]
pub(crate) fn american_number_at(text: &[u8], at: usize) -> Option<Range<usize>> {
    let end = Some(at + 5).filter(|_| starts_like(&text[at..], b"-0000"))?;
    let is_joined = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'-';
    [&b"(000) 000-0000"[..], b"000-000-0000", SSN].into_iter().find_map(|layout| {
        let start = end.checked_sub(layout.len()).filter(|&start| starts_like(&text[start..], layout))?;
        let is_apart = match text[..start] {
            [.., b'\\', b'n' | b'r' | b't'] | [] => true,
            [.., before] => !is_joined(&before) || layout[0] == b'(',
        };
        (is_apart && !text.get(end).is_some_and(is_joined)).then_some(start..end)
    })
}

/// Whether `text` starts with a country's two capitals and two check digits, as an IBAN does.
#[inline]
pub(crate) fn starts_as_iban(text: &[u8]) -> bool {
    matches!(text, [b'A'..=b'Z', b'A'..=b'Z', b'0'..=b'9', b'0'..=b'9', ..])
}

/// The IBAN that starts at `start`, whole or in groups of four, whatever its checksum.
pub(crate) fn iban_at(text: &[u8], start: usize) -> Option<Range<usize>> {
    starts_as_iban(&text[start..]).then_some(())?;
    let (near, mut end, mut length) = (&text[..text.len().min(start + 43)], start, 0);
    for group in runs(&near[start..], |byte| byte.is_ascii_digit() || byte.is_ascii_uppercase()) {
        let goes_on = length == 0 || length % 4 == 0 && near[end..start + group.start] == *b" ";
        if !goes_on || near.get(start + group.end).is_some_and(u8::is_ascii_lowercase) {
            break;
        }
        (end, length) = (start + group.end, length + group.len());
    }
    (15..=34).contains(&length).then_some(start..end)
}

/// Whether `text` is only a number, perhaps in groups or partly masked, with at least this many digits.
pub(crate) fn is_number(text: &[u8], least: usize) -> bool {
    digits(text) >= least
        && text.iter().all(|&byte| byte.is_ascii_digit() || b" -+*xX".contains(&byte) || !byte.is_ascii())
}

/// Whether `text` is a number with a few capitals in it, as some accounts have.
pub(crate) fn is_code(text: &[u8]) -> bool {
    digits(text) >= 4 && text.len() <= 20 && text.iter().all(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase())
}

pub(crate) fn address(text: &[u8]) -> Option<IpAddr> {
    let plausible = text.len() <= 45 && text.iter().any(|byte| matches!(byte, b'.' | b':'));
    plausible.then(|| str::from_utf8(text).ok()?.parse().ok())?
}

/// The IP addresses in `text`, other than this machine's own.
pub(crate) fn addresses(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    runs(text, |byte| byte.is_ascii_hexdigit() || matches!(byte, b'.' | b':')).filter_map(|run| {
        let run = trim(text, run, |byte| byte == b'.');
        // An IPv4 address may have a port after it, or the prefix that maps it to IPv6 before it.
        let mut groups =
            runs(&text[run.clone()], |byte| byte != b':').map(|it| run.start + it.start..run.start + it.end);
        let range = groups.find(|group| text[group.clone()].contains(&b'.')).unwrap_or(run.clone());
        address(&text[range.clone()]).filter(|it| !it.is_loopback() && !it.is_unspecified()).map(|_| range)
    })
}

/// Those of them that are one even in prose, unlike `Chrome/120.0.0.0`, version `1.2.3.4` or `Face::add`.
pub(crate) fn addresses_in_prose(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    addresses(text).filter(|range| {
        let is_joined =
            text[..range.start].last().is_some_and(|&before| before == b'/' || before.is_ascii_alphabetic());
        !is_joined
            && match address(&text[range.clone()]) {
                Some(IpAddr::V4(address)) => address.octets().iter().any(|&octet| octet >= 32),
                _ => text[range.start].is_ascii_digit() && range.len() >= 8,
            }
    })
}

/// Whether the word `IP` stands at `at`.
#[inline]
pub(crate) fn says_ip(text: &[u8], at: usize) -> bool {
    text[at..].starts_with(b"IP") && !text[..at].last().is_some_and(u8::is_ascii_uppercase)
}

/// The address in `Your IP is 203.0.113.7`, given where that word is.
pub(crate) fn address_after(text: &[u8], at: usize) -> Option<Range<usize>> {
    let before = text[at.saturating_sub(16)..at].trim_ascii_end().rsplit(|&byte| byte == b' ').next()?;
    (says_ip(text, at) && (!List::Machine.has(before) || before == b"public")).then_some(())?;
    let address = addresses_in_prose(&text[at..text.len().min(at + 80)]).next().filter(|address| address.start < 32)?;
    Some(at + address.start..at + address.end)
}
