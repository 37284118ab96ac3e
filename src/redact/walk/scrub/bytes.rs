//! Bytes that are not text: in a value, in base64, or as a body that cannot be read.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE_NO_PAD};

use super::content::{Envelope, TOO_LARGE};
use super::{Dialect, Scrubber, TOO_REPETITIVE};
use crate::redact::detect::{encoded, shapes};
use crate::redact::formats::{files, media};
use crate::redact::json;
use crate::redact::rules::sort::{Reason, Sort};
use crate::redact::rules::treatment::Rule;
use crate::redact::stand_in::secret::{Kind, Side};
use crate::redact::text::{Text, run_end, run_start};
use crate::run::http::packing::{Packing, Unopened};

const MADE: &str = "the flow made it, and redaction cannot read it; `Redaction::keep_bodies_of_type` or \
                    `keep_bodies_on_route` records it anyway";

/// From this many bytes, base64 that is no text and has no known signature is taken for a file. Keys are shorter.
const LARGE: usize = 1536;

impl Scrubber<'_> {
    /// The base64 in which a value stores bytes that are not UTF-8.
    pub(super) fn stored_bytes(&mut self, mut text: Text<'_>, name: &[u8], rule: Rule) {
        let Ok(old) = STANDARD.decode(text.old) else { return self.field(text, name, Rule::Marked, Kind::String) };
        if let Some(new) = self.rewritten(&old, |this, bytes| this.bytes(bytes, name, rule)) {
            self.put(text.all(), STANDARD.encode(new).into_bytes());
        }
    }

    /// Bytes in a value or a protobuf message.
    pub(super) fn bytes(&mut self, mut bytes: Text<'_>, name: &[u8], rule: Rule) {
        let old = bytes.old;
        let is_text = str::from_utf8(old).is_ok();
        if !is_text && (rule.is_credential() || rule == Rule::Unlisted) {
            return self.binary_secret(bytes, Sort::Bytes, Reason::Name);
        }
        if self.is_replacing() && !rule.is_credential() {
            if let Some(copy) = self.copy_of(old) {
                return self.put(bytes, copy);
            }
            match self.shared.chunks.find(&self.shared.table, old) {
                Ok(Some((number, range))) => {
                    bytes.new.copy_from_slice(&self.shared.table.secrets[number].stand_in[range]);
                    // A piece is equal on replay if the body is, so only being handed one is worth noting.
                    return if self.sight.side.is_in() {
                        self.shared.table.saw(number, self.sight, false)
                    };
                }
                Ok(None) if self.shared.table.overflow.has_opaque => return self.out_of_room(),
                Ok(None) => {}
                Err(_) => return self.trouble = Some(TOO_REPETITIVE),
            }
        }
        let may_be_file = !is_text && !matches!(rule, Rule::Exempt | Rule::Allowed);
        if !(self.packed_text(bytes.all(), rule) || may_be_file && self.file(bytes.all(), false)) {
            self.field(bytes, name, rule, if is_text { Kind::String } else { Kind::Bytes });
        }
    }

    /// Reads `bytes` as compressed text, and says whether they are that.
    fn packed_text(&mut self, bytes: Text<'_>, rule: Rule) -> bool {
        let Some(packing) = Packing::of(bytes.old) else { return false };
        // One that is also an opaque body becomes the same filler.
        if self.is_replacing()
            && self.shared.table.number(bytes.old).is_some_and(|number| self.shared.table.secret(number).is_some())
        {
            return false;
        }
        let plain = match self.unpack(packing, bytes.old, self.rules.limits.value) {
            Ok(plain) => plain,
            Err(Unopened::Damaged) => return false,
            // Only the second reading knows whether it is an opaque body.
            Err(Unopened::TooLarge) => {
                self.shared.table.has_other_changes = true;
                self.trouble = self.trouble.or(self.is_replacing().then_some(TOO_LARGE));
                return true;
            }
        };
        let envelope = Envelope { is_kept: true, ..Envelope::default() };
        let mut new = None;
        self.inner_document(|this| new = this.rewritten(&plain, |this, text| this.content(text, &envelope, rule)));
        if let Some(packed) = new.map(|new| packing.pack(&new)) {
            let listed = STANDARD.encode(&packed);
            self.put_encoded(bytes, packed, listed);
        }
        true
    }

    /// A string that is the base64 of a little text. What [`Self::shapes`] finds in it is left to that.
    pub(super) fn encoded_text(&mut self, text: Text<'_>) {
        let is_found = || shapes::prefixed(text.old).next().is_some() || encoded::long_runs(text.old).next().is_some();
        if encoded::starts_as_text(text.old) && !is_found() {
            self.encoded(text, false);
        }
    }

    /// Base64, if it is JSON, text, compressed or a file. It `is_file` anyway in a `data:` URL.
    pub(super) fn encoded(&mut self, text: Text<'_>, is_file: bool) {
        let is_broken = text.old.contains(&b'\n');
        // Hex has the digits of base64 too.
        let has_both_cases = text.old.iter().any(u8::is_ascii_uppercase) && text.old.iter().any(u8::is_ascii_lowercase);
        let is_url_safe = text.old.iter().any(|byte| matches!(byte, b'-' | b'_'));
        text.unbroken(|mut text| {
            self.decoded(text.all(), |this, mut plain| {
                let old = plain.old;
                // The table has a file's base64 in the standard alphabet only.
                if let Some(number) = is_url_safe.then(|| this.filler_of(old)).flatten() {
                    this.replace(number, plain);
                } else if json::is_document(old) {
                    this.inner_document(|this| _ = this.document(plain, b"", Rule::Text, Dialect::Json));
                } else if media::is_text(old) && !old.starts_with(b"%PDF-") {
                    this.inner_document(|this| this.text(plain, Kind::String));
                } else if !this.packed_text(plain.all(), Rule::Text) {
                    // A DER certificate starts with these two bytes. The flow may well decode it, which filler would
                    // break.
                    let is_large = old.len() >= LARGE && has_both_cases && !old.starts_with(&[0x30, 0x82]);
                    this.file(plain, is_file || is_large);
                }
            });
            if is_broken {
                self.known(text, Kind::Name);
            }
        });
    }

    /// The number of the filler for `bytes`, if they have one.
    fn filler_of(&self, bytes: &[u8]) -> Option<usize> {
        let table = &self.shared.table;
        table.number(bytes).filter(|&number| table.secret(number).is_some_and(|secret| secret.sort == Sort::Opaque))
    }

    /// Makes filler of `bytes` if they are a file, and says whether it did. One that the flow made cannot be compared
    /// with filler, and stays.
    fn file(&mut self, bytes: Text<'_>, is_file: bool) -> bool {
        let media_type = files::signature(bytes.old).map(|(_, it)| it).or(is_file.then_some(files::BINARY));
        let Some(media_type) = media_type.filter(|_| !matches!(self.sight.side, Side::Out(_))) else { return false };
        self.opaque(bytes, self.rules.keeps_type(media_type));
        true
    }

    /// Lets `scrub` work on what some base64 stands for.
    fn decoded(&mut self, mut text: Text<'_>, scrub: impl FnOnce(&mut Self, Text<'_>)) {
        let (all, mut old) = (text.old, &text.old[..run_start(text.old, text.old.len(), |byte| byte == b'=')]);
        let is_url_safe = old.iter().any(|byte| matches!(byte, b'-' | b'_'));
        let engine = if is_url_safe { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD };
        let decoded = engine.decode(old).or_else(|_| {
            // It may have been cut short.
            old = &old[..old.len() / 4 * 4];
            engine.decode(old)
        });
        let Ok(decoded) = decoded else { return };
        let (range, padded) = (0..old.len(), 0..run_end(all, old.len(), |byte| byte == b'='));
        let Some(new) = self.rewritten(&decoded, scrub) else { return };
        // Without `+` or `/` the text does not show its alphabet. Padding that is missing speaks for a URL's.
        let lacks_padding = padded == range && !old.len().is_multiple_of(4);
        let is_url_safe = is_url_safe || lacks_padding && !old.iter().any(|byte| matches!(byte, b'+' | b'/'));
        let mut encoded = if is_url_safe { URL_SAFE_NO_PAD } else { STANDARD_NO_PAD }.encode(&new).into_bytes();
        if padded != range || !is_url_safe && !lacks_padding {
            encoded.resize(encoded.len().next_multiple_of(4), b'=');
        }
        let listed = String::from_utf8_lossy(&encoded).into_owned();
        self.put_encoded(text.part(padded), encoded, listed);
    }

    /// Replaces encoded data, which a replay cannot look into. If the flow made the data itself, all of it is noted as
    /// one stand-in that a replay cannot reproduce, under the text `listed`.
    fn put_encoded(&mut self, text: Text<'_>, new: Vec<u8>, listed: String) {
        if matches!(self.sight.side, Side::Out(_)) && self.copy_of(text.old).is_none() {
            self.shared.made.push((self.sight.place, listed));
        }
        self.whole(text, Rule::Text, |this, text| this.put(text, new));
    }

    /// A body or a part that cannot be read.
    pub(super) fn opaque(&mut self, mut bytes: Text<'_>, is_kept: bool) {
        if is_kept {
            if !self.is_replacing() {
                self.shared.table.exempt(bytes.old, Reason::Shape);
            }
            return self.known_in_any_spelling(bytes, Kind::Bytes);
        }
        let is_new = !self.is_replacing() && self.shared.table.number(bytes.old).is_none();
        if is_new && !self.allowance.for_opaque(bytes.old) {
            return;
        }
        self.binary_secret(bytes.all(), Sort::Opaque, Reason::Shape);
        // A replay would give the real thing, which filler cannot be compared with.
        let is_made = || {
            self.shared.table.number(bytes.old).is_some_and(|number| {
                self.shared.table.secret(number).is_some() && !self.shared.table.was_handed(number)
            })
        };
        if self.is_replacing() && matches!(self.sight.side, Side::Out(_)) && is_made() {
            self.trouble = Some(MADE);
        }
    }

    fn binary_secret(&mut self, bytes: Text<'_>, sort: Sort, reason: Reason) {
        if !self.is_replacing() {
            self.shared.table.add(bytes.old, sort, reason, self.sight.side);
        } else if let Some(number) = self.shared.table.number(bytes.old) {
            self.replace(number, bytes);
        } else if !self.shared.table.overflow.is_empty() {
            self.out_of_room();
        }
    }
}
