//! A recorded text as fixed parts and holes, and what another text has in those holes.

use std::borrow::Cow;
use std::mem::discriminant;
use std::ops::Range;

use super::marks::{self, Mark};
use crate::redact::Hidden;

#[derive(Clone, Copy, Debug)]
pub(super) enum Hole {
    /// The stand-in with this number, for something that the flow made.
    Hidden(usize),
    Mark(Mark),
}

pub(super) struct Template<'a> {
    text: Cow<'a, str>,
    /// Escapes are taken off only where they hide a stand-in.
    is_unescaped: bool,
    holes: Vec<(Range<usize>, Hole)>,
}

impl<'a> Template<'a> {
    pub(super) fn of(recorded: &'a str, hidden: &Hidden) -> Self {
        let (mut text, mut found) = (Cow::Borrowed(recorded), hidden.find(recorded));
        let plain = if hidden.is_empty() { text.clone() } else { Hidden::unescape(recorded) };
        let length = |found: &[(usize, Range<usize>)]| found.iter().map(|(_, range)| range.len()).sum::<usize>();
        let in_plain = Some(hidden.find(&plain)).filter(|in_plain| length(in_plain) > length(&found));
        let is_unescaped = in_plain.is_some();
        if let Some(in_plain) = in_plain {
            (text, found) = (plain, in_plain);
        }
        let is_clear = |mark: &Range<usize>| {
            let next = found.partition_point(|(_, range)| range.end <= mark.start);
            found.get(next).is_none_or(|(_, range)| mark.end <= range.start)
        };
        let marks = marks::find(&text).filter(|(range, _)| is_clear(range));
        let mut holes: Vec<_> = marks.map(|(range, mark)| (range, Hole::Mark(mark))).collect();
        holes.extend(found.into_iter().map(|(number, range)| (range, Hole::Hidden(number))));
        holes.sort_by_key(|(range, _)| range.start);
        Self { text, is_unescaped, holes }
    }

    /// Each hole, with what the recording has there.
    pub(super) fn holes(&self) -> impl Iterator<Item = (Hole, &str)> {
        self.holes.iter().map(|(range, hole)| (*hole, &self.text[range.clone()]))
    }

    /// Whether the whole text is a time.
    pub(super) fn is_one_time(&self) -> bool {
        matches!(&self.holes[..], [(range, Hole::Mark(Mark::Time(_)))] if range.len() == self.text.len())
    }

    /// The text with `?` for each hole that is `wanted`.
    pub(super) fn without(&self, wanted: impl Fn(Hole) -> bool) -> String {
        let holes = self.holes.iter().filter(|(_, hole)| wanted(*hole));
        marks::splice(&self.text, holes.map(|(range, _)| (range.clone(), "?")))
    }

    /// What `actual` has in each hole, if all the rest of it is as recorded.
    pub(super) fn fill(&self, actual: &str, dummies: &[String]) -> Option<Vec<String>> {
        let actual = if self.is_unescaped { Hidden::unescape(actual) } else { Cow::Borrowed(actual) };
        let mut rest = actual.strip_prefix(&self.text[..self.holes.first()?.0.start])?;
        let mut fillings = Vec::with_capacity(self.holes.len());
        for (index, (range, hole)) in self.holes.iter().enumerate() {
            let next = self.holes.get(index + 1).map(|(next, _)| next.start);
            let (recorded, after) = (&self.text[range.clone()], &self.text[range.end..next.unwrap_or(self.text.len())]);
            let fits = |&length: &usize| {
                rest.get(length..)
                    .is_some_and(|tail| if next.is_some() { tail.starts_with(after) } else { tail == after })
            };
            let length = match hole {
                Hole::Mark(mark) => {
                    let (length, actual) = marks::leading(rest.as_bytes())?;
                    Some(length).filter(|length| discriminant(mark) == discriminant(&actual) && fits(length))?
                }
                Hole::Hidden(_) => {
                    let known = dummies.iter().filter(|dummy| rest.starts_with(dummy.as_str())).map(String::len);
                    let open =
                        || if next.is_some() { rest.find(after) } else { rest.strip_suffix(after).map(str::len) };
                    let length = known.chain([recorded.len()]).find(fits).or_else(open)?;
                    // Inside longer text, a hole must not swallow a parameter, an attribute or a line that was added.
                    let adds = |c: char| rest[..length].contains(c) && !recorded.contains(c);
                    let may_swallow = range.len() < self.text.len() && length != recorded.len();
                    Some(length).filter(|_| !(may_swallow && "&;?\"\n".chars().any(adds)))?
                }
            };
            fillings.push(rest[..length].to_owned());
            rest = &rest[length + after.len()..];
        }
        Some(fillings)
    }
}
