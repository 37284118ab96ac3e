//! Turns a page of the manual into documentation for rustdoc.

use std::path::Path;
use std::{env, fs, io};

/// The text of `docs/{page}.md`, with its links made to work among rustdoc's pages.
pub(crate) fn page(page: &str) -> io::Result<String> {
    let root = env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default();
    Ok(relink(&fs::read_to_string(Path::new(&root).join(format!("docs/{page}.md")))?))
}

/// A link to another page goes to its module. One to any other file of the repository becomes plain text.
fn relink(markdown: &str) -> String {
    let (mut text, mut rest) = (String::new(), markdown);
    while let Some((before, after)) = rest.split_once("](")
        && let Some((target, after)) = after.split_once(')')
    {
        let (file, anchor) = target.split_at(target.find('#').unwrap_or(target.len()));
        let is_file = !file.contains(':') && file.rsplit_once('.').is_some_and(|(_, end)| end.len() <= 4);
        text += &match (file.strip_suffix(".md").filter(|page| !page.contains('/')), before.rsplit_once('[')) {
            (Some(page), _) => format!("{before}](crate::manual::{page}{anchor})"),
            (None, Some((before, label))) if is_file => format!("{}{label}", before.trim_end_matches('!')),
            _ => format!("{before}]({target})"),
        };
        rest = after;
    }
    text + rest
}

#[test]
fn links_go_to_modules_or_become_text() {
    assert_eq!(
        relink("[a](flows.md#paths), [b](#here), [c](https://jaegertracing.io), ![d](d.png), [e](../e/README.md)."),
        "[a](crate::manual::flows#paths), [b](#here), [c](https://jaegertracing.io), d, e."
    );
}
