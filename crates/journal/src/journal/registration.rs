//! Telling a restored journal of a reader that it has never had.

use tjnl_model::Fault;

use super::Journal;
use crate::acknowledged;

impl Journal {
    /// Makes a reader known at a position, as its first acknowledgement would. One that is known stays
    /// as it is.
    pub fn register_reader(&self, reader: &str, position: &[u8]) -> Result<(), Fault> {
        let register = || match self.fs.kind(&acknowledged::path(&self.dir, reader))? {
            Some(_) => self.fs.sync_dir(&self.dir),
            None => {
                let file = self.open_reader_file(reader)?;
                acknowledged::write(&*file, position)?;
                file.sync()
            }
        };
        register().map_err(|error| super::fault(error.into()))
    }
}
