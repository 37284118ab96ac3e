//! `NUMERIC` as a decimal string.
//!
//! On the wire it is groups of four decimal digits, after a header with their count, the power of 10,000 that the first
//! stands for, the sign, and how many digits are shown after the point.

use std::fmt::Write;

use super::wire::Reader;

const NEGATIVE: u16 = 0x4000;
/// The sign and the scale that the server sends for what is no number.
const SPECIAL: [(u16, u16, &str); 3] = [(0xC000, 0, "NaN"), (0xD000, 32, "Infinity"), (0xF000, 32, "-Infinity")];

pub(super) fn decode(bytes: &[u8]) -> Option<String> {
    let mut from = Reader(bytes);
    let (count, weight, sign, scale) = (from.u16()?, i32::from(from.u16()?.cast_signed()), from.u16()?, from.u16()?);
    if let Some((.., name)) = SPECIAL.iter().find(|(code, ..)| *code == sign) {
        return Some((*name).to_owned());
    }
    let groups: Vec<_> = (0..count).map(|_| from.u16().filter(|group| *group < 10_000)).collect::<Option<_>>()?;
    let group = |power: i32| usize::try_from(weight - power).ok().and_then(|at| groups.get(at)).copied().unwrap_or(0);
    let mut text = format!("{}{}", if sign == NEGATIVE { "-" } else { "" }, group(weight.max(0)));
    (0..weight).rev().try_for_each(|power| write!(text, "{:04}", group(power))).ok()?;
    if scale > 0 {
        text.push('.');
        let end = text.len() + usize::from(scale);
        (1..=scale.div_ceil(4)).try_for_each(|place| write!(text, "{:04}", group(-i32::from(place)))).ok()?;
        text.truncate(end);
    }
    from.finish(text)
}

pub(super) fn encode(text: &str) -> Option<Vec<u8>> {
    let words = |words: &[u16]| words.iter().flat_map(|word| word.to_be_bytes()).collect();
    if let Some((sign, scale, _)) = SPECIAL.iter().find(|(.., name)| *name == text) {
        return Some(words(&[0, 0, *sign, *scale]));
    }
    let (sign, digits) = text.strip_prefix('-').map_or((0, text), |digits| (NEGATIVE, digits));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let padding = |digits: &str| "0".repeat(digits.len().wrapping_neg() % 4);
    let padded = [&padding(whole), whole, fraction, &padding(fraction)].concat();
    if whole.is_empty() || !padded.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let group = |digits: &[u8]| digits.iter().fold(0, |group, digit| group * 10 + u16::from(digit - b'0'));
    let groups: Vec<u16> = padded.as_bytes().chunks(4).map(group).collect();
    let scale = fraction.len().try_into().ok()?;
    let (Some(first), Some(last)) = (groups.iter().position(|it| *it != 0), groups.iter().rposition(|it| *it != 0))
    else {
        return Some(words(&[0, 0, 0, scale]));
    };
    let weight = i16::try_from(whole.len().div_ceil(4) as i64 - 1 - first as i64).ok()?;
    let header = [(last + 1 - first).try_into().ok()?, weight.cast_unsigned(), sign, scale];
    Some(words(&[&header, &groups[first..=last]].concat()))
}
