//! A directory under the contract of destinations, and reading a queue beside its consumer.

use std::path::Path;
use std::sync::Arc;

use tjnl_extractor::{Destination, Directory, Manifest, RangeReader, Receiver, Target};
use tjnl_fs::{Fs, SimFs};
use tjnl_model::encode::Row;
use tjnl_model::{Checkpoint, Fault, Value};
use tjnl_testkit::destination_contract::{Site, check_contract};

use crate::rig::Rig;

struct Watched(SimFs);

impl Site for Watched {
    fn open(&self) -> Box<dyn Destination> {
        Box::new(Directory::new(Arc::new(self.0.clone()), Target::Dir("/out".into())))
    }

    fn numbers(&self) -> Vec<i64> {
        let mut names = self.0.list("/out".as_ref()).unwrap_or_default();
        names.retain(|name| name.to_string_lossy().ends_with(".jnl"));
        names.sort();
        let mut numbers = Vec::new();
        for path in names.iter().map(|name| Path::new("/out").join(name)) {
            let (manifest, file) =
                (Manifest::of(&self.0, &path).unwrap(), self.0.read(&path).unwrap());
            let mut rows = manifest.unwrap().rows(&file[..]).unwrap();
            let number = |row: &Row<'_>| match row.values {
                [Value::Int(number)] => *number,
                other => panic!("{other:?}"),
            };
            numbers.extend(std::iter::from_fn(|| rows.next_row(number).unwrap()));
        }
        numbers
    }
}

#[test]
fn a_directory_keeps_the_contract() {
    check_contract(&|| Box::new(Watched(SimFs::new(1))));
}

#[derive(Default)]
struct Story(Vec<String>);

impl Receiver for Story {
    fn row(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        self.0.push(row.seq.to_string());
        Ok(())
    }

    fn end_transaction(&mut self) -> Result<(), Fault> {
        self.0.push("end".to_owned());
        Ok(())
    }

    fn checkpoint(&mut self, _: &str, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.0.push(checkpoint.to_string());
        Ok(())
    }
}

#[test]
fn a_range_is_read_while_the_consumer_has_its_role() {
    let mut rig = Rig::in_memory();
    rig.send(1, 1, 128, true);
    rig.checkpoint("A", None);
    rig.send(2, 2, 128, true);
    rig.commit();
    let _consumer = rig.extractor().unwrap();
    let mut reader = RangeReader::open(&rig.queues, "Q").unwrap();
    assert_eq!(reader.end().unwrap(), 7);
    let mut read = |messages| {
        let mut story = Story::default();
        reader.read(messages, 10, &mut story).map(|_| story.0.join(" "))
    };
    assert_eq!(read(1..7).unwrap(), "10 end A 11 12 end");
    assert_eq!(read(3..6).unwrap(), "10");
    assert!(read(3..8).unwrap_err().to_string().contains("lacks message 7"));
    assert_eq!(rig.queues.status("Q").unwrap().messages, 6);
}
