//! The step itself: what one definition makes of one table's changes.

use std::ops::Range;

use ring::hmac;
use tjnl_model::rules::{Mask, Origin};
use tjnl_model::scope::{Definition, Scope};
use tjnl_model::source::Change;
use tjnl_model::{Column, ColumnType, Fault, FaultKind, Table, Value};

use crate::filter::{Filter, Unfit};
use crate::tag::{Description, Tag};
use crate::{canonical, digests, masks};

/// What a definition makes of a table: which rows, which columns, and which masks.
#[derive(Clone, Debug)]
pub struct Rendering {
    input: Table,
    output: Table,
    /// For each column of the output, its index in the input, and the mask that it has yet to get.
    columns: Vec<(usize, Option<Mask>)>,
    filter: Result<Filter, Unfit>,
    filter_origin: Origin,
    /// The key, or why there is none. A layout can be made without one.
    key: Result<hmac::Key, String>,
}

impl Rendering {
    /// For a table that the definition takes. If it is a [member's](crate::Member), what capture has done
    /// is not done again. Fails if the rows could not be told apart.
    pub fn new(definition: &Definition, table: &Table) -> Result<Self, Fault> {
        let (schema, name, rules) = (table.schema(), table.name(), &definition.rules);
        let tag = Tag::of(table)?;
        let done = tag.own();
        let mut columns = Vec::new();
        for (index, column) in table.columns().iter().enumerate() {
            if definition.has_column(schema, name, &column.name) {
                columns.push((index, mask_to_add(definition, table, column, done)?));
            } else if column.key {
                let why = Scope::new([definition.clone()]).key_left_out(schema, name, &column.name);
                return Err(Fault::new(FaultKind::Config, why));
            }
        }
        let mut rendering = Self::of_columns(table, columns)?;
        if done.map_or(0, |done| done.filter) != digests::of_filter(rules, table) {
            rendering.filter = Filter::new(rules, table);
            let mut conditions = rules.conditions_for(schema, name);
            rendering.filter_origin =
                conditions.next().map(|it| it.origin.clone()).unwrap_or_default();
        }
        rendering.key = rules.key().and_then(|key| key.hmac()).map_err(|why| why.to_string());
        Ok(rendering)
    }

    /// Takes every row, and these columns with these masks.
    pub(crate) fn of_columns(
        input: &Table,
        columns: Vec<(usize, Option<Mask>)>,
    ) -> Result<Self, Fault> {
        let column = |&(index, mask): &(usize, Option<Mask>)| match mask {
            Some(mask) => masks::masked_column(&input.columns()[index], mask),
            None => input.columns()[index].clone(),
        };
        Ok(Self {
            output: Table::new(input.schema(), input.name(), columns.iter().map(column).collect())?,
            input: input.clone(),
            columns,
            filter: Ok(Filter::default()),
            filter_origin: Origin::default(),
            key: Err(String::new()),
        })
    }

    /// The table as a queue gets it, with the masked types.
    pub fn table(&self) -> &Table {
        &self.output
    }

    /// Whether it does more than leave columns out.
    pub fn alters_rows(&self) -> bool {
        !self.filter.as_ref().is_ok_and(Filter::is_empty) || self.masked().next().is_some()
    }

    /// For each column of its input, whether it is taken. `None` if all are.
    pub fn kept_columns(&self) -> Option<Vec<bool>> {
        let mut kept = vec![false; self.input.columns().len()];
        self.columns.iter().for_each(|&(index, _)| kept[index] = true);
        kept.contains(&false).then_some(kept)
    }

    /// Fails if the filter does not fit the table, so that no row can pass through it.
    pub fn check(&self) -> Result<(), Fault> {
        self.filter.as_ref().map(drop).map_err(Fault::from)
    }

    /// The name of each column that it masks, and the mask.
    pub(crate) fn masked(&self) -> impl Iterator<Item = (&str, Mask)> {
        let columns = self.output.columns().iter().zip(&self.columns);
        columns.filter_map(|(column, (_, mask))| Some((column.name.as_str(), (*mask)?)))
    }

    /// Lends `take` what becomes of a change that [fits](Change::fits) the input, unless the filter keeps
    /// it out. An update that crosses the filter becomes an insert or a delete. `text` is room for the
    /// masked values. Fails, and does not guess, if the change lacks a value that is needed.
    #[inline]
    pub fn apply<T>(
        &self,
        change: Change<'_>,
        text: &mut String,
        take: impl FnOnce(Change<'_>) -> T,
    ) -> Result<Option<T>, Fault> {
        let (old, new) = match change {
            Change::Truncate => return Ok(Some(take(change))),
            Change::Insert { new } | Change::Snapshot { row: new } => (None, Some(new)),
            Change::Delete { old } => (Some(old), None),
            Change::Update { old, new } => (old, Some(new)),
        };
        let (is_update, columns) = (matches!(change, Change::Update { .. }), self.input.columns());
        // A key that the old row leaves out has not changed, and nor has what the new row leaves out.
        let before = |index: usize| match given(old, index) {
            Value::Unchanged | Value::NotSupplied if columns[index].key => given(new, index),
            value => value,
        };
        let after = |index: usize| match given(new, index) {
            Value::Unchanged | Value::NotSupplied if is_update => given(old, index),
            value => value,
        };
        let filter = self.filter.as_ref()?;
        let was_in = (is_update || old.is_some())
            && filter.passes(before).map_err(|index| self.lacks("the old value", index))?;
        let is_in = new.is_some()
            && filter.passes(after).map_err(|index| self.lacks("the value", index))?;
        let (indexes, mut values) = (self.columns.iter().map(|(index, _)| *index), Vec::new());
        match (was_in, is_in) {
            (false, false) => return Ok(None),
            (true, false) => values.extend(indexes.map(before)),
            (false, true) => {
                if let Some(index) = indexes.clone().find(|&it| is_update && !after(it).is_known())
                {
                    return Err(self.lacks("the value", index));
                }
                values.extend(indexes.map(after));
            }
            (true, true) => {
                values.reserve(2 * self.columns.len());
                for row in new.into_iter().chain(old) {
                    values.extend(indexes.clone().map(|index| row[index]));
                }
            }
        }
        self.mask(&mut values, text)?;
        let (first, second) = values.split_at(self.columns.len());
        Ok(Some(take(match (was_in, is_in, change) {
            (true, true, _) => Change::Update { old: old.map(|_| second), new: first },
            (true, false, _) => Change::Delete { old: first },
            (_, _, Change::Snapshot { .. }) => Change::Snapshot { row: first },
            _ => Change::Insert { new: first },
        })))
    }

    /// Masks one row of the output, or two end to end.
    fn mask<'a>(&self, values: &mut [Value<'a>], text: &'a mut String) -> Result<(), Fault> {
        let (mut spare, mut places) = (Vec::new(), Vec::<(usize, Range<usize>)>::new());
        text.clear();
        for (first, &(index, mask)) in self.columns.iter().enumerate() {
            let Some(mask) = mask else { continue };
            let column_type = self.input.columns()[index].column_type;
            for at in (first..values.len()).step_by(self.columns.len()) {
                let Some(form) = canonical::form(&values[at], column_type, &mut spare) else {
                    continue;
                };
                let mut start = text.len();
                match (mask, places.last()) {
                    (Mask::Null, _) => {
                        values[at] = Value::Null;
                        continue;
                    }
                    // Most updates leave a masked column as it was.
                    (_, Some((_, same))) if at > first && values[at] == values[first] => {
                        start = same.start;
                    }
                    (Mask::Hash, _) => masks::write_hash(text, self.key()?, form.1),
                    (Mask::Last(count), _) => masks::write_last(text, count, form),
                }
                places.push((at, start..text.len()));
            }
        }
        let text: &'a str = text;
        places.into_iter().for_each(|(at, place)| values[at] = Value::Text(&text[place]));
        Ok(())
    }

    fn key(&self) -> Result<&hmac::Key, Fault> {
        self.key.as_ref().map_err(|why| Fault::new(FaultKind::Config, why.clone()))
    }

    #[cold]
    fn lacks(&self, what: &str, index: usize) -> Fault {
        Fault::hold(self.filter_origin.says(format_args!(
            "`rows` filters {}, and a change lacks {what} of {:?}. Have the source give whole old and \
             new rows, as PostgreSQL does under REPLICA IDENTITY FULL",
            self.input,
            self.input.columns()[index].name
        )))
    }
}

#[inline]
fn given<'a>(row: Option<&[Value<'a>]>, index: usize) -> Value<'a> {
    row.map_or(Value::NotSupplied, |row| row[index])
}

/// The mask that a column must still get. One that capture masked under other rules is never shown more
/// than either mask would show it.
fn mask_to_add(
    definition: &Definition,
    table: &Table,
    column: &Column,
    done: Option<&Description>,
) -> Result<Option<Mask>, Fault> {
    let Some(rule) = definition.rules.mask_of((table.schema(), table.name(), &column.name)) else {
        return Ok(None);
    };
    if column.key && rule.mask != Mask::Hash {
        let text = rule.origin.says(format_args!(
            "{:?} in mask matches {:?}, which is part of the key of {table}, so under \"{}\" its rows \
             could not be told apart; use \"hash\", or narrow the pattern",
            rule.pattern, column.name, rule.mask
        ));
        return Err(Fault::new(FaultKind::Config, text));
    }
    let declared = column.source_type.to_ascii_lowercase();
    if column.key && column.column_type == ColumnType::Any && ["", "any"].contains(&&*declared) {
        let text = rule.origin.says(format_args!(
            "{:?} in mask matches {:?}, which is part of the key of {table} and has no type, so the \
             number 7 and the text 7 would be two rows with one hash; give the column a type",
            rule.pattern, column.name
        ));
        return Err(Fault::new(FaultKind::Config, text));
    }
    Ok(match (done.and_then(|done| done.mask_of(&column.name)), rule.mask) {
        (None, mask) => Some(mask),
        (Some(Mask::Last(earlier)), Mask::Last(now)) if earlier <= now => None,
        (Some(Mask::Hash), Mask::Hash | Mask::Last(_)) | (Some(Mask::Null), _) => None,
        (Some(_), _) => Some(Mask::Null),
    })
}
