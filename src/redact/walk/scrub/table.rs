//! CSV: each row is a record, with the names that a row above it gives.

use std::mem;
use std::ops::Range;

use super::Scrubber;
use crate::redact::detect::{looks, personal, shapes};
use crate::redact::formats::table;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text};

/// The names that one row gives.
type Columns<'a> = Vec<(&'a [u8], Class)>;

impl Scrubber<'_> {
    /// Text that looks like a table, though nothing says that it is one. It may be other text with a table in it, or
    /// with none, so it is read both ways unless every line fits.
    pub(super) fn apparent_table(&mut self, mut text: Text<'_>, delimiter: u8, holder: Rule) {
        self.table(text.all(), delimiter, holder);
        if holder.is_searched() && !table::is_even(text.old, delimiter) {
            // Each cell has had its chance to be hidden for a plain password in it.
            let before = (mem::replace(&mut self.has_read_table, true), mem::replace(&mut self.is_inside_text, true));
            self.lines(text, holder);
            (self.has_read_table, self.is_inside_text) = before;
        }
    }

    pub(super) fn table(&mut self, mut text: Text<'_>, delimiter: u8, holder: Rule) {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        // A row of data can look like a row of names. So private names still count after other names have followed
        // them.
        let (mut columns, mut earlier) = (Columns::new(), Vec::<Columns<'_>>::new());
        // Until a row has named something private, any row may be a title, with the real names below it.
        let (mut has_rows, mut is_settled, mut follows_header) = (false, false, false);
        table::rows(old, delimiter, |row: &[Range<usize>]| {
            let cell = |index: usize| old[row[index].clone()].trim_ascii();
            let cells = || (0..row.len()).map(cell);
            // Two columns may be a name and its value in each row.
            let is_pair = row.len() == 2 && (has_rows || !cell(1).split(|&byte| byte == b' ').all(looks::is_wordlike));
            let label = is_pair.then(|| names.class_of_label(cell(0)).filter(|class| class.is_credential())).flatten();
            let email = (!is_settled).then(|| cells().position(shapes::is_email)).flatten();
            let names_private =
                !is_settled && label.is_none() && names.are_columns(cells().filter(|it| !it.is_empty()));
            // A long report repeats its names on each page.
            let repeats = |columns: &Columns<'_>| cells().eq(columns.iter().map(|(name, _)| *name));
            let is_repeated = earlier.iter().chain([&columns]).any(repeats);
            let filled = cells().filter(|cell| !cell.is_empty()).count();
            let is_first = !has_rows && (columns.is_empty() || filled > 1) && label.is_none() && email.is_none();
            let is_header = is_repeated
                || is_first
                || names_private && (row.len() > columns.len() || is_title(&columns) || names_several(cells(), names));
            let mut record = Record::default();
            for columns in earlier.iter().chain([&columns]) {
                columns.iter().zip(cells()).for_each(|(&(_, class), cell)| record.note(class, Some(cell), names));
            }
            for (index, range) in row.iter().enumerate() {
                let (name, class) = columns.get(index).copied().unwrap_or((b"", Class::Plain));
                let rule = match (label, email) {
                    (Some(label), _) if index == 1 => holder.member(label, base),
                    (_, Some(email)) if name.is_empty() && holder.is_undecided() && !names.keeps_personal_data => {
                        rule_beside_email(cell(index), index < email)
                    }
                    _ => record.rule(holder, class, names, base),
                };
                text.part(range.clone()).unescaped(Escapes::Doubled(b'"'), |value| match is_header {
                    true if looks::is_wordlike(value.old) => self.key(value, holder),
                    true if holder.is_undecided() => self.text(value, Kind::String),
                    _ => self.field(value, name, rule, Kind::String),
                });
            }
            // The row above may have named groups of columns.
            let is_under_groups =
                || follows_header && is_title(&columns) && names.are_columns(cells().filter(|it| !it.is_empty()));
            if !is_repeated && (is_header || is_under_groups()) {
                let old = mem::replace(&mut columns, cells().map(|name| (name, names.class(name))).collect());
                earlier.extend(Some(old).filter(|old| has_private_column(old, names)));
            }
            for columns in earlier.iter().filter(|_| !is_repeated) {
                for (&(name, class), range) in columns.iter().zip(row) {
                    let rule = record.rule(holder, class, names, base);
                    if !rule.is_searched() {
                        let cell = text.part(range.clone());
                        cell.unescaped(Escapes::Doubled(b'"'), |value| self.field(value, name, rule, Kind::String));
                    }
                }
            }
            is_settled |= is_header && names_private;
            follows_header = is_header && !is_repeated;
            has_rows |= filled > usize::from(!is_settled);
        });
    }
}

/// Whether a row that was taken for the names is more like a title: it has gaps, a date or a name that spans columns,
/// as in `Customer export,,,`, `Exported,2026-01-05` and `Account,Account,Order`.
fn is_title(columns: &[(&[u8], Class)]) -> bool {
    // The first column of a true header may have no name, if it numbers the rows.
    let is_odd = |pair: &[(&[u8], Class)]| pair[1].0.first().is_none_or(u8::is_ascii_digit) || pair[0].0 == pair[1].0;
    columns.is_empty() || columns.windows(2).any(is_odd)
}

/// One cell on its own is a title, unless it is the name of something private and no more: not `Password reset report`.
fn has_private_column(columns: &Columns<'_>, names: &Names) -> bool {
    let is_alone = columns.iter().filter(|(name, _)| !name.is_empty()).count() == 1;
    columns.iter().any(|&(name, class)| is_private(class) && (!is_alone || names.class_of_label(name).is_some()))
}

fn is_private(class: Class) -> bool {
    class.can_label() || class == Class::Email
}

/// Whether `cells` name private things of more than one kind, which a row of data seldom does.
fn names_several<'a>(cells: impl Iterator<Item = &'a [u8]>, names: &Names) -> bool {
    let mut private = cells.map(|cell| names.class(cell)).filter(|&class| is_private(class));
    private.next().is_some_and(|first| private.any(|class| class != first))
}

/// A row with an email address is a person's, so a cell with no name goes by its looks.
fn rule_beside_email(cell: &[u8], is_before_it: bool) -> Rule {
    match cell {
        [first, ..] if is_before_it && personal::starts_name(*first) && !cell.iter().any(u8::is_ascii_digit) => {
            Rule::PersonName
        }
        [b'1'..=b'9', ..] if personal::is_street(cell) => Rule::Address,
        _ => Rule::Party,
    }
}
