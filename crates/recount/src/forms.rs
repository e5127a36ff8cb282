//! Which layout a row has, and which of its columns are summed.

use std::collections::{BTreeMap, HashMap};

use tjnl_codec::Layout;
use tjnl_extractor::{Manifest, Part, is_money};
use tjnl_model::{Column, Fault};

use crate::error::{Error, Result};

const NO_LAYOUT: Error = Error::Malformed("the manifest has no layout for it");

/// A layout that has records in the batch.
pub(crate) struct Form {
    pub(crate) layout: Layout,
    /// Its table's place in the manifest's.
    pub(crate) table: usize,
    pub(crate) summed: Vec<Summed>,
}

/// A column that the manifest has sums of.
pub(crate) struct Summed {
    /// Its place in the layout.
    pub(crate) index: usize,
    pub(crate) column: Column,
    pub(crate) is_money: bool,
    /// Its place in its table's sums.
    pub(crate) place: usize,
}

/// Finds a row's form. A manifest from before control totals gives none, and its rows are only counted.
#[derive(Default)]
pub(crate) struct Forms {
    has_totals: bool,
    by_id: HashMap<String, Form>,
    /// By table, schema and system. Each layout's id is under the `seq` from which on it holds.
    starts: ByName<ByName<ByName<BTreeMap<u64, String>>>>,
}

type ByName<T> = HashMap<String, T>;

impl Forms {
    pub(crate) fn of(manifest: &Manifest) -> std::result::Result<Self, Fault> {
        let Some(tables) = &manifest.tables else { return Ok(Self::default()) };
        let mut forms = Self { has_totals: true, ..Self::default() };
        let places =
            tables.iter().enumerate().map(|(at, it)| ((it.schema.as_deref(), &*it.table), at));
        let places: HashMap<_, _> = places.collect();
        for (layout, starts) in manifest.layouts()?.into_iter().zip(manifest.layout_starts()) {
            let table = layout.table();
            let Some(&place) = places.get(&(table.schema(), table.name())) else { continue };
            let sums: HashMap<_, _> = tables[place].sums.keys().zip(0..).collect();
            let summed = table.columns().iter().enumerate().filter_map(|(index, column)| {
                let place = *sums.get(&column.name)?;
                Some(Summed { index, column: column.clone(), is_money: is_money(column), place })
            });
            let (id, summed) = (layout.id().to_string(), summed.collect());
            forms.starts_of(&layout).extend(starts.iter().map(|&seq| (seq, id.clone())));
            forms.by_id.insert(id, Form { layout, table: place, summed });
        }
        Ok(forms)
    }

    /// That of all the rows of a file in a directory.
    pub(crate) fn of_file(&self, part: &Part) -> Result<Option<&Form>> {
        self.required(part.layout.as_ref())
    }

    pub(crate) fn of_row(
        &self,
        system: &str,
        (schema, table): (Option<&str>, &str),
        seq: u64,
    ) -> Result<Option<&Form>> {
        let starts = || self.starts.get(table)?.get(schema.unwrap_or_default())?.get(system);
        self.required(starts().and_then(|starts| Some(starts.range(..=seq).next_back()?.1)))
    }

    fn required(&self, id: Option<&String>) -> Result<Option<&Form>> {
        let form = id.and_then(|id| self.by_id.get(id));
        if self.has_totals && form.is_none() { Err(NO_LAYOUT) } else { Ok(form) }
    }

    fn starts_of(&mut self, layout: &Layout) -> &mut BTreeMap<u64, String> {
        let schemas = self.starts.entry(layout.table().name().to_owned()).or_default();
        let systems = schemas.entry(layout.table().schema().unwrap_or_default().to_owned());
        systems.or_default().entry(layout.origin().to_owned()).or_default()
    }
}
