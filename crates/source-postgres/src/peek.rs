//! One query for the changes that a slot holds, which leaves them there.

use std::ops::Range;
use std::time::Duration;

use tjnl_model::{Fault, FaultKind};
use tjnl_pg_connect::Wire;

use crate::continuity;
use crate::installation::{Installation, Sql, fault, stop_when_we_die, unexpected};
use crate::lsn::Lsn;
use crate::outlook::{HAS_SLOT_TO_SPARE, Outlook};
use crate::stream::{COULD_BE_SYNCHRONOUS, Stream, has_frame};
use crate::unfinished::{Obstacle, Taken, Unfinished};
use crate::xid::Xid;

/// A signature, flags, and the length of no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
/// The server decodes a large transaction faster in blocks that fit the processor's cache.
const BLOCK_KIB: u32 = 2048;
/// The most transactions whose outcome is looked up, to tell whether one has rolled anything back.
const MAX_LOOKED_UP: u32 = 100_000;

pub(crate) struct Peek {
    wire: Wire,
    pub(crate) end: Lsn,
    /// The server has decoded it all, and has begun to send.
    pub(crate) has_begun: bool,
    /// A transaction has come in blocks.
    pub(crate) has_met_large: bool,
    pub(crate) unfinished: Unfinished,
    slot: String,
    /// What the server had to say of the slot's spills before this peek.
    spills: String,
}

/// What has arrived.
pub(crate) enum Peeked<'a> {
    /// A message of version 1.
    Message(&'a [u8]),
    /// So many bytes that are no such message, or none yet.
    Other(usize),
    /// Nothing, for now.
    Nothing,
    End,
    /// The query failed before it gave anything.
    Failed,
    /// What follows the last whole transaction must be read under version 1.
    Unusable(Obstacle),
}

impl Peek {
    /// Asks for the transactions whose commit records start before `end`.
    pub(crate) fn start(
        mut wire: Wire,
        installation: &Installation,
        (slot, end): (&str, Lsn),
        outlook: Outlook,
    ) -> Result<Self, Fault> {
        // A peek that the log ends early says nothing of it, and `end` came by another connection.
        if continuity::identify(&mut wire)?.flushed < end {
            let message = "the server has less WAL than it had a moment ago, as after a failover";
            return Err(Fault::new(FaultKind::Transient, message));
        }
        stop_when_we_die(&mut wire)?;
        let spills = spills(&mut wire, slot)?;
        if outlook.takes_blocks && outlook.is_large {
            wire.rows(&format!(
                "SELECT set_config(name, least(setting::int, {BLOCK_KIB})::text, false)
                 FROM pg_settings WHERE name = 'logical_decoding_work_mem'"
            ))?;
        }
        let version = if outlook.takes_blocks { "'2', 'streaming', 'on'" } else { "'1'" };
        let query = format!(
            "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL,
                   'proto_version', {version}, 'publication_names', '{}', 'messages', 'true'))
             TO STDOUT (FORMAT binary)",
            installation.name
        );
        wire.send_query(&query).map_err(fault)?;
        let (unfinished, slot) = (Unfinished::new(&installation.scratch_dir), slot.to_owned());
        Ok(Self { wire, end, has_begun: false, has_met_large: false, unfinished, slot, spills })
    }

    /// Fails unless the server has a slot and a connection to spare, with one of each left over.
    /// It fails too where the slot must wait for standbys, since a copy of it would not.
    pub(crate) fn through_copy(
        installation: &Installation,
        range: Range<Lsn>,
        outlook: Outlook,
    ) -> Result<Self, Fault> {
        let mut wire = installation.wire()?;
        let name = &installation.name;
        let copy: String = (wire.row(&format!(
            "SELECT (pg_copy_logical_replication_slot('{name}', '{name}_' || pg_backend_pid(), true))
                    .slot_name
             WHERE {HAS_SLOT_TO_SPARE}
               AND (SELECT count(*) FROM pg_stat_replication)
                       < current_setting('max_wal_senders')::int
               AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''"
        ))?)
        .parse(0)?;
        if wire.row(&format!("SELECT {COULD_BE_SYNCHRONOUS}"))?.flag(0) {
            wire.rows(&format!("SELECT pg_replication_slot_advance('{copy}', '{}')", range.start))?;
        } else {
            let mut stream = Stream::start(wire, installation, &copy, range.start)?;
            stream.confirm(range.start)?;
            stream.finish()?;
            wire = stream.into_wire();
        }
        Self::start(wire, installation, (&copy, range.end), outlook)
    }

    /// `sql` is another connection.
    #[inline]
    pub(crate) fn next(&mut self, sql: &mut dyn Sql) -> Result<Peeked<'_>, Fault> {
        if self.unfinished.is_replaying() {
            let replayed = self.unfinished.replayed().map_err(|error| {
                let message = format!("a temporary file cannot be read: {error}; check the disk");
                Fault::new(FaultKind::Transient, message)
            })?;
            return Ok(Peeked::Message(replayed));
        }
        if !has_frame(&mut self.wire)? {
            self.wire.check_alive("the changes of a backlog").map_err(fault)?;
            return Ok(Peeked::Nothing);
        }
        let frame = match self.wire.next_frame() {
            Ok(Some(frame)) => frame,
            Ok(None) => return Ok(Peeked::Nothing),
            // The stream needs no temporary file, and meets any other trouble again.
            Err(error) if !self.has_begun => {
                tracing::debug!("the backlog is streamed, because a peek failed: {error}");
                return Ok(Peeked::Failed);
            }
            Err(error) => return Err(fault(error)),
        };
        let message = match (frame.tag, frame.body.strip_prefix(COPY_HEADER).unwrap_or(frame.body))
        {
            // One field, and its length.
            (b'd', [0, 1, _, _, _, _, message @ ..]) => message,
            (b'd', [] | [0xff, 0xff]) => return Ok(Peeked::Other(0)),
            (b'd', _) => return Err(unexpected("a malformed row of changes")),
            (b'Z', _) => return Ok(Peeked::End),
            _ => return Ok(Peeked::Other(0)),
        };
        self.has_begun = true;
        Ok(match self.unfinished.take(message) {
            Ok(Taken::Ordinary) => Peeked::Message(message),
            // It may not report the rollback of a subtransaction that it has read back from its disk.
            Ok(Taken::Committed(xid))
                if spills(sql, &self.slot)? != self.spills && may_have_rolled_back(sql, xid)? =>
            {
                Peeked::Unusable(Obstacle::Unclear(
                    "the server may have kept quiet about a rollback",
                ))
            }
            Ok(_) => {
                self.has_met_large = true;
                Peeked::Other(message.len())
            }
            Err(obstacle) => Peeked::Unusable(obstacle),
        })
    }

    pub(crate) fn close(&mut self) {
        self.wire.close();
    }

    pub(crate) fn wait(&mut self, at_most: Duration) -> Result<(), Fault> {
        let received = match self.has_begun {
            true => self.wire.receive_in_bulk(at_most),
            false => self.wire.receive(at_most),
        };
        received.map(drop).map_err(fault)
    }
}

/// Text that changes whenever the server writes changes of this slot to its disk, or forgets that it has.
fn spills(sql: &mut dyn Sql, slot: &str) -> Result<String, Fault> {
    let query = format!(
        "SELECT (spill_count, stats_reset)::text FROM pg_stat_replication_slots WHERE slot_name = '{slot}'"
    );
    Ok(sql.rows(&query)?.iter().map(|row| row.text(0)).collect())
}

/// A subtransaction has a later id than its transaction. So there was no rollback if no later id has had one.
fn may_have_rolled_back(sql: &mut dyn Sql, Xid(xid): Xid) -> Result<bool, Fault> {
    let row = sql.row(&format!(
        "SELECT CASE WHEN later > {MAX_LOOKED_UP} THEN true
                     ELSE EXISTS (SELECT FROM generate_series(next - later, next - 1) id
                                  WHERE coalesce(pg_xact_status(id::text::xid8), 'aborted') = 'aborted') END
         FROM CAST(pg_snapshot_xmax(pg_current_snapshot())::text AS int8) next,
              CAST((next - {xid} - 1) & 4294967295 AS int8) later"
    ))?;
    Ok(row.flag(0))
}
