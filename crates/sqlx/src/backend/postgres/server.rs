//! As much of a PostgreSQL server as sqlx needs to read a reply that it is handed. It sees none of the user's SQL.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use super::catalog::Catalog;
use super::types::{TEXT, Type};
use super::wire::{Reader, Reply, Rows, put_value};

/// The statements that ask for the reply which was handed over last. Any other is a question of sqlx's about types.
pub(super) const NEXT_REPLY: &str = "next reply";
pub(super) const SAME_REPLY: &str = "same reply";

/// Reads the client's first message, and says whether it logs in as `user`.
pub(super) fn is_from(mut client: &TcpStream, user: &str) -> bool {
    let mut greet = || {
        client.set_nodelay(true)?;
        client.set_read_timeout(Some(Duration::from_secs(60)))?;
        let greeting = body(&mut client)?;
        client.set_read_timeout(None).map(|()| greeting)
    };
    greet().is_ok_and(|greeting| greeting.split(|byte| *byte == 0).any(|field| field == user.as_bytes()))
}

/// Serves the client until it goes away.
pub(super) fn serve(mut client: &TcpStream, replies: &Receiver<Reply>) -> io::Result<()> {
    let (mut from, mut session) = (BufReader::new(client), Session::default());
    session.out.message(b'R', &[0; 4]);
    session.out.message(b'Z', b"I");
    loop {
        if from.buffer().is_empty() {
            client.write_all(&std::mem::take(&mut session.out.0))?;
        }
        let mut kind = [0];
        from.read_exact(&mut kind)?;
        let body = body(&mut from)?;
        if let Some(reply) = replies.try_iter().last() {
            session.catalog.learn(&reply);
            session.reply = Some(reply);
        }
        session.answer(kind[0], Reader(&body)).ok_or(io::ErrorKind::InvalidData)?;
    }
}

/// Reads a length, which counts itself, and what follows it.
fn body(from: &mut impl Read) -> io::Result<Vec<u8>> {
    const LONGEST: u32 = 1 << 20;
    let (mut length, mut body) = ([0; 4], Vec::new());
    from.read_exact(&mut length)?;
    from.take(u32::from_be_bytes(length).saturating_sub(4).min(LONGEST).into()).read_to_end(&mut body)?;
    Ok(body)
}

#[derive(Default)]
struct Session {
    out: Out,
    reply: Option<Reply>,
    catalog: Catalog,
    /// The text of each prepared statement, by its name.
    statements: BTreeMap<String, String>,
    /// The statement that was bound last, and its first argument if that is an OID.
    bound: (String, Option<u32>),
}

impl Session {
    fn answer(&mut self, kind: u8, mut message: Reader<'_>) -> Option<()> {
        match kind {
            // Parse
            b'P' => {
                self.statements.insert(message.text()?.to_owned(), message.text()?.to_owned());
                self.out.message(b'1', &[]);
            }
            // Describe
            b'D' => {
                message.array::<1>()?;
                let sql = self.statements.get(message.text()?)?.clone();
                self.out.message(b't', &[0, 0]);
                // sqlx looks up the types that it hears of here, and would fail on one that has no definition.
                let oid = |type_: &Type| if let Type::Unresolved = type_ { TEXT } else { type_.oid() };
                self.write(&sql, None, |out, reply| out.columns(reply, oid));
            }
            // Bind
            b'B' => {
                let (_portal, statement) = (message.text()?, message.text()?);
                (0..message.u16()?).try_for_each(|_| message.u16().map(drop))?;
                let first = message.u16().filter(|count| *count > 0).and_then(|_| Reader(message.value()??).u32());
                self.bound = (self.statements.get(statement)?.clone(), first);
                self.out.message(b'2', &[]);
            }
            // Execute
            b'E' => self.write(&self.bound.0.clone(), self.bound.1, Out::rows),
            // Close
            b'C' => self.out.message(b'3', &[]),
            // Query, with no arguments
            b'Q' => {
                let sql = message.text()?;
                self.write(sql, None, |out, reply| out.columns(reply, Type::oid));
                self.write(sql, None, Out::rows);
                self.out.message(b'Z', b"I");
            }
            // Sync
            b'S' => self.out.message(b'Z', b"I"),
            _ => {}
        }
        Some(())
    }

    fn write(&mut self, sql: &str, argument: Option<u32>, part: impl Fn(&mut Out, &Reply)) {
        match &self.reply {
            Some(reply) if [NEXT_REPLY, SAME_REPLY].contains(&sql) => part(&mut self.out, reply),
            _ => part(&mut self.out, &Reply::Rows(self.catalog.answer(sql, argument))),
        }
    }
}

#[derive(Default)]
struct Out(Vec<u8>);

impl Out {
    fn message(&mut self, kind: u8, body: &[u8]) {
        self.0.push(kind);
        self.0.extend((body.len() as u32 + 4).to_be_bytes());
        self.0.extend(body);
    }

    fn columns(&mut self, reply: &Reply, oid: fn(&Type) -> u32) {
        let Reply::Rows(Rows { columns, .. }) = reply else { return self.message(b'n', &[]) };
        let mut body = (columns.len() as u16).to_be_bytes().to_vec();
        for (name, type_) in columns {
            let (no_table, no_size_or_modifier, no_format) = ([0; 6], [0xff; 6], [0; 2]);
            let parts = [name.as_bytes(), &[0], &no_table, &oid(type_).to_be_bytes(), &no_size_or_modifier, &no_format];
            body.extend(parts.concat());
        }
        self.message(b'T', &body);
    }

    fn rows(&mut self, reply: &Reply) {
        match reply {
            Reply::Rows(Rows { rows, affected, .. }) => {
                for row in rows {
                    let mut body = (row.len() as u16).to_be_bytes().to_vec();
                    row.iter().for_each(|value| put_value(&mut body, value));
                    self.message(b'D', &body);
                }
                self.message(b'C', format!("SELECT {affected}\0").as_bytes());
            }
            Reply::Error(fields) => {
                let fields = fields.iter().flat_map(|(code, text)| [&[*code], text.as_bytes(), &[0]].concat());
                self.message(b'E', &fields.chain([0]).collect::<Vec<_>>());
            }
        }
    }
}
