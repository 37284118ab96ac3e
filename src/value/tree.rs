//! JSON text as a flat list of nodes, which reading, hashing and comparing all walk.

use std::borrow::Cow;
use std::iter;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::tokens::{Token, tokens};

/// Whether `$` keys mean anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    Encoded,
    #[cfg_attr(not(feature = "replay-core"), allow(dead_code, reason = "only a replay compares bodies"))]
    Plain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Null,
    Bool,
    Number,
    String,
    List,
    Object,
    // The objects that have one `$` key.
    Some,
    Float,
    Utf8,
    Base64,
    Map,
    Set,
    Omitted,
}

struct Slot {
    kind: Kind,
    text: Range<usize>,
    /// The index of the first slot that is not inside this one.
    next: usize,
}

/// Each node comes before those inside it. Nothing here recurses, so no nesting is too deep.
pub(super) struct Tree<'a> {
    text: &'a str,
    dialect: Dialect,
    slots: Vec<Slot>,
    /// Most text has none, which saves looking in each string.
    has_escapes: bool,
}

impl<'a> Tree<'a> {
    pub(super) fn parse(text: &'a str, dialect: Dialect) -> serde_json::Result<Self> {
        // serde_json checks the grammar. It gives neither positions nor the digits of a number, hence the second pass.
        serde_json::from_str::<IgnoredAny>(text)?;
        let slots = Vec::with_capacity((text.len() / 8).min(256) + 1);
        let mut tree = Self { text, dialect, slots, has_escapes: memchr::memchr(b'\\', text.as_bytes()).is_some() };
        let mut open = smallvec::SmallVec::<[usize; 16]>::new();
        for (token, text) in tokens(text.as_bytes()) {
            let kind = match token {
                Token::String => Kind::String,
                Token::List => Kind::List,
                Token::Object => Kind::Object,
                Token::Null => Kind::Null,
                Token::Bool => Kind::Bool,
                Token::Number => Kind::Number,
                Token::Close => {
                    open.pop().into_iter().for_each(|index| tree.close(index, text.end));
                    continue;
                }
                Token::Space | Token::Unclosed | Token::Stray => continue,
            };
            if let Kind::List | Kind::Object = kind {
                open.push(tree.slots.len());
            }
            tree.slots.push(Slot { kind, text, next: tree.slots.len() + 1 });
        }
        Ok(tree)
    }

    fn close(&mut self, index: usize, end: usize) {
        self.slots[index].text.end = end;
        self.slots[index].next = self.slots.len();
        if self.dialect == Dialect::Encoded
            && let Some(kind) = self.node(index).tag()
        {
            self.slots[index].kind = kind;
        }
    }

    pub(super) fn root(&self) -> Node<'_> {
        self.node(0)
    }

    fn node(&self, index: usize) -> Node<'_> {
        Node { tree: self, index }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    tree: &'a Tree<'a>,
    pub(super) index: usize,
}

impl<'a> Node<'a> {
    fn slot(self) -> &'a Slot {
        &self.tree.slots[self.index]
    }

    pub(super) fn kind(self) -> Kind {
        self.slot().kind
    }

    pub(super) fn text(self) -> &'a str {
        &self.tree.text[self.slot().text.clone()]
    }

    /// The node's text, with the space that marks a unit variant.
    pub(super) fn encoded(self) -> &'a str {
        let Range { start, end } = self.slot().text;
        let marked = self.kind() == Kind::String
            && self.tree.dialect == Dialect::Encoded
            && self.tree.text[end..].starts_with(' ');
        &self.tree.text[start..end + usize::from(marked)]
    }

    /// The content of a string. `None` for other nodes, and for a string that holds half a surrogate pair.
    pub(super) fn string(self) -> Option<Cow<'a, str>> {
        let content = self.text().strip_prefix('"')?.strip_suffix('"')?;
        if self.tree.has_escapes && content.contains('\\') {
            serde_json::from_str(self.text()).ok()
        } else {
            Some(Cow::Borrowed(content))
        }
    }

    /// The content of a key of an [object](Kind::Object), without the `$` that escapes a `$`.
    pub(super) fn key(self) -> Option<Cow<'a, str>> {
        let key = self.string()?;
        let escaped = self.tree.dialect == Dialect::Encoded && key.starts_with("$$");
        Some(if escaped { Cow::Owned(key[1..].to_owned()) } else { key })
    }

    /// The value under the `$` key of a tagged node.
    pub(super) fn inner(self) -> Self {
        self.tree.node(self.index + 2)
    }

    /// This node and all inside it.
    pub(super) fn subtree(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        (self.index..self.slot().next).map(move |index| self.tree.node(index))
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let mut index = self.index + 1;
        iter::from_fn(move || {
            let child = (index < self.slot().next).then(|| self.tree.node(index))?;
            index = child.slot().next;
            Some(child)
        })
    }

    /// The items of a list or a set.
    pub(super) fn items(self) -> impl Iterator<Item = Self> {
        if self.kind() == Kind::Set { self.inner() } else { self }.children()
    }

    /// The keys and values of an object or a map.
    pub(super) fn entries(self) -> impl Iterator<Item = (Self, Self)> {
        let is_map = self.kind() == Kind::Map;
        let mut children = if is_map { self.inner() } else { self }.children();
        iter::from_fn(move || {
            if is_map {
                let mut pair = children.next()?.children();
                pair.next().zip(pair.next())
            } else {
                children.next().zip(children.next())
            }
        })
    }

    /// What a node stands for, if it is an object whose one member has the key and the shape of a tag.
    fn tag(self) -> Option<Kind> {
        let (key, value) = self.entries().next()?;
        if self.kind() != Kind::Object || value.slot().next != self.slot().next {
            return None;
        }
        let is_pair = |pair: Self| pair.kind() == Kind::List && pair.children().count() == 2;
        match (key.text().strip_prefix("\"$")?.strip_suffix('"')?, value.kind()) {
            ("some", _) => Some(Kind::Some),
            ("float", Kind::String) => Some(Kind::Float),
            ("utf8", Kind::String) => Some(Kind::Utf8),
            ("base64", Kind::String) => Some(Kind::Base64),
            ("omitted", Kind::String) => Some(Kind::Omitted),
            ("set", Kind::List) => Some(Kind::Set),
            ("map", Kind::List) if value.children().all(is_pair) => Some(Kind::Map),
            _ => None,
        }
    }
}
