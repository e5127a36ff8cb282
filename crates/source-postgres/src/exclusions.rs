//! Keeps a column excluded whatever it, its table or its schema comes to be called.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tjnl_model::scope::Scope;
use tjnl_model::{Fault, Guard, Treatment};

use crate::catalog::{Catalog, CatalogTable};
use crate::form::{Form, Name};
use crate::pgoutput::Relation;

/// For each column, by number, the patterns of `exclude_columns` that have matched it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Exclusions(BTreeMap<i16, Vec<String>>);

/// The exclusions of a table or partition that has left the capture, in case it joins again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Departed {
    #[serde(rename = "secrets")]
    exclusions: Exclusions,
    /// The columns' names, if their numbers may be other than those of `exclusions`.
    names: BTreeMap<i16, String>,
}

impl Exclusions {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes the patterns that match a column under this name, and forgets those that have gone.
    pub(crate) fn learn(&mut self, scope: &Scope, table: &Name, number: i16, column: &str) {
        let patterns = scope.exclusions_of(table.column(column), self.of(number));
        match patterns.is_empty() {
            true => self.0.remove(&number),
            false => self.0.insert(number, patterns),
        };
    }

    /// As [`learn`](Self::learn), for a name that the column may no longer have. A new rule that names a
    /// column of the catalog was written for that one, whichever had the name before.
    pub(crate) fn learn_earlier_name(
        &mut self,
        (scope, catalog): (&Scope, &Catalog),
        table: &Name,
        number: i16,
        column: &str,
    ) {
        let before = self.of(number).to_vec();
        self.learn(scope, table, number, column);
        let is_for_another = |text: &String| {
            let is_it = |guard: &Guard<'_>| guard.is_literal() && guard.text() == *text;
            let Some(guard) = scope.guards().find(is_it) else { return false };
            let has_match = |now: &CatalogTable| {
                let (schema, name) = now.schema_and_name();
                now.columns.iter().any(|it| guard.matches((schema, name, &it.name)))
            };
            catalog.tables.iter().any(has_match)
        };
        if let Some(patterns) = self.0.get_mut(&number) {
            patterns
                .retain(|it| before.contains(it) || !Guard::is_of_rule(it) || !is_for_another(it));
            if patterns.is_empty() {
                self.0.remove(&number);
            }
        }
    }

    /// Forgets the columns that a table has dropped.
    pub(crate) fn keep_to(&mut self, table: &CatalogTable) {
        let has = |number: i16| table.columns.iter().any(|column| column.number == number);
        self.0.retain(|&number, _| number > table.last_column || has(number));
    }

    pub(crate) fn treatment(
        &self,
        scope: &Scope,
        table: &Name,
        number: i16,
        column: &str,
    ) -> Treatment {
        scope.treatment(table.column(column), self.of(number))
    }

    /// Whether a column is left out. Fails if a queue would get it that should not.
    pub(crate) fn hides(
        &self,
        scope: &Scope,
        table: &Name,
        number: i16,
        column: &str,
    ) -> Result<bool, Fault> {
        match self.treatment(scope, table, number, column) {
            Treatment::Captured => Ok(false),
            Treatment::Excluded => Ok(true),
            Treatment::Exposed(pattern) => Err(Fault::exposure(table.column(column), &pattern)),
        }
    }

    /// Whether the stream has a column under a name that its mask, list or filter lacks, and that the table
    /// has given up since. To hold capture for that would ask for a rule that matches nothing.
    pub(crate) fn is_outdated(
        &self,
        scope: &Scope,
        (table, number, column): (&Name, i16, &str),
        now: Option<&CatalogTable>,
    ) -> bool {
        let is_outrun = |table: &Name, column: &str| {
            let treatment = self.treatment(scope, table, number, column);
            matches!(treatment, Treatment::Exposed(guard) if Guard::is_of_rule(&guard))
        };
        let is_outrun_now = |now: &CatalogTable| {
            now.columns.iter().any(|it| it.number == number && is_outrun(&Name::of(now), &it.name))
        };
        is_outrun(table, column) && !now.is_some_and(is_outrun_now)
    }

    pub(crate) fn of(&self, number: i16) -> &[String] {
        self.0.get(&number).map_or(&[], Vec::as_slice)
    }
}

impl Departed {
    /// `None` if the form excludes no column. A partition, or a table of another cluster, `is_renumbered`.
    pub(crate) fn of(form: &Form, is_renumbered: bool) -> Option<Self> {
        let columns = form.columns.iter().filter(|_| is_renumbered);
        let names = columns.map(|column| (column.number, column.name.clone())).collect();
        (!form.exclusions.is_empty()).then(|| Self { exclusions: form.exclusions.clone(), names })
    }

    pub(crate) fn exclusions_in(&self, table: &CatalogTable) -> Exclusions {
        let renumbered = |number: &i16| {
            let name = self.names.get(number)?;
            table.columns.iter().find(|column| column.name == *name).map(|column| column.number)
        };
        let all = self.exclusions.0.iter();
        Exclusions(
            all.map(|(number, patterns)| (renumbered(number).unwrap_or(*number), patterns.clone()))
                .collect(),
        )
    }
}

/// The number of each column of `shape`, if that is certain. The stream gives only names, and these
/// may be neither those of the older `form` nor those of the table `now`.
pub(crate) fn numbers(
    shape: &Relation,
    form: &Form,
    now: Option<&CatalogTable>,
) -> Option<Vec<i16>> {
    let names = || shape.attributes.iter().map(|attribute| &attribute.name);
    let later: Vec<_> = now.into_iter().flat_map(CatalogTable::streamed).collect();
    let number_now = |name: &String| later.iter().find(|(_, a)| a.name == *name).map(|(n, _)| *n);
    // Columns keep their order, and new ones come last. So if none has gone, places tell.
    let added = (form.last_column..now.map_or(0, |now| now.last_column)).map(|number| number + 1);
    let all: Vec<_> = form.columns.iter().map(|column| column.number).chain(added).collect();
    if now.is_some_and(|now| now.oid == shape.oid) && later.iter().map(|(n, _)| n).eq(&all) {
        return all.get(..shape.attributes.len()).map(<[_]>::to_vec);
    }
    let has_moved = |name: &String, number: i16| {
        number_now(name).is_some_and(|other| other != number && form.column(other).is_some())
    };
    let old = form.columns.iter();
    if names().take(form.columns.len()).eq(old.clone().map(|column| &column.name)) {
        if old.clone().any(|column| has_moved(&column.name, column.number)) {
            return None;
        }
        // A new column that has gone again has no number, and no exclusion by that.
        let new = names().skip(form.columns.len()).map(|name| number_now(name).unwrap_or(0));
        let numbers: Vec<_> = old.map(|column| column.number).chain(new).collect();
        let has_new_exclusion = form.exclusions.0.keys().any(|number| !numbers.contains(number));
        return (!has_new_exclusion || !numbers.contains(&0)).then_some(numbers);
    }
    (names().count() == later.len()).then(|| names().map(number_now).collect())?
}
