//! Times that serde stores as several numbers, which only mean something together.

use super::tree::{Kind, Node};

/// The time as one text, if `node` is a `SystemTime`, a protobuf `Timestamp`, or a date and time of the `time` crate.
pub(super) fn instant(node: Node<'_>) -> Option<String> {
    let number = |node: Node<'_>| node.text().parse::<i64>().ok();
    match node.kind() {
        Kind::Object if node.subtree().len() == 5 => {
            let member = |names: [&str; 2]| {
                node.entries()
                    .find(|(key, _)| names.contains(&key.text().trim_matches('"')))
                    .and_then(|(_, it)| number(it))
            };
            Some(format!("{}.{:09}", member(["secs_since_epoch", "seconds"])?, member(["nanos_since_epoch", "nanos"])?))
        }
        Kind::List if matches!(node.subtree().len() - 1, 6 | 9) => {
            let numbers = node.items().map(number).collect::<Option<Vec<_>>>()?;
            let [year @ 1970..=9999, day @ 1..=366, hour @ 0..24, minute @ 0..60, second @ 0..60, nanos, offset @ ..] =
                &numbers[..]
            else {
                return None;
            };
            Some(format!("{year}-{day:03} {hour:02}:{minute:02}:{second:02}.{nanos:09} {offset:?}"))
        }
        _ => None,
    }
}
