//! JSON as a flat list of nodes, so that a member can be judged by one that comes after it, and so that no nesting is
//! too deep for the stack. The text need not be valid.

use std::ops::Range;

use smallvec::SmallVec;

use crate::redact::rules::class::Class;
use crate::redact::rules::names::Names;
use crate::value::tokens::{Token, tokens};

/// Each level takes some memory, and no parser that a service uses goes this deep.
const MAX_DEPTH: usize = 1 << 16;
const TOO_NESTED: &str = "it nests more than 65,536 levels deep, so redaction does not inspect it";
const TOO_LONG: &str = "it is over 4 GiB long, so redaction does not inspect it";

/// A value. Those inside it follow it in the list. There may be one for every two bytes, so it is kept small.
pub(super) struct Node {
    pub(super) token: Token,
    /// What its key says.
    pub(super) class: Class,
    /// Without quotes. It starts at 0 if there is none.
    pub(super) key: Range<u32>,
    /// Without quotes or a sign. That of an object or a list goes on to its closing bracket, if it has one.
    pub(super) text: Range<u32>,
    /// The index of the first node that is not inside this one.
    next: u32,
}

impl Node {
    pub(super) fn key(&self) -> Range<usize> {
        self.key.start as usize..self.key.end as usize
    }

    pub(super) fn text(&self) -> Range<usize> {
        self.text.start as usize..self.text.end as usize
    }

    pub(super) fn next(&self) -> usize {
        self.next as usize
    }

    pub(super) fn scalar<'a>(&self, json: &'a [u8]) -> Option<&'a [u8]> {
        (!matches!(self.token, Token::Object | Token::List)).then(|| &json[self.text()])
    }
}

/// The nodes of some text, and whether all of it was tokens of JSON in brackets that close.
pub(super) fn lay_out(json: &[u8], names: &Names) -> Result<(Vec<Node>, bool), &'static str> {
    u32::try_from(json.len()).map_err(|_| TOO_LONG)?;
    let narrow = |range: Range<usize>| range.start as u32..range.end as u32;
    let (mut nodes, mut open) =
        (Vec::<Node>::with_capacity(json.len().min(1 << 16) / 16), SmallVec::<[usize; 16]>::new());
    let (mut key, mut is_regular) = (None::<Range<usize>>, true);
    for (token, range) in tokens(json) {
        let end = range.end;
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
            let class = if key.is_empty() { Class::Plain } else { names.class(&json[key.clone()]) };
            open.extend(matches!(token, Token::Object | Token::List).then_some(nodes.len()));
            nodes.push(Node { token, class, key: narrow(key), text: narrow(text), next: nodes.len() as u32 + 1 });
        }
        if let Some(closed) = (token == Token::Close).then(|| open.pop()).flatten() {
            (nodes[closed].next, nodes[closed].text.end) = (nodes.len() as u32, end as u32);
        }
        (open.len() <= MAX_DEPTH).then_some(()).ok_or(TOO_NESTED)?;
    }
    let count = nodes.len() as u32;
    open.iter().for_each(|&unclosed| nodes[unclosed].next = count);
    Ok((nodes, is_regular && open.is_empty()))
}

/// The values right inside `parent`, with their indexes.
pub(super) fn children(nodes: &[Node], parent: usize) -> impl Iterator<Item = (usize, &Node)> + Clone {
    let inside = move |index: usize| (index < nodes[parent].next()).then_some(index);
    std::iter::successors(inside(parent + 1), move |&index| inside(nodes[index].next()))
        .map(|index| (index, &nodes[index]))
}
