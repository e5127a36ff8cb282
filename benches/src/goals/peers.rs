//! The baselines that drain a PostgreSQL backlog.

use std::path::Path;

use anyhow::{Context, Result};

use crate::bench::Bench;
use crate::debezium::{self, Debezium};
use crate::outputs::{json, pgoutput};
use crate::process::{Usage, measure};
use crate::server::{PUBLICATION, Server};
use crate::workload::{Checker, Workload};

/// Reads a peer's output.
type Reader = fn(&Path, &mut Checker) -> Result<()>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Peer {
    Raw,
    Peek,
    Wal2json,
    Debezium,
}

impl Peer {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Raw => "raw pg_recvlogical",
            Self::Peek => "COPY of a peek",
            Self::Wal2json => "pg_recvlogical with wal2json",
            Self::Debezium => debezium::NAME,
        }
    }
}

/// One round of a peer, whose slot exists.
pub(crate) struct Entry {
    pub(crate) peer: Peer,
    slot: String,
    debezium: Option<Debezium>,
}

impl Entry {
    /// `None`, and a note under the table, if the peer is not installed.
    pub(crate) fn new(
        bench: &mut Bench,
        server: &mut Server,
        peer: Peer,
        round: usize,
    ) -> Result<Option<Self>> {
        let (slot, mut debezium) = (format!("{peer:?}_{round}").to_lowercase(), None);
        if peer == Peer::Wal2json && server.sql.batch_execute("LOAD 'wal2json'").is_err() {
            let remedy = "install the Debian package postgresql-VERSION-wal2json";
            bench.notes.push(format!("{} was not run: {remedy}.", peer.name()));
            return Ok(None);
        }
        if peer == Peer::Debezium {
            debezium = Debezium::for_postgres(bench, server.port(), &slot)?;
            if debezium.is_none() {
                return Ok(None);
            }
        }
        server.create_slot(&slot, if peer == Peer::Wal2json { "wal2json" } else { "pgoutput" })?;
        Ok(Some(Self { peer, slot, debezium }))
    }

    /// Measures it on the WAL up to `end`, and checks its output.
    pub(crate) fn drain(
        self,
        bench: &mut Bench,
        server: &Server,
        workload: Workload,
        end: &str,
    ) -> Result<Usage> {
        let Self { peer, slot, debezium } = self;
        let dir = bench.new_dir()?;
        let output = dir.path().join("output");
        let (mut command, read): (_, Reader) = match peer {
            Peer::Raw => (server.recvlogical_raw(&slot, &output), pgoutput::recvlogical),
            Peer::Peek => (server.psql(&peek(&slot, end), &output), pgoutput::binary_copy),
            Peer::Wal2json => (
                server.recvlogical(
                    &slot,
                    &["format-version=2", "add-tables=public.*", "add-msg-prefixes=none"],
                    &output,
                ),
                json::wal2json,
            ),
            Peer::Debezium => {
                return debezium.context("it is not compiled")?.drain(bench, workload);
            }
        };
        command.args((peer != Peer::Peek).then(|| format!("--endpos={end}")));
        let usage = measure(peer.name(), &command)?;
        let checked = workload.check(|checker| read(&output, checker));
        checked.with_context(|| format!("the output of {} is wrong", peer.name()))?;
        Ok(usage)
    }
}

fn peek(slot: &str, end: &str) -> String {
    format!(
        "COPY (SELECT data FROM pg_logical_slot_peek_binary_changes('{slot}', '{end}', NULL,
               'proto_version', '1', 'publication_names', '{PUBLICATION}'))
         TO STDOUT (FORMAT binary)"
    )
}
