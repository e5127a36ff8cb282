//! The part of a manifest that says how its batch's records are read.

use std::collections::HashMap;
use std::io::Read;

use serde::{Deserialize, Serialize};
use tjnl_codec::fixed::{ByteOrder, Form, LayoutSet, Place};
use tjnl_codec::{Layout, RowReader, Run};
use tjnl_model::Fault;

use super::{Manifest, beside};
use crate::error::{Error, Result};
use crate::layouts::Used;
use crate::tally::Tally;

/// `hex` is what the codec reads. The rest is for people and other programs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoredLayout {
    id: String,
    system: String,
    schema: Option<String>,
    table: String,
    columns: Vec<StoredColumn>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    fixed: Option<StoredForm>,
    /// The `seq` of each record with which its table takes this layout.
    #[serde(default)]
    from_seq: Vec<u64>,
    hex: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredForm {
    name: String,
    tags: bool,
    byte_order: String,
    code_set: String,
    items: Vec<String>,
}

/// A [`Run`], whose set is an index into `layout_sets`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct StoredRun {
    first_seq: u64,
    layout_set: usize,
    place: u64,
    merged: bool,
}

impl StoredForm {
    fn of(form: &Form) -> Self {
        let framing = form.encoding.framing;
        Self {
            name: form.name.clone(),
            tags: framing.tags,
            byte_order: if framing.byte_order == ByteOrder::Big { "big" } else { "little" }.into(),
            code_set: form.encoding.code_set.to_string(),
            items: form.items.iter().map(ToString::to_string).collect(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    r#type: String,
    key: bool,
    source_type: String,
}

impl Manifest {
    /// The layouts of the batch's records.
    pub fn layouts(&self) -> std::result::Result<Vec<Layout>, Fault> {
        let bad = |why| Error::Manifest(beside(&self.summary.path), why);
        let parse = |stored: &StoredLayout| {
            let bytes = hex::decode(&stored.hex).map_err(|error| bad(error.to_string()))?;
            Layout::parse(&bytes).map_err(|error| bad(format!("a layout is {error}")))
        };
        Ok(self.layouts.iter().map(parse).collect::<Result<_>>()?)
    }

    /// For each of its [`layouts`](Self::layouts), the `seq` of each record with which its table takes
    /// it. A manifest without [`tables`](Self::tables) gives none.
    pub fn layout_starts(&self) -> impl Iterator<Item = &[u64]> {
        self.layouts.iter().map(|layout| &layout.from_seq[..])
    }

    /// Reads the rows of `input`, which is this manifest's journal file.
    pub fn rows<R: Read>(&self, input: R) -> std::result::Result<RowReader<R>, Fault> {
        let bad = |why: String| Error::Manifest(beside(&self.summary.path), why);
        let layouts: HashMap<_, _> = self.layouts()?.into_iter().map(|l| (l.id(), l)).collect();
        let layout = |id| layouts.get(&id).cloned().ok_or(tjnl_codec::Error::NoLayout(id));
        let set = |text: &String| {
            let bytes = hex::decode(text).map_err(|error| bad(error.to_string()))?;
            LayoutSet::parse(&bytes, layout).map_err(|e| bad(format!("a set of layouts: {e}")))
        };
        let sets = self.layout_sets.iter().map(set).collect::<Result<Vec<_>>>()?;
        let run = |run: &StoredRun| {
            let set = sets.get(run.layout_set).ok_or_else(|| bad("a run has no set".into()))?;
            let first = Place { seq: run.first_seq, in_transaction: run.place, merged: run.merged };
            Ok(Run { first, set: set.clone() })
        };
        let runs = self.runs.iter().map(run).collect::<Result<_>>()?;
        Ok(RowReader::new(input, layouts.into_values(), self.summary.first_seq).runs(runs))
    }

    /// Enters what it takes to read the batch's records.
    pub(crate) fn describe(&mut self, used: &Used, tally: &Tally) -> Result<()> {
        let (mut layouts, mut indexes) = (used.layouts.clone(), HashMap::new());
        for Run { first, set } in &used.runs {
            let layout_set = *indexes.entry(set.id()).or_insert(self.layout_sets.len());
            if layout_set == self.layout_sets.len() {
                // A table with no record here matters only if it has items in the others' records.
                let needed =
                    |l: &&Layout| !set.omit_invalid() || used.layouts.contains_key(&l.id());
                let needed: Vec<_> =
                    set.layouts().map(|(l, _)| l).filter(needed).cloned().collect();
                layouts.extend(needed.iter().map(|layout| (layout.id(), layout.clone())));
                let needed = LayoutSet::new(needed, set.omit_invalid()).map_err(Fault::from)?;
                self.layout_sets.push(hex::encode(needed.as_bytes()));
            }
            let Place { seq: first_seq, in_transaction: place, merged } = *first;
            self.runs.push(StoredRun { first_seq, layout_set, place, merged });
        }
        layouts.values().for_each(|layout| self.add_layout(layout, tally));
        Ok(())
    }

    fn add_layout(&mut self, layout: &Layout, tally: &Tally) {
        let table = layout.table();
        let columns = table.columns().iter().map(|column| StoredColumn {
            name: column.name.clone(),
            r#type: column.column_type.to_string(),
            key: column.key,
            source_type: column.source_type.clone(),
        });
        self.layouts.push(StoredLayout {
            id: layout.id().to_string(),
            system: layout.origin().to_owned(),
            schema: table.schema().map(str::to_owned),
            table: table.name().to_owned(),
            columns: columns.collect(),
            fixed: layout.form().map(StoredForm::of),
            from_seq: tally.starts.get(&layout.id()).cloned().unwrap_or_default(),
            hex: hex::encode(layout.as_bytes()),
        });
    }
}
