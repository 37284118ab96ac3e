//! HTML and XML, by the names of their elements, attributes and inputs.

use std::ops::Range;

use super::Scrubber;
use crate::redact::detect::code::Language;
use crate::redact::detect::links::Link;
use crate::redact::formats::markup::{self, Item};
use crate::redact::json;
use crate::redact::rules::class::Class;
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, trim};

/// The attributes of HTML that say how a page is built, and hold no data.
const STRUCTURE: [&str; 14] = [
    "class",
    "id",
    "for",
    "name",
    "type",
    "rel",
    "method",
    "autocomplete",
    "itemprop",
    "role",
    "style",
    "lang",
    "charset",
    "placeholder",
];
const LINKS: [&str; 4] = ["href", "src", "action", "formaction"];
/// The inputs whose `value` is a label or a choice of the page's own.
const BUTTONS: [&str; 5] = ["submit", "button", "reset", "checkbox", "radio"];

fn is_any(word: &[u8], of: &[&str]) -> bool {
    of.iter().any(|listed| listed.as_bytes().eq_ignore_ascii_case(word))
}

/// An XML element: a member of its parent's record, and a record of its attributes and its children.
struct Element<'a> {
    name: &'a [u8],
    class: Class,
    parent: usize,
    record: Record<'a>,
    rule: Rule,
    is_leaf: bool,
    /// What it says about the next element, as a property list's `<key>Password</key>` does.
    label: Option<Class>,
}

/// The name of an element or an attribute without its namespace.
fn local(name: &[u8]) -> &[u8] {
    name.rsplit(|&byte| byte == b':').next().unwrap_or_default()
}

/// The tag that `items` start with: its attributes by name.
fn attribute<'a>(html: &'a [u8], items: &[Item], wanted: &str) -> Option<&'a [u8]> {
    let attributes = items[1..]
        .iter()
        .map_while(|item| if let Item::Attribute(name, value) = item { Some((name, value)) } else { None });
    attributes
        .into_iter()
        .find(|(name, _)| is_any(&html[(*name).clone()], &[wanted]))
        .map(|(_, value)| &html[value.clone()])
}

impl Scrubber<'_> {
    pub(super) fn xml(&mut self, mut text: Text<'_>, rule: Rule) {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        let items = markup::xml(old);
        let element = |name, parent| Element {
            name,
            class: names.class(name),
            parent,
            record: Record::default(),
            rule,
            is_leaf: true,
            label: None,
        };
        let (mut elements, mut current) = (vec![element(b"", 0)], 0);
        let mut content: &[u8] = b"";
        for item in &items {
            match item {
                Item::Open(name) => {
                    elements[current].is_leaf = false;
                    elements.push(element(local(&old[name.clone()]), current));
                    (current, content) = (elements.len() - 1, b"");
                }
                Item::Attribute(name, value) => {
                    elements[current].record.note(
                        names.class(local(&old[name.clone()])),
                        Some(&old[value.clone()]),
                        names,
                    );
                }
                Item::Text(range) | Item::Raw(range) => {
                    content = Some(old[range.clone()].trim_ascii()).filter(|text| !text.is_empty()).unwrap_or(content)
                }
                Item::Close => {
                    let Element { class, parent, is_leaf, .. } = elements[current];
                    // Its own text is its value, as in `<entry key="password">x</entry>`.
                    if is_leaf && !content.is_empty() {
                        elements[current].record.note(Class::Value, Some(content), names);
                    }
                    if is_leaf && class == Class::Key {
                        elements[current].label = names.class_of_label(content);
                    }
                    elements[parent].record.note(class, is_leaf.then_some(content), names);
                    current = parent;
                }
            }
        }
        let mut opened = 0;
        current = 0;
        for item in items {
            let holder = &elements[current];
            match item {
                Item::Open(name) => {
                    opened += 1;
                    let (before, own) = (&elements[opened - 1], &elements[opened]);
                    let label = before.label.filter(|_| before.parent == current && own.name == b"string");
                    let (class, is_root) = (label.unwrap_or(own.class), current == 0 && rule.is_searched());
                    // The root is named after the document, so it keeps what the route says unless it knows better.
                    let member = holder.record.rule(holder.rule, class, names, base);
                    elements[opened].rule = if is_root && member == Rule::Text { rule } else { member };
                    current = opened;
                    self.text(text.part(name), Kind::Name);
                }
                Item::Attribute(name, value) => {
                    let is_namespace = old[name.clone()].starts_with(b"xmlns");
                    let name = local(&old[name]);
                    let rule = match holder.record.rule(holder.rule, names.class(name), names, base) {
                        _ if is_namespace => Rule::Label,
                        // `<Password Type="plain" encoding="none">` holds its secret as text.
                        Rule::Secret | Rule::Password
                            if names.class(name) == Class::Plain && holder.record.has_value() =>
                        {
                            base
                        }
                        rule => rule,
                    };
                    text.part(value).unescaped(Escapes::Entity, |value| self.field(value, name, rule, Kind::String));
                }
                Item::Text(range) => self.content_of(
                    text.part(range),
                    holder.name,
                    holder.record.rule_of_text(holder.rule, names, base),
                    true,
                ),
                Item::Raw(range) => self.content_of(
                    text.part(range),
                    holder.name,
                    holder.record.rule_of_text(holder.rule, names, base),
                    false,
                ),
                Item::Close => current = holder.parent,
            }
        }
    }

    fn content_of(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule, has_escapes: bool) {
        let text = text.part(trim(text.old, 0..text.old.len(), |byte| byte.is_ascii_whitespace()));
        match has_escapes {
            _ if text.old.is_empty() => {}
            true => text.unescaped(Escapes::Entity, |text| self.field(text, name, rule, Kind::String)),
            // A comment or a declaration starts as a tag does, and must not be read as a document again.
            false if name.is_empty() => self.prose(text, Kind::Name),
            false => self.field(text, name, rule, Kind::String),
        }
    }

    pub(super) fn html(&mut self, mut text: Text<'_>, holder: Rule) {
        let (old, names, base) = (text.old, &self.rules.names, self.rules.base());
        let items = markup::html(old);
        let tags = || {
            items.iter().enumerate().filter(|(_, item)| matches!(item, Item::Open(_))).map(|(index, _)| &items[index..])
        };
        // The inputs of a page are one record, so that `name` is a person's beside `email`.
        let mut page = Record::default();
        for tag in tags() {
            if let Some(name) = self.name_of_input(old, tag) {
                page.note(self.nested(name, holder).1, attribute(old, tag, "value"), names);
            }
        }
        let other = if holder.is_searched() { Rule::Text } else { holder };
        let (mut element, mut name, mut rule): (&[u8], &[u8], _) = (b"", b"", other);
        // The text of a `th` or a `dt`, which names the cell right after it.
        let mut heading = None;
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Open(range) => {
                    (element, name) =
                        (&old[range.clone()], self.name_of_input(old, &items[index..]).unwrap_or_default());
                    name = heading.take().filter(|_| is_any(element, &["td", "dd"])).unwrap_or(name);
                    let (inner, class) = self.nested(name, holder);
                    rule = if name.is_empty() { other } else { page.rule(inner, class, names, base) };
                    self.text(text.part(range.clone()), Kind::Name);
                }
                Item::Attribute(key, value) => {
                    self.attribute(&mut text, key.clone(), value.clone(), (name, rule), other)
                }
                Item::Text(range) | Item::Raw(range) => {
                    if is_any(element, &["th", "dt"]) {
                        heading = Some(old[range.clone()].trim_ascii()).filter(|it| names.class_of_label(it).is_some());
                    }
                    let is_code = is_any(element, &["script", "style"]);
                    let has_own_text = !is_any(element, &["input", "meta"]);
                    match text.part(range.clone()) {
                        code if is_code && !json::is_document(code.old) => self.code(code, Language::Script),
                        json if is_code => self.field(json, b"", other, Kind::String),
                        // A comment or a broken tag must not be read as a document again.
                        mut rest if rest.old.trim_ascii_start().starts_with(b"<") && other == Rule::Text => {
                            let is_doctype =
                                rest.old.trim_ascii_start().get(..9).is_some_and(|start| is_any(start, &["<!doctype"]));
                            self.prose(rest.all(), if is_doctype { Kind::Name } else { Kind::String });
                        }
                        content => self.content_of(content, name, if has_own_text { rule } else { other }, true),
                    }
                }
                Item::Close => (element, name, rule) = (b"", b"", other),
            }
        }
    }

    /// The name that the value or the text of the element at the start of `tag` goes by, if it has one.
    fn name_of_input<'a>(&self, html: &'a [u8], tag: &[Item]) -> Option<&'a [u8]> {
        let Item::Open(element) = &tag[0] else { return None };
        let get = |name| attribute(html, tag, name);
        if !is_any(&html[element.clone()], &["input", "textarea", "meta"]) {
            return get("itemprop");
        }
        if get("type").is_some_and(|kind| is_any(kind, &BUTTONS)) {
            return None;
        }
        let says_more = |name: &&[u8]| self.rules.names.class(name).can_label();
        let name = get("name").or_else(|| get("id"));
        name.filter(|name| self.rules.names.class(name) == Class::Exempt || says_more(name))
            .or_else(|| [get("type"), get("autocomplete"), get("itemprop")].into_iter().flatten().find(says_more))
            .or(name)
    }

    fn attribute(
        &mut self,
        text: &mut Text<'_>,
        key: Range<usize>,
        value: Range<usize>,
        input: (&[u8], Rule),
        other: Rule,
    ) {
        let name = &text.old[key.clone()];
        self.text(text.part(key), Kind::Name);
        text.part(value).unescaped(Escapes::Entity, |value| match name {
            _ if is_any(name, &["value", "content"]) => self.field(value, input.0, input.1, Kind::String),
            _ if is_any(name, &STRUCTURE) => self.text(value, Kind::Name),
            _ if is_any(name, &LINKS) && other == Rule::Text && !value.old.starts_with(b"data:") => {
                self.url(value, None, other, Link::Any)
            }
            _ => self.field(value, name, self.rules.member(other, name), Kind::String),
        });
    }
}
