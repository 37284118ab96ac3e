//! A body, or one part of it: opens it, tells its format, and hands it to that format's reader.

use super::{Dialect, Scrubber, slice};
use crate::redact::detect::code::Language;
use crate::redact::formats::charset::Charset;
use crate::redact::formats::media::{self, Format, MediaType};
use crate::redact::formats::{files, multipart, table};
use crate::redact::json;
use crate::redact::rules::names::Names;
use crate::redact::rules::record::Record;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::text::{BOM, Text, run_start, runs};
use crate::run::http::packing::{Packing, Unopened};

const OTHER_PACKING: &str = "it is compressed, but not with gzip, deflate or zstd alone, so redaction cannot inspect \
                             it; put the recording layer inside the compression layer, by adding it to the router first";
pub(super) const TOO_LARGE: &str =
    "it unpacks to more than the limit for a body or a value, so redaction does not inspect it";
const CUT: &str = "it is compressed and only a part of it was read, so redaction cannot inspect it";

/// What is known of a body or a part from outside.
#[derive(Clone, Copy, Default)]
pub(crate) struct Envelope<'a> {
    pub(crate) media_type: MediaType<'a>,
    /// Its `Content-Encoding`. Empty if it has none.
    pub(crate) encoding: &'a [u8],
    /// How the messages in it are compressed, if it is gRPC.
    pub(crate) grpc_encoding: &'a [u8],
    /// The type of its messages, if it is protobuf and the user gave it.
    pub(crate) message: Option<&'a str>,
    /// The most that it may unpack to.
    pub(crate) limit: usize,
    /// Whether its reader stopped before its end.
    pub(crate) is_cut: bool,
    /// Whether the user wants it as it is, where it cannot be read.
    pub(crate) is_kept: bool,
}

impl Envelope<'_> {
    /// Whether the quick screen can clear `bytes`: they are UTF-8, and every name stands just before its value.
    pub(crate) fn is_screened(&self, bytes: &[u8], names: &Names) -> bool {
        let is_plain = self.encoding.is_empty() && !self.is_cut;
        is_plain
            && matches!(self.media_type.declared(), Format::Json | Format::Form | Format::Text)
            && multipart::boundary(self.media_type, bytes).is_none()
            && Charset::of(self.media_type, bytes).is_none()
            && match self.media_type.format_of(bytes, |name| names.is_private(name)) {
                Format::Json => matches!(bytes.trim_ascii_end(), [.., b'}' | b']']),
                // A value that was sent with its line breaks as they are may be a table.
                Format::Form => memchr::memchr(b'\n', bytes.trim_ascii_end()).is_none(),
                format => format == Format::Text,
            }
    }
}

impl Scrubber<'_> {
    pub(crate) fn body(&mut self, body: Text<'_>, envelope: &Envelope<'_>, rule: Rule) {
        self.whole(body, rule, |this, body| match envelope.encoding {
            [] => this.content(body, envelope, rule),
            _ => this.packed(body, envelope, rule),
        });
    }

    fn packed(&mut self, body: Text<'_>, envelope: &Envelope<'_>, rule: Rule) {
        let packing = Packing::named(envelope.encoding, body.old);
        match packing.map(|packing| (packing, self.unpack(packing, body.old, envelope.limit))) {
            Some((packing, Ok(plain))) => {
                let scrub = |this: &mut Self, plain: Text<'_>| {
                    this.whole(plain, rule, |this, plain| this.content(plain, envelope, rule))
                };
                if let Some(new) = self.rewritten(&plain, scrub) {
                    self.put(body, packing.pack(&new));
                }
            }
            _ if envelope.is_kept && packing.is_none() => {}
            None => self.trouble = Some(OTHER_PACKING),
            Some((_, Err(Unopened::TooLarge))) => self.trouble = Some(TOO_LARGE),
            Some(_) if envelope.is_cut => self.trouble = Some(CUT),
            // The flow could not unpack it either, and on replay will fail on filler in the same way.
            Some((_, Err(Unopened::Damaged))) => self.opaque(body, false),
        }
    }

    /// Unpacks at most `limit` bytes, and in all no more than a run may hold.
    pub(super) fn unpack(&mut self, packing: Packing, packed: &[u8], limit: usize) -> Result<Vec<u8>, Unopened> {
        let limit = limit.min(self.rules.limits.run.saturating_sub(self.shared.unpacked));
        let plain = packing.unpack(packed, limit);
        // Damage may show only at the end, and zstd unpacks to at most about 32,000 times its size.
        self.shared.unpacked += plain.as_ref().map_or(limit.min(packed.len().saturating_mul(1 << 15)), Vec::len);
        plain
    }

    /// Bytes that are not compressed.
    pub(super) fn content(&mut self, mut text: Text<'_>, envelope: &Envelope<'_>, rule: Rule) {
        let (old, media_type) = (text.old, envelope.media_type);
        let boundary = multipart::boundary(media_type, old);
        if old.is_empty() {
        } else if let Some(parts) = boundary.and_then(|boundary| multipart::parts(old, boundary)) {
            self.deeper(|this| this.multipart(text.all(), &parts, envelope, rule));
            // The boundaries, which are in no part.
            for pair in parts.windows(2) {
                self.known(text.part(pair[0].content.end..pair[1].start()), Kind::Name);
            }
        } else if !self.protobuf_body(text.all(), envelope, rule) {
            match Charset::of(media_type, old) {
                None => self.formatted(text, envelope, rule),
                Some(charset) => {
                    let decoded = charset.decode(old);
                    self.shared.table.has_other_charset |= Charset::applies_to(media_type, old);
                    if !Charset::applies_to(media_type, old) || self.format_of(media_type, &decoded) == Format::Opaque {
                        self.opaque(text, envelope.is_kept);
                    } else if let Some(new) =
                        self.rewritten(&decoded, |this, text| this.formatted(text, envelope, rule))
                    {
                        self.put(text, charset.encode(&new));
                    }
                }
            }
        }
    }

    fn format_of(&self, media_type: MediaType<'_>, text: &[u8]) -> Format {
        media_type.format_of(text, |name| self.rules.names.is_private(name))
    }

    fn formatted(&mut self, mut text: Text<'_>, envelope: &Envelope<'_>, rule: Rule) {
        let (old, mut is_cut) = (text.old, envelope.is_cut);
        let start = if old.starts_with(BOM) { BOM.len() } else { 0 };
        let content = text.part(start..old.len());
        match self.format_of(envelope.media_type, old) {
            Format::Opaque if envelope.is_kept && media::is_text(old) => {
                self.exempt(old, Reason::Shape);
                self.lines(content, rule);
            }
            // A framework gives this type to any bytes. Filler for them would also be filler for the text that they
            // echo.
            Format::Opaque if self.is_own_text(old, envelope) => {
                match table::sniff(content.old, |name| self.rules.names.is_private(name)) {
                    Some(delimiter) => self.apparent_table(content, delimiter, rule),
                    None => self.lines(content, rule),
                }
            }
            Format::Opaque => return self.opaque(text, envelope.is_kept),
            Format::Json => {
                if !self.document(content, b"", rule, Dialect::Json) {
                    self.broken(text.part(start..old.len()), rule);
                    is_cut |= memchr::memchr_iter(b'"', old).count() % 2 == 1
                        && !matches!(old.trim_ascii_end(), [.., b'}' | b']']);
                }
            }
            Format::Form => self.form(content, rule, false),
            Format::Text => self.lines(content, rule),
            format @ (Format::Html | Format::Xml) => {
                if format == Format::Html {
                    self.html(content, rule)
                } else {
                    self.xml(content, rule)
                }
                // A broken tag has parts that are neither a name nor a value.
                self.known(text.all(), Kind::Name);
            }
            Format::Table(delimiter) => {
                match envelope.media_type.declared() {
                    Format::Table(_) => self.table(content, delimiter, rule),
                    _ => self.apparent_table(content, delimiter, rule),
                }
                // A secret that has the delimiter in it lies in several cells.
                self.known(text.all(), Kind::Name);
            }
            Format::Directory => self.directory(content, rule),
            Format::Script if rule.is_searched() => self.code(content, Language::Script),
            Format::Script => self.field(content, b"", rule, Kind::String),
        }
        // A secret that was cut short is found neither by its shape nor by its value, so the last, unfinished value is
        // hidden.
        if is_cut && !matches!(old, [.., b'}' | b']']) {
            let tail = run_start(old, old.len(), |byte| !b"\n\"<>&=,;".contains(&byte))..old.len();
            if old[tail.clone()].iter().filter(|byte| byte.is_ascii_alphanumeric()).count() >= 4 {
                self.secret(text.part(tail), Sort::Other, Reason::Name);
            }
        }
    }

    /// Whether `bytes` are text that the flow gives out under no type of its choosing.
    fn is_own_text(&self, bytes: &[u8], envelope: &Envelope<'_>) -> bool {
        matches!(self.sight.side, Side::Out(_))
            && envelope.media_type.is(&["octet-stream"])
            && media::is_text(bytes)
            && files::signature(bytes).is_none()
    }

    /// JSON that has more than its strings and numbers, such as `{password: 'x'}`. That is read as free text too.
    fn broken(&mut self, text: Text<'_>, rule: Rule) {
        if !rule.is_searched() {
            return self.field(text, b"", rule, Kind::String);
        }
        // Hiding all of it for a plain password would make it broken in another way.
        let was_inside_text = std::mem::replace(&mut self.is_inside_text, true);
        self.prose(text, Kind::String);
        self.is_inside_text = was_inside_text;
    }

    /// Plain text, in which a line may be JSON, also after the `data:` of a server-sent event.
    pub(super) fn lines(&mut self, mut text: Text<'_>, rule: Rule) {
        let (old, mut done) = (text.old, 0);
        for line in runs(old, |byte| byte != b'\n') {
            let start = line.start + if old[line.clone()].starts_with(b"data:") { 5 } else { 0 };
            if json::is_document(&old[start..line.end]) {
                self.field(text.part(done..line.start), b"", rule, Kind::String);
                self.document(text.part(start..line.end), b"", rule, Dialect::Json);
                done = line.end;
            }
        }
        self.field(text.part(done..old.len()), b"", rule, Kind::String);
    }

    fn multipart(&mut self, mut body: Text<'_>, parts: &[multipart::Part], envelope: &Envelope<'_>, holder: Rule) {
        let (old, names, base) = (body.old, &self.rules.names, self.rules.base());
        let disposition = |part: &multipart::Part| part.header(old, "content-disposition");
        let name = |part| disposition(part).parameter("name").unwrap_or_default();
        let mut record = Record::default();
        parts
            .iter()
            .for_each(|part| record.note(self.nested(name(part), holder).1, Some(&old[part.content.clone()]), names));
        for part in parts {
            let (inner, class) = self.nested(name(part), holder);
            let rule = if part.head.is_empty() { Rule::Label } else { record.rule(inner, class, names, base) };
            let file = disposition(part).parameter("filename");
            self.prose(body.part(part.head.clone()), Kind::Name);
            if let Some(file) = file {
                self.field(slice(&mut body, file), b"filename", self.rules.member(holder, b"filename"), Kind::String);
            }
            let media_type = part.header(old, "content-type").or_of_file(file.unwrap_or_default());
            let is_kept = envelope.is_kept || self.rules.keeps_type(media_type);
            let inner =
                Envelope { media_type, is_cut: envelope.is_cut && part.content.end == old.len(), is_kept, ..*envelope };
            let mut content = body.part(part.content.clone());
            let is_encoded = part.header(old, "content-transfer-encoding").matches("base64");
            let is_field = file.is_none()
                && !inner.is_cut
                && media_type.declared() == Format::Text
                && str::from_utf8(content.old).is_ok();
            if is_encoded && !is_kept {
                self.secret(content, Sort::Other, Reason::Shape);
            } else if is_field || rule.is_credential() && self.format_of(media_type, content.old) == Format::Text {
                self.whole(content.all(), rule, |this, content| this.field(content, name(part), rule, Kind::String));
            } else {
                // A file that is called `passport` is no passport number, but may be a table of them.
                let rule =
                    if rule.is_credential() || rule.is_undecided() || rule == Rule::Exempt { rule } else { base };
                self.whole(content, rule, |this, content| this.content(content, &inner, rule));
            }
        }
    }
}
