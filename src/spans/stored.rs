//! A span as it was read from an export, with its pieces joined.

use std::fmt::Display;
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};

use super::Damage;
use super::attributes::clip;
use super::field::{Digest, Field, FieldKey};
use crate::run::{RunId, TraceId};
use crate::value::{Value, ValueError};

/// The lengths at which well-known backends cut values.
const BACKEND_LIMITS: [(usize, &str); 4] =
    [(2048, "Tempo"), (4095, "New Relic"), (25_000, "Datadog"), (65_536, "Honeycomb")];

/// The service that exported a span.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub(crate) service: Option<String>,
    pub(crate) build: Option<String>,
}

impl Origin {
    /// The resource attribute that holds [`Self::service`].
    pub(crate) const SERVICE: &str = "service.name";
    /// The resource attribute that holds [`Self::build`].
    pub(crate) const BUILD: &str = "service.version";
}

/// What a reader takes from a span of any export.
#[derive(Debug, Default)]
pub(crate) struct Span {
    pub(crate) trace_id: u128,
    pub(crate) id: u64,
    /// Zero if it has none.
    pub(crate) parent: u64,
    pub(crate) name: String,
    pub(crate) start_micros: u64,
    pub(crate) trace_state: String,
    /// The attributes of the format, with numbers as text.
    pub(crate) attributes: Vec<(FieldKey, String)>,
    pub(crate) origin: Arc<Origin>,
}

/// A span of a run.
#[derive(Clone, Debug)]
pub(crate) struct StoredSpan {
    pub(crate) trace_id: TraceId,
    pub(crate) run: RunId,
    pub(super) id: u64,
    pub(super) parent: u64,
    pub(super) name: String,
    pub(super) start_micros: u64,
    pub(super) trace_state: String,
    pub(super) origin: Arc<Origin>,
    /// Its share of the checksum.
    pub(super) digest: u64,
    /// Roughly the memory that it takes.
    pub(super) bytes: usize,
    texts: Vec<Text>,
}

/// One field.
#[derive(Clone, Debug)]
struct Text {
    field: Field,
    text: String,
    /// How many pieces were there, from the first on with no gap.
    pieces: usize,
    /// Whether more pieces came after a gap.
    gap: bool,
    longest_piece: usize,
}

impl StoredSpan {
    /// `None` for a span that is no part of a run.
    pub(crate) fn new(span: Span) -> Option<Self> {
        let Span { trace_id, id, parent, name, start_micros, trace_state, attributes, origin } = span;
        let texts = join(attributes);
        let find = |field| texts.iter().find(|text| text.field == field);
        let run = match find(Field::Format).or(find(Field::Checksum)) {
            Some(_) => RunId(id),
            None => find(Field::Run)?.text.parse().ok().filter(|run| *run != RunId(id))?,
        };
        let mut digest = if run.0 == id { Digest::of_run(id) } else { Digest::of_step(id, parent, &name) };
        texts.iter().for_each(|text| digest.set(text.field, text.text.as_bytes()));
        let bytes = size_of::<Self>() + name.len() + texts.iter().map(|text| text.text.len()).sum::<usize>();
        let (trace_id, digest) = (TraceId(trace_id), digest.finish());
        // A later time does not fit in OTLP, nor in every platform's clock.
        let start_micros = start_micros.min(u64::MAX / 1000);
        Some(Self { trace_id, run, id, parent, name, start_micros, trace_state, origin, digest, bytes, texts })
    }

    pub(super) fn get(&self, field: Field) -> Option<&str> {
        self.texts.iter().find(|text| text.field == field).map(|text| text.text.as_str())
    }

    pub(super) fn has(&self, field: Field) -> bool {
        self.get(field).is_some()
    }

    pub(super) fn take(&mut self, field: Field) -> Option<String> {
        let index = self.texts.iter().position(|text| text.field == field)?;
        Some(self.texts.swap_remove(index).text)
    }

    pub(super) fn require(&mut self, field: Field) -> Result<String, Damage> {
        self.take(field).ok_or_else(|| self.lacks(field.key()))
    }

    pub(super) fn json<T: DeserializeOwned>(&mut self, field: Field) -> Result<T, Damage> {
        let text = self.require(field)?;
        serde_json::from_str(&text).map_err(|error| self.invalid(field, error))
    }

    pub(super) fn decode<T>(&mut self, field: Field, decode: fn(&Value) -> Result<T, ValueError>) -> Result<T, Damage> {
        let value = Value::new(self.require(field)?);
        decode(&value).map_err(|error| self.invalid(field, error))
    }

    pub(super) fn optional<T>(&mut self, field: Field, read: fn(&Value) -> Option<T>) -> Result<Option<T>, Damage> {
        let value = self.take(field).map(Value::new);
        value.map(|value| read(&value).ok_or_else(|| self.invalid(field, value))).transpose()
    }

    pub(super) fn invalid(&self, field: Field, detail: impl Display) -> Damage {
        let detail = detail.to_string();
        Damage::Invalid(format!("{} of {} cannot be read: {:?}", field.key(), self.describe(), clip(&detail, 200)))
    }

    pub(super) fn lacks(&self, key: &str) -> Damage {
        Damage::Incomplete(format!(
            "{} has no attribute {key}. A Collector or a backend probably filters attributes or limits their number",
            self.describe()
        ))
    }

    /// Names the span in a message.
    pub(super) fn describe(&self) -> String {
        if self.run.0 == self.id {
            return "its own span".to_owned();
        }
        let path = self.get(Field::Path).unwrap_or("?");
        format!("step {} ({})", clip(path, 100).escape_debug(), clip(&self.name, 100).escape_debug())
    }

    /// The number of pieces and of bytes that each field in pieces was written with.
    fn declared(&self) -> impl Iterator<Item = (Field, usize, usize)> {
        self.get(Field::Pieces).unwrap_or_default().split(' ').filter_map(|entry| {
            let mut parts = entry.split(':');
            Some((FieldKey::of(parts.next()?)?.field, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
        })
    }

    /// The first piece that is known to be missing.
    pub(super) fn missing_piece(&self) -> Option<Damage> {
        let found = |field| self.texts.iter().find(|text| text.field == field).map_or(0, |text| text.pieces);
        let after_gap = self.texts.iter().find(|text| text.gap).map(|text| text.field);
        let field =
            after_gap.or_else(|| Some(self.declared().find(|(field, pieces, _)| found(*field) < *pieces)?.0))?;
        Some(match found(field) {
            0 => self.lacks(field.key()),
            piece => self.lacks(&format!("{}.{piece}", field.key())),
        })
    }

    /// Says which value was cut short or is no longer JSON, if one is. Accepting edits cannot mend that.
    pub(super) fn broken_value(&self) -> Option<String> {
        self.texts.iter().find_map(|Text { field, text, longest_piece, .. }| {
            let is_json = field.is_unbounded() && !matches!(field, Field::Flow | Field::Path);
            let error = is_json.then(|| serde_json::from_str::<IgnoredAny>(text).err()).flatten();
            // A backend stops before a character that would cross its limit, or adds an ellipsis.
            let backend = BACKEND_LIMITS.iter().find(|(limit, _)| limit.abs_diff(*longest_piece) <= 3);
            let lost = self.declared().find(|(other, ..)| other == field).map(|(.., bytes)| bytes > text.len());
            let shorter = lost == Some(true) && (backend.is_some() || longest_piece.is_power_of_two());
            let place = || format!("{} of {}", field.key(), self.describe());
            if !shorter && !error.as_ref().is_some_and(|error| error.is_eof() || lost == Some(true)) {
                return error.map(|error| format!("{} is no longer JSON ({error})", place()));
            }
            let (limit, who) = backend.map_or((*longest_piece, "a length limit"), |(limit, name)| (*limit, name));
            Some(format!(
                "{} was cut at {} bytes, probably by {who}. Record with a piece size below that, or raise the limit",
                place(),
                thousands(limit)
            ))
        })
    }
}

fn join(mut attributes: Vec<(FieldKey, String)>) -> Vec<Text> {
    attributes.retain(|(_, text)| !text.is_empty());
    attributes.sort_by_key(|(slot, _)| *slot);
    attributes.dedup_by_key(|(slot, _)| *slot);
    let mut texts: Vec<Text> = Vec::with_capacity(attributes.len().min(Field::ALL.len()));
    for (FieldKey { field, piece }, text) in attributes {
        match texts.last_mut().filter(|last| last.field == field) {
            Some(last) if piece == last.pieces => {
                last.text.push_str(&text);
                last.pieces += 1;
                last.longest_piece = last.longest_piece.max(text.len());
            }
            Some(last) => last.gap = true,
            None => {
                let (pieces, gap) = if piece == 0 { (1, false) } else { (0, true) };
                texts.push(Text { field, longest_piece: text.len(), text, pieces, gap });
            }
        }
    }
    texts
}

fn thousands(number: usize) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", thousands(number / 1000), number % 1000) }
}
