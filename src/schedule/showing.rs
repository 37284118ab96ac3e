//! How a report shows a difference and a place in the source.

use std::fmt::{self, Display, Formatter};
use std::panic::Location;
use std::path::Path;

use crate::run::narration::Brief;
use crate::value::{Difference, Value};

/// The place and both values, each after a line break.
pub(crate) struct Shown<'a>(pub(crate) &'a Difference);

impl Display for Shown<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let difference = self.0;
        if !difference.at.is_empty() {
            write!(f, "\n  {}", Brief(&difference.at))?;
        }
        let (recorded, actual) = (text(difference.recorded.as_ref()), text(difference.actual.as_ref()));
        // Long values are shown from just before the first character that differs.
        let common =
            recorded.char_indices().zip(actual.chars()).take_while(|((_, a), b)| a == b).map(|((at, _), _)| at);
        let common: Vec<usize> = common.collect();
        let (from, dots) = if common.len() > 100 { (common[common.len() - 40], "…") } else { (0, "") };
        write!(
            f,
            "\n    - recorded  {dots}{}\n    + now       {dots}{}",
            Brief(&recorded[from..]),
            Brief(&actual[from..])
        )?;
        if difference.reordered {
            let at = &difference.at;
            write!(
                f,
                "\n    The items are the same, in another order. If they are a set, replay with `.unordered({at:?})`."
            )?;
        }
        Ok(())
    }
}

fn text(value: Option<&Value>) -> &str {
    value.map_or("(absent)", Value::as_str)
}

/// `location`, unless it is in this library or in another dependency, as it is for a call through a middleware.
pub(crate) fn users_line(location: &'static Location<'static>) -> Option<&'static Location<'static>> {
    let file = Path::new(location.file());
    let folders = ["src", "crates/sqlx/src", "crates/sqlx08/src"];
    let root = Path::new(file!()).ancestors().nth(3);
    let is_ours = root.is_some_and(|root| folders.iter().any(|folder| file.starts_with(root.join(folder))));
    let is_fetched =
        file.ancestors().any(|folder| folder.ends_with("registry/src") || folder.ends_with("git/checkouts"));
    (!is_ours && !is_fetched && !file.starts_with("/rustc")).then_some(location)
}
