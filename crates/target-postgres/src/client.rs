//! One connection: its settings, statements with binary parameters, and the undoing of the last one.

use std::collections::HashMap;
use std::{io, mem};

use bytes::BytesMut;
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::{Error, Frame, Target, Wire};

pub(crate) const TEXT_FORMAT: i16 = 0;
pub(crate) const BINARY_FORMAT: i16 = 1;
const COPY_CHUNK_BYTES: usize = 256 << 10;
const MOST_PREPARED: usize = 512;

/// The text of a value must mean what it meant at the source. `search_path` stays the role's, for the
/// sake of the triggers of adopted tables. No timeout may end a long transaction, and the server must
/// soon notice a client that has vanished, since that frees its locks.
const SETTINGS: &str = "
    SELECT current_setting('server_version_num')::int / 10000, count(set_config(name, value, false))
    FROM (VALUES
        ('synchronous_commit', regexp_replace(current_setting('synchronous_commit'), 'off', 'on')),
        ('DateStyle', 'ISO,YMD'), ('IntervalStyle', 'iso_8601'), ('TimeZone', 'UTC'),
        ('bytea_output', 'hex'), ('extra_float_digits', '3'), ('array_nulls', 'on'),
        ('xmloption', 'content'), ('quote_all_identifiers', 'off'), ('row_security', 'off'),
        ('standard_conforming_strings', 'on'), ('client_min_messages', 'error'), ('jit', 'off'),
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('transaction_timeout', '0'),
        ('idle_session_timeout', '0'), ('idle_in_transaction_session_timeout', '0'),
        ('tcp_keepalives_idle', '10'), ('tcp_keepalives_interval', '5'),
        ('tcp_keepalives_count', '3')
    ) AS wanted (name, value) WHERE current_setting(name, true) IS NOT NULL";

pub(crate) struct Client {
    wire: Wire,
    /// The names of prepared statements, by their text.
    prepared: HashMap<String, String>,
    names_used: u64,
    planning: Option<Planning>,
    has_savepoint: bool,
    /// What to run before the next statement, in the same round trip.
    preamble: &'static [&'static str],
}

/// How statements should find their rows. A table's statistics say nothing of the rows that this
/// transaction has written, so the planner cannot be left to choose.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Planning {
    /// By an index, with one look for each given key.
    Keys,
    /// By an index, and joins are as the planner likes, since a trigger may have some.
    Index,
    /// As the planner likes, but with no join that reads one side again for each row of the other.
    Once,
    /// As the planner likes.
    Free,
}

impl Planning {
    /// For a statement that may need any of a table's rows.
    pub(crate) fn of_sweep(has_triggers: bool) -> Self {
        if has_triggers { Self::Free } else { Self::Once }
    }
}

/// Whether a statement is parsed and planned once, or for the parameters of each run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Plan {
    Kept,
    Fresh,
}

/// A value in its binary form, or NULL.
pub(crate) type Parameter<'a> = Option<&'a [u8]>;

#[derive(Default)]
pub(crate) struct Answer {
    pub(crate) rows: Vec<Row>,
    /// How many rows the last statement gave or changed.
    pub(crate) count: usize,
}

pub(crate) struct Row(Vec<String>);

impl Row {
    /// Empty for NULL.
    pub(crate) fn text(&self, index: usize) -> &str {
        self.0.get(index).map_or("", String::as_str)
    }

    pub(crate) fn flag(&self, index: usize) -> bool {
        self.text(index) == "t"
    }
}

impl Answer {
    /// The first value of the first row. Empty for NULL, or if there is no row.
    pub(crate) fn value(&self) -> &str {
        self.rows.first().map_or("", |row| row.text(0))
    }
}

impl Client {
    pub(crate) fn connect(url: &str) -> Result<Self, Fault> {
        let target = Target::parse(url).map_err(fault)?.primary_only();
        let mut client = Self {
            wire: target.connect_for_queries().map_err(fault)?,
            prepared: HashMap::new(),
            names_used: 0,
            planning: None,
            has_savepoint: false,
            preamble: &[],
        };
        if let Ok(version @ ..14) = client.run(SETTINGS).map_err(fault)?.value().parse::<u32>() {
            let message = format!("{target} is PostgreSQL {version}; upgrade it to 14 or later");
            return Err(Fault::new(FaultKind::Failed, message));
        }
        // A statement then ends soon after we die. A server on Windows refuses the setting.
        match client.run("SET client_connection_check_interval = '200ms'") {
            Err(error) if error.code() != Some("22023") => Err(fault(error)),
            _ => Ok(client),
        }
    }

    /// Runs any number of statements that have no parameters.
    pub(crate) fn run(&mut self, sql: &str) -> Result<Answer, Error> {
        self.send_simple(sql)?;
        self.answer()
    }

    /// Runs one statement, whose text gives the type of each parameter.
    pub(crate) fn execute(
        &mut self,
        sql: &str,
        parameters: &[Parameter<'_>],
        plan: Plan,
    ) -> Result<Answer, Error> {
        if self.prepared.len() >= MOST_PREPARED {
            self.prepared.clear();
            self.wire.query("DEALLOCATE ALL")?;
        }
        let known = self.prepared.get(sql).filter(|_| plan == Plan::Kept).cloned();
        let is_new = known.is_none();
        self.names_used += 1;
        let name = known.unwrap_or_else(|| match plan {
            Plan::Kept => format!("s{}", self.names_used),
            Plan::Fresh => String::new(),
        });
        let preamble = mem::take(&mut self.preamble);
        self.wire.send_request(sql, |out| {
            for statement in preamble {
                frontend::parse("", statement, [], out)?;
                bind_and_execute("", &[], &[], out)?;
            }
            if is_new {
                frontend::parse(&name, sql, [], out)?;
            }
            bind_and_execute(&name, parameters, &[], out)?;
            frontend::sync(out);
            Ok(())
        })?;
        let answer = self.answer()?;
        if is_new && plan == Plan::Kept {
            self.prepared.insert(sql.to_owned(), name);
        }
        Ok(answer)
    }

    /// Runs a `COPY ... FROM STDIN` of these parts. If it is refused, the server passes over them.
    pub(crate) fn copy_in(&mut self, sql: &str, parts: &[&[u8]]) -> Result<Answer, Error> {
        self.send_simple(sql)?;
        for chunk in parts.iter().flat_map(|part| part.chunks(COPY_CHUNK_BYTES)) {
            self.wire.send_copy_data(chunk)?;
        }
        self.wire.send_copy_done()?;
        self.answer()
    }

    /// Hands over the rows of a query as they come, with each column in the given format.
    pub(crate) fn stream(
        &mut self,
        sql: &str,
        formats: &[i16],
        mut visit: impl FnMut(Frame<'_>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let request = |out: &mut BytesMut| {
            frontend::parse("", sql, [], out)?;
            bind_and_execute("", &[], formats, out)?;
            frontend::sync(out);
            Ok(())
        };
        self.wire.send_request(sql, request).map_err(fault)?;
        loop {
            match self.wire.await_frame().map_err(fault)? {
                Frame { tag: b'Z', .. } => return Ok(()),
                row @ Frame { tag: b'D', .. } => visit(row)?,
                _ => {}
            }
        }
    }

    /// Sets the point that [`undo`](Self::undo) goes back to, just before the next statement.
    pub(crate) fn mark(&mut self) {
        let statements = &["RELEASE mark", "SAVEPOINT mark"];
        self.preamble = &statements[usize::from(!self.has_savepoint)..];
        self.has_savepoint = true;
    }

    pub(crate) fn undo(&mut self) -> Result<(), Error> {
        self.run("ROLLBACK TO mark").map(drop)
    }

    pub(crate) fn commit(&mut self) -> Result<(), Error> {
        self.has_savepoint = false;
        // The server takes the commit of a failed transaction for a rollback, and does not complain.
        // It does refuse a query there.
        self.run("SELECT; COMMIT").map(drop)
    }

    pub(crate) fn roll_back(&mut self) -> Result<(), Error> {
        (self.has_savepoint, self.planning) = (false, None);
        self.run("ROLLBACK").map(drop)
    }

    /// Call it before [`mark`](Self::mark), or an undo would take it back.
    pub(crate) fn plan_by(&mut self, planning: Planning) -> Result<(), Error> {
        if self.planning.replace(planning) == Some(planning) {
            return Ok(());
        }
        let scans = matches!(planning, Planning::Once | Planning::Free);
        let (joins, loops) = (planning != Planning::Keys, planning != Planning::Once);
        let settings = format!(
            "SET enable_seqscan = {scans}; SET enable_hashjoin = {joins};
             SET enable_mergejoin = {joins}; SET enable_nestloop = {loops}"
        );
        self.run(&settings).map(drop)
    }

    fn send_simple(&mut self, sql: &str) -> Result<(), Error> {
        let statements = [mem::take(&mut self.preamble), &[sql]].concat().join("; ");
        self.wire.send_request(sql, |out| frontend::query(&statements, out))
    }

    fn answer(&mut self) -> Result<Answer, Error> {
        let mut answer = Answer::default();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        loop {
            match self.wire.await_frame() {
                Ok(Frame { tag: b'Z', .. }) => return Ok(answer),
                Ok(row @ Frame { tag: b'D', .. }) => {
                    let fields = row.fields().map(|field| text(field.unwrap_or_default()));
                    answer.rows.push(Row(fields.collect()));
                }
                Ok(Frame { tag: b'C', body, .. }) => {
                    let tag = text(body);
                    let last_word = tag.trim_end_matches('\0').rsplit(' ').next();
                    answer.count = last_word.and_then(|word| word.parse().ok()).unwrap_or(0);
                }
                Ok(_) => {}
                Err(error) => return self.wire.finish_query().and(Err(error)),
            }
        }
    }
}

fn bind_and_execute(
    statement: &str,
    parameters: &[Parameter<'_>],
    result_formats: &[i16],
    out: &mut BytesMut,
) -> io::Result<()> {
    let write = |parameter: &Parameter<'_>, out: &mut BytesMut| {
        out.extend_from_slice(parameter.unwrap_or_default());
        Ok(if parameter.is_some() { IsNull::No } else { IsNull::Yes })
    };
    let results = result_formats.iter().copied();
    frontend::bind("", statement, [BINARY_FORMAT], parameters, write, results, out)
        .map_err(|_| io::Error::other("the rows are too large for one statement"))?;
    frontend::execute("", 0, out)
}

pub(crate) fn fault(error: Error) -> Fault {
    match &error {
        _ if error.is_transient() => Fault::new(FaultKind::Transient, error),
        _ if error.is_config() => Fault::new(FaultKind::Config, error),
        _ if error.code() == Some("42501") => Fault::new(FaultKind::Failed, error)
            .with_advice("; docs/warehouse.md lists the rights that a target's role needs"),
        _ => Fault::new(FaultKind::Failed, error),
    }
}

/// Whether the server refused the rows, as opposed to the role, the connection or the statement.
pub(crate) fn is_about_rows(error: &Error) -> bool {
    let is_other =
        |code: &str| ["08", "42", "58", "XX"].iter().any(|class| code.starts_with(class));
    !error.is_transient() && !error.code().is_none_or(is_other)
}
