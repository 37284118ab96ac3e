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
    pub(super) names: Vec<(Range<usize>, Class)>,
    is_query: bool,
}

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
        let members = children(self.nodes, holder).take(if is_list { 2 } else { usize::MAX });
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
        // A spreadsheet leaves out the empty cells at the end of a row.
        let fits = |count: usize| count == columns.names.len() || count < columns.names.len() && !columns.is_query;
        index != columns.source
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
            Token::String => node.scalar(self.json),
            Token::Object => children(self.nodes, index).find(|(_, it)| it.class == Class::Name)?.1.scalar(self.json),
            _ => None,
        };
        let names: Vec<_> = children(self.nodes, index).map(name).collect::<Option<_>>()?;
        // A list of pairs starts alike: `[["pin", "8141"], ["user", "bob"]]`.
        let is_pair = match names[..] {
            [first, second] if is_first_row && self.names.class(first).can_label() => {
                let below = self.nodes.get(self.nodes[index].next() + 1).and_then(|cell| cell.scalar(self.json));
                let may_be_value = self.names.class(first).is_credential()
                    || second.first().is_none_or(|&first| personal::starts_name(first));
                below.is_some_and(|cell| self.names.class(cell) != Class::Plain)
                    || may_be_value && self.names.class(second) == Class::Plain
            }
            _ => false,
        };
        (!is_pair && self.names.are_columns(names.iter().copied())).then_some(names)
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
