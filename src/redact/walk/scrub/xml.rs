//! XML, by the names of its elements and attributes.

use std::ops::Range;

use memchr::memmem;

use super::Scrubber;
use crate::redact::formats::markup::{self, Item};
use crate::redact::rules::class::Class;
use crate::redact::rules::record::Record;
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::Kind;
use crate::redact::text::{Escapes, Text, run_end, trim};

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

/// The content of the element that is named at `name`, if it has a `<` that nobody escaped: `<pin>a<b</pin>`.
fn unescaped_content(xml: &[u8], name: Range<usize>) -> Option<Range<usize>> {
    let near = &xml[..xml.len().min(name.end + 256)];
    let start = Some(run_end(near, name.end, |byte| byte != b'>')).filter(|&end| near[end - 1] != b'/')? + 1;
    let end = start + memmem::find(near.get(start..)?, b"</")?;
    let content = &xml[start..end];
    let is_markup = [&b"/>"[..], b"]]>", b"-->"].iter().any(|end| memmem::find(content, end).is_some());
    (content.contains(&b'<') && !is_markup && xml[end + 2..].starts_with(&xml[name])).then_some(start..end)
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
        let (mut opened, mut unescaped) = (0, Vec::new());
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
                    if class.can_label() {
                        let content = unescaped_content(old, name.clone());
                        unescaped.extend(content.map(|content| (content, &old[name.clone()], member)));
                    }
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
                Item::Text(range) => {
                    let rule = holder.record.rule_of_text(holder.rule, names, base);
                    // Text has a `<` only where the parser gave up.
                    let broken = run_end(&old[..range.end], range.start, |byte| byte != b'<' || !rule.is_undecided());
                    self.content_of(text.part(range.start..broken), holder.name, rule, true);
                    self.broken_tag(text.part(broken..range.end), holder.rule);
                }
                Item::Raw(range) => self.content_of(
                    text.part(range),
                    holder.name,
                    holder.record.rule_of_text(holder.rule, names, base),
                    false,
                ),
                Item::Close => current = holder.parent,
            }
        }
        unescaped.into_iter().for_each(|(content, name, rule)| self.content_of(text.part(content), name, rule, true));
    }

    /// A tag that never ends, and whatever follows it.
    fn broken_tag(&mut self, mut text: Text<'_>, rule: Rule) {
        let length = text.old.len();
        if length > 0 {
            let next = run_end(text.old, 1, |byte| byte != b'<');
            self.prose(text.part(0..next), Kind::Bytes);
            self.deeper(|this| this.xml(text.part(next..length), rule));
        }
    }

    pub(super) fn content_of(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule, has_escapes: bool) {
        let text = text.part(trim(text.old, 0..text.old.len(), |byte| byte.is_ascii_whitespace()));
        match has_escapes {
            _ if text.old.is_empty() => {}
            true => text.unescaped(Escapes::Entity, |text| self.field(text, name, rule, Kind::String)),
            // A comment or a declaration starts as a tag does, and must not be read as a document again.
            false if name.is_empty() => self.prose(text, Kind::Name),
            false => self.field(text, name, rule, Kind::String),
        }
    }
}
