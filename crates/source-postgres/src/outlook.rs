//! What is known of the transactions in a backlog, and so how to read its next step.

use tjnl_model::Fault;

use crate::installation::{Installation, Sql, is_refusal};

/// Where transactions have this much WAL on average, the backlog is one of large transactions.
const LARGE_BYTES: u64 = 32 << 20;
/// Whether we can take a slot for a moment, and still leave one for others.
pub(crate) const HAS_SLOT_TO_SPARE: &str = "(SELECT count(*) + 2 FROM pg_replication_slots) <= current_setting('max_replication_slots')::int";

#[derive(Clone, Copy, Debug)]
pub(crate) struct Outlook {
    /// Large transactions make up much of it. To cut one means to decode its start again, and slowly, so
    /// the step is longer and is not halved.
    pub(crate) is_large: bool,
    /// A large transaction may come in blocks before its commit, under version 2 of the protocol.
    pub(crate) takes_blocks: bool,
}

impl Default for Outlook {
    fn default() -> Self {
        Self { is_large: false, takes_blocks: true }
    }
}

impl Outlook {
    /// Adds what the server can tell without decoding.
    pub(crate) fn asked(
        self,
        sql: &mut dyn Sql,
        installation: &Installation,
    ) -> Result<Self, Fault> {
        let rows = sql.rows(&format!(
            "SELECT pg_current_wal_flush_lsn() - restart_lsn >= {LARGE_BYTES}::numeric * (1 + age(catalog_xmin))
             FROM pg_replication_slots WHERE slot_name = '{}'",
            installation.name
        ))?;
        Ok(Self {
            is_large: self.is_large || rows.first().is_some_and(|row| row.flag(0)),
            takes_blocks: self.takes_blocks && is_mended(sql)?,
        })
    }
}

/// Older servers may miss a change of the publication in a transaction that they send in blocks, and may
/// let go of catalog rows too soon when a slot is advanced.
pub(crate) fn is_mended(sql: &mut dyn Sql) -> Result<bool, Fault> {
    let version: u32 = sql.row("SHOW server_version_num")?.parse(0)?;
    Ok(matches!(
        (version / 10_000, version % 10_000),
        (15, 14..) | (16, 10..) | (17, 6..) | (18.., _)
    ))
}

/// Has the server note in its log which transactions are running. A slot can start only from such a note,
/// and otherwise there is one every 15 s. Making a slot is the one way that our role has to ask for it.
pub(crate) fn ask_for_restart_point(
    sql: &mut dyn Sql,
    installation: &Installation,
) -> Result<(), Fault> {
    // The note comes first. After that the server would wait for the running transactions.
    let made = sql.rows(&format!(
        "SET LOCAL statement_timeout = '200ms';
         SELECT pg_drop_replication_slot(
                    (pg_create_logical_replication_slot('{}_' || pg_backend_pid(), 'pgoutput', true)).slot_name)
         WHERE {HAS_SLOT_TO_SPARE}",
        installation.name
    ));
    match made {
        Err(fault) if !is_refusal(&fault) => Err(fault),
        _ => Ok(()),
    }
}

/// How much of our slots' changes has not fitted in the server's memory, ever.
pub(crate) fn overflow_bytes(sql: &mut dyn Sql, installation: &Installation) -> Result<u64, Fault> {
    sql.row(&format!(
        "SELECT coalesce(sum(spill_bytes + stream_bytes), 0) FROM pg_stat_replication_slots
         WHERE starts_with(slot_name, '{}')",
        installation.name
    ))?
    .parse(0)
}
