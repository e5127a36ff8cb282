//! A destination whose process dies just before or just after one of its calls.

use tjnl_extractor::{Batch, Destination, Fate, Intent, Progress, Receiver};
use tjnl_model::encode::Row;
use tjnl_model::{Checkpoint, Fault, FaultKind, TableChange};

pub(super) struct Dying {
    /// `None` once it has died. It is dropped then, and cleans nothing up.
    inner: Option<Box<dyn Destination>>,
    kind: String,
    takes_records: bool,
    /// How many more moments it lives through. Each call has one before it, and one after.
    lifetime: u32,
}

impl Dying {
    pub(super) fn new(inner: Box<dyn Destination>, lifetime: u32) -> Self {
        let (kind, takes_records) = (inner.kind().to_owned(), inner.takes_records());
        Self { inner: Some(inner), kind, takes_records, lifetime }
    }

    pub(super) fn is_dead(&self) -> bool {
        self.inner.is_none()
    }

    fn alive(&mut self) -> Result<&mut dyn Destination, Fault> {
        match self.lifetime.checked_sub(1) {
            Some(left) => self.lifetime = left,
            None => self.inner = None,
        }
        match &mut self.inner {
            Some(inner) => Ok(&mut **inner),
            None => Err(Fault::new(FaultKind::Failed, "the process has died")),
        }
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&mut dyn Destination) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let result = call(self.alive()?).expect("the destination itself has failed");
        self.alive().map(|_| result)
    }
}

impl Receiver for Dying {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        self.call(|inner| inner.row(row))
    }

    fn takes_records(&self) -> bool {
        self.takes_records
    }

    fn record(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        self.call(|inner| inner.record(bytes))
    }

    fn table_changes(&mut self, changes: &[TableChange]) -> Result<(), Fault> {
        self.call(|inner| inner.table_changes(changes))
    }

    fn end_transaction(&mut self) -> Result<(), Fault> {
        self.call(|inner| inner.end_transaction())
    }

    fn checkpoint(&mut self, origin: &str, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.call(|inner| inner.checkpoint(origin, checkpoint))
    }
}

impl Destination for Dying {
    fn kind(&self) -> &str {
        &self.kind
    }

    fn begin(&mut self, progress: &Progress<'_>) -> Result<(), Fault> {
        self.call(|inner| inner.begin(progress))
    }

    fn prepare(&mut self, batch: &Batch) -> Result<Intent, Fault> {
        self.call(|inner| inner.prepare(batch))
    }

    fn abort(&mut self) {
        self.inner.iter_mut().for_each(|inner| inner.abort());
    }

    fn commit(&mut self, intent: &Intent) -> Result<(), Fault> {
        self.call(|inner| inner.commit(intent))
    }

    fn fate(&mut self, intent: &Intent) -> Result<Fate, Fault> {
        self.call(|inner| inner.fate(intent))
    }

    fn needs_same_batch_again(&self) -> bool {
        self.inner.as_ref().is_none_or(|inner| inner.needs_same_batch_again())
    }

    fn sync(&mut self, intent: &Intent) -> Result<(), Fault> {
        self.call(|inner| inner.sync(intent))
    }

    fn discard(&mut self, intent: &Intent) -> Result<(), Fault> {
        self.call(|inner| inner.discard(intent))
    }

    fn release(&mut self, intent: &Intent) {
        self.alive().into_iter().for_each(|inner| inner.release(intent));
    }
}
