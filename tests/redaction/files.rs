//! Files inside values: in base64, and as bytes that only commands see.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE};
use serde_json::json;
use tower_replay::{Redaction, Run};

use crate::served::{pass_on, serve, upload};
use crate::support::*;

const EXIF: &[u8] = b"\xff\xd8\xff\xe1";

fn file(signature: &[u8], length: usize) -> Vec<u8> {
    signature.iter().chain(b"\0\xfe a private photo".iter().cycle().take(length)).copied().collect()
}

fn nothing_is_made(run: &Run) {
    assert!(run.omitted.is_empty() && run.redacted.iter().all(|redacted| redacted.made.is_empty()), "{run:?}");
}

#[test]
fn a_file_in_base64_becomes_filler_however_it_is_written() {
    let wrapped = |text: &str| text.as_bytes().chunks(76).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\r\n");
    let signatures = [EXIF, b"GIF89a", b"RIFF\0\0\0\0WEBP", b"\0\0\0\x18ftypheic", b"PK\x03\x04", b"\x89PNG\r\n\x1a\n"];
    for (signature, length) in signatures.map(|it| (it, 200)).into_iter().chain([(&b""[..], 2000)]) {
        let bytes = file(signature, length);
        let encoded = BASE64_STANDARD.encode(&bytes);
        for (start, encoded, end) in
            [("", encoded.clone(), ""), ("data:a/b;base64,", encoded.clone(), ""), ("<a>", wrapped(&encoded), "</a>")]
        {
            let sent = format!("{start}{encoded}{end}");
            let run = job([&sent]).calling([&sent]).calling(&bytes).redacted();
            let after = text(&input(&run)[0])[start.len()..][..encoded.len()].replace("\r\n", "");
            let filler = BASE64_STANDARD.decode(after).unwrap();
            assert!(
                filler.starts_with(signature) && filler[signature.len()..].iter().all(|&byte| byte >= 0xc0),
                "{sent}"
            );
            assert_eq!(args(&run, 0), input(&run));
            assert_eq!(run.steps[1].args, Some(value(&filler)));
            nothing_is_made(&run);
        }
    }
}

#[test]
fn a_file_that_a_command_loads_becomes_filler_unless_its_type_is_kept() {
    let photo = file(EXIF, 200);
    let run = || job(()).getting("read", &photo).getting("get", BASE64_STANDARD.encode(&photo)).calling(&photo);
    let after = run().redacted();
    let filler: Vec<u8> = stored(&after, 0).to().unwrap();
    assert!(filler.starts_with(EXIF) && filler[4..].iter().all(|&byte| byte >= 0xc0));
    assert_eq!(output(&after, 1), BASE64_STANDARD.encode(&filler));
    assert_eq!(after.steps[2].args, Some(value(&filler)));
    nothing_is_made(&after);
    assert_eq!(run().redacted_by(&Redaction::new().keep_bodies_of_type("image/*")).to_json(), run().to_json());
}

#[test]
fn a_public_key_a_certificate_and_a_file_that_the_flow_made_stay() {
    let encoded = |signature: &[u8], length| BASE64_STANDARD.encode(file(signature, length));
    keeps(job(json!({ "n": encoded(b"", 512), "x5c": [encoded(b"\x30\x82", 2000)] })).calling(encoded(EXIF, 200)));
}

#[tokio::test]
async fn an_upload_that_is_passed_on_in_the_base64_of_urls() {
    let app = || {
        let send = async |body: axum::body::Bytes| pass_on(BASE64_URL_SAFE.encode(body)).await;
        axum::Router::new().route("/", axum::routing::post(send))
    };
    let photo = file(EXIF, 400);
    serve(app, upload("image/jpeg", photo.clone())).await.hides(&[&BASE64_URL_SAFE.encode(photo)[8..40]]).replays();
}
