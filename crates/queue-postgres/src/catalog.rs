//! Definitions and addresses, as rows of the management tables.

use tjnl_pg_connect::postgres::types::Type;
use tjnl_pg_connect::postgres::{Client, GenericClient, Row, Transaction};
use tjnl_queue::store::{Change, Stamp, missing, unsettled};
use tjnl_queue::{
    Address, Attributes, Destination, Error, ErrorKind, Kind, Name, Queue, QueueId, Secret,
};

use crate::session::{Failure, Result};
use crate::tables::{BODY, System, Tables};

/// All queues, or the one of this name. It takes one round trip, since running roles ask it often.
pub(crate) fn queues(
    client: &mut Client,
    system: &System,
    name: Option<&Name>,
) -> Result<Vec<Queue>> {
    let sql = format!(
        "SELECT * FROM {} WHERE deleted_note IS NULL AND ($1 IS NULL OR queue_name = $1)",
        system.table("QUEUEINFORMATION")
    );
    client.query_typed(&sql, &[(&name.map(Name::as_str), Type::TEXT)])?.iter().map(queue).collect()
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
    let row = client.query_typed(&sql, &[])?.pop().ok_or_else(|| missing(&queue.name))?;
    Ok(Tables::new(system, queue, row.get::<_, Option<i32>>(0).ok_or(Failure::NoRow)?))
}

pub(crate) fn create(client: &mut Client, system: &System, queue: &Queue) -> Result<bool> {
    let (table, name) = (system.table("QUEUEINFORMATION"), queue.name.as_str());
    let mut transaction = client.transaction()?;
    transaction.batch_execute(&format!("LOCK {table} IN SHARE ROW EXCLUSIVE MODE"))?;
    let sql = format!("DELETE FROM {table} WHERE queue_name = $1 RETURNING deleted_note");
    let note: Option<String> = match transaction.query_opt(&sql, &[&name])?.map(|row| row.get(0)) {
        Some(None) => return Ok(false),
        note => note.flatten(),
    };
    let Queue { id, kind, .. } = queue;
    if let Some(note) = note.as_ref().filter(|_| !kind.is_stored()) {
        return Err(unsettled(&queue.name, note).into());
    }
    let to = kind.destination();
    let (address, remote) = (to.map(|to| to.address.as_str()), to.map(|to| to.queue.as_str()));
    let length = match kind {
        Kind::SharedReceive { message_bytes } => Some(*message_bytes as i32),
        _ => None,
    };
    transaction.execute(
        &format!("INSERT INTO {table} VALUES ($1, $2, $3, $4, $5, $6, $7)"),
        &[&name, &id.to_string(), &kind.label(), &kind.is_persistent(), &address, &remote, &length],
    )?;
    set_attributes(&mut transaction, system, queue, queue.attributes)?;
    if kind.is_stored() {
        create_tables(&mut transaction, system, queue, note)?;
    }
    transaction.commit()?;
    Ok(true)
}

fn create_tables(
    transaction: &mut Transaction<'_>,
    system: &System,
    queue: &Queue,
    note: Option<String>,
) -> Result<()> {
    let (fifos, name) = (system.table("FIFOINFORMATION"), &queue.name);
    let left = format!("SELECT FROM {fifos} WHERE queue_name = '{name}'");
    if !transaction.query(&left, &[])?.is_empty() {
        let text = format!(
            "queue {name} has tables, and its row of {} is missing; restore the row or, to give up \
             all that the queue holds, drop its tables and delete its rows of {fifos}",
            system.table("QUEUEINFORMATION")
        );
        return Err(Error::new(ErrorKind::Gap, text).into());
    }
    let sql =
        format!("INSERT INTO {fifos} (queue_name, group_name) VALUES ($1, '') RETURNING fifo_id");
    let tables =
        Tables::new(system, queue, transaction.query_one(&sql, &[&queue.name.as_str()])?.get(0));
    transaction.batch_execute(&tables.create())?;
    if let Some(note) = note {
        let Tables { messages, number, write, fifo_id, own, .. } = &tables;
        let (length, flags) = (note.len(), Stamp::gap().flags);
        let sql = format!(
            "WITH moved AS (UPDATE {write} SET next_number = 2, total_bytes = {length} WHERE {own})
             INSERT INTO {messages} (fifo_id, {number}, {BODY})
             VALUES ({fifo_id}, 1, '', 1, 0, {length}, 0, {flags}, now(), $1)"
        );
        transaction.execute(&sql, &[&note.as_bytes()])?;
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
    let mut transaction = client.transaction()?;
    let row = transaction.query_opt(&sql, &[&old.id.to_string()])?;
    let attributes = change(queue(&row.ok_or_else(|| missing(&old.name))?)?.attributes)?;
    set_attributes(&mut transaction, system, old, attributes)?;
    Ok(transaction.commit()?)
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
    let mut transaction = client.transaction()?;
    let changed = match note {
        None => transaction.execute(&format!("DELETE FROM {table} WHERE {row}"), &[])?,
        Some(note) => transaction
            .execute(&format!("UPDATE {table} SET deleted_note = $1 WHERE {row}"), &[&note])?,
    };
    if changed == 0 {
        return Err(missing(&queue.name).into());
    }
    transaction.batch_execute(drop)?;
    Ok(transaction.commit()?)
}

fn set_attributes(
    client: &mut impl GenericClient,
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
    let [messages, bytes] = [max_messages, max_bytes].map(|cap| cap.map(|cap| cap as i64));
    client.execute(&sql, &[&messages, &bytes])?;
    Ok(())
}

fn queue(row: &Row) -> Result<Queue> {
    let name = Name::new(row.try_get("queue_name")?)?;
    let wrong = |column| {
        let text = format!("the {column} of queue {name} in the store is not one that tjnl wrote");
        Error::new(ErrorKind::Failed, text)
    };
    let to = || -> Result<_> {
        let address = Name::new(row.try_get("logical_address")?)?;
        Ok(Destination { address, queue: Name::new(row.try_get("remote_queue")?)? })
    };
    let persistent = row.try_get("persistent")?;
    let kind = match row.try_get("kind")? {
        "local" => Kind::Local { persistent },
        "transmit" => Kind::Transmit { persistent, to: to()? },
        "shared-receive" => {
            Kind::SharedReceive { message_bytes: row.try_get::<_, i32>("message_bytes")? as u32 }
        }
        "shared-send" => Kind::SharedSend { to: to()? },
        _ => return Err(wrong("kind").into()),
    };
    let id = u128::from_str_radix(row.try_get("queue_id")?, 16).map_err(|_| wrong("id"))?;
    let cap = |column| row.try_get::<_, Option<i64>>(column).map(|cap| cap.map(|cap| cap as u64));
    let mut attributes = Attributes::default();
    attributes.max_messages = cap("max_messages")?;
    attributes.max_bytes = cap("max_bytes")?;
    attributes.put_paused = row.try_get("put_paused")?;
    attributes.get_paused = row.try_get("get_paused")?;
    attributes.transmit_paused = row.try_get("transmit_paused")?;
    Ok(Queue::new(name, QueueId(id), kind, attributes))
}

pub(crate) fn addresses(client: &mut Client, system: &System) -> Result<Vec<Address>> {
    let address = |row: &Row| {
        let name = Name::new(row.try_get("logical_address")?)?;
        let mut address = Address::new(name, row.try_get::<_, String>("location")?);
        address.system = row.try_get("system_name")?;
        let file = row.try_get::<_, Option<String>>("password_file")?;
        let variable = row.try_get::<_, Option<String>>("password_env")?;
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
    let mut transaction = client.transaction()?;
    transaction.execute(&format!("DELETE FROM {table} WHERE logical_address = $1"), &[&name])?;
    if let Some(Address { location, system, secret, .. }) = address {
        let (variable, file) = match secret {
            None => (None, None),
            Some(Secret::Env(variable)) => (Some(variable), None),
            Some(Secret::File(path)) if path.to_str().is_some() => (None, path.to_str()),
            Some(secret) => {
                let text = format!("this store cannot keep {secret:?}; use a name in UTF-8");
                return Err(Error::new(ErrorKind::Invalid, text).into());
            }
        };
        let sql = format!("INSERT INTO {table} VALUES ($1, $2, $3, $4, $5)");
        transaction.execute(&sql, &[&name, location, system, &variable, &file])?;
    }
    Ok(transaction.commit()?)
}
