//! Definitions and addresses, as rows of the management tables.
//!
//! A connection is dropped after a failure, which rolls back the transaction that it was in.

use std::time::Duration;

use tjnl_queue::store::{Change, Stamp, missing, unsettled};
use tjnl_queue::{
    Address, Attributes, Destination, Error, ErrorKind, Kind, Name, Queue, QueueId, Secret,
};

use crate::client::{Client, Row, value};
use crate::session::{Failure, Result};
use crate::tables::{BODY, System, Tables, bytes};

/// All queues, or the one of this name. It takes one round trip, since running roles ask it often.
pub(crate) fn queues(
    client: &mut Client,
    system: &System,
    name: Option<&Name>,
) -> Result<Vec<Queue>> {
    let sql = format!(
        "SELECT * FROM {} WHERE deleted_note IS NULL AND ($1::text IS NULL OR queue_name = $1)",
        system.table("QUEUEINFORMATION")
    );
    client.query(&sql, &[name.and_then(value)])?.iter().map(queue).collect()
}

pub(crate) fn tables(client: &mut Client, system: &System, queue: &Queue) -> Result<Tables> {
    let sql = format!(
        "SELECT fifo_id FROM {} q
         LEFT JOIN {} f ON f.queue_name = q.queue_name AND group_name = ''
         WHERE q.queue_name = '{}' AND queue_id = '{}' AND deleted_note IS NULL",
        system.table("QUEUEINFORMATION"),
        system.table("FIFOINFORMATION"),
        queue.name,
        queue.id
    );
    let row = client.query(&sql, &[])?.pop().ok_or_else(|| missing(&queue.name))?;
    Ok(Tables::new(system, queue, row.get::<Option<i32>>(0)?.ok_or(Failure::NoRow)?))
}

pub(crate) fn create(client: &mut Client, system: &System, queue: &Queue) -> Result<bool> {
    let (table, name) = (system.table("QUEUEINFORMATION"), queue.name.as_str());
    client.batch_execute("BEGIN")?;
    client.batch_execute(&format!("LOCK {table} IN SHARE ROW EXCLUSIVE MODE"))?;
    let sql = format!("DELETE FROM {table} WHERE queue_name = $1 RETURNING deleted_note");
    let deleted = client.query(&sql, &[value(name)])?;
    let note: Option<String> = match deleted.first().map(|row| row.get(0)).transpose()? {
        Some(None) => return client.batch_execute("ROLLBACK").map(|()| false),
        note => note.flatten(),
    };
    let Queue { id, kind, .. } = queue;
    if let Some(note) = note.as_ref().filter(|_| !kind.is_stored()) {
        return Err(unsettled(&queue.name, note).into());
    }
    let to = kind.destination();
    let (address, remote) =
        (to.and_then(|to| value(&to.address)), to.and_then(|to| value(&to.queue)));
    let length = match kind {
        Kind::SharedReceive { message_bytes } => value(*message_bytes as i32),
        _ => None,
    };
    client.execute(
        &format!("INSERT INTO {table} VALUES ($1, $2, $3, $4, $5, $6, $7)"),
        &[
            value(name),
            value(id),
            value(kind.label()),
            value(kind.is_persistent()),
            address,
            remote,
            length,
        ],
    )?;
    set_attributes(client, system, queue, queue.attributes)?;
    if kind.is_stored() {
        create_tables(client, system, queue, note)?;
    }
    client.batch_execute("COMMIT")?;
    Ok(true)
}

fn create_tables(
    client: &mut Client,
    system: &System,
    queue: &Queue,
    note: Option<String>,
) -> Result<()> {
    let (fifos, name) = (system.table("FIFOINFORMATION"), &queue.name);
    let left = format!("SELECT FROM {fifos} WHERE queue_name = '{name}'");
    if !client.query(&left, &[])?.is_empty() {
        let text = format!(
            "queue {name} has tables, and its row of {} is missing; restore the row or, to give up \
             all that the queue holds, drop its tables and delete its rows of {fifos}",
            system.table("QUEUEINFORMATION")
        );
        return Err(Error::new(ErrorKind::Gap, text).into());
    }
    let sql =
        format!("INSERT INTO {fifos} (queue_name, group_name) VALUES ($1, '') RETURNING fifo_id");
    let tables = Tables::new(system, queue, client.query_one(&sql, &[value(name)])?.get(0)?);
    client.batch_execute(&tables.create())?;
    if let Some(note) = note {
        let Tables { messages, number, write, fifo_id, own, .. } = &tables;
        let (length, flags) = (note.len(), Stamp::gap().flags);
        let sql = format!(
            "WITH moved AS (UPDATE {write} SET next_number = 2, total_bytes = {length} WHERE {own})
             INSERT INTO {messages} (fifo_id, {number}, {BODY})
             VALUES ({fifo_id}, 1, '', 1, 0, {length}, 0, {flags}, now(), {})",
            bytes(note.as_bytes())
        );
        client.execute(&sql, &[])?;
    }
    Ok(())
}

pub(crate) fn alter(
    client: &mut Client,
    system: &System,
    old: &Queue,
    change: &Change<'_>,
) -> Result<()> {
    let sql = format!(
        "SELECT * FROM {} WHERE queue_id = $1 AND deleted_note IS NULL FOR UPDATE",
        system.table("QUEUEINFORMATION")
    );
    client.batch_execute("BEGIN")?;
    let row = client.query(&sql, &[value(old.id)])?.pop();
    let attributes = change(queue(&row.ok_or_else(|| missing(&old.name))?)?.attributes)?;
    set_attributes(client, system, old, attributes)?;
    client.batch_execute("COMMIT")
}

/// Removes the definition, and runs `drop` with it.
pub(crate) fn delete(
    client: &mut Client,
    system: &System,
    queue: &Queue,
    note: Option<String>,
    drop: &str,
) -> Result<()> {
    let table = system.table("QUEUEINFORMATION");
    let row = format!("queue_id = '{}' AND deleted_note IS NULL", queue.id);
    client.batch_execute("BEGIN")?;
    let changed = match note {
        None => client.execute(&format!("DELETE FROM {table} WHERE {row}"), &[])?,
        Some(note) => client
            .execute(&format!("UPDATE {table} SET deleted_note = $1 WHERE {row}"), &[Some(note)])?,
    };
    if changed == 0 {
        return Err(missing(&queue.name).into());
    }
    client.batch_execute(drop)?;
    client.batch_execute("COMMIT")
}

fn set_attributes(
    client: &mut Client,
    system: &System,
    queue: &Queue,
    attributes: Attributes,
) -> Result<()> {
    let Attributes { max_messages, max_bytes, put_paused, get_paused, transmit_paused, .. } =
        attributes;
    let sql = format!(
        "UPDATE {} SET max_messages = $1, max_bytes = $2, put_paused = {put_paused},
            get_paused = {get_paused}, transmit_paused = {transmit_paused} WHERE queue_name = '{}'",
        system.table("QUEUEINFORMATION"),
        queue.name
    );
    let caps = [max_messages, max_bytes].map(|cap| cap.and_then(|cap| value(cap as i64)));
    client.execute(&sql, &caps)?;
    set_retention(client, system, queue, attributes)
}

/// A store that an earlier release made gets these columns only when a queue first needs them, since
/// adding them takes the table's owner.
fn set_retention(
    client: &mut Client,
    system: &System,
    queue: &Queue,
    attributes: Attributes,
) -> Result<()> {
    let (table, name) = (system.table("QUEUEINFORMATION"), &queue.name);
    let micros = attributes.retain.and_then(|time| value(time.as_micros()));
    let values = [micros, attributes.retain_bytes.and_then(value)];
    let row =
        client.query_one(&format!("SELECT * FROM {table} WHERE queue_name = '{name}'"), &[])?;
    if !row.has("retain_bytes") {
        if values == [None, None] {
            return Ok(());
        }
        client.batch_execute(&format!(
            "ALTER TABLE {table} ADD IF NOT EXISTS retain_micros bigint,
                ADD IF NOT EXISTS retain_bytes bigint"
        ))?;
    }
    let sql = format!(
        "UPDATE {table} SET retain_micros = $1, retain_bytes = $2 WHERE queue_name = '{name}'"
    );
    client.execute(&sql, &values).map(drop)
}

fn queue(row: &Row) -> Result<Queue> {
    let name = Name::new(row.named("queue_name")?)?;
    let wrong = |column| {
        let text = format!("the {column} of queue {name} in the store is not one that tjnl wrote");
        Error::new(ErrorKind::Failed, text)
    };
    let to = || -> Result<_> {
        let address = Name::new(row.named("logical_address")?)?;
        Ok(Destination { address, queue: Name::new(row.named("remote_queue")?)? })
    };
    let persistent = row.named("persistent")?;
    let kind = match row.named("kind")? {
        "local" => Kind::Local { persistent },
        "transmit" => Kind::Transmit { persistent, to: to()? },
        "shared-receive" => {
            Kind::SharedReceive { message_bytes: row.named::<i32>("message_bytes")? as u32 }
        }
        "shared-send" => Kind::SharedSend { to: to()? },
        _ => return Err(wrong("kind").into()),
    };
    let id = u128::from_str_radix(row.named("queue_id")?, 16).map_err(|_| wrong("id"))?;
    let cap = |column| row.named::<Option<i64>>(column).map(|cap| cap.map(|cap| cap as u64));
    let mut attributes = Attributes::default();
    attributes.max_messages = cap("max_messages")?;
    attributes.max_bytes = cap("max_bytes")?;
    if row.has("retain_bytes") {
        attributes.retain = cap("retain_micros")?.map(Duration::from_micros);
        attributes.retain_bytes = cap("retain_bytes")?;
    }
    attributes.put_paused = row.named("put_paused")?;
    attributes.get_paused = row.named("get_paused")?;
    attributes.transmit_paused = row.named("transmit_paused")?;
    Ok(Queue::new(name, QueueId(id), kind, attributes))
}

pub(crate) fn addresses(client: &mut Client, system: &System) -> Result<Vec<Address>> {
    let address = |row: &Row| {
        let name = Name::new(row.named("logical_address")?)?;
        let mut address = Address::new(name, row.named::<String>("location")?);
        address.system = row.named("system_name")?;
        let file = row.named::<Option<String>>("password_file")?;
        let variable = row.named::<Option<String>>("password_env")?;
        address.secret = variable.map(Secret::Env).or(file.map(|path| Secret::File(path.into())));
        Ok(address)
    };
    let sql = format!("SELECT * FROM {}", system.table("ADDRESS_MAPPING"));
    client.query(&sql, &[])?.iter().map(address).collect()
}

pub(crate) fn set_address(
    client: &mut Client,
    system: &System,
    name: &Name,
    address: Option<&Address>,
) -> Result<()> {
    let (table, name) = (system.table("ADDRESS_MAPPING"), name.as_str());
    client.batch_execute("BEGIN")?;
    client.execute(&format!("DELETE FROM {table} WHERE logical_address = $1"), &[value(name)])?;
    if let Some(Address { location, system, secret, .. }) = address {
        let (variable, file) = match secret {
            None => (None, None),
            Some(Secret::Env(variable)) => (value(variable), None),
            Some(Secret::File(path)) if path.to_str().is_some() => {
                (None, path.to_str().and_then(value))
            }
            Some(secret) => {
                let text = format!("this store cannot keep {secret:?}; use a name in UTF-8");
                return Err(Error::new(ErrorKind::Invalid, text).into());
            }
        };
        let sql = format!("INSERT INTO {table} VALUES ($1, $2, $3, $4, $5)");
        client.execute(&sql, &[value(name), value(location), system.clone(), variable, file])?;
    }
    client.batch_execute("COMMIT")
}
