//! A bucket under the contract of destinations.

use std::cell::Cell;
use std::path::Path;
use std::rc::Rc;

use tjnl_extractor::{Destination, Manifest, Storage, Target};
use tjnl_model::Value;
use tjnl_model::encode::Row;
use tjnl_testkit::destination_contract::{Site, check_contract};
use tjnl_testkit::s3::{Store, TestBucket};

use crate::rig::storage;

struct Prefix(Rc<TestBucket>, String);

impl Site for Prefix {
    fn open(&self) -> Box<dyn Destination> {
        let mut publisher = storage(self.0.port, &[]).publisher();
        publisher.aim(Target::Dir(self.0.url(&self.1).into()));
        publisher
    }

    fn numbers(&self) -> Vec<i64> {
        let mut numbers = Vec::new();
        for key in self.0.keys(&self.1).iter().filter(|key| key.ends_with(".jnl")) {
            let json = self.0.get(&format!("{key}.manifest.json")).unwrap();
            let file = self.0.get(key).unwrap();
            let mut rows = Manifest::parse(Path::new(key), &json).unwrap().rows(&file[..]).unwrap();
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
fn a_bucket_keeps_the_contract() {
    let (bucket, sites) = (Rc::new(Store::shared_bucket()), Cell::new(0));
    // Every character of the prefix is one that a URL or a signature treats specially.
    let prefix = || format!("a b+ü%41&=/{}/", sites.replace(sites.get() + 1));
    check_contract(&|| Box::new(Prefix(bucket.clone(), prefix())));
}
