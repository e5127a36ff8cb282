//! What the journal keeps for good, in a log of its own: every form of every table, every
//! checkpoint that had an id, and the bases of [long positions](crate::long_position). A frame is
//! `kind u8` and then one of those.

use std::collections::{HashMap, HashSet};

use tjnl_log::{Position, Reader};
use tjnl_model::{Checkpoint, Table, TableId};

use crate::error::{Error, Result};
use crate::format::{get_checkpoint, put_checkpoint};

const TABLE: u8 = 1;
const CHECKPOINT: u8 = 2;
pub(crate) const POSITION_BASE: u8 = 3;
/// A table after its tag, which is `length u32 | bytes`.
const TAGGED_TABLE: u8 = 4;

#[derive(Default)]
pub(crate) struct Catalog {
    pub(crate) tables: HashMap<TableId, Table>,
    pub(crate) current: Vec<Table>,
    pub(crate) checkpoints: HashSet<Checkpoint>,
    index_by_name: HashMap<(Option<String>, String), usize>,
}

impl Catalog {
    /// Takes in what `log` has gained, which must reach as far as the entries `need`.
    pub(crate) fn catch_up(&mut self, log: &mut Reader, need: Option<Position>) -> Result<()> {
        log.refresh()?;
        let resume = log.position();
        if let Some(need) = need {
            log.seek(need).map_err(|error| match error {
                tjnl_log::Error::Diverged { .. } => Error::Catalog,
                other => other.into(),
            })?;
            log.seek(resume)?;
        }
        while let Some(frame) = log.next_frame()? {
            let added = match frame {
                [TABLE, rest @ ..] => tjnl_codec::parse_table(rest).ok().map(|t| self.add_table(t)),
                [TAGGED_TABLE, rest @ ..] => tagged_table(rest).map(|t| self.add_table(t)),
                [CHECKPOINT, rest @ ..] => {
                    get_checkpoint(&mut &*rest).map(|seen| _ = self.checkpoints.insert(seen))
                }
                [POSITION_BASE, ..] => Some(()),
                _ => None,
            };
            added.ok_or(Error::Malformed("catalog entry"))?;
        }
        Ok(())
    }

    pub(crate) fn is_current(&self, table: &Table) -> bool {
        self.index_by_name.get(&name(table)).is_some_and(|&at| self.current[at].id() == table.id())
    }

    pub(crate) fn add_table(&mut self, table: Table) {
        let index = *self.index_by_name.entry(name(&table)).or_insert(self.current.len());
        match self.current.get_mut(index) {
            Some(current) => *current = table.clone(),
            None => self.current.push(table.clone()),
        }
        self.tables.insert(table.id(), table);
    }
}

pub(crate) fn table_frame(table: &Table) -> Vec<u8> {
    let mut frame = match table.tag() {
        [] => vec![TABLE],
        tag => [&[TAGGED_TABLE][..], &(tag.len() as u32).to_le_bytes(), tag].concat(),
    };
    tjnl_codec::write_table(&mut frame, table);
    frame
}

fn tagged_table(bytes: &[u8]) -> Option<Table> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (tag, table) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    Some(tjnl_codec::parse_table(table).ok()?.with_tag(tag.to_vec()))
}

pub(crate) fn checkpoint_frame(checkpoint: &Checkpoint) -> Vec<u8> {
    let mut frame = vec![CHECKPOINT];
    put_checkpoint(&mut frame, checkpoint);
    frame
}

fn name(table: &Table) -> (Option<String>, String) {
    (table.schema().map(str::to_owned), table.name().to_owned())
}
