//! The elements, attributes and text of HTML and XML. Whatever cannot be parsed is given as text.

use std::ops::Range;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, Tokenizer};
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::redact::text::{range_in, run_end};

/// A part of a document, by its place.
pub(crate) enum Item {
    /// The name of an element that begins.
    Open(Range<usize>),
    /// A name and a value, of the element that began last.
    Attribute(Range<usize>, Range<usize>),
    Text(Range<usize>),
    /// Text in which `&` escapes nothing.
    Raw(Range<usize>),
    Close,
}

/// Collects items, and makes text of all that lies between the tags, so that nothing goes unread.
#[derive(Default)]
struct Items {
    list: Vec<Item>,
    done: usize,
}

impl Items {
    fn tag(&mut self, place: Range<usize>) {
        self.list.extend((self.done < place.start).then_some(Item::Text(self.done..place.start)));
        self.done = self.done.max(place.end);
    }

    fn end(mut self, length: usize) -> Vec<Item> {
        self.tag(length..length);
        self.list
    }
}

/// HTML need not close its elements, so its items give no tree.
pub(crate) fn html(text: &[u8]) -> Vec<Item> {
    let (mut items, mut tag, mut attributes) = (Items::default(), 0, Vec::<Range<usize>>::new());
    let in_name = |byte: u8| !byte.is_ascii_whitespace() && !matches!(byte, b'/' | b'>');
    let mut emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, span: Span<usize>| {
        match event {
            CallbackEvent::OpenStartTag { .. } => {
                attributes.clear();
                tag = span.start;
            }
            CallbackEvent::AttributeName { .. } => attributes.push(span.start..span.end),
            CallbackEvent::CloseStartTag { .. } if items.done <= tag && tag < span.end && span.end <= text.len() => {
                let text = &text[..span.end];
                items.tag(tag..span.end);
                items.list.push(Item::Open(tag + 1..run_end(text, tag + 1, in_name)));
                let values = attributes
                    .drain(..)
                    .filter_map(|name| Some(Item::Attribute(name.clone(), value_after(text, name)?)));
                items.list.extend(values);
            }
            CallbackEvent::EndTag { name }
                if span.end <= text.len() && span.end - span.start.min(span.end) <= name.len() + 4 =>
            {
                items.tag(span.start..span.end);
                items.list.push(Item::Close);
            }
            _ => {}
        }
        None::<()>
    });
    emitter.naively_switch_states(true);
    Tokenizer::new_with_emitter(text, emitter).for_each(drop);
    items.end(text.len())
}

/// The value of the attribute at `name`, as it is spelled. The tokenizer gives it with its escapes taken off.
fn value_after(tag: &[u8], name: Range<usize>) -> Option<Range<usize>> {
    tag.get(name.clone())?;
    let blank = |at: usize| run_end(tag, at, |byte| byte.is_ascii_whitespace());
    let start = Some(blank(name.end)).filter(|&at| tag.get(at) == Some(&b'=')).map(|at| blank(at + 1))?;
    Some(match *tag.get(start)? {
        quote @ (b'"' | b'\'') => start + 1..run_end(tag, start + 1, |byte| byte != quote),
        _ => start..run_end(tag, start, |byte| !byte.is_ascii_whitespace() && byte != b'>'),
    })
}

pub(crate) fn xml(text: &[u8]) -> Vec<Item> {
    let mut items = Items::default();
    let valid = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let source = valid.trim_start_matches('\u{feff}');
    let (mut reader, skipped) = (Reader::from_str(source), valid.len() - source.len());
    let config = reader.config_mut();
    (config.check_end_names, config.allow_unmatched_ends, config.allow_dangling_amp) = (false, true, true);
    let place = |part: &str| range_in(text, part.as_bytes()).unwrap_or_default();
    loop {
        let start = skipped + reader.buffer_position() as usize;
        let Ok(event) = reader.read_event() else { break };
        let whole = start..skipped + reader.buffer_position() as usize;
        match &event {
            Event::Start(element) | Event::Empty(element) => {
                items.tag(whole.clone());
                let name = place(element.name().0);
                let mut read = name.end;
                items.list.push(Item::Open(name));
                for attribute in element.html_attributes().with_checks(false).map_while(Result::ok) {
                    let (name, value) = (place(attribute.key.0), place(&attribute.value));
                    read = read.max(name.end).max(value.end);
                    items.list.push(Item::Attribute(name, value));
                }
                if whole.end.saturating_sub(read) > 4 {
                    items.list.push(Item::Attribute(0..0, read..whole.end));
                }
                items.list.extend(matches!(event, Event::Empty(_)).then_some(Item::Close));
            }
            Event::End(_) => {
                items.tag(whole);
                items.list.push(Item::Close);
            }
            Event::CData(_) => {
                items.tag(whole.clone());
                items.list.push(Item::Raw(whole.start + "<![CDATA[".len()..whole.end - "]]>".len()));
            }
            Event::Comment(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_) => {
                items.tag(whole.clone());
                items.list.extend([Item::Open(0..0), Item::Raw(whole), Item::Close]);
            }
            Event::Text(_) | Event::GeneralRef(_) => {}
            Event::Eof => break,
        }
    }
    items.end(text.len())
}
