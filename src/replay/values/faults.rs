//! What counts of an error.

use crate::fault::Fault;
use crate::value::Value;

/// What a caller can tell an error by: the messages, codes, variants and data along its chain.
///
/// The path of a Rust type is left out, since it changes when the type moves.
pub(super) fn essence(fault: &Fault, with_variants: bool) -> Value {
    let chain = std::iter::successors(Some(fault), |fault| fault.source_fault());
    let mut links = chain.map(|fault| {
        let text = |text: &str| Value::of(text).ok().filter(|_| !text.is_empty());
        let members = [
            ("message", Value::of(fault.message()).ok()),
            ("code", fault.code().and_then(text)),
            ("variant", text(&fault.variants().join(", ")).filter(|_| with_variants)),
            ("data", fault.data().filter(|_| with_variants).cloned()),
        ];
        let members = members.into_iter().filter_map(|(name, value)| Some(format!(r#""{name}":{}"#, value?)));
        members.collect::<Vec<_>>().join(",")
    });
    let own = links.next().unwrap_or_default();
    let sources: Vec<_> = links.map(|members| format!("{{{members}}}")).collect();
    Value::from_encoded(format!(r#"{{"error":{{{own},"sources":[{}]}}}}"#, sources.join(",")))
}
