use serde_json::{Value, json};

use super::Dialect::{Other, Postgres, Sqlite};
use super::*;

/// The layout of the bind values, with each value's number in its place.
fn binds(sql: &str, dialect: Dialect) -> Value {
    Shape::read(sql, dialect).binds.map_or(Value::Null, |binds| stored(&binds.fill(|index| index.wrapping_add(1))))
}

fn stored(value: &impl serde::Serialize) -> Value {
    tower_replay::Value::of(value).unwrap().to().unwrap()
}

#[test]
fn bind_values_get_the_names_of_their_columns() {
    let cases = [
        (
            "SELECT * FROM t WHERE a = $1 AND b BETWEEN $2 AND $3 LIMIT $4",
            json!({"t": {"a": 1, "b": [2, 3]}, "limit": 4}),
        ),
        ("SELECT 1 FROM t WHERE lower(t.a) = lower($1) OR b IN ($2, $3)", json!({"t": {"a": 1, "b": [2, 3]}})),
        ("SELECT 1 FROM t WHERE a = ANY($1::text[]) AND $2 = ANY(b)", json!({"t": {"a": 1, "b": 2}})),
        ("SELECT 1 FROM t WHERE a = $1 OR b = $1", json!({"t": {"a": 1, "b": 1}})),
        ("SELECT 1 FROM t WHERE (a, b) > ($1, $2)", json!({"t": {"a": 1, "b": 2}})),
        ("SELECT 1 FROM t WHERE (a, b) IN (($1, $2), ($3, $4))", json!({"t": {"a": [1, 3], "b": [2, 4]}})),
        ("SELECT 1 FROM t WHERE a LIKE '%' || $1 || '%' AND b->>'c' = $2", json!({"t": {"a": 1}, "c": 2})),
        ("SELECT 1 FROM t WHERE a IS DISTINCT FROM $1", json!({"t": {"a": 1}})),
        ("SELECT 1 FROM s.t x JOIN u AS y ON y.a = $1 WHERE x.b = $2", json!({"u": {"a": 1}, "t": {"b": 2}})),
        ("SELECT 1 FROM t WHERE a IN (SELECT b FROM u WHERE c = $1) AND d = $2", json!({"u": {"c": 1}, "t": {"d": 2}})),
        ("INSERT INTO t (a, \"b\") VALUES ($1, $2), ($3, trim($4))", json!({"t": {"a": [1, 3], "b": [2, 4]}})),
        ("INSERT INTO s.t (a) VALUES ($1) ON CONFLICT (a, c) DO UPDATE SET b = $2", json!({"t": {"a": 1, "b": 2}})),
        ("INSERT INTO t (a, b) VALUES ((SELECT c FROM u WHERE d = $1), $2)", json!({"u": {"d": 1}, "t": {"b": 2}})),
        ("INSERT INTO t (a, b) SELECT * FROM unnest($1::int8[], $2::text[])", json!({"t": {"a": 1, "b": 2}})),
        ("INSERT INTO t (a, b) SELECT $1, $2", json!({"t": {"a": 1, "b": 2}})),
        ("UPDATE t SET a = coalesce($1, a), b = CASE WHEN c = $2 THEN $3 END", json!({"t": {"a": 1, "c": 2, "b": 3}})),
        ("WITH w AS (SELECT * FROM t) SELECT 1 FROM w WHERE a = $1", json!({"t": {"a": 1}})),
    ];
    for (sql, expected) in cases {
        assert_eq!(binds(sql, Postgres), expected, "{sql}");
    }
    let sql = "SELECT 1 FROM [t] WHERE (? IS NULL OR `a` = ?) AND b = ?3";
    assert_eq!(binds(sql, Sqlite), json!({"t": {"a": [1, 2], "b": 3}}));
}

#[test]
fn a_value_that_could_be_anything_gets_no_name() {
    for sql in ["SELECT check_login($1, $2)", "UPDATE t SET a = encrypt($1, trim($2))", "INSERT INTO t VALUES ($1, $2)"]
    {
        assert_eq!(binds(sql, Postgres), json!({"other": [1, 2]}), "{sql}");
    }
}

#[test]
fn no_literal_or_comment_stays_in_the_text() {
    let cases = [
        (Postgres, "SELECT 'x''x', E'x\\'x', $$x$$, $a$x$$x$a$ /* x /* x */ x */ -- x", "SELECT '?', E'?', '?', '?'"),
        (
            Postgres,
            "SELECT a\n  FROM t WHERE(b=1234 AND c ? 'x')LIMIT 10",
            "SELECT a FROM t WHERE (b = ? AND c ? '?') LIMIT 10",
        ),
        (Postgres, "SELECT 'x", "SELECT '?'"),
        (
            Sqlite,
            r#"UPDATE "t" SET "a" = "x", b = X'00' WHERE c = "t".d"#,
            r#"UPDATE "t" SET "a" = '?', b = X'?' WHERE c = "t".d"#,
        ),
        (Sqlite, r#"INSERT INTO t ("a") VALUES ("x")"#, r#"INSERT INTO t("a") VALUES ('?')"#),
        (Other, r#"SELECT 'x\'x', "x" # x"#, "SELECT '?', '?'"),
    ];
    for (dialect, sql, text) in cases {
        assert_eq!(stored(&Shape::read(sql, dialect).text), text);
    }
}

#[test]
fn a_step_is_named_by_its_operation_and_table() {
    let cases = [
        ("select extract(day from a), (select 1 from u) from public.t", "SELECT t"),
        ("WITH w AS (SELECT 1 FROM u) DELETE FROM t USING w", "DELETE t"),
        ("UPDATE OR IGNORE t SET a = 1", "UPDATE t"),
        ("CREATE TABLE IF NOT EXISTS t (a int)", "CREATE t"),
        ("SELECT EXISTS (SELECT 1 FROM t FOR UPDATE SKIP LOCKED)", "SELECT t"),
        ("SELECT now()", "SELECT"),
        ("", "SQL"),
    ];
    for (sql, name) in cases {
        assert_eq!(Shape::read(sql, Postgres).name, name, "{sql}");
    }
}

#[test]
fn result_columns_go_under_their_tables() {
    let stored = |sql, names: &[&str]| {
        let columns = Shape::read(sql, Postgres).columns(names.iter().copied());
        stored(&columns.row.fill(|index| index))
    };
    let sql = r#"SELECT t.a, u.a, u.b::text AS "c!: C", count(*) FROM t JOIN u USING (a)"#;
    let expected = json!({"t": {"a": 0}, "u": {"a": 1, "c": 2}, "count": 3, "(sources)": {"u": {"b": 2}}});
    assert_eq!(stored(sql, &["a", "a", "c!: C", "count"]), expected);
    assert_eq!(stored("SELECT * FROM t, u", &["a", "b", "a"]), json!({"t": {"a": 0, "b": 1}, "u": {"a": 2}}));
    assert_eq!(stored("SELECT x.* FROM t JOIN u x ON true", &["a"]), json!({"u": {"a": 0}}));
    assert_eq!(stored("DELETE FROM t RETURNING a", &["a"]), json!({"t": {"a": 0}}));
}

#[test]
fn a_renamed_value_is_repeated_under_the_columns_that_it_may_come_from() {
    let cases = [
        ("a x", json!({"t": {"a": 0}})),
        ("coalesce(lower(a), CAST(u.b AS text), '') || c::text AS x", json!({"t": {"a": 0, "c": 0}, "u": {"b": 0}})),
        ("CASE WHEN a = 1 THEN b WHEN c THEN NULL ELSE d END AS x", json!({"t": {"b": 0, "d": 0}})),
        ("(SELECT max(v.a) FROM v WHERE b = 1) AS x", json!({"v": {"a": 0}})),
        ("string_agg(a, ',' ORDER BY b) FILTER (WHERE c) AS x", json!({"t": {"a": 0}})),
        ("t.x", Value::Null),
        ("x AS \"x\"", Value::Null),
        ("count(a) AS x", Value::Null),
        ("a IS NULL AS x", Value::Null),
        ("EXISTS (SELECT a FROM v) AS x", Value::Null),
    ];
    for (item, expected) in cases {
        let columns = Shape::read(&format!("SELECT {item} FROM t, u"), Postgres).columns(["x"].into_iter());
        assert_eq!(stored(&columns.row.fill(|index| index))[SOURCES], expected, "{item}");
    }
}

#[test]
fn any_text_is_read_and_every_placeholder_has_a_place() {
    let pieces =
        "SELECT FROM INTO VALUES AS IN CASE END a é ( ) [ ] , . ; :: = ' \" ` $ $$ $1 ? ?0 \\ -- /* */ \n 123 E' ->>";
    let (pieces, mut random) = (pieces.split(' ').chain([" "; 9]).collect::<Vec<_>>(), fastrand::Rng::with_seed(1));
    for _ in 0..3000 {
        let sql: String = (0..random.usize(..24)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        for dialect in [Postgres, Sqlite, Other] {
            let placed = binds(&sql, dialect).to_string();
            for token in tokens(&sql, dialect) {
                let Kind::Bind(index) = token.kind else { continue };
                assert!(placed.contains(&index.wrapping_add(1).to_string()), "{sql}");
            }
        }
    }
}
