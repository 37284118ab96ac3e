//! Lists in JSON whose items are named only by their positions: the rows of a table, and the parameters of a query.
//!
//! The names stand beside them, in the same object or list: `[["pin", "id"], ["8141", 7]]`, `{"columns": [..], "rows":
//! [[..]]}`, or `{"sql": "..", "params": [..]}`.

use std::ops::Range;
use std::rc::Rc;

use super::layout::{Node, children};
use crate::redact::detect::{code, personal};
use crate::redact::escapes::Unit;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::rules::vocabulary::List;
use crate::redact::text::{Escapes, range_in};
use crate::value::tokens::Token;

/// The names that one member gives to the lists beside it.
pub(super) struct Columns {
    /// The index of that member.
    pub(super) source: usize,
    /// Where each name is in the document, and its class.
    names: Vec<(Range<usize>, Class)>,
    is_query: bool,
}

impl Columns {
    /// For a date that is written as `[1971, 3, 9]`.
    pub(super) fn of_date(source: usize) -> Self {
        Self {
            source,
            names: [Class::Year, Class::Month, Class::Day].map(|class| (0..0, class)).into(),
            is_query: false,
        }
    }

    /// The place and the class of the name for the item at `position`.
    pub(super) fn name(&self, position: usize) -> (Range<usize>, Class) {
        // The only parameter of `surname = ANY($1)` is itself a list.
        let position = if self.is_query && self.names.len() == 1 { 0 } else { position };
        self.names.get(position).cloned().unwrap_or((0..0, Class::Plain))
    }
}

/// How many rows of one cell or none may stand above the names, as a spreadsheet's title does.
const TITLES: usize = 4;

/// A document that is being read.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub(super) json: &'a [u8],
    pub(super) nodes: &'a [Node],
    pub(super) names: &'a Names,
}

impl<'a> Rows<'a> {
    /// The names that a member of `holder` gives, if any does.
    pub(super) fn columns(self, holder: usize) -> Option<Rc<Columns>> {
        let is_list = self.nodes[holder].token == Token::List;
        let is_title =
            |&(index, node): &(usize, &Node)| is_list && node.token == Token::List && node.next() <= index + 2;
        let titles = children(self.nodes, holder).take(TITLES).take_while(is_title).count();
        // A table of one column has only such rows.
        self.columns_after(holder, 0).or_else(|| (titles > 0).then(|| self.columns_after(holder, titles))?)
    }

    fn columns_after(self, holder: usize, titles: usize) -> Option<Rc<Columns>> {
        let is_list = self.nodes[holder].token == Token::List;
        let members = children(self.nodes, holder).skip(titles).take(if is_list { 2 } else { usize::MAX });
        // In a list the names come first.
        let lists = members.clone().skip(usize::from(is_list)).filter(|(_, node)| node.token == Token::List);
        let has_parameters = lists.clone().any(|(index, _)| self.may_be_named(index, true));
        let has_rows = lists.clone().any(|(index, _)| self.may_be_named(index, false));
        (has_parameters || has_rows).then_some(())?;
        members.take(if is_list { 1 } else { usize::MAX }).find_map(|(source, node)| {
            let is_query = node.token == Token::String;
            let query = if is_query && has_parameters { without_escapes(&self.json[node.text()]) } else { Vec::new() };
            let names = match node.token {
                Token::String => code::parameters(&query)?,
                Token::List if has_rows => self.header(source, is_list)?,
                _ => return None,
            };
            let place = |name: &[u8]| match range_in(&query, name) {
                Some(place) => node.text().start + place.start..node.text().start + place.end,
                None => range_in(self.json, name).unwrap_or_default(),
            };
            let names = names.into_iter().map(|name| (place(name), self.names.class(name))).collect();
            Some(Rc::new(Columns { source, names, is_query }))
        })
    }

    /// Whether the list at `index` is a row under `columns`, or a list of such rows.
    pub(super) fn are_for(self, columns: &Columns, index: usize) -> bool {
        // A spreadsheet's rows end at their last cell that is filled, and so does its row of names.
        let fits = |count: usize| !columns.is_query || [count, 1].contains(&columns.names.len());
        let is_title = index < columns.source && self.nodes[columns.source].key.start == 0;
        index != columns.source
            && !is_title
            && self.may_be_named(index, columns.is_query)
            && (self.holds_lists(index) || fits(children(self.nodes, index).count()))
    }

    pub(super) fn holds_lists(self, index: usize) -> bool {
        self.nodes[index].next() > index + 1 && children(self.nodes, index).all(|(_, it)| it.token == Token::List)
    }

    fn may_be_named(self, list: usize, is_query: bool) -> bool {
        let node = &self.nodes[list];
        match is_query {
            _ if node.key.start == 0 => true,
            true => List::Parameters.has(&self.json[node.key()]),
            false => self.holds_lists(list) || node.class == Class::Value && !self.holds_objects(list),
        }
    }

    fn holds_objects(self, list: usize) -> bool {
        children(self.nodes, list).next().is_none_or(|(_, first)| first.token == Token::Object)
    }

    /// The items of the list at `index`, if they are the names of columns. One may be an object with a `name`.
    fn header(self, index: usize, is_first_row: bool) -> Option<Vec<&'a [u8]>> {
        let name = |(index, node): (usize, &Node)| match node.token {
            Token::String | Token::Number => node.scalar(self.json),
            Token::Object => children(self.nodes, index).find(|(_, it)| it.class == Class::Name)?.1.scalar(self.json),
            _ => node.scalar(self.json).filter(|word| *word == b"null").map(|word| &word[..0]),
        };
        let names: Vec<_> = children(self.nodes, index).map(name).collect::<Option<_>>()?;
        // A list of pairs starts alike: `[["pin", "8141"], ["user", "bob"]]`.
        let is_pair = match names[..] {
            [first, second] if is_first_row && self.names.is_private(first) => {
                let below = self.nodes.get(self.nodes[index].next() + 1).and_then(|cell| cell.scalar(self.json));
                let may_be_value = self.names.class(first).is_credential()
                    || second.first().is_none_or(|&first| personal::starts_name(first));
                below.is_some_and(|cell| self.names.class(cell) != Class::Plain)
                    || may_be_value && self.names.class(second) == Class::Plain
            }
            _ => false,
        };
        // Beside two names in words, a column may be called `2024`.
        let words = names.iter().copied().filter(|name| !name.first().is_some_and(u8::is_ascii_digit));
        let has_words = words.clone().count() >= names.len().min(2);
        (!is_pair && has_words && self.names.are_columns(words)).then_some(names)
    }
}

/// A query without its escapes, padded with blanks so that each name keeps its place.
fn without_escapes(query: &[u8]) -> Vec<u8> {
    let mut plain = query.to_vec();
    for (escape, unit) in Escapes::Backslash.find(query) {
        plain[escape.clone()].fill(b' ');
        if let Unit::Byte(byte) = unit {
            plain[escape.start] = byte;
        }
    }
    plain
}
