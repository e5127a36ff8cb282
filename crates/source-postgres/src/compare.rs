//! Decides whether a table's rows can have changed, beside its row events, since its account was
//! last checked. In doubt, they have.

use tjnl_model::Fault;

use crate::catalog::CatalogTable;
use crate::evidence;
use crate::form::{Form, FormColumn, Member, reads_alike};
use crate::installation::Sql;
use crate::ledger::{Account, Discrepancy, Sighting};
use crate::xid::{Visibility, Xid};

/// An account, beside its table as a catalog shows it later.
pub(crate) struct Comparison<'a> {
    pub(crate) account: &'a Account,
    pub(crate) table: &'a CatalogTable,
    pub(crate) now: &'a Form,
    /// What the catalog can know of. `None` if that is all that the stream has brought.
    pub(crate) visibility: Option<&'a Visibility>,
    /// All that was written before this is older than the account's form.
    pub(crate) horizon: u64,
    /// The catalog is from long ago, so a partition that is empty now may have had rows then.
    pub(crate) is_past: bool,
    /// Our event triggers have fired throughout.
    pub(crate) was_watched: bool,
}

impl Comparison<'_> {
    pub(crate) fn discrepancy(&self, sql: &mut dyn Sql) -> Result<Discrepancy, Fault> {
        let (then, mut discrepancy) = (&self.account.form, Discrepancy::default());
        if then.name != self.now.name {
            discrepancy.add(Discrepancy::because(format!("it was renamed from {}", then.name)));
        }
        if !self.table.is_published() {
            discrepancy.add(Discrepancy::missed("its changes are not all published"));
        }
        if !self.account.is_empty() {
            let reasons = self.columns().chain(self.types()).chain(self.sightings());
            reasons.for_each(|reason| discrepancy.add(Discrepancy::because(reason)));
        }
        discrepancy.add(self.partitions(sql)?);
        for leaf in self.table.leaves() {
            if let Some(before) = then.members.get(&leaf.oid).filter(|m| m.file != leaf.file) {
                discrepancy.add(self.storage(sql, leaf, before, discrepancy.is_nothing())?);
            }
        }
        Ok(discrepancy)
    }

    pub(crate) fn sees(&self, xid: Xid) -> bool {
        self.visibility.is_none_or(|visibility| visibility.sees(xid))
    }

    fn new_columns(&self) -> impl Iterator<Item = &FormColumn> {
        let is_new = |column: &&FormColumn| self.account.form.column(column.number).is_none();
        self.now.columns.iter().filter(|column| !column.is_excluded).filter(is_new)
    }

    fn columns(&self) -> impl Iterator<Item = String> {
        let old = self.account.form.columns.iter().filter_map(|then| {
            let (name, now) = (&then.name, self.now.column(then.number));
            let what = match now {
                _ if then.is_excluded && now.is_none_or(|now| now.is_excluded) => return None,
                None => "was dropped".to_owned(),
                Some(now) if now.is_excluded => "is excluded now".to_owned(),
                Some(_) if then.is_excluded => "is no longer excluded".to_owned(),
                Some(now) if now.name != *name => format!("was renamed to {:?}", now.name),
                Some(now) if !reads_alike(then.type_oid, now.type_oid) => {
                    "has a new type".to_owned()
                }
                Some(_) => return None,
            };
            Some(format!("the column {name:?} {what}"))
        });
        let new = self.new_columns().filter_map(|FormColumn { name, number, .. }| {
            let mut everywhere = self.table.leaves().flat_map(|leaf| &leaf.columns);
            if *number <= self.account.form.last_column {
                return Some(format!("the column {name:?} is no longer generated"));
            }
            (everywhere.any(|column| column.name == *name && column.fills_old_rows))
                .then(|| format!("the column {name:?} was added with a value for existing rows"))
        });
        old.chain(new)
    }

    fn types(&self) -> impl Iterator<Item = String> {
        self.now.types.iter().filter_map(|now| {
            let Some(then) = self.account.form.types.iter().find(|then| then.oid == now.oid) else {
                // Rows may have held it under other fields or labels, and we do not look inside them.
                let is_opaque = now.fields.is_some() || now.is_nested && !now.labels.is_empty();
                return (is_opaque && !self.account.sightings.is_empty())
                    .then(|| "a new column has a composite or range type".to_owned());
            };
            let is_rewritten = |(label, row): &(&String, _)| now.labels.get(*label) != Some(*row);
            if let Some((label, _)) = then.labels.iter().find(is_rewritten) {
                return Some(format!("the enum label {label:?} was renamed"));
            }
            if now.is_nested && now.labels.len() > then.labels.len() {
                return Some("an enum inside a composite or a range has a new label".to_owned());
            }
            (then.fields != now.fields).then(|| "a composite type has other fields".to_owned())
        })
    }

    /// What the stream has shown must still be so, or it came and went between two looks.
    fn sightings(&self) -> impl Iterator<Item = String> {
        let last_column = self.account.form.last_column;
        let added = self.table.columns.iter().filter(|column| column.number > last_column).count();
        let none_was_dropped = usize::try_from(self.now.last_column - last_column) == Ok(added);
        let seen = self.account.sightings.iter().filter(|(_, xid)| self.sees(*xid));
        let mut new_columns = self.new_columns();
        seen.filter_map(move |(sighting, xid)| match sighting {
            Sighting::Column { name, type_oid } => {
                let is_same =
                    |c: &FormColumn| c.name == *name && reads_alike(c.type_oid, *type_oid);
                (!new_columns.next().is_some_and(is_same) || !none_was_dropped)
                    .then(|| format!("the column {name:?} was added, and then altered or dropped"))
            }
            Sighting::Label { type_oid, label } => {
                // One that is newer than the row is another label of the same text.
                let now = self.now.types.iter().find(|now| now.oid == *type_oid);
                let writer = now.and_then(|now| now.labels.get(label)).map(|(writer, _)| writer);
                (writer.is_none_or(|writer| xid.precedes(*writer)))
                    .then(|| format!("the enum label {label:?} was renamed"))
            }
        })
    }

    fn partitions(&self, sql: &mut dyn Sql) -> Result<Discrepancy, Fault> {
        let (Account { form, empty, newcomers, .. }, mut discrepancy) =
            (self.account, Discrepancy::default());
        for (oid, then) in &form.members {
            let arrival = newcomers.get(oid);
            match self.table.member(*oid) {
                _ if arrival.is_some_and(|arrival| !self.sees(arrival.xid)) => {}
                None if then.file == 0 || empty.contains(oid) => {}
                None => {
                    discrepancy.add(Discrepancy::because("a partition was dropped or detached"))
                }
                Some(now)
                    if now.attached_by != then.attached_by
                        || arrival
                            .is_some_and(|arrival| arrival.attached_at != now.attached_at) =>
                {
                    discrepancy.add(Discrepancy::missed(format!(
                        "the partition {now} was detached for a time"
                    )));
                }
                // A partition needs no place of its own while its table has one.
                Some(now)
                    if now.place != then.place
                        && (self.table.place == 0 || *oid == self.table.oid) =>
                {
                    discrepancy
                        .add(Discrepancy::missed("it was out of the publication for a time"));
                }
                Some(_) => {}
            }
        }
        let doubtful: Vec<_> = self.doubtful_leaves().collect();
        if !doubtful.is_empty() {
            let unused = doubtful.iter().filter(|leaf| leaf.file == leaf.oid && !self.is_past);
            let unused = unused.map(|leaf| (leaf.oid, leaf.file));
            let empty = evidence::empty_leaves(sql, unused)?;
            for leaf in doubtful.iter().filter(|leaf| !empty.contains(&leaf.oid)) {
                discrepancy
                    .add(Discrepancy::missed(format!("the partition {leaf} came with rows")));
            }
        }
        Ok(discrepancy)
    }

    /// The new partitions that may have had rows before the stream brought their changes.
    fn doubtful_leaves(&self) -> impl Iterator<Item = &CatalogTable> {
        let is_new = |member: &&CatalogTable| !self.account.form.members.contains_key(&member.oid);
        let is_sound = has_no_foreign_branch(self.table, &self.account.form);
        self.table.leaves().filter(is_new).filter(move |leaf| !is_sound || !is_pristine(leaf))
    }

    fn is_as_truncated(&self, sql: &mut dyn Sql, leaf: &CatalogTable) -> Result<bool, Fault> {
        let by = self.account.truncated.get(&leaf.oid).filter(|by| **by == leaf.altered_by);
        by.map_or(Ok(false), |by| evidence::is_as_truncated(sql, leaf, *by))
    }

    /// Judges a leaf that has another file. Evidence is sought only if it `would_decide`.
    fn storage(
        &self,
        sql: &mut dyn Sql,
        leaf: &CatalogTable,
        before: &Member,
        would_decide: bool,
    ) -> Result<Discrepancy, Fault> {
        if self.account.newcomers.get(&leaf.oid).is_some_and(|arrival| !self.sees(arrival.xid)) {
            return Ok(Discrepancy::default());
        }
        let is_empty = self.account.empty.contains(&leaf.oid);
        let has_kept_toast = leaf.toast != 0 && leaf.toast == before.toast;
        let new_columns: Vec<_> = self.new_columns().map(|column| column.name.as_str()).collect();
        // VACUUM FULL writes a new column's default into the old rows, and forgets that it had one.
        let may_be_altered = leaf.column_stamp != before.column_stamp
            && !is_empty
            && (!has_kept_toast || !new_columns.is_empty());
        // PostgreSQL lets only a partition that the publication does not list become unlogged.
        let may_have_been_unlogged = !self.was_watched
            && (leaf.place == 0 || leaf.place != before.place)
            && leaf.is_partition
            && !has_kept_toast
            && !self.is_as_truncated(sql, leaf)?;
        if !may_be_altered && !may_have_been_unlogged {
            return Ok(Discrepancy::default());
        }
        let is_cleared = match is_empty {
            true => evidence::empty_leaves(sql, [(leaf.oid, leaf.file)])?.contains(&leaf.oid),
            false if leaf.toast != before.toast || !would_decide => false,
            false => evidence::has_old_row(sql, leaf, self.horizon, &new_columns)?,
        };
        let reason = "its rows were rewritten";
        Ok(match is_cleared {
            true => Discrepancy::default(),
            false => Discrepancy {
                changes_missed: may_have_been_unlogged,
                ..Discrepancy::because(reason)
            },
        })
    }
}

/// Whether a partition was created in its table, and still has the file that it was created with.
pub(crate) fn is_pristine(leaf: &CatalogTable) -> bool {
    leaf.has_never_moved && leaf.file == leaf.oid
}

/// Whether the stream has brought the changes of each partition that was created in the table since
/// it had this form: the table is published whole, and no partitioned table was attached to it.
pub(crate) fn has_no_foreign_branch(table: &CatalogTable, form: &Form) -> bool {
    let mut branches = table.partitions.iter().filter(|member| member.is_partitioned());
    table.place != 0 && branches.all(|b| b.has_never_moved || form.members.contains_key(&b.oid))
}
