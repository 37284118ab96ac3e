//! Values that only their position names.

use serde_json::json;

use crate::support::*;

const JSON: &str = "application/json";

#[test]
fn rows_under_the_names_of_their_columns() {
    for table in [
        r#"{"values":[["Plan","Last Name","Phone"],["pro","«Okonkwo»","«07700900461»"],["free","«Quist»"]]}"#,
        r#"[["id","name","email"],[7,"«Okonkwo»","«okonkwo»@«engine.example»"]]"#,
        r#"[["last_name","phone"],["«Okonkwo»",«7700900461»]]"#,
        r#"{"rows":[["«sunshine»",7]],"columns":["password","id"]}"#,
        r#"{"fields":[{"name":"id"},{"name":"surname"}],"rows":[[7,"«Okonkwo»"]]}"#,
        r#"{"columns":["id","surname"],"values":[7,"«Okonkwo»"]}"#,
        r#"[["id","surname"],[[7,"«Okonkwo»"],[8,"«Quist»"]]]"#,
        r#"[["id","password"],[7,"«sunshine»","a note"]]"#,
        r#"[[null,"Last name","Phone","2024",2025],[0,"«Okonkwo»","«07700900461»",7,8]]"#,
        r#"{"values":[["Staff List"],[],["Last name","Phone"],["«Okonkwo»","«07700900461»"]]}"#,
        r#"[["surname"],["«Okonkwo»"],["«Quist»"]]"#,
        r#"[["sku","name"],["tea","Earl Grey"]]"#,
        r#"[["password","«sunshine»"],["theme","dark"]]"#,
        r#"[["first_name","«Marguerite»"],["colour","red"]]"#,
    ] {
        hides_marked(JSON, table);
    }
}

#[test]
fn the_parameters_of_a_query() {
    for query in [
        r#"["INSERT INTO t (plan, surname) VALUES ($1, $2)",["pro","«Okonkwo»"]]"#,
        r#"{"params":["pro","«sunshine»"],"sql":"UPDATE t\nSET \"password\" = crypt($2)\nWHERE plan = $1"}"#,
        r#"{"sql":"select 1 from t where lower(surname) like ? limit ?","args":["«Okonkwo»",10]}"#,
        r#"["insert into t (surname, plan) values (?, ?)",[["«Okonkwo»","pro"],["«Quist»","free"]]]"#,
        r#"{"sql":"update t set plan = @P1, password = @P2","params":["pro","«sunshine»"]}"#,
        r#"{"sql":"/* shop */ update t set password = ? /* why? */ where id = ?","params":["«sunshine»",7]}"#,
        r#"{"sql":"select 1 from t where surname = any($1)","params":[["«Okonkwo»","«Quist»"]]}"#,
        r#"{"sql":"select 1 from t where surname = ?","tags":["slow"]}"#,
    ] {
        hides_marked(JSON, query);
    }
}

#[test]
fn a_row_with_no_names_is_a_persons_if_it_has_an_email_address() {
    hides_marked("text/csv", "7,«Marguerite»,«Okonkwo»,«okonkwo»@«engine.example»,«07700 900461»,Active\n");
    hides_marked(JSON, r#"[7,"«Marguerite» «Okonkwo»","«okonkwo»@«engine.example»","Active"]"#);
    hides_marked("text/csv", "7,Earl Grey,Active\n8,Lapsang Souchong,Active\n");
}

#[test]
fn either_end_of_a_message_is_hidden_if_it_is_a_person() {
    for record in [
        json!({ "author": "Hieronymus Vale" }),
        json!({ "to": { "name": "Hieronymus Vale" } }),
        json!({ "cc": ["Hieronymus Vale"] }),
        json!({ "signed_by": "Hieronymus Vale" }),
        json!({ "deployedBy": "Hieronymus Vale" }),
        json!({ "sent_by": "Hieronymus Vale" }),
    ] {
        hides(job(record), &["Hieronymus"]);
    }
    hides(job(json!({ "messages": [{ "from": "447700900461" }] })), &["900461"]);
    keeps(job(json!([
        { "from": "New York", "to": { "name": "In Progress" } },
        { "from": "1790000000", "to": "1790000000000" },
        { "from": "2027-01-02", "to": 447700900461_u64, "author": "octocat" },
        { "from": "Pending Approval", "to": "Fully Paid" },
        { "sorted_by": "Due Date", "group_by": "Cost Centre" },
    ])));
}

#[test]
fn the_cells_of_a_table_in_a_page() {
    for table in [
        "<table><tr><th>Name</th><th>Phone</th><th>Plan</th></tr><tr><td><a href=/7>«Okonkwo»</a> <a>Edit</a></td>\
         <td>«07700900461»</td><td>Pro Plus</td></tr><tr><td colspan=3>No More</td></tr></table><p>Thanks</p>",
        "<table><thead><tr><th>Id<th>Token<tbody><tr><th>1<td>«sunshine»<tr><td>2<td><button>Create</button>\
         <tfoot><tr><th>Id<th>Token</td></table>",
        "<table><tr><th>Name</th><th>Price</th></tr><tr><td>Earl Grey</td><td>4</td></tr></table>",
    ] {
        hides_marked("text/html", table);
        hides_marked(JSON, &json!({ "html": table }).to_string());
    }
}

#[test]
fn what_follows_a_label_in_a_page() {
    for page in [
        "<p><strong>Password:</strong> «Tr0ub4dor»</p><p>Keep it safe</p>",
        "<table><tr><td>Last name:</td><td>«Okonkwo»</td></tr><tr><th>Phone</th><td>«07700900461»</td></tr></table>",
        "<form><label>Password:</label> <input name=a><button>Log in</button></form>",
        "<h2>Password:</h2><p>Choose a long one</p>",
    ] {
        hides_marked("text/html", page);
        hides_marked(JSON, &json!({ "html": page }).to_string());
    }
}

#[test]
fn a_birth_date_as_a_list_keeps_its_age() {
    let after = input(&job(json!({ "dob": [1954, 3, 17] })).redacted());
    let [year, month, day]: [u16; 3] = serde_json::from_value(after["dob"].clone()).unwrap();
    assert!(year == 1954 && (month, day) != (3, 17) && month <= 12 && day <= 28, "{after}");
}

#[test]
fn a_row_among_many_is_read_as_it_is_alone() {
    let (note, contact) = (". ".repeat(250), "zed@mail.example");
    for (name, value) in [("customer", " Ada Lovelace"), ("to", "\tAda Lovelace"), ("account", " NL55INGB0000000000")] {
        let row = json!({ name: value, "note": note });
        hides(job(&row), &[value.trim()]);
        hides(job(json!({ "rows": [row], "contact": contact })), &[value.trim()]);
    }
}

#[test]
fn an_allow_list_holds_for_the_rows_in_base64() {
    use base64::prelude::{BASE64_STANDARD, Engine};

    let rows =
        json!([{ "diagnosis": "chronic kidney disease stage three", "ward": "north wing, on the second floor" }]);
    let run = job(json!({ "payload": BASE64_STANDARD.encode(rows.to_string()) }));
    let run = run.redacted_by(&tower_replay::Redaction::new().allow_only(["payload"]));
    let payload = BASE64_STANDARD.decode(text(&input(&run)["payload"])).unwrap();
    assert!(!String::from_utf8(payload).unwrap().contains("kidney"));
}

#[test]
fn escapes_change_nothing_that_a_neighbour_says() {
    for (body, private) in [
        (r#"[[1,"Ada Lovelace","ada\u002Bshop@corp.example","\u002B447911739184"]]"#, "Lovelace"),
        (r#"{"name":"Ada Lovelace","email":"ada\u0040corp.example"}"#, "Lovelace"),
        (r#"{"columns":["id","pass\u0077ord"],"rows":[[1,"Hq7leakzq9Zt"]]}"#, "Hq7leakzq9Zt"),
        (r#"[["pass\u0077ord","Hq7leakzq9Zt"]]"#, "Hq7leakzq9Zt"),
    ] {
        hides(served(post("application/json", body)), &[private]);
    }
}

#[test]
fn a_full_name_is_a_persons_beside_an_email_address_under_any_name() {
    for key in ["username", "login", "contact", "userPrincipalName"] {
        hides(job(json!({ "name": "Ada Lovelace", key: "al@corp.example" })), &["Lovelace"]);
    }
    hides(job(json!({ "login": "al@corp.example", "name": { "first": "Ada", "last": "Lovelace" } })), &["Lovelace"]);
    for (name, key) in [("Weekly Digest", "to"), ("weekly_digest", "login")] {
        assert_eq!(input(&job(json!({ "name": name, key: "al@corp.example" })).redacted())["name"], name);
    }
}

#[test]
fn a_phone_is_also_found_without_its_countrys_code() {
    let run = hides(job(json!([{ "phone": "+14155557391" }, { "note": "call 4155557391 today" }])), &["5557391"]);
    let rows = input(&run);
    assert_eq!(text(&rows[1]["note"]), format!("call {} today", &text(&rows[0]["phone"])[2..]));
}
