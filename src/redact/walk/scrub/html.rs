//! HTML, by the names of its inputs and attributes.

use std::ops::Range;

use super::Scrubber;
use super::headings::Headings;
use crate::redact::detect::code::Language;
use crate::redact::detect::links::Link;
use crate::redact::detect::personal;
use crate::redact::formats::markup::{self, Item};
use crate::redact::json;
use crate::redact::rules::class::Class;
use crate::redact::rules::record::Record;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::text::{Escapes, Text, is_any, run_end, runs};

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

/// The `selected` attribute, with the blank before it, of the tag whose name ends at `start`.
fn selected(html: &[u8], start: usize) -> Option<Range<usize>> {
    let tag = &html[start..run_end(html, start, |byte| !matches!(byte, b'>' | b'<'))];
    let is_it = |word: &Range<usize>| tag[word.clone()].get(..8).is_some_and(|it| is_any(it, &["selected"]));
    let mut is_quoted = false;
    let mut words = runs(tag, |byte| !byte.is_ascii_whitespace()).filter(|word| {
        let has_odd_quotes = memchr::memchr_iter(b'"', &tag[word.clone()]).count() % 2 == 1;
        is_quoted ^= has_odd_quotes;
        !is_quoted && !has_odd_quotes
    });
    words.find(is_it).map(|word| start + word.start - 1..start + word.end)
}

/// The `select` element whose options are being read.
struct Select<'a> {
    name: &'a [u8],
    class: Class,
    rule: Rule,
    /// Where the name of its first option's tag ends.
    first: Option<usize>,
}

impl Scrubber<'_> {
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
        let mut headings = Headings::default();
        let (mut select, mut choices) = (None::<Select<'_>>, Vec::new());
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Open(range) => {
                    (element, name) =
                        (&old[range.clone()], self.name_of_input(old, &items[index..]).unwrap_or_default());
                    headings.open(element, attribute(old, &items[index..], "colspan").is_some(), names);
                    let (inner, class) = self.nested(name, holder);
                    rule = if name.is_empty() { other } else { page.rule(inner, class, names, base) };
                    match &mut select {
                        Some(select) if is_any(element, &["option"]) => {
                            let (first, selected) = (*select.first.get_or_insert(range.end), selected(old, range.end));
                            if matches!(select.class, Class::Birth | Class::BirthMonth) {
                                choices.extend(selected.filter(|_| first < range.end).map(|it| (first, it)));
                            } else if attribute(old, &items[index..], "value") != Some(b"")
                                && (selected.is_some() || select.class.is_personal())
                            {
                                (name, rule) = (select.name, select.rule);
                            }
                        }
                        _ if is_any(element, &["optgroup"]) => {}
                        _ => select = is_any(element, &["select"]).then_some(Select { name, class, rule, first: None }),
                    }
                    self.text(text.part(range.clone()), Kind::Name);
                }
                Item::Attribute(key, value) => {
                    self.attribute(&mut text, key.clone(), value.clone(), (name, rule), other)
                }
                Item::Text(range) | Item::Raw(range) => {
                    let heading = headings.of_text(old[range.clone()].trim_ascii(), names).filter(|_| name.is_empty());
                    let (name, rule) = heading.map_or((name, rule), |(name, class)| (name, holder.member(class, base)));
                    let is_code = is_any(element, &["script", "style"]);
                    let has_own_text = !is_any(element, &["input", "meta", "select"]);
                    match text.part(range.clone()) {
                        code if is_code && !json::is_document(code.old) => self.code(code, Language::Script),
                        json if is_code => self.field(json, b"", other, Kind::String),
                        // A comment or a broken tag must not be read as a document again.
                        mut rest if rest.old.trim_ascii_start().starts_with(b"<") && other == Rule::Text => {
                            let is_doctype =
                                rest.old.trim_ascii_start().get(..9).is_some_and(|start| is_any(start, &["<!doctype"]));
                            self.prose(rest.all(), if is_doctype { Kind::Name } else { Kind::String });
                        }
                        mut content => {
                            self.content_of(content.all(), name, if has_own_text { rule } else { other }, true);
                            // An error page tells its visitor their address.
                            let prose = if names.keeps_personal_data { &[] } else { content.old };
                            for address in personal::addresses_in_prose(prose) {
                                self.secret(content.part(address), Sort::Other, Reason::Shape);
                            }
                        }
                    }
                }
                Item::Close => (element, name, rule) = (b"", b"", other),
            }
        }
        choices.dedup_by_key(|(first, _)| *first);
        for (first, selected) in choices {
            self.choose_first(text.part(first..selected.end), selected.len());
        }
    }

    /// Moves the `selected` at the end of `options` to their start. Among twelve months, its place is the secret.
    fn choose_first(&mut self, mut options: Text<'_>, selected: usize) {
        self.shared.table.has_other_changes = true;
        if !self.is_replacing() {
            return;
        }
        let (end, start) = (options.old.len(), options.old.len() - selected);
        let attribute = options.old[start..].to_vec();
        if matches!(self.sight.side, Side::Out(_)) {
            let moved = [&attribute, &options.new[..start]].concat();
            self.shared.made.push((self.sight.place, String::from_utf8_lossy(&moved).into_owned()));
        }
        self.put(options.part(0..0), attribute);
        self.put(options.part(start..end), Vec::new());
    }

    /// The name that the value or the text of the element at the start of `tag` goes by, if it has one.
    fn name_of_input<'a>(&self, html: &'a [u8], tag: &[Item]) -> Option<&'a [u8]> {
        let Item::Open(element) = &tag[0] else { return None };
        let get = |name| attribute(html, tag, name);
        if !is_any(&html[element.clone()], &["input", "textarea", "meta", "select"]) {
            return get("itemprop");
        }
        if get("type").is_some_and(|kind| is_any(kind, &BUTTONS)) {
            return None;
        }
        let says_more = |name: &&[u8]| self.rules.names.is_private(name);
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
            // The page's own example of an address or a phone is nobody's.
            _ if is_any(name, &["placeholder"]) && !self.sight.side.is_in() => {
                self.by_pattern_or_known(value, Kind::Name)
            }
            _ if is_any(name, &STRUCTURE) => self.text(value, Kind::Name),
            _ if is_any(name, &LINKS) && other == Rule::Text && !value.old.starts_with(b"data:") => {
                self.url(value, None, other, Link::Any)
            }
            _ => self.field(value, name, self.rules.member(other, name), Kind::String),
        });
    }
}
