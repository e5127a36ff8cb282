//! Statements with parameters and typed rows, on a [`Wire`], whose every wait has a deadline.
//!
//! Parameters go as text, and rows come in binary.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tjnl_pg_connect::postgres::types::{FromSql, Type};
use tjnl_pg_connect::{Frame, Wire};

use crate::session::{Failure, Result};

const BINARY: i16 = 1;
/// The server can start on a `COPY` while the rest of it is sent.
const COPY_CHUNK_BYTES: usize = 64 << 10;

pub(crate) struct Client {
    wire: Wire,
    prepared: u32,
    /// Whether a notification has come that nobody has been told of.
    notified: bool,
}

/// A statement that the server has parsed.
pub(crate) struct Statement {
    name: String,
    sql: String,
}

pub(crate) struct Row {
    columns: Arc<[(String, Type)]>,
    data: Vec<u8>,
    fields: Vec<Option<Range<usize>>>,
}

/// A parameter, which is NULL if it has no text.
pub(crate) type Parameter = Option<String>;

pub(crate) fn value(value: impl ToString) -> Parameter {
    Some(value.to_string())
}

#[derive(Default)]
struct Answer {
    rows: Vec<Row>,
    /// How many rows the last statement gave or changed.
    count: u64,
}

impl Client {
    pub(crate) fn new(wire: Wire) -> Self {
        Self { wire, prepared: 0, notified: false }
    }

    /// Runs any number of statements that have no parameters.
    pub(crate) fn batch_execute(&mut self, sql: &str) -> Result<()> {
        self.wire.send_query(sql)?;
        self.answer().map(drop)
    }

    /// Runs statements if the server answers within `at_most`. The connection is of no more use.
    pub(crate) fn farewell(&mut self, sql: &str, at_most: Duration) -> Result<()> {
        self.wire.send_query(sql)?;
        self.skip_to(b'Z', at_most).map(drop)
    }

    /// Returns how many rows it changed.
    pub(crate) fn execute(&mut self, sql: &str, parameters: &[Parameter]) -> Result<u64> {
        Ok(self.request("", sql, parameters)?.count)
    }

    pub(crate) fn query(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        Ok(self.request("", sql, parameters)?.rows)
    }

    pub(crate) fn query_one(&mut self, sql: &str, parameters: &[Parameter]) -> Result<Row> {
        self.query(sql, parameters)?.pop().ok_or(Failure::NoRow)
    }

    pub(crate) fn prepare(&mut self, sql: String) -> Result<Statement> {
        self.prepared += 1;
        let name = format!("s{}", self.prepared);
        self.wire.send_request(&sql, |out| {
            frontend::parse(&name, &sql, [], out)?;
            frontend::sync(out);
            Ok(())
        })?;
        self.answer()?;
        Ok(Statement { name, sql })
    }

    pub(crate) fn query_prepared(
        &mut self,
        Statement { name, sql }: &Statement,
        parameters: &[Parameter],
    ) -> Result<Vec<Row>> {
        Ok(self.request(name, sql, parameters)?.rows)
    }

    /// Runs a `COPY ... FROM STDIN` of these parts. If it is refused, the server passes over them.
    pub(crate) fn copy_in(&mut self, sql: &str, parts: &[&[u8]]) -> Result<()> {
        self.wire.send_query(sql)?;
        for chunk in parts.iter().flat_map(|part| part.chunks(COPY_CHUNK_BYTES)) {
            self.wire.send_copy_data(chunk)?;
        }
        self.wire.send_copy_done()?;
        self.answer().map(drop)
    }

    /// Whether a notification has come since the last call, or comes within `at_most`.
    pub(crate) fn notified_within(&mut self, at_most: Duration) -> Result<bool> {
        Ok(std::mem::take(&mut self.notified) || self.skip_to(b'A', at_most)?)
    }

    /// Forgets the notifications that have come.
    pub(crate) fn clear_notifications(&mut self) -> Result<()> {
        while self.notified_within(Duration::ZERO)? {}
        Ok(())
    }

    fn skip_to(&mut self, tag: u8, at_most: Duration) -> Result<bool> {
        let start = Instant::now();
        while self.wire.receive(at_most.saturating_sub(start.elapsed()))? {
            if self.wire.next_frame()?.is_some_and(|frame| frame.tag == tag) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs the prepared statement `name`, or `sql` if that is empty.
    fn request(&mut self, name: &str, sql: &str, parameters: &[Parameter]) -> Result<Answer> {
        self.wire.send_request(sql, |out| {
            if name.is_empty() {
                frontend::parse("", sql, [], out)?;
            }
            let bound = frontend::bind(
                "",
                name,
                [],
                parameters,
                |parameter, out| {
                    out.extend_from_slice(parameter.as_deref().unwrap_or("").as_bytes());
                    Ok(if parameter.is_some() { IsNull::No } else { IsNull::Yes })
                },
                [BINARY],
                out,
            );
            bound.map_err(|_| io::Error::other("a parameter is too long to send"))?;
            frontend::describe(b'P', "", out)?;
            frontend::execute("", 0, out)?;
            frontend::sync(out);
            Ok(())
        })?;
        self.answer()
    }

    fn answer(&mut self) -> Result<Answer> {
        let mut answer = Answer::default();
        let mut columns = Arc::default();
        loop {
            match self.wire.await_frame() {
                Ok(Frame { tag: b'Z', .. }) => return Ok(answer),
                Ok(Frame { tag: b'A', .. }) => self.notified = true,
                Ok(Frame { tag: b'T', body, .. }) => columns = describe(body),
                Ok(Frame { tag: b'C', body, .. }) => answer.count = count(body).unwrap_or(0),
                Ok(frame @ Frame { tag: b'D', .. }) => answer.rows.push(Row::new(&columns, frame)),
                Ok(_) => {}
                Err(error) => return Ok(self.wire.finish_query().and(Err(error))?),
            }
        }
    }
}

/// The names and types in a RowDescription.
fn describe(body: &[u8]) -> Arc<[(String, Type)]> {
    let mut rest = body.get(2..).unwrap_or_default();
    let next = || {
        let (name, after) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        // The name's end, a table and a column come before the type, and 8 bytes after it.
        let oid = u32::from_be_bytes(*after.get(7..)?.first_chunk()?);
        rest = after.get(19..)?;
        let kind = Type::from_oid(oid).unwrap_or(Type::VOID);
        Some((String::from_utf8_lossy(name).into_owned(), kind))
    };
    std::iter::from_fn(next).collect()
}

/// The number that ends a CommandComplete.
fn count(body: &[u8]) -> Option<u64> {
    str::from_utf8(body).ok()?.trim_end_matches('\0').rsplit(' ').next()?.parse().ok()
}

impl Row {
    fn new(columns: &Arc<[(String, Type)]>, frame: Frame<'_>) -> Self {
        let mut data = Vec::with_capacity(frame.body.len());
        let mut fields = Vec::with_capacity(columns.len());
        for field in frame.fields() {
            fields.push(field.map(|field| data.len()..data.len() + field.len()));
            data.extend_from_slice(field.unwrap_or_default());
        }
        Self { columns: columns.clone(), data, fields }
    }

    pub(crate) fn get<'a, T: FromSql<'a>>(&'a self, index: usize) -> Result<T> {
        let column = self.columns.get(index);
        let read = || {
            let (_, kind) = column.filter(|(_, kind)| T::accepts(kind))?;
            let field = self.fields.get(index)?.clone().map(|range| &self.data[range]);
            T::from_sql_nullable(kind, field).ok()
        };
        let name = || column.map_or_else(|| (index + 1).to_string(), |(name, _)| name.clone());
        read().ok_or_else(|| Failure::Column(name()))
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|(column, _)| column == name)
    }

    pub(crate) fn named<'a, T: FromSql<'a>>(&'a self, name: &str) -> Result<T> {
        let index = self.columns.iter().position(|(column, _)| column == name);
        self.get(index.ok_or_else(|| Failure::Column(name.to_owned()))?)
    }
}
