//! The lists on a run's span, as JSON. An empty list is no text at all.

use serde::{Serialize, Serializer};

use super::step::json_string;
use crate::run::{ContextEntry, Omission, Redacted};
#[cfg(feature = "import")]
use crate::value::Value;

pub(super) fn write_context(context: &[ContextEntry]) -> String {
    let mut text = String::new();
    for ContextEntry { name, value, missed, varied, own, probe: _ } in context {
        text.extend([if text.is_empty() { "[" } else { "," }, r#"{"name":"#, &json_string(name)]);
        text.extend(missed.then_some(r#","missed":true"#));
        text.extend(varied.then_some(r#","varied":true"#));
        text.extend(own.then_some(r#","own":true"#));
        text.extend([r#","value":"#, value.as_str(), "}"]);
    }
    if text.is_empty() { text } else { text + "]" }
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

pub(super) fn write_omitted(omitted: &[Omission]) -> String {
    write_list(omitted.iter().map(|omission| [omission.place.as_str(), &omission.reason]))
}

#[cfg(feature = "import")]
pub(super) fn read_omitted(list: &Value) -> Option<Vec<Omission>> {
    let pairs: Vec<[String; 2]> = serde_json::from_str(list.as_str()).ok()?;
    Some(pairs.into_iter().map(|[place, reason]| Omission { place: place.into(), reason }).collect())
}

/// An entry is its place alone, or `[place, made, handed]` if stand-ins first appear there.
pub(super) fn write_redacted(redacted: &[Redacted]) -> String {
    struct Entry<'a>(&'a Redacted);

    impl Serialize for Entry<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            let Redacted { place, made, handed } = self.0;
            if made.is_empty() && handed.is_empty() {
                return serializer.serialize_str(place);
            }
            (place, made, handed).serialize(serializer)
        }
    }

    write_list(redacted.iter().map(Entry))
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

fn write_list(entries: impl ExactSizeIterator<Item: Serialize>) -> String {
    let mut text = Vec::with_capacity(entries.len() * 48);
    if entries.len() > 0 {
        serde_json::Serializer::new(&mut text).collect_seq(entries).expect("strings are JSON");
    }
    String::from_utf8(text).expect("JSON is UTF-8")
}
