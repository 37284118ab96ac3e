//! JSON: each scalar under the rule that the keys above it and the members beside it give.

use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Scrubber;
use super::layout::{Node, children, lay_out};
use super::leaf::{Member, Role};
use super::rows::{Columns, Rows};
use crate::redact::detect::{looks, pairs, shapes};
use crate::redact::rules::class::Class;
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::rules::vocabulary::List;
use crate::redact::text::{Escapes, Text};
use crate::value::tokens::Token;

/// A form may define its fields apart under this name, and give only their ids with the answers.
const FIELDS: &[u8] = b"fields";

/// What JSON text is the encoding of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Nothing else: a body, or JSON in a string.
    Json,
    /// A [`Value`](crate::Value).
    Value,
    /// The arguments of a step, with a bit for each that is marked secret.
    Arguments(u32),
}

/// An object or a list whose members are being read.
struct Holder<'a> {
    index: usize,
    member: Member<'a>,
    record: Record<'a>,
    /// The string before the item in hand, and what it says about that item.
    label: Option<(&'a [u8], Class)>,
    /// What its `field` says about the answer beside it.
    subject: Option<Class>,
    /// The names for the lists in it or, if it is a row, for its own items.
    columns: Option<Rc<Columns>>,
    /// The position of the next item, if it is a row.
    position: Option<usize>,
}

impl Scrubber<'_> {
    /// Says whether the text was regular. If not, it may have secrets outside of its strings.
    pub(crate) fn document(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule, dialect: Dialect) -> bool {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        if self.replace_by_notes(&mut text, name) {
            return true;
        }
        let mut notes = self.begin_notes(old);
        let Ok((nodes, is_regular)) = lay_out(old, names).map_err(|why| self.trouble = Some(why)) else { return true };
        let is_variant = |text: &Range<usize>| dialect != Dialect::Json && old.get(text.end + 1) == Some(&b' ');
        let (mut holders, mut arguments) = (SmallVec::<[Holder<'_>; 4]>::new(), 0);
        // The leaves before this offset are in an item of a list that the screen has cleared as a whole.
        let mut cleared = 0;
        let mut unread = nodes.iter().enumerate();
        while let Some((index, node)) = unread.next() {
            let is_cleared = node.text().start < cleared;
            while holders.last().is_some_and(|holder| nodes[holder.index].next() <= index) {
                holders.pop();
            }
            let (depth, key) = (holders.len(), &old[node.key()]);
            let is_in_list = depth >= 2 && nodes[holders[depth - 2].index].token == Token::List;
            let is_header = is_in_list
                && holders[depth - 2].columns.as_ref().is_some_and(|it| it.source == holders[depth - 1].index);
            let member = match holders.last_mut() {
                None => Member { name, rule, tag: b"" },
                Some(Holder { position: Some(position), columns: Some(columns), member, record, .. }) => {
                    let (name, class) = columns.name(std::mem::replace(position, *position + 1));
                    Member { name: &old[name], rule: record.rule(member.rule, class, names, base), tag: b"" }
                }
                Some(holder) if node.key.start == 0 => {
                    let labelled = holder.label.take().map(|(name, class)| Member {
                        name,
                        rule: holder.member.rule.member(class, base),
                        tag: b"",
                    });
                    holder.label = self.label(old, &nodes, holder.index, index, is_in_list);
                    holder.label.take_if(|(_, class)| is_header && !class.is_credential());
                    let is_label =
                        holder.label.is_some() && holder.member.rule != Rule::Marked && base != Rule::Unlisted;
                    labelled.unwrap_or(if is_label {
                        Member { rule: Rule::Label, ..holder.member }
                    } else {
                        holder.member
                    })
                }
                Some(holder) if dialect != Dialect::Json && matches!(key, [b'$', next, ..] if *next != b'$') => {
                    Member { tag: key, ..holder.member }
                }
                Some(holder) => {
                    let alias = holder.subject.filter(|_| List::Answer.has(key)).or(self.aliases.get(key).copied());
                    let class = alias.filter(|_| node.class.is_quiet()).unwrap_or(node.class);
                    let mut rule = holder.record.rule(holder.member.rule, class, names, base);
                    let mut key_rule = holder.member.rule;
                    if let (Dialect::Arguments(marks), 1) = (dialect, depth) {
                        if marks >> arguments.min(u32::BITS - 1) & 1 == 1 {
                            rule = rule.marked();
                        }
                        // The name of an argument may be made from data, but no mark covers it.
                        (arguments, key_rule) = (arguments + 1, Rule::Text);
                        self.shared.asked_for = holder.record.key(names);
                    }
                    if !is_variant(&node.key()) {
                        let key = Member { name: b"", rule: key_rule, tag: b"" };
                        self.visit(&mut text, node.key(), key, Role::Key, is_cleared, &mut notes);
                    }
                    Member { name: key, rule, tag: b"" }
                }
            };
            match node.token {
                Token::Object | Token::List => {
                    // Rows inside a row are screened again, so deep ones are not tried.
                    let is_row = node.token == Token::Object && (1..=4).contains(&depth) && node.key.start == 0;
                    if is_row && is_regular && !is_cleared && self.is_clean_row(&old[node.text()]) {
                        cleared = node.text().end;
                        let inside = &nodes[index + 1..node.next()];
                        if self.stands_alone(old, member, inside) {
                            inside.len().checked_sub(1).and_then(|last| unread.nth(last));
                            continue;
                        }
                    }
                    let holder = self.open(Rows { json: old, nodes: &nodes, names }, index, member, holders.last());
                    holders.push(holder);
                }
                Token::String if is_variant(&node.text()) => {}
                Token::String | Token::Unclosed => {
                    let role = if node.key.start > 0 { Role::Member } else { Role::Item };
                    self.visit(&mut text, node.text(), member, role, is_cleared, &mut notes);
                }
                Token::Number if !node.text.is_empty() => {
                    self.visit(&mut text, node.text(), member, Role::Number, is_cleared, &mut notes)
                }
                _ => {}
            }
        }
        self.keep_notes(notes.filter(|_| is_regular));
        is_regular
    }

    /// Whether an object with these nodes `inside` reads as it would on its own, and explains no name elsewhere.
    fn stands_alone(&self, json: &[u8], member: Member<'_>, inside: &[Node]) -> bool {
        member.rule == Rule::Text
            && self.rules.base() == Rule::Text
            && self.aliases.is_empty()
            && member.name != FIELDS
            && inside.iter().all(|node| node.scalar(json).is_some() || &json[node.key()] != FIELDS)
    }

    /// Looks at what the members of the object or the list at `index` say about each other.
    fn open<'a>(&mut self, rows: Rows<'a>, index: usize, member: Member<'a>, outer: Option<&Holder<'a>>) -> Holder<'a> {
        let Rows { json, nodes, names } = rows;
        let (record, label, subject, columns, position) = Default::default();
        let mut holder = Holder { index, member, record, label, subject, columns, position };
        let (members, is_list) = (children(nodes, index), nodes[index].token == Token::List);
        let (mut has_list, mut has_email) = (false, false);
        for (index, node) in members.clone() {
            has_list |= node.token == Token::List;
            match (&json[node.key()], node.scalar(json)) {
                (_, Some(item)) if is_list => has_email |= shapes::is_email(&Escapes::strip(item)),
                (b"query", Some(query)) => self.note_variables(query),
                (_, Some(pairs::CODE_GRANT)) if node.class == Class::Tag => {
                    self.aliases.insert(b"code".to_vec(), Class::Secret);
                }
                (b"field", None) => {
                    let mut labels = children(nodes, index).filter_map(|(_, it)| it.scalar(json));
                    // A form that asks for a `name` mostly asks for a person's.
                    let class =
                        |label: &[u8]| names.class_of_label(if label == b"name" { b"your_name" } else { label });
                    holder.subject = labels.find_map(|it| class(it).or(self.aliases.get(it).copied()));
                }
                _ => {}
            }
            holder.record.note(node.class, node.scalar(json), names);
        }
        if member.name == FIELDS && !is_list {
            let get = |key: &[u8]| members.clone().find(|(_, it)| &json[it.key()] == key)?.1.scalar(json);
            let class = get(b"title").and_then(|title| names.class_of_label(title));
            self.aliases.extend(get(b"id").map(<[u8]>::to_vec).zip(class));
        }
        let is_date = is_list && member.rule == Rule::Birth && members.clone().all(|(_, it)| it.token == Token::Number);
        if !member.rule.is_undecided() && !is_date {
            return holder;
        }
        let outer = outer.filter(|outer| is_list && outer.position.is_none()).and_then(|outer| outer.columns.as_ref());
        holder.columns = match is_date {
            true => Some(Rc::new(Columns::of_date(index))),
            false => outer.filter(|columns| rows.are_for(columns, index)).cloned(),
        };
        match &holder.columns {
            Some(_) if rows.holds_lists(index) => {}
            Some(columns) => {
                holder.position = Some(0);
                for (position, (_, cell)) in members.enumerate() {
                    holder.record.note(columns.name(position).1, cell.scalar(json), names);
                }
            }
            None if has_list => holder.columns = rows.columns(index),
            // A tuple with an email address is a person's. The flow's own may as well hold a mail's subject.
            None if has_email && self.sight.side.is_in() && member.rule.is_searched() && !names.keeps_personal_data => {
                holder.member.rule = Rule::Party;
            }
            None => {}
        }
        holder
    }

    /// What the item at `index` of a list says about the next, as in `["password", "x"]` and `["--token", "x"]`.
    fn label<'a>(
        &self,
        json: &'a [u8],
        nodes: &[Node],
        list: usize,
        index: usize,
        is_in_list: bool,
    ) -> Option<(&'a [u8], Class)> {
        let (label, names) = (&json[nodes[index].text()], &self.rules.names);
        let value =
            nodes.get(index + 1).filter(|_| nodes[index].token == Token::String && index + 1 < nodes[list].next())?;
        let is_option = label.starts_with(b"--") && !label.contains(&b'=');
        let is_pair = index == list + 1 && value.next() == nodes[list].next() && !label.first()?.is_ascii_digit();
        let class = (is_option || is_pair).then(|| names.class_of_label(label))??;
        // Two words in a list of their own are more likely tags or columns: `["secret", "santa"]`,
        // `["phone", "email"]`.
        let word = value.scalar(json).filter(|word| value.token == Token::String && looks::is_wordlike(word));
        let is_tag = nodes[list].key.start > 0 && label.iter().all(u8::is_ascii_alphabetic);
        let are_words = word.is_some_and(|word| match is_option {
            true => word.starts_with(b"--"),
            false => !is_in_list && (is_tag || names.class(word) != Class::Plain),
        });
        (!are_words).then_some((label, class))
    }
}
