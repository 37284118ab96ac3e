//! Layouts in which a secret does not simply follow its name.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tower_replay::Redaction;
use tower_replay::redact::Verdict;
use tower_replay::run::Output;
use tower_replay::run::http::{Request, Response};

use crate::support::*;

const FORM: &str = "application/x-www-form-urlencoded";

#[test]
fn settings_that_go_by_lines() {
    for yaml in [
        "user:\n  password: «correct» «horse» «battery»\n  plan: pro\n",
        "api_key: >-\n  «q8Zr4LmW2x»\n  «sunshine»\nplan: pro\n",
        "secrets:\n  - «sunshine»\n  - «moonlight»\nplan: pro\n",
        "credentials:\n  user: bob\n  password: «sunshine» # prod\n",
        "password: &pw «sunshine»\n",
        "password = \"\"\"\n«sunshine»\n\"\"\"\n",
        "env:\n- name: DB_PASSWORD\n  value: «sunshine»\n- name: MODE\n  value: fast\n",
        "user=bob\r\npassword=«ab1x» «sunshine»\r\n",
        "Plan: pro\nLast name: «Okonkwo»\n",
        "Refused.\npassword: must be longer\n",
    ] {
        hides_marked("application/yaml", yaml);
    }
}

#[test]
fn broken_json() {
    hides_marked("application/json", r#"{"password": "«abcd»"«Xk39dmwlq»", "plan": "pro"}"#);
    hides_marked("application/json", "{“password”: “«Xk39dmwlq»”, “plan”: “pro”}");
    hides_marked("application/json", "{first_name: «Marguerite», plan: pro}");
}

#[test]
fn the_tail_of_a_password_that_broke_its_body() {
    hides_marked("application/json", r#"{"password": "«abcd»" «sunshine»", "plan": "pro"}"#);
    hides_marked("application/json", r#"{"password": "«abcd»", «sunshine»", "plan": "pro"}"#);
    hides_marked("application/json", r#"{"password": "«abcd»" "plan": "pro"}"#);
    hides_marked("application/json", r#"{"password":«ab1x» «sunshine», "plan": "pro"}"#);
    hides_marked("text/xml", "<a><password>«ab1x»&«moon»<«shine99»</password></a>");
    hides_marked("text/xml", "<a><password>«ab1x»<«moon»>«shine99»</password></a>");
    hides_marked(FORM, "password=«ab1x»&«sunshine»&plan=pro");
}

#[test]
fn labelled_lines_of_plain_text() {
    for text in [
        "Name: «Marguerite» «Okonkwo»\nMessage: Good Morning\n",
        "name: «marguerite»\nphone: «07700900461»\n",
        "Author: «Marguerite» «Okonkwo»\nTo: «Zebulon» «Quist»\nFrom: New York\n",
        "Signup { name: \"«Marguerite»\", email: \"«okonkwo»@«engine.example»\" }",
        "Hello. Last name: «Okonkwo» «Quist» Plan: pro",
        "Account number: «31926819»\nOrder number: 55120034\nIP address: «203.0.113.77»\n",
        "Name: Cast Iron Skillet\nPrice: 25\n",
        "Card number: «4111 1111» «1111 1111»\nIBAN: «DE89 3704 0044» «0532 0130» is due",
        "Plan: pro\nDate of birth: «17 March 1984»\nMother's maiden name: «Okonkwo»\nPassport no.: «X1234567»\n",
        "**Last name:** «Okonkwo»\n**Phone:** «07700 900461»\n",
        "| Last name | Plan |\n| --- | --- |\n| «Okonkwo» | pro |\n",
        "last_name:\nphone: «07700900461»\n",
        "plan: pro\nlast_name\u{a0}: \"«Okonkwo»\"\n",
        "no such user: Not Found",
    ] {
        hides_marked("text/plain", text);
        let plain = text.replace(['«', '»'], "");
        assert_eq!(by_shape(&plain) == plain, plain == text, "{text}");
    }
}

#[test]
fn a_visitors_address_in_a_page_or_a_message() {
    hides_marked("text/html", "<p>Denied for <b>«203.0.113.77»</b> and «2001:db8:85a3::7334». Face::add 1.2.3.4</p>");
    hides_marked("text/html", "<p>Chrome/120.0.0.0 on 127.0.0.1</p>");
    hides_marked("text/plain", "Your IP is «203.0.113.77».");
    hides_marked("text/plain", "The server IP is 203.0.113.77.");
}

#[test]
fn the_options_of_a_select() {
    hides_marked(
        "text/html",
        "<select name=street><option value=''>Choose one</option><option>«Larkspur»<option selected>«Lindenweg»</select>\
         <select name=plan><option selected>Pro</select><p>Thanks",
    );
    let page = |month: &str| {
        let options = "<option>May</option><option>June</option><option>July</option>";
        format!(
            "<select name=dob_month>{}</select>",
            options.replace(&format!(">{month}"), &format!(" selected>{month}"))
        )
    };
    for month in ["May", "June", "July"] {
        assert_eq!(request(&served(post("text/html", page(month))).redacted()).body.bytes, page("May").as_bytes());
    }
}

#[test]
fn vcards_and_calendars() {
    let card = "BEGIN:VCARD\r\nFN:«Marguerite» «Okonkwo»\r\nN:«Okonkwo»;«Marguerite»;;Dr.;\r\n\
                item1.TEL;TYPE=CELL:«07700900461»\r\nBDAY:«1984-03-17»\r\nADR;TYPE=HOME:;;«Lindenweg»;Leeds\r\nEND:VCARD";
    hides_marked("text/vcard", card);
    hides_marked("text/vcard", &card.replace('\n', ""));
    hides_marked("application/octet-stream", card);
    hides(job(card.replace(['«', '»'], "")), &["Okonkwo", "900461", "Lindenweg"]);
    hides_marked(
        "text/calendar",
        "BEGIN:VCALENDAR\r\nSUMMARY:Standup\r\nATTENDEE;CN=\"«Zebulon», «Quist»\";RSVP=TRUE:mailto:«zebu»\r\n «lonq»@«engine.example»\r\n",
    );
}

#[test]
fn a_plus_in_a_form_is_a_space() {
    hides_marked(FORM, "Last+Name=«Okonkwo»");
    hides_marked(FORM, "ProfileName=«Marguerite»");
    hides_marked(FORM, "payload=%7B%22password%22%3A+%22«Xk39dmwlq»%22%7D");
    hides_marked(FORM, "comment=please+write+to+«okonkwo»%40«engine.example»+today");
}

#[test]
fn a_table_under_a_title_under_another_type_or_in_a_string() {
    let table = "Last Name,Phone,Plan\r\n«Okonkwo»,«07700900461»,pro\r\n";
    hides_marked("text/csv", &format!("Customer export,,\r\n,,\r\n{table}"));
    hides_marked("text/csv", &format!("# exported today\n{}", table.replace(',', ";")));
    hides_marked(FORM, table);
    for delimiter in [",", "\t"] {
        hides(job(table.replace(['«', '»'], "").replace(',', delimiter)), &["Okonkwo", "07700900461"]);
    }
}

#[test]
fn a_table_as_spreadsheets_save_it() {
    let table = "id,Last Name,password,item\n1,«Okonkwo»,«Zq7hunter»,kettle\n2,«Lindqvist»,«Mv4falcon»,teapot\n";
    let above = ["Details,,,Order\n", "Account,Account,Account,Order\n", "A,B,C,D\n", "Report 7\n\n", "# From: shop\n"];
    let mut saved = above.map(|rows| format!("{rows}{table}")).to_vec();
    saved.extend([
        format!("sep=;\n{}", table.replace(',', ";")),
        format!("Customers, active\n{}", table.replace(',', ";")),
        format!("\u{feff}{table}"),
        format!("```csv\n{table}```\n"),
        table.replace(',', ", "),
        table.replace('\n', &format!("{}\n", ",spare".repeat(1000))),
        table.replace('\n', ",\r\n"),
    ]);
    for text in saved {
        for content_type in ["text/csv", "text/plain", "application/vnd.ms-excel", FORM] {
            hides_marked(content_type, &text);
        }
        let (text, private) = (text.replace(['«', '»'], ""), ["Okonkwo", "Zq7hunter", "Lindqvist", "Mv4falcon"]);
        hides(job(()).failing(&text), &private);
        let run = hides(job(&text), &private);
        assert!(input(&run).to_string().contains("teapot"), "{text}");
    }
}

#[test]
fn a_known_secret_is_hidden_across_cells_and_in_a_boundary() {
    let form = "--Zx81,Qm27Lp93\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--Zx81,Qm27Lp93--\r\n";
    for (content_type, body) in [("text/csv", "a,b\nZx81,Qm27Lp93\n"), ("text/plain", form)] {
        let mut sent = post(content_type, body);
        sent.headers.extend(headers(&[("x-api-key", "Zx81,Qm27Lp93")]));
        hides(served(sent), &["Qm27Lp93"]);
    }
}

#[test]
fn a_private_group_of_columns_hides_no_name_below_it() {
    let csv = "Phone,,Account,\n,kind,password,item\n«07700900461»,home,«Zq7hunter»,kettle\n";
    hides_marked("text/csv", csv);
}

#[test]
fn a_row_that_looks_like_names_uncovers_no_column() {
    for (csv, private) in [
        (
            "Last Name,password,login,2FA\nOkonkwo,Mv4falcon,token,yes\nLindqvist,Zq7hunter,sso,no\n",
            ["Okonkwo", "Mv4falcon"],
        ),
        ("kind,password,2024\nphone,Mv4falcon,n/a\nweb,Zq7hunter,3\n", ["Mv4falcon", "Zq7hunter"]),
        (
            "name,email,password,\nadmin,none,password,\nBo Lindqvist,bo@mail.test,Zq7hunter,\n",
            ["Lindqvist", "mail.test"],
        ),
        ("Order,,Phone,\nid,name,work,password\n1,Ada Lovelace,555-555-0143,Zq7hunter\n", ["Lovelace", "555-0143"]),
        ("id,App\\token,password\n1,k3j5h2g8f1d7s4a6,Zq7hunter\n", ["k3j5h2g8", "f1d7s4a6"]),
        ("Phone,Phone,Order\nnumber,password,item\n07700900461,Zq7hunter,kettle\n", ["07700900461", "Zq7hunter"]),
    ] {
        hides(served(post("text/csv", csv)), &[private[0], private[1], "Zq7hunter"]);
    }
}

#[test]
fn a_title_and_the_cells_beside_a_secret_stay() {
    hides_marked("text/csv", "Password reset report,,\nuser_id,email,status\n1041,«ada»@«mail.test»,open\n");
    hides_marked("text/plain", "id,site,at,email\n1,https://a.test,2026-01-01T12:30:00Z,«ada»@«mail.test»\n");
    hides_marked("text/plain", "link,count,state\nhttps://a.test/?token=«abc123def456»,5,open\n");
}

#[test]
fn rows_of_names_that_take_turns_are_not_all_kept_as_names() {
    let rows: String = (0..200).map(|number| format!("email,,x{number}\npassword,,\n")).collect();
    let (asked, csv) = (Arc::new(AtomicUsize::new(0)), format!("password,,\n{rows}"));
    let count = Arc::clone(&asked);
    served(post("text/csv", csv)).redacted_by(&Redaction::new().decide(move |_| {
        count.fetch_add(1, Ordering::Relaxed);
        Verdict::Default
    }));
    assert!((400..8000).contains(&asked.load(Ordering::Relaxed)), "{asked:?}");
}

#[test]
fn a_table_that_the_flow_gives_out_as_bytes() {
    let (mut run, csv) = (served(get("/")), "name,email,Größe\nAda Lovelace,al@corp.test,5\n");
    let Request { headers, body, .. } = post("application/octet-stream", csv);
    run.output = Output::Response(Response { headers, body, ..Response::default() });
    hides(run, &["Lovelace", "corp.test"]);
}

#[test]
fn text_with_a_table_in_it_is_also_read_as_text() {
    let key =
        "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nZq7hunterA4R4M2bS1GB4t7N\n-----END PRIVATE KEY-----\n";
    let others = [
        key,
        "password: |\n  Zq7hunter\n",
        "password: \"Mv4falcon,Zq7hunter\"\n",
        "{\"a\":1,\"pin\":[1,\"Zq7hunter\"]}\n",
    ];
    let tables = ["id,token\n1,k3j5h2g8\n2,f1d7s4a6\n", "Report\nid,token\n1,k3j5h2g8\n2,f1d7s4a6\n"];
    for (table, other) in tables.into_iter().flat_map(|table| others.map(|other| (table, other))) {
        let (text, private) = (format!("{table}\n{other}"), ["k3j5h2g8", "f1d7s4a6", "Zq7hunter"]);
        hides(served(post("text/plain", text.clone())), &private);
        hides(job(&text), &private);
        hides(job(()).failing(&text), &private);
    }
}

#[test]
fn under_an_unknown_type_a_table_that_cannot_be_read_whole_is_filler() {
    for text in [
        "Имя,Пароль\nИван Петров,Zq7hunter\n",
        "名前,パスワード\n山田太郎,Zq7hunter\n",
        "Prénom,Clé,phone\nOkonkwo,Zq7hunter,1\n",
        "Hello there.\nid,token\n1,k3j5h2g8\n2,f1d7s4a6\nand then Zq7hunter\n",
    ] {
        for content_type in ["application/vnd.ms-excel", "application/octet-stream"] {
            hides(served(post(content_type, text)), &["Zq7hunter"]);
        }
    }
}

#[test]
fn rows_and_sentences_that_mention_private_things_are_no_header() {
    hides_marked("text/csv", "key,en,de\npassword,Password,Passwort\nsave,Save,Speichern\n");
    hides_marked("text/csv", "user,method,active\nroot,password,yes\nops,oauth,no\n");
    hides_marked("text/plain", "Hello\nto sign in, type your password\nand wait, please\nThe team\n");
}

#[test]
fn a_multipart_form_under_another_type() {
    for content_type in ["application/json", FORM, "text/plain"] {
        hides_marked(
            content_type,
            "--b\r\nContent-Disposition: form-data; name=\"psw\"\r\n\r\n«sunshine»\r\n--b--\r\n",
        );
    }
}

#[test]
fn markup_in_which_one_element_names_the_next() {
    hides_marked(
        "text/xml",
        "<dict><key>Password</key><string>«sunshine»</string><key>A</key><string>b</string></dict>",
    );
    hides_marked(
        "text/html",
        "<dl><dt>Last name</dt><dd>«Okonkwo»</dd><dd>pro</dd></dl><a href=\"tel:«07700900461»\">",
    );
}

#[test]
fn json_in_which_another_member_names_the_value() {
    for value in [
        json!({ "op": "replace", "path": "/password", "value": "Okonkwo" }),
        json!({ "query": "mutation L($p: String!) { login(password: $p) { id } }", "variables": { "p": "Okonkwo" } }),
        json!({ "lastName": { "S": "Okonkwo" } }),
        json!({ "label": "Last name", "value": "Okonkwo" }),
        json!({ "field": "last_name", "old": "Okonkwo" }),
        json!({ "type": "text", "text": "Okonkwo", "field": { "id": "a1", "ref": "last_name" } }),
        json!([{ "fields": [{ "id": "a1", "title": "Your last name?" }] }, { "text": "Okonkwo", "field": { "id": "a1" } }]),
        json!({ "question": "Last name", "answer": "Okonkwo" }),
        json!({ "SAMLResponse": "Okonkwo" }),
        json!("SELECT id FROM users WHERE lower(last_name) LIKE '%Okonkwo%'"),
    ] {
        if value.is_object() {
            hides(job(value.to_string()), &["Okonkwo"]);
        }
        hides(job(value), &["Okonkwo"]);
    }
}

#[test]
fn graphql_variables_before_their_query() {
    hides_marked("application/json", r#"{"variables":{"p":"«sunshine»"},"query":"mutation L($p: ID) { a(pin: $p) }"}"#);
}

#[test]
fn text_and_files_in_base64() {
    let sent = |bytes: &[u8]| {
        let encoded = BASE64_STANDARD.encode(bytes);
        let run = job(json!({ "body": encoded })).calling(json!({ "it": encoded })).redacted();
        assert_eq!(input(&run)["body"], args(&run, 0)["it"]);
        assert!(run.redacted.iter().all(|redacted| redacted.made.is_empty()), "{:?}", run.redacted);
        let after = BASE64_STANDARD.decode(text(&input(&run)["body"])).unwrap();
        assert!(after.len() == bytes.len() && after[..4] == bytes[..4]);
        assert!(!after.escape_ascii().to_string().contains("Xk39dmwlq"));
    };
    sent(b"plan=pro&password=Xk39dmwlq");
    sent(b"postgres://shop:Xk39dmwlq@db/shop");
    sent(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR Xk39dmwlq");
}

#[test]
fn the_token_in_a_services_own_webhook() {
    for (route, start) in [("/webhooks/{id}", "/webhooks/"), ("/{bot}", "/123456789:AA")] {
        let mut sent = get(&format!("{start}Zx81Qm27Lp93Vb46Nc50Hd72"));
        sent.route = Some(route.to_owned());
        hides(served(sent), &["Zx81Qm27Lp93"]);
    }
}

#[test]
fn a_quantity_that_equals_a_house_number_stays_and_so_does_a_complaint_about_a_password() {
    let run = job(json!({ "house_number": "1" })).calling(json!({ "quantity": 1 })).redacted();
    assert!(input(&run)["house_number"] != "1" && args(&run, 0)["quantity"] == 1);
    keeps(job(()).ending(Output::Value(value(json!({ "password": ["must be at least 8 characters"] })))));
}

#[test]
fn moving_a_selection_never_breaks_what_holds_it() {
    hides_marked("text/html", r#"<select name=dob_month><option>May<option title="a selected one">June</select>"#);
    let page = r#"<select name="dob_month"><option value="5">May<option value="6" selected>June</select>"#;
    let run = job(()).getting("render", page).redacted();
    assert!(stored(&run, 0).omission().unwrap().contains("`select`"));
}

#[test]
fn xml_with_a_tag_that_never_ends() {
    hides_marked("text/xml", r#"<a><login password="«abcd»"«sunshine»" plan="pro"/><pin>«8141»</pin></a>"#);
    hides_marked("text/xml", r#"<a><pin>«8141»</pin><item sku="te"#);
    hides_marked("application/json", "{'password':'«abcd»'«sunshine»','plan':'pro'}");
}

#[test]
fn numbers_that_their_layout_gives_away() {
    hides_marked("text/plain", "Call 415-«555-0143», SSN «900-55-4321», IBAN DE«89 3704 0044» «0532 0130 00» Is due");
    hides_marked("text/plain", "Order 112-415-555-0143 of 2027-01-02, part A900-55-4321, IBAN NEEDED");
}
