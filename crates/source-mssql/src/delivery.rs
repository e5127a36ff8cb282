//! Hands the rows of committed transactions to a sink, a bounded piece at a time.

use std::collections::{BTreeMap, HashMap, VecDeque};

use tjnl_model::source::{Change, Commit, Sink, SnapshotProgress, TxKey};
use tjnl_model::{Checkpoint, Fault, Table, TableChange, Value};

use crate::backlog::{Kind, PAGE, Statement};
use crate::connection::Row;
use crate::database::Database;
use crate::error::{Error, Result};
use crate::layout::Layout;
use crate::select::{Extent, Tx, vanished};
use crate::sql::read;
use crate::values::{transcode, value};

/// The most that one step reads, unless a single change is larger.
const STEP_BYTES: i64 = 4 << 20;
/// The most changes in a step, when one statement takes several.
const STEP_CHANGES: i64 = 8192;
/// A row starts with its statement, its ordinal, and whether it is new.
const ROW_HEAD: usize = 3;

/// What it takes to read stored rows.
pub(crate) struct Decoder {
    pub(crate) layouts: HashMap<i64, (Layout, Table)>,
    pub(crate) key_base: i64,
}

#[derive(Default)]
pub(crate) struct Delivery {
    /// Transactions that are yet to begin, in order.
    waiting: VecDeque<Extent>,
    /// Those whose statements are being listed together.
    open: HashMap<Tx, Open>,
    listed: VecDeque<Statement>,
    /// The id of the last statement that was listed.
    cursor: i64,
    /// How many changes of the first listed statement have been delivered.
    ordinal: i64,
    pub(crate) snapshot: Option<SnapshotProgress>,
    /// The reports that have yet to be delivered, by the ids of their statements.
    pub(crate) awaited: BTreeMap<i64, TableChange>,
    /// The tables in scope that cannot be captured.
    pub(crate) uncaptured: Vec<TableChange>,
}

struct Open {
    extent: Extent,
    statements_read: usize,
    only_queue: Option<String>,
    checkpoints: Vec<Checkpoint>,
    is_vouched_for: bool,
    table_changes: Vec<TableChange>,
}

impl Delivery {
    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.open.is_empty()
    }

    pub(crate) fn add(&mut self, ready: Vec<Extent>) {
        self.waiting.extend(ready);
    }

    /// Delivers a piece, and returns the transactions that it ended.
    pub(crate) fn step(
        &mut self,
        database: &mut Database,
        decoder: &Decoder,
        sink: &mut dyn Sink,
    ) -> Result<Vec<Extent>, Fault> {
        if self.listed.is_empty() {
            self.list(database)?;
        }
        let mut bytes = 0;
        let fits = |statement: &&Statement| {
            bytes += statement.bytes;
            bytes <= STEP_BYTES
        };
        let mut whole = self.listed.iter().take_while(fits).count();
        if whole > 0 {
            self.read_whole(whole, database, decoder, sink)?;
        } else if self.read_part(database, decoder, sink)? {
            whole = 1;
        }
        let mut ended = Vec::new();
        for statement in self.listed.drain(..whole).collect::<Vec<_>>() {
            ended.extend(self.finish(statement, decoder, sink)?);
        }
        Ok(ended)
    }

    /// Small transactions are listed together. A long one goes alone, so that the server can page
    /// through it by its index.
    fn list(&mut self, database: &mut Database) -> Result<()> {
        if self.open.is_empty() {
            let mut statements = 0;
            while let Some(extent) = self
                .waiting
                .pop_front_if(|next| statements == 0 || statements + next.statements <= PAGE)
            {
                statements += extent.statements;
                let open = Open {
                    extent,
                    statements_read: 0,
                    only_queue: None,
                    checkpoints: Vec::new(),
                    is_vouched_for: false,
                    table_changes: Vec::new(),
                };
                self.open.insert(extent.tx, open);
            }
            self.cursor = 0;
        }
        let txs: Vec<_> = self.open.keys().copied().collect();
        self.listed = database.statements(&txs, self.cursor)?.into();
        self.cursor = self.listed.back().ok_or_else(vanished)?.id;
        Ok(())
    }

    fn read_whole(
        &mut self,
        count: usize,
        database: &mut Database,
        decoder: &Decoder,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let mut by_layout = BTreeMap::<_, Vec<_>>::new();
        for statement in self.listed.iter().take(count).filter(|statement| statement.changes > 0) {
            by_layout.entry(statement.layout).or_default().push(statement.id);
        }
        let mut rows = HashMap::<_, Vec<_>>::new();
        for (layout, ids) in by_layout {
            for row in decoder.fetch(database, layout, &read::all_of(&ids))? {
                rows.entry(row.int(0)?).or_default().push(row);
            }
        }
        for index in 0..count {
            let rows = rows.remove(&self.listed[index].id).unwrap_or_default();
            self.emit(index, &rows, self.listed[index].changes, decoder, sink)?;
        }
        Ok(())
    }

    /// Reads on in the first statement, which is too large for a step. Says if that ended it.
    fn read_part(
        &mut self,
        database: &mut Database,
        decoder: &Decoder,
        sink: &mut dyn Sink,
    ) -> Result<bool, Fault> {
        let (Statement { id, layout, changes, .. }, after) = (&self.listed[0], self.ordinal);
        let sizes = read::sizes(&database.schema, *layout, *id, after, after + STEP_CHANGES);
        let (mut through, mut bytes) = (after + 1, 0);
        for size in database.connection.query(&sizes)? {
            bytes += size.int(1)?;
            if bytes > STEP_BYTES {
                break;
            }
            through = size.int(0)?;
        }
        let is_last = through >= *changes;
        let rows = decoder.fetch(database, *layout, &read::part_of(*id, after, through))?;
        self.emit(0, &rows, through - after, decoder, sink)?;
        self.ordinal = if is_last { 0 } else { through };
        Ok(is_last)
    }

    /// Delivers rows of a listed statement, which must come to `changes` changes.
    fn emit(
        &mut self,
        index: usize,
        rows: &[Row],
        changes: i64,
        decoder: &Decoder,
        sink: &mut dyn Sink,
    ) -> Result<(), Fault> {
        let statement = &self.listed[index];
        if !matches!(statement.kind, Kind::Write | Kind::Snapshot) {
            return Ok(());
        }
        let key = TxKey(self.open.get(&statement.tx).ok_or_else(vanished)?.extent.last as u64);
        let (layout, table) = decoder.layout(statement.layout)?;
        let is_snapshot = statement.kind == Kind::Snapshot;
        if is_snapshot {
            let progress = self.snapshot.get_or_insert_default();
            progress.rows += changes as u64;
            if self.ordinal == 0 {
                *progress.estimated_rows.get_or_insert(0) += statement.changes as u64;
                sink.change(key, table, Change::Truncate)?;
            }
        }
        let mut delivered = 0;
        for pair in rows.chunk_by(|a, b| a.0.get(1) == b.0.get(1)) {
            let first = values(&pair[0], layout)?;
            let second = pair.get(1).map(|row| values(row, layout)).transpose()?;
            let change = match &second {
                Some(new) => Change::Update { old: Some(&first), new },
                None if is_snapshot => Change::Snapshot { row: &first },
                None if pair[0].flag(2)? => Change::Insert { new: &first },
                None => Change::Delete { old: &first },
            };
            sink.change(key, table, change)?;
            delivered += 1;
        }
        if delivered == changes { Ok(()) } else { Err(vanished().into()) }
    }

    /// Notes that a statement has been delivered, and commits its transaction if it was the last.
    fn finish(
        &mut self,
        statement: Statement,
        decoder: &Decoder,
        sink: &mut dyn Sink,
    ) -> Result<Option<Extent>, Fault> {
        let open = self.open.get_mut(&statement.tx).ok_or_else(vanished)?;
        open.statements_read += 1;
        match statement.kind {
            Kind::Write => {}
            Kind::Snapshot => open.only_queue = statement.label,
            Kind::Checkpoint => {
                let name = statement.label.unwrap_or_default();
                open.checkpoints.push(Checkpoint::new(&name, statement.detail.as_deref())?);
            }
            Kind::Report => {
                open.table_changes.push(decoder.table_change(&statement)?);
                self.awaited.remove(&statement.id);
            }
            Kind::Voucher => open.is_vouched_for = true,
        }
        if statement.id != open.extent.last {
            return Ok(None);
        }
        let open = self.open.remove(&statement.tx).ok_or_else(vanished)?;
        if open.statements_read != open.extent.statements {
            return Err(vanished().into());
        }
        let mut commit = Commit::default();
        commit.time = Some(statement.made_at);
        commit.order_key = Some((decoder.key_base + statement.id) as u64);
        commit.only_queue = open.only_queue;
        commit.table_changes = open.table_changes;
        sink.commit(TxKey(statement.id as u64), commit)?;
        for checkpoint in &open.checkpoints {
            sink.stale_checkpoint(checkpoint, &self.stale(open.is_vouched_for))?;
        }
        if statement.kind == Kind::Snapshot {
            self.snapshot = None;
        }
        Ok(Some(open.extent))
    }

    /// The tables that a replay may not give at a checkpoint here, once each. The server does not say
    /// when a table changed, so each change that is made good later is taken to have come before.
    fn stale(&self, is_vouched_for: bool) -> Vec<TableChange> {
        let awaited = self.awaited.values().filter(|change| change.resent && !is_vouched_for);
        let mut by_name = BTreeMap::new();
        for change in self.uncaptured.iter().chain(awaited) {
            let first = by_name.entry((&change.schema, &change.table)).or_insert(change.clone());
            first.by_policy &= change.by_policy;
            first.resent = false;
        }
        by_name.into_values().collect()
    }
}

impl Decoder {
    pub(crate) fn table_change(&self, report: &Statement) -> Result<TableChange> {
        report.table_change(&self.layout(report.layout)?.0)
    }

    fn layout(&self, id: i64) -> Result<&(Layout, Table)> {
        self.layouts.get(&id).ok_or_else(|| Error::Damaged(format!("no layout {id}")))
    }

    fn fetch(&self, database: &mut Database, id: i64, condition: &str) -> Result<Vec<Row>> {
        let (layout, _) = self.layout(id)?;
        let sql = read::rows(&database.schema, id, layout, condition, database.text_form);
        let mut rows = database.connection.query(&sql)?;
        for row in &mut rows {
            for (cell, field) in row.0.iter_mut().skip(ROW_HEAD).zip(&layout.fields) {
                transcode(cell, field.storage);
            }
        }
        Ok(rows)
    }
}

fn values<'a>(row: &'a Row, layout: &Layout) -> Result<Vec<Value<'a>>> {
    let cells = row.0.iter().skip(ROW_HEAD);
    cells.zip(&layout.fields).map(|(cell, field)| value(cell, field.storage)).collect()
}
