//! Looking ahead in a queue for tables that it holds anew.

use std::collections::BTreeMap;

use tjnl_extractor::{Deliverer, Receiver};
use tjnl_model::encode::Row;
use tjnl_model::{Fault, Operation};

use crate::names::SourceName;

/// The `seq` of each table's last truncate among the whole transactions that wait. A truncate undoes
/// all that came before it, so nothing is lost by passing over that.
#[derive(Default)]
pub(crate) struct Resends(pub(crate) BTreeMap<SourceName, u64>);

impl Resends {
    pub(crate) fn find(deliverer: &mut Deliverer) -> Result<Self, Fault> {
        let mut found = Self::default();
        deliverer.preview(&mut found)?;
        Ok(found)
    }
}

impl Receiver for Resends {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        if row.operation == Operation::Truncate {
            self.0.insert(SourceName::of(row), row.seq);
        }
        Ok(())
    }
}
