//! Counts the rows that a comparison reads, for a progress bar, and stops it when that is asked for.

use std::cell::{Cell, RefCell};

use tjnl_model::Fault;
use tjnl_model::view::Visit;
use tjnl_pipeline::Stop;

use crate::faults::failed;
use crate::host::Host;

const SHOW_EVERY_ROWS: u64 = 4096;

/// Both sides of a table share it.
pub(super) struct Meter {
    show: RefCell<Box<dyn FnMut(u64, u64) + Send>>,
    stop: Stop,
    rows: Cell<u64>,
    expected_rows: Cell<u64>,
}

impl Meter {
    pub(super) fn new(host: &Host, expected_rows: u64) -> Self {
        Self {
            show: RefCell::new(host.observer.comparison()),
            stop: host.heed_stop(),
            rows: Cell::new(0),
            expected_rows: Cell::new(expected_rows),
        }
    }

    /// A scan whose rows are counted. If it is run again, as many more are expected.
    pub(super) fn counted<'a>(
        &'a self,
        mut scan: impl FnMut(&mut Visit<'_>) -> Result<(), Fault> + 'a,
    ) -> impl FnMut(&mut Visit<'_>) -> Result<(), Fault> + 'a {
        let mut last_rows = 0;
        move |visit| {
            self.expected_rows.update(|rows| rows + last_rows);
            let before = self.rows.get();
            scan(&mut |row| self.count().and_then(|()| visit(row)))?;
            last_rows = self.rows.get() - before;
            Ok(())
        }
    }

    fn count(&self) -> Result<(), Fault> {
        self.rows.update(|rows| rows + 1);
        if !self.rows.get().is_multiple_of(SHOW_EVERY_ROWS) {
            return Ok(());
        }
        self.show.borrow_mut()(self.rows.get(), self.expected_rows.get());
        if self.stop.is_requested() { Err(failed("stopped")) } else { Ok(()) }
    }
}
