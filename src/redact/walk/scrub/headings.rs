//! What the text of a page says about the text after it: the first row of a table, a `dt`, or `<b>Phone:</b>`.

use std::mem;

use crate::redact::escapes::Escapes;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::rules::vocabulary::List;
use crate::redact::text::is_any;

/// The elements that may stand between a label and its value.
const INLINE: [&str; 10] = ["td", "dd", "span", "b", "strong", "i", "em", "code", "a", "br"];
/// The elements whose text is the page's own, or has a name of its own.
const CONTROLS: [&str; 6] = ["button", "input", "select", "textarea", "script", "style"];
/// Longer text before a colon is a sentence.
const MAX_LABEL: usize = 40;

/// A name as the page has it, and its class.
type Heading<'a> = (&'a [u8], Class);

/// Follows a page, element by element.
#[derive(Default)]
pub(super) struct Headings<'a> {
    /// The names of the columns of the table in hand, where they say something.
    columns: Vec<Option<Heading<'a>>>,
    /// The text of each `th` in the row in hand, and how many cells that has so far.
    row: Vec<&'a [u8]>,
    cells: usize,
    is_in_heading: bool,
    /// What names the next text: its column, and a label right before it.
    column: Option<Heading<'a>>,
    label: Option<Heading<'a>>,
}

impl<'a> Headings<'a> {
    /// Notes that `element` begins. A cell that `is_wide` spans some columns, and belongs to none.
    pub(super) fn open(&mut self, element: &[u8], is_wide: bool, names: &Names) {
        self.label.take_if(|_| !is_any(element, &INLINE));
        if is_any(element, &["table"]) {
            *self = Self::default();
        } else if is_any(element, &["tr"]) {
            let row = mem::take(&mut self.row);
            if mem::take(&mut self.cells) == row.len() && row.len() > 1 {
                self.columns = columns(&row, names);
            }
        } else if is_any(element, &["td", "th", "dt", "dd"]) {
            self.is_in_heading = is_any(element, &["th", "dt"]);
            self.column = self.columns.get(self.cells).copied().flatten().filter(|_| !is_wide);
            self.row.extend(is_any(element, &["th"]).then_some(&b""[..]));
            self.cells += 1;
        } else if is_any(element, &CONTROLS) {
            self.column = None;
        }
    }

    /// Notes some text, and gives what names it.
    pub(super) fn of_text(&mut self, text: &'a [u8], names: &Names) -> Option<Heading<'a>> {
        // Blanks, a dash or a mask.
        if !String::from_utf8_lossy(&Escapes::strip(text)).replace("&nbsp;", "").contains(char::is_alphanumeric) {
            return None;
        }
        let (label, column) = (self.label.take(), self.column.take());
        let is_heading = mem::take(&mut self.is_in_heading);
        if let Some(last) = self.row.last_mut().filter(|last| is_heading && last.is_empty()) {
            *last = text;
        }
        let name = text.strip_suffix(b":").or(is_heading.then_some(text)).filter(|name| name.len() <= MAX_LABEL);
        self.label = name.and_then(|name| Some((name, names.class_of_label(name)?)));
        // The foot of a table may repeat its names.
        label.or(column).filter(|&(name, _)| self.label.is_none() && name != text && !List::Setting.has(text))
    }
}

/// What a row of names says about the cells below it. A `Name` is a person's if another column is personal.
fn columns<'a>(row: &[&'a [u8]], names: &Names) -> Vec<Option<Heading<'a>>> {
    let is_personal =
        |name: &&[u8]| matches!(names.class(name), Class::Email | Class::Phone | Class::Street | Class::Birth);
    let has_people = row.iter().any(is_personal);
    let class = |name: &[u8]| match names.class(name) {
        Class::Name | Class::NamePart if has_people => Some(Class::PersonName),
        class @ (Class::Name | Class::Person) => Some(class),
        _ => names.class_of_label(name),
    };
    row.iter().map(|&name| Some((name, class(name)?))).collect()
}
