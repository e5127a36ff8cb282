//! What is asked of capture through the database, so that it has a place in the log.
//!
//! A request is a row of the home's table `requests`. Its number is given under the lock of the system's
//! row, so numbers rise in the order of the log. The row stays until a journal's position holds it.

use serde::Deserialize;
use serde_json::json;
use tjnl_model::admin::SnapshotRequest;
use tjnl_model::{Checkpoint, Column, Fault, FaultKind, Remedy, Value};
use tjnl_mysql_connect::{Connection, quote_text};

use crate::objects;
use crate::site::Site;

/// A position holds each open request, so its size has a bound.
const MAX_DETAIL_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Snapshot(SnapshotRequest),
    Checkpoint(Checkpoint),
    /// The table changes so far are accepted.
    Accept,
    /// The snapshots that have been asked for so far are withdrawn.
    Withdraw,
    Barrier,
}

/// What an insert into a table of the home says to this system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Heard {
    Request(u64, Request),
    /// The application's checkpoint, which is for every system.
    Checkpoint(Checkpoint),
    /// A row of `markers` that is no checkpoint, and why.
    Ignored(String),
}

/// The column `detail`, as JSON. Each kind of request uses its own fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    tables: Vec<String>,
    only_queue: Option<String>,
    name: String,
    id: Option<String>,
}

/// Commits a request, and gives its number. After a fault the connection must be dropped.
pub(crate) fn issue(sql: &mut Connection, site: &Site, request: &Request) -> Result<u64, Fault> {
    let (kind, detail) = request.encode();
    if detail.len() > MAX_DETAIL_BYTES {
        return Err(Fault::new(
            FaultKind::Config,
            "the list of tables is over 1 MiB; use patterns with * to shorten it",
        ));
    }
    sql.execute("START TRANSACTION")?;
    objects::update(sql, site, "last_request = last_request + 1")?;
    let last =
        format!("SELECT last_request FROM {} WHERE {}", site.in_home("systems"), site.own_rows());
    let number: u64 = sql.one(&last)?.parse(0)?;
    sql.execute(&format!(
        "INSERT INTO {} (journal, number, kind, detail) VALUES ({}, {number}, '{kind}', {})",
        site.in_home("requests"),
        quote_text(&site.journal()),
        quote_text(&detail)
    ))?;
    sql.execute("COMMIT")?;
    Ok(number)
}

/// This system's requests with a higher number, in order.
pub(crate) fn after(
    sql: &mut Connection,
    site: &Site,
    number: u64,
) -> Result<Vec<(u64, Request)>, Fault> {
    let rows = objects::unless_absent(sql.query(&format!(
        "SELECT number, kind, detail FROM {} WHERE {} AND number > {number} ORDER BY number",
        site.in_home("requests"),
        site.own_rows()
    )))?;
    let mut requests = Vec::new();
    for row in rows {
        let request =
            Request::decode(row.text(1)?, row.text(2)?).ok_or_else(|| unreadable(site))?;
        requests.push((row.parse(0)?, request));
    }
    Ok(requests)
}

/// Reads a row that the log shows inserted into a table of the home. `None` if it is not for this system.
pub(crate) fn hear(
    site: &Site,
    table: &str,
    columns: &[Column],
    inserted: &[Value<'_>],
) -> Result<Option<Heard>, Fault> {
    let value = |name: &str| {
        let found = columns.iter().zip(inserted).find(|(column, _)| column.name == name);
        found.map_or(Value::NotSupplied, |(_, value)| *value)
    };
    match table {
        "markers" => Ok(Some(marker(value("name"), value("id")))),
        "requests" if value("journal") == Value::Text(&site.journal()) => {
            let heard = match (value("number"), value("kind"), value("detail")) {
                (Value::Int(number @ 1..), Value::Text(kind), Value::Text(detail)) => {
                    Request::decode(kind, detail).map(|it| Heard::Request(number as u64, it))
                }
                _ => None,
            };
            heard.ok_or_else(|| unreadable(site)).map(Some)
        }
        _ => Ok(None),
    }
}

impl Request {
    fn encode(&self) -> (&'static str, String) {
        let (kind, detail) = match self {
            Self::Snapshot(it) => {
                ("snapshot", json!({"tables": it.tables, "only_queue": it.only_queue}))
            }
            Self::Checkpoint(it) => ("checkpoint", json!({"name": it.name(), "id": it.id()})),
            Self::Accept => ("accept", json!({})),
            Self::Withdraw => ("withdraw", json!({})),
            Self::Barrier => ("barrier", json!({})),
        };
        (kind, detail.to_string())
    }

    fn decode(kind: &str, detail: &str) -> Option<Self> {
        let Detail { tables, only_queue, name, id } = serde_json::from_str(detail).ok()?;
        Some(match kind {
            "snapshot" => {
                let mut request = SnapshotRequest::default();
                request.tables = tables;
                request.only_queue = only_queue;
                Self::Snapshot(request)
            }
            "checkpoint" => Self::Checkpoint(Checkpoint::new(&name, id.as_deref()).ok()?),
            "accept" => Self::Accept,
            "withdraw" => Self::Withdraw,
            "barrier" => Self::Barrier,
            _ => return None,
        })
    }
}

/// The procedure lets no bad marker through, so one comes only of an insert by hand.
fn marker(name: Value<'_>, id: Value<'_>) -> Heard {
    let checkpoint = match (name, id) {
        (Value::Text(name), Value::Text(id)) => Checkpoint::new(name, Some(id)),
        (Value::Text(name), Value::Null) => Checkpoint::new(name, None),
        _ => return Heard::Ignored("the log lacks its name or its id".to_owned()),
    };
    checkpoint.map_or_else(|why| Heard::Ignored(why.to_string()), Heard::Checkpoint)
}

fn unreadable(site: &Site) -> Fault {
    let cause = format!(
        "a request in {:?} cannot be read; if a newer release of tjnl made it, use that release",
        site.home()
    );
    Fault::new(FaultKind::Gap, cause)
        .advise(Remedy::Restart, |restart| format!(". Otherwise run {restart}"))
}
