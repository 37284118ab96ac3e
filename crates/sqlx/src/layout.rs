//! Turns a list of values into an object by table and column, and back.
//!
//! Redaction goes by names, and by the names around them: `id` is secret in `sessions`, and `name` is personal in
//! `users`. So rows, bind values and literals are all stored like `{"users": {"name": "Ada"}, "limit": 10}`. Values
//! that share a name make a list.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use tower_replay::facade::{Hole, Template};
use tower_replay::run::Label;

use crate::cell::Cell;

/// Where the value at `index` goes.
#[derive(Clone, Copy)]
pub(crate) struct Slot<'a> {
    pub(crate) index: usize,
    pub(crate) table: Option<&'a str>,
    pub(crate) name: &'a str,
}

#[derive(Debug, Default)]
pub(crate) struct Layout(Vec<(String, Entry)>);

#[derive(Debug)]
enum Entry {
    Values(Vec<usize>),
    Table(Layout),
}

impl Layout {
    pub(crate) fn new(slots: &[Slot<'_>]) -> Self {
        let group = |slots: Vec<&Slot<'_>>| Entry::Values(slots.iter().map(|slot| slot.index).collect());
        let entries = grouped(slots.iter(), |slot| slot.table.unwrap_or(slot.name)).map(|(key, slots)| {
            if slots.iter().all(|slot| slot.table.is_none()) {
                return (key, group(slots));
            }
            let columns = grouped(slots.into_iter(), |slot| slot.name).map(|(name, slots)| (name, group(slots)));
            (key, Entry::Table(Self(columns.collect())))
        });
        Self(entries.collect())
    }

    /// Adds an object of `slots` under `key`, if there are any.
    pub(crate) fn with(mut self, key: &str, slots: &[Slot<'_>]) -> Self {
        self.0.extend((!slots.is_empty()).then(|| (key.to_owned(), Entry::Table(Self::new(slots)))));
        self
    }

    /// The object, with a hole for the value of each index.
    pub(crate) fn template(&self) -> Template {
        Template::of(self)
    }

    /// Copies the values of `object` to their indexes in `values`.
    pub(crate) fn read(&self, object: &Cell<'static>, values: &mut [Cell<'static>]) -> Result<(), String> {
        for (key, entry) in &self.0 {
            let cell = object.get(key).ok_or_else(|| format!("a row has no `{key}`"))?;
            match entry {
                Entry::Table(layout) => layout.read(cell, values)?,
                Entry::Values(indexes) => {
                    let cells = if indexes.len() == 1 { Some(std::slice::from_ref(cell)) } else { cell.as_list() };
                    let cells = cells.filter(|cells| cells.len() == indexes.len());
                    let cells = cells.ok_or_else(|| format!("`{key}` needs one value for each column of that name"))?;
                    indexes.iter().zip(cells).for_each(|(&index, cell)| values[index] = cell.clone());
                }
            }
        }
        Ok(())
    }
}

/// The slots by key, with the keys in the order in which they first come.
fn grouped<'s, 'a>(
    slots: impl Iterator<Item = &'s Slot<'a>>,
    key: impl Fn(&Slot<'a>) -> &'a str,
) -> impl Iterator<Item = (String, Vec<&'s Slot<'a>>)>
where
    'a: 's,
{
    let (mut groups, mut positions) = (Vec::<(String, Vec<_>)>::new(), BTreeMap::new());
    for slot in slots {
        let position = *positions.entry(key(slot)).or_insert(groups.len());
        if position == groups.len() {
            groups.push((key(slot).to_owned(), Vec::new()));
        }
        groups[position].1.push(slot);
    }
    groups.into_iter()
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.iter().map(|(key, entry)| (Label(key), entry)))
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Table(layout) => layout.serialize(to),
            Self::Values(indexes) => match indexes[..] {
                [index] => Hole(index).serialize(to),
                _ => to.collect_seq(indexes.iter().copied().map(Hole)),
            },
        }
    }
}
