//! A queue store whose messages are all put at one time. The real time would reach the disk, and
//! decide whether a torn write happens to be whole, so that a seed would not always repeat its run.

use std::ops::Range;

use tjnl_queue::store::{
    Appender, Bookmark, Change, Claim, Contents, Depth, Mode, Reader, Resume, Retained, Stamp,
    Store, Terms, Verdict, VisitReceipt,
};
use tjnl_queue::{Address, Name, Queue, Result};

pub(super) struct Timeless<T>(pub(super) T);

/// Passes calls on to what is wrapped.
macro_rules! forward {
    ($(fn $name:ident(&self $(, $argument:ident: $type:ty)*) -> $result:ty;)*) => {
        $(fn $name(&self $(, $argument: $type)*) -> Result<$result> {
            self.0.$name($($argument),*)
        })*
    };
}

impl<S: Store> Store for Timeless<S> {
    forward! {
        fn random_id(&self) -> u128;
        fn queues(&self) -> Vec<Queue>;
        fn create(&self, queue: &Queue) -> bool;
        fn alter(&self, queue: &Queue, change: &Change<'_>) -> ();
        fn delete(&self, queue: &Queue, verdict: &Verdict<'_>) -> ();
        fn addresses(&self) -> Vec<Address>;
        fn set_address(&self, name: &Name, address: Option<&Address>) -> ();
        fn attach(&self, queue: &Queue, attachments: &[(String, Vec<u8>)]) -> ();
        fn attachments(&self, queue: &Queue, skip: usize) -> Vec<(String, Vec<u8>)>;
        fn claim(&self, queue: &Queue) -> (Box<dyn Claim>, Bookmark);
        fn reader(&self, queue: &Queue) -> Box<dyn Reader>;
        fn contents(&self, queue: &Queue) -> Contents;
        fn retained(&self, queue: &Queue, terms: Terms) -> Retained;
        fn receipts(&self, queue: &Queue, numbers: Range<u64>, visit: &mut VisitReceipt<'_>) -> ();
        fn sweep(&self, queue: &Queue, terms: Terms) -> bool;
    }

    fn appender(
        &self,
        queue: &Queue,
        sender: &str,
        mode: Mode,
    ) -> Result<(Box<dyn Appender>, Resume)> {
        let (appender, resume) = self.0.appender(queue, sender, mode)?;
        Ok((Box::new(Timeless(appender)), resume))
    }
}

impl Appender for Timeless<Box<dyn Appender>> {
    fn put(&mut self, mut stamp: Stamp, payload: &[u8]) -> Result<()> {
        stamp.put_micros = 1;
        self.0.put(stamp, payload)
    }

    fn discard(&mut self) -> Result<()> {
        self.0.discard()
    }

    fn commit(&mut self, position: Option<&[u8]>) -> Result<()> {
        self.0.commit(position)
    }

    fn depth(&mut self) -> Result<Depth> {
        self.0.depth()
    }
}
