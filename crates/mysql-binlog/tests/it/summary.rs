//! Words events and statements briefly, so that what a test expects fits on a line.

use std::io::BufRead;

use tjnl_mysql_binlog::{
    Alteration, Body, Creation, Error, Event, EventReader, Name, Reference, Statement,
};

/// Reads to the end, and gives what `visit` makes of each event.
pub(crate) fn read<T>(
    input: impl BufRead,
    mut visit: impl FnMut(Event<'_>) -> Option<T>,
) -> Result<Vec<T>, Error> {
    let (mut reader, mut found) = (EventReader::new(input), Vec::new());
    while !reader.has_ended()? {
        found.extend(visit(reader.next_event()?));
    }
    Ok(found)
}

/// What an event does to rows. Nothing is said of one that the two servers need not share.
pub(crate) fn body(body: &Body<'_>, database: &str) -> Option<String> {
    Some(match body {
        Body::Begin(group) => match &group.xa {
            Some(xid) => format!("group {xid}"),
            None => "group".to_owned(),
        },
        Body::Query(query) => match query.statement() {
            Statement::Begin => return None,
            other => statement(&other, database),
        },
        Body::TableMap(map) => format!("map {}", map.table),
        Body::Rows(rows) => {
            let present = |bitmap: &[u8]| match bitmap {
                [] => "-".to_owned(),
                _ => {
                    (0..rows.width).map(|at| (bitmap[at / 8] >> (at % 8) & 1).to_string()).collect()
                }
            };
            let (before, after) = (present(rows.present_before), present(rows.present_after));
            let end = if rows.ends_statement { "." } else { "" };
            format!("{:?} {before} {after} {}{end}", rows.kind, rows.images.len())
        }
        Body::Commit => "commit".to_owned(),
        Body::XaPrepare { xid, is_one_phase: false } => format!("prepare {xid}"),
        Body::XaPrepare { xid, is_one_phase: true } => format!("one phase {xid}"),
        Body::Incident(reason) => format!("incident: {reason}"),
        Body::StatementData => "data".to_owned(),
        Body::Format
        | Body::Rotate { .. }
        | Body::Heartbeat
        | Body::Earlier(_)
        | Body::Stop
        | Body::Other => {
            return None;
        }
    })
}

/// A table in the given database is named without it.
pub(crate) fn statement(statement: &Statement, database: &str) -> String {
    let words = Words(database);
    let names = |names: &[Name]| names.iter().map(|it| format!(" {}", words.name(it))).collect();
    match statement {
        Statement::Savepoint(name) => format!("savepoint {name}"),
        Statement::RollbackTo(name) => format!("rollback to {name}"),
        Statement::XaStart(xid) => format!("xa start {xid}"),
        Statement::XaEnd => "xa end".to_owned(),
        Statement::XaCommit(xid) => format!("xa commit {xid}"),
        Statement::XaRollback(xid) => format!("xa rollback {xid}"),
        Statement::Truncate(name) => format!("truncate {}", words.name(name)),
        Statement::Create(creation) => words.creation(creation),
        Statement::Drop(dropped) => ["drop".to_owned(), names(dropped)].concat(),
        Statement::DropDatabase(name) => format!("drop database {name}"),
        Statement::Rename(pairs) => {
            let pair = |(from, to): &(Name, Name)| [words.name(from), words.name(to)].join(">");
            format!("rename {}", pairs.iter().map(pair).collect::<Vec<_>>().join(" "))
        }
        Statement::Alter(name, alterations) => {
            let clauses = alterations.iter().map(|it| format!(", {}", words.alteration(it)));
            format!("alter {}{}", words.name(name), clauses.collect::<String>())
        }
        Statement::Unclear { names: touched, .. } => {
            ["unclear".to_owned(), names(touched)].concat()
        }
        Statement::Writes { names: written } => ["writes".to_owned(), names(written)].concat(),
        Statement::Begin | Statement::Commit | Statement::Rollback | Statement::Harmless => {
            format!("{statement:?}").to_lowercase()
        }
    }
}

struct Words<'a>(&'a str);

impl Words<'_> {
    fn name(&self, Name { database, table }: &Name) -> String {
        if database == self.0 { table.clone() } else { format!("{database}.{table}") }
    }

    fn creation(&self, creation: &Creation) -> String {
        let (name, columns) = (self.name(&creation.name), creation.columns.join(" "));
        let mut parts = vec![format!("create {name}({columns})")];
        parts.extend(creation.like.iter().map(|like| format!("like {}", self.name(like))));
        parts.extend(creation.cascades.iter().map(|reference| self.cascade(reference)));
        let flags = [
            (creation.if_not_exists, "if new"),
            (creation.or_replace, "replacing"),
            (creation.holds_open, "open"),
            (creation.may_have_rows, "with rows"),
        ];
        parts.extend(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_string()));
        parts.join(", ")
    }

    fn cascade(&self, reference: &Reference) -> String {
        let (parent, columns) = (self.name(&reference.parent), reference.parent_columns.join(" "));
        let on_delete = if reference.on_delete { " delete" } else { "" };
        let on_update = if reference.on_update { " update" } else { "" };
        format!("cascade {parent}({columns}){on_delete}{on_update}")
    }

    fn alteration(&self, alteration: &Alteration) -> String {
        match alteration {
            Alteration::AddColumn { name, is_all_null: true } => format!("null {name}"),
            Alteration::AddColumn { name, is_all_null: false } => format!("filled {name}"),
            Alteration::DropColumn(name) => format!("drop {name}"),
            Alteration::RenameColumn { from, to } => format!("{from}>{to}"),
            Alteration::RenameTable(name) => format!("to {}", self.name(name)),
            Alteration::AddCascade(reference) => self.cascade(reference),
            Alteration::DropForeignKey => "no foreign key".to_owned(),
            Alteration::MovesRows(name) => format!("moves {}", self.name(name)),
            Alteration::MayChangeRows(reason) => format!("({reason})"),
        }
    }
}

/// Statements, and what is expected of them.
pub(crate) struct Case {
    pub(crate) sql: String,
    pub(crate) expected: String,
}

/// Reads a file of cases. Each is SQL on one or more lines, and then `=>` and its summary. One that
/// opens with `mysql:` or `mariadb:` is only for that server. A line that opens with `//` is a note.
pub(crate) fn cases(text: &str, is_mariadb: bool) -> Vec<Case> {
    let (ours, theirs) =
        if is_mariadb { ("mariadb: ", "mysql: ") } else { ("mysql: ", "mariadb: ") };
    let (mut cases, mut lines) = (Vec::new(), String::new());
    for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with("//")) {
        let Some((last, expected)) = line.split_once("=>") else {
            lines.extend([line, "\n"]);
            continue;
        };
        let sql = std::mem::take(&mut lines) + last;
        if !sql.starts_with(theirs) {
            let sql = sql.strip_prefix(ours).unwrap_or(&sql).trim_end().to_owned();
            cases.push(Case { sql, expected: expected.trim().to_owned() });
        }
    }
    assert!(lines.is_empty() && !cases.is_empty(), "a case has no summary: {lines}");
    cases
}

/// Fails with all the cases that gave something else.
#[track_caller]
pub(crate) fn assert_all(cases: &[Case], found: impl IntoIterator<Item = String>) {
    let found: Vec<_> = found.into_iter().collect();
    assert_eq!(found.len(), cases.len());
    let wrong = cases.iter().zip(found).filter(|(case, found)| case.expected != *found);
    let report = |(Case { sql, expected }, found): (&Case, String)| {
        format!("{sql}\n  expected {expected}\n  found    {found}\n")
    };
    let report: String = wrong.map(report).collect();
    assert!(report.is_empty(), "\n{report}");
}
