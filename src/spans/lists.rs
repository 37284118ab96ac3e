//! The lists on a run's span, as JSON. An empty list is no text at all.

use super::step::json_string;
use crate::run::{ContextEntry, Omission, Redacted};
#[cfg(feature = "import")]
use crate::value::Value;
use crate::value::write_str;

pub(super) fn write_context(context: &[ContextEntry]) -> Vec<u8> {
    let mut text = String::new();
    for ContextEntry { name, value, missed, varied, own, probe: _ } in context {
        text.extend([if text.is_empty() { "[" } else { "," }, r#"{"name":"#, &json_string(name)]);
        text.extend(missed.then_some(r#","missed":true"#));
        text.extend(varied.then_some(r#","varied":true"#));
        text.extend(own.then_some(r#","own":true"#));
        text.extend([r#","value":"#, value.as_str(), "}"]);
    }
    if text.is_empty() { text } else { text + "]" }.into_bytes()
}

#[cfg(feature = "import")]
pub(super) fn read_context(list: &Value) -> Option<Vec<ContextEntry>> {
    let entries = list.items().into_iter().map(|entry| {
        let flag = |name| entry.get(name).is_some_and(|flag| flag.as_str() == "true");
        let name = entry.get("name")?.to::<String>().ok()?.into();
        let value = entry.get("value")?;
        Some(ContextEntry {
            name,
            value,
            missed: flag("missed"),
            varied: flag("varied"),
            own: flag("own"),
            probe: None,
        })
    });
    entries.collect::<Option<Vec<_>>>().filter(|entries| !entries.is_empty())
}

pub(super) fn write_omitted(omitted: &[Omission]) -> Vec<u8> {
    write_list(omitted, |it, out| write_items(&[it.place.as_str(), &it.reason], |text, out| write_str(text, out), out))
}

#[cfg(feature = "import")]
pub(super) fn read_omitted(list: &Value) -> Option<Vec<Omission>> {
    let pairs: Vec<[String; 2]> = serde_json::from_str(list.as_str()).ok()?;
    Some(pairs.into_iter().map(|[place, reason]| Omission { place: place.into(), reason }).collect())
}

/// An entry is its place alone, or `[place, made, handed]` if stand-ins first appear there.
pub(super) fn write_redacted(redacted: &[Redacted]) -> Vec<u8> {
    write_list(redacted, |Redacted { place, made, handed }, out| {
        if made.is_empty() && handed.is_empty() {
            return write_str(place, out);
        }
        out.push(b'[');
        write_str(place, out);
        for stand_ins in [made, handed] {
            out.push(b',');
            write_items(stand_ins, |text, out| write_str(text, out), out);
        }
        out.push(b']');
    })
}

#[cfg(feature = "import")]
pub(super) fn read_redacted(list: &Value) -> Option<Vec<Redacted>> {
    #[derive(serde::Deserialize)]
    #[serde(untagged)]
    enum Entry {
        Place(String),
        StandIns(String, Vec<String>, Vec<String>),
        /// Format 1: the place, and then what the flow made there.
        Made(Vec<String>),
    }

    let entries = serde_json::from_str::<Vec<Entry>>(list.as_str()).ok()?.into_iter().map(|entry| match entry {
        Entry::Place(place) => Some(Redacted { place: place.into(), ..Redacted::default() }),
        Entry::StandIns(place, made, handed) => Some(Redacted { place: place.into(), made, handed }),
        Entry::Made(mut made) => {
            (!made.is_empty()).then(|| Redacted { place: made.remove(0).into(), made, handed: Vec::new() })
        }
    });
    entries.collect()
}

fn write_list<T>(entries: &[T], write: impl Fn(&T, &mut Vec<u8>)) -> Vec<u8> {
    let mut text = Vec::with_capacity(entries.len() * 96);
    if !entries.is_empty() {
        write_items(entries, write, &mut text);
    }
    text
}

fn write_items<T>(items: &[T], write: impl Fn(&T, &mut Vec<u8>), out: &mut Vec<u8>) {
    out.push(b'[');
    for item in items {
        write(item, out);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(b']');
}
