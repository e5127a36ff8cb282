//! The layouts of a queue's next records, and the columns that can overflow their items there.

use tjnl_codec::Layout;
use tjnl_codec::fixed::ItemType;
use tjnl_model::admin::{Finding, Severity};
use tjnl_model::rules::Mask;
use tjnl_model::{Column, Fault, Table, printable};

use crate::config::Distribution;
use crate::names::QueueName;
use crate::remark::Remark;
use crate::system::System;

impl System {
    /// The layouts in which a distribution sends the tables that the journal knows.
    pub fn next_layouts(&self, distribution: &Distribution) -> Result<Vec<Layout>, Fault> {
        let tables = self.journal()?.map(|journal| journal.tables()).transpose()?;
        distribution.options.layouts(self.name(), &tables.unwrap_or_default())
    }

    /// A warning for each of a queue's tables that has columns which can overflow their fixed items.
    pub fn overflows(&self, queue: &QueueName, layouts: &[Layout]) -> Vec<Remark> {
        let is_enforced = self.database().ok().flatten().is_none_or(|it| it.enforces_types());
        let fixed = self.config.distribution(queue).and_then(|d| d.options.fixed.as_ref());
        let outcome = match fixed {
            Some(fixed) if fixed.strict => "stops distribution until `widths` has room for it",
            Some(_) => "is cut or left blank, and marked damaged",
            None => "stops the sender's distribution, or is marked damaged",
        };
        let rules = self.config.distribution(queue).map(|d| &d.options.definition.rules);
        let is_hashed = |table: &Table, column: &Column| {
            let rule =
                rules.and_then(|it| it.mask_of((table.schema(), table.name(), &column.name)));
            rule.is_some_and(|rule| rule.mask == Mask::Hash)
        };
        let remark = |layout: &Layout| {
            let (table, form) = (layout.table(), layout.form()?);
            let lines = table.columns().iter().zip(&form.items).filter_map(|(column, item)| {
                // A hash is ASCII, whatever its type would allow.
                if is_hashed(table, column) && Some(*item) == ItemType::of(column) {
                    return None;
                }
                let how = item.overflow(column, form.encoding.code_set, is_enforced)?;
                Some(format!("\n    {table}.{} is {item}, and {how}", printable(&column.name)))
            });
            let lines = Some(lines.collect::<String>()).filter(|lines| !lines.is_empty())?;
            let text =
                format!("in queue {queue}, a value that overflows one of these {outcome}:{lines}");
            Some(Remark::from(&Finding::new(Severity::Warning, text)))
        };
        layouts.iter().filter_map(remark).collect()
    }

    /// The same for every queue of a system that has just been started.
    pub(crate) fn overflows_at_start(&self) -> Result<Vec<Remark>, Fault> {
        let fixed = self.config.distributions.iter().filter(|d| d.options.fixed.is_some());
        let (fixed, mut remarks): (Vec<_>, _) = (fixed.collect(), Vec::new());
        if fixed.is_empty() {
            return Ok(remarks);
        }
        let journal = self.started_journal()?;
        self.announce_tables(&journal)?;
        let tables = journal.tables()?;
        for distribution in fixed {
            let queue = &distribution.queue;
            match distribution.options.layouts(self.name(), &tables) {
                Ok(layouts) => remarks.extend(self.overflows(queue, &layouts)),
                Err(fault) => {
                    let text = format!("queue {queue} cannot be distributed to yet: {fault}");
                    remarks.push(Remark::from(&Finding::new(Severity::Warning, text)));
                }
            }
        }
        Ok(remarks)
    }
}
