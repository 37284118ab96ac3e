//! Answers the questions that sqlx asks about a type which is not built in. Without them it cannot decode a composite.

use std::collections::BTreeMap;

use super::types::{Definition, Type};
use super::wire::{Reply, Rows, Value};

/// The name and the definition of each type, by OID.
#[derive(Default)]
pub(super) struct Catalog(BTreeMap<u32, (String, Definition)>);

impl Catalog {
    pub(super) fn learn(&mut self, reply: &Reply) {
        if let Reply::Rows(rows) = reply {
            rows.columns.iter().for_each(|(_, type_)| self.add(type_));
        }
    }

    fn add(&mut self, type_: &Type) {
        let Type::Custom(name, definition) = type_ else { return };
        match &**definition {
            Definition::Domain(part) | Definition::Array(part) | Definition::Range(part) => self.add(part),
            Definition::Composite(fields) => fields.iter().for_each(|(_, part)| self.add(part)),
            Definition::Base | Definition::Enum(_) => {}
        }
        self.0.insert(type_.oid(), (name.clone(), (**definition).clone()));
    }

    /// sqlx 0.9 asks about several types in one query, whose text has their OIDs. The answer is all text.
    #[cfg(not(sqlx08))]
    pub(super) fn answer(&self, sql: &str, _: Option<u32>) -> Rows {
        let quote = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""));
        let list =
            |items: Vec<String>| format!("{{{}}}", items.iter().map(|it| quote(it)).collect::<Vec<_>>().join(","));
        let row = |oid: u32| {
            let (name, definition) = self.0.get(&oid)?;
            let (mut parts, mut labels, mut fields) = ([None, None, None], Vec::new(), Vec::new());
            match definition {
                Definition::Base => {}
                Definition::Array(element) => parts[0] = Some(element.oid().to_string()),
                Definition::Domain(base) => parts[1] = Some(base.oid().to_string()),
                Definition::Range(bound) => parts[2] = Some(bound.oid().to_string()),
                Definition::Enum(own) => labels.clone_from(own),
                Definition::Composite(own) => {
                    fields = own.iter().map(|(name, type_)| format!("({},{})", quote(name), type_.oid())).collect();
                }
            }
            let [kind, category] = class(definition).map(str::to_owned);
            let texts = [oid.to_string(), name.clone(), name.clone(), kind, category, list(labels), list(fields)];
            Some(texts.map(Some).into_iter().chain(parts).chain([None]).map(|it| it.map(String::into_bytes)).collect())
        };
        let asked = sql.split("(NULL, ").skip(1).filter_map(|rest| rest.split(')').next()?.parse().ok());
        let columns = "oid:oid pretty_name:text catalog_name:text typtype:char typcategory:char enum_labels:text[] \
                       record_attributes:record[] typelem:oid typbasetype:oid rngsubtype:oid original_name:text";
        rows(columns, asked.filter_map(row).collect())
    }

    /// sqlx 0.8 asks about one type at a time, with its OID as the argument, and then about its parts.
    #[cfg(sqlx08)]
    pub(super) fn answer(&self, sql: &str, oid: Option<u32>) -> Rows {
        let (text, number) = (|text: &str| Some(Vec::from(text)), |oid: u32| Some(oid.to_be_bytes().to_vec()));
        let found = oid.and_then(|oid| self.0.get(&oid));
        let parts = match found.map(|(_, definition)| definition) {
            Some(Definition::Enum(labels)) => labels.iter().map(|label| vec![text(label)]).collect(),
            Some(Definition::Composite(fields)) => {
                fields.iter().map(|(name, type_)| vec![text(name), number(type_.oid())]).collect()
            }
            Some(Definition::Range(bound)) => vec![vec![number(bound.oid())]],
            _ => Vec::new(),
        };
        let columns = [("pg_enum", "label:text"), ("pg_attribute", "name:text type:oid"), ("pg_range", "bound:oid")];
        if let Some((_, columns)) = columns.iter().find(|(table, _)| sql.contains(table)) {
            return rows(columns, parts);
        }
        let row = found.zip(oid).map(|((name, definition), oid)| {
            let part = if let Definition::Array(part) | Definition::Domain(part) = definition { part.oid() } else { 0 };
            let [kind, category] = class(definition);
            vec![text(name), text(kind), text(category), number(oid), number(part), number(part)]
        });
        rows("name:text kind:char category:char relation:oid element:oid base:oid", row.into_iter().collect())
    }
}

/// The type's `typtype` and `typcategory` in `pg_type`.
fn class(definition: &Definition) -> [&'static str; 2] {
    match definition {
        Definition::Base => ["b", "U"],
        Definition::Enum(_) => ["e", "E"],
        Definition::Domain(_) => ["d", "U"],
        Definition::Array(_) => ["b", "A"],
        Definition::Range(_) => ["r", "R"],
        Definition::Composite(_) => ["c", "C"],
    }
}

/// `columns` lists them as `name:type`.
fn rows(columns: &str, rows: Vec<Vec<Value>>) -> Rows {
    let columns = columns.split_whitespace().filter_map(|column| column.split_once(':'));
    Rows {
        columns: columns.map(|(name, type_)| (name.to_owned(), Type::named(type_))).collect(),
        rows,
        ..Rows::default()
    }
}
