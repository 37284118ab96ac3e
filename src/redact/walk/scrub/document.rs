//! JSON: each scalar under the rule that the keys above it and the members beside it give.
//!
//! The text need not be valid. It is first laid out as a flat list of nodes, so that a member can be judged by one
//! that comes after it, and so that no nesting is too deep for the stack.

use std::ops::Range;

use smallvec::SmallVec;

use super::Scrubber;
use crate::redact::detect::looks;
use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::redact::rules::record::Record;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, runs};
use crate::value::tokens::{Token, tokens};

/// Each level takes some memory, and no parser that a service uses goes this deep.
const MAX_DEPTH: usize = 1 << 16;
const TOO_NESTED: &str = "it nests more than 65,536 levels deep, so redaction does not inspect it";
const TOO_LONG: &str = "it is over 4 GiB long, so redaction does not inspect it";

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

/// A value. Those inside it follow it in the list. There may be one for every two bytes, so it is kept small.
struct Node {
    token: Token,
    /// What its key says.
    class: Class,
    /// Without quotes. It starts at 0 if there is none.
    key: Range<u32>,
    /// Without quotes or a sign.
    text: Range<u32>,
    /// The index of the first node that is not inside this one.
    next: u32,
}

impl Node {
    fn key(&self) -> Range<usize> {
        self.key.start as usize..self.key.end as usize
    }

    fn text(&self) -> Range<usize> {
        self.text.start as usize..self.text.end as usize
    }

    fn next(&self) -> usize {
        self.next as usize
    }

    fn scalar<'a>(&self, json: &'a [u8]) -> Option<&'a [u8]> {
        (!matches!(self.token, Token::Object | Token::List)).then(|| &json[self.text()])
    }
}

/// The nodes of some text, and whether all of it was tokens of JSON in brackets that close.
fn lay_out(json: &[u8], names: &Names) -> Result<(Vec<Node>, bool), &'static str> {
    u32::try_from(json.len()).map_err(|_| TOO_LONG)?;
    let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
    let (mut nodes, mut open) =
        (Vec::<Node>::with_capacity(json.len().min(1 << 16) / 16), SmallVec::<[usize; 16]>::new());
    let (mut key, mut is_regular) = (None::<Range<usize>>, true);
    for (token, range) in tokens(json) {
        let text = match token {
            Token::Space => continue,
            Token::String => range.start + 1..range.end - 1,
            Token::Unclosed => range.start + 1..range.end,
            Token::Number => range.start + usize::from(json[range.start] == b'-')..range.end,
            _ => range,
        };
        is_regular &= !matches!(token, Token::Stray | Token::Unclosed);
        if token == Token::String && key.is_none() && open.last().is_some_and(|&at| nodes[at].token == Token::Object) {
            // A missing quote or colon turns values into keys.
            is_regular &= json[text.end + 1..].trim_ascii_start().starts_with(b":");
            key = Some(text);
            continue;
        }
        if token != Token::Close || key.is_some() {
            let key = key.take().unwrap_or_default();
            let class = if key.is_empty() { Class::Plain } else { names.class(&Escapes::strip(&json[key.clone()])) };
            open.extend(matches!(token, Token::Object | Token::List).then_some(nodes.len()));
            nodes.push(Node { token, class, key: narrow(key), text: narrow(text), next: nodes.len() as u32 + 1 });
        }
        if let Some(closed) = (token == Token::Close).then(|| open.pop()).flatten() {
            nodes[closed].next = nodes.len() as u32;
        }
        (open.len() <= MAX_DEPTH).then_some(()).ok_or(TOO_NESTED)?;
    }
    let count = nodes.len() as u32;
    open.iter().for_each(|&unclosed| nodes[unclosed].next = count);
    Ok((nodes, is_regular && open.is_empty()))
}

fn children(nodes: &[Node], parent: usize) -> impl Iterator<Item = &Node> {
    let inside = move |index: usize| (index < nodes[parent].next()).then_some(index);
    std::iter::successors(inside(parent + 1), move |&index| inside(nodes[index].next())).map(|index| &nodes[index])
}

/// What a scalar goes by.
#[derive(Clone, Copy)]
struct Member<'a> {
    name: &'a [u8],
    rule: Rule,
    /// The key with which a `Value` says what sort of thing this is, such as `$base64`.
    tag: &'a [u8],
}

/// An object or a list whose members are being read.
struct Holder<'a> {
    index: usize,
    member: Member<'a>,
    record: Record<'a>,
    /// The string before the item in hand, and what it says about that item.
    label: Option<(&'a [u8], Class)>,
}

impl Scrubber<'_> {
    /// Says whether the text was regular. If not, it may have secrets outside of its strings.
    pub(crate) fn document(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule, dialect: Dialect) -> bool {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        let Ok((nodes, is_regular)) = lay_out(old, names).map_err(|why| self.trouble = Some(why)) else { return true };
        let is_variant = |text: &Range<usize>| dialect != Dialect::Json && old.get(text.end + 1) == Some(&b' ');
        let (mut holders, mut arguments) = (SmallVec::<[Holder<'_>; 4]>::new(), 0);
        for (index, node) in nodes.iter().enumerate() {
            while holders.last().is_some_and(|holder| nodes[holder.index].next() <= index) {
                holders.pop();
            }
            let (depth, key) = (holders.len(), &old[node.key()]);
            let is_in_list = depth >= 2 && nodes[holders[depth - 2].index].token == Token::List;
            let member = match holders.last_mut() {
                None => Member { name, rule, tag: b"" },
                Some(holder) if node.key.start == 0 => {
                    let labelled = holder.label.take().map(|(name, class)| Member {
                        name,
                        rule: holder.member.rule.member(class, base),
                        tag: b"",
                    });
                    holder.label = self.label(old, &nodes, holder.index, index, is_in_list);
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
                    let passed_as = self.variables.get(key).filter(|_| node.class.is_quiet());
                    let class = passed_as.copied().unwrap_or(node.class);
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
                        text.part(node.key()).unescaped(Escapes::Backslash, |key| self.key(key, key_rule));
                    }
                    Member { name: key, rule, tag: b"" }
                }
            };
            let mut value = text.part(node.text());
            match node.token {
                Token::Object | Token::List => {
                    let mut record = Record::default();
                    if node.token == Token::Object {
                        children(&nodes, index).for_each(|child| record.note(child.class, child.scalar(old), names));
                    }
                    holders.push(Holder { index, member, record, label: None });
                }
                Token::String if is_variant(&node.text()) => {}
                Token::String | Token::Unclosed => {
                    if node.key.start > 0 && member.tag.is_empty() && member.rule.is_searched() {
                        self.encoded_text(value.all());
                    }
                    self.string(value, member);
                }
                Token::Number if !node.text.is_empty() => self.field(value, member.name, member.rule, Kind::Number),
                _ => {}
            }
        }
        is_regular
    }

    fn string(&mut self, text: Text<'_>, Member { name, rule, tag }: Member<'_>) {
        match tag {
            b"$float" => {}
            b"$base64" => self.stored_bytes(text, name, rule),
            b"$utf8" => text.unescaped(Escapes::Backslash, |bytes| self.bytes(bytes, name, rule)),
            b"$omitted" => text.unescaped(Escapes::Backslash, |why| self.text(why, Kind::String)),
            _ => text.unescaped(Escapes::Backslash, |string| self.field(string, name, rule, Kind::String)),
        }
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
        // Two words in a list of their own are more likely tags or columns: `["secret", "santa"]`, `["phone", "email"]`.
        let word = value.scalar(json).filter(|word| value.token == Token::String && looks::is_wordlike(word));
        let is_tag = nodes[list].key.start > 0 && label.iter().all(u8::is_ascii_alphabetic);
        let are_words = word.is_some_and(|word| match is_option {
            true => word.starts_with(b"--"),
            false => !is_in_list && (is_tag || names.class(word) != Class::Plain),
        });
        (!are_words).then_some((label, class))
    }

    /// A map's keys cannot be told from a struct's, except that no field has a name like a token.
    pub(super) fn key(&mut self, key: Text<'_>, holder: Rule) {
        let is_token = || {
            let numbers = runs(key.old, |byte| byte.is_ascii_digit());
            looks::is_opaque(key.old) && numbers.map(|number| number.len() + 1).sum::<usize>() > 4
        };
        match holder {
            // Nothing that the rules hide is spelled as most fields are.
            _ if key.old.len() < 8
                && self.rules.patterns.is_empty()
                && key.old.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_')) => {}
            Rule::Unlisted if is_token() => self.secret(key, Sort::Other, Reason::Unlisted),
            Rule::Secret | Rule::Marked | Rule::Session | Rule::Returned if is_token() => {
                self.secret(key, Sort::Credential, Reason::Name)
            }
            Rule::Opaque | Rule::Token if is_token() && looks::is_random(key.old) => {
                self.secret(key, Sort::Credential, Reason::Name)
            }
            Rule::Exempt => self.known_in_any_spelling(key, Kind::Name),
            _ => self.text(key, Kind::Name),
        }
    }
}
