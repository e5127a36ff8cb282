//! A bucket under the contract of destinations.

use std::cell::Cell;
use std::rc::Rc;

use tjnl_extractor::{Destination, Storage, Target};
use tjnl_testkit::destination_contract::{Site, check_contract};
use tjnl_testkit::s3::{Store, TestBucket};

use crate::rig::{ONE_FILE, numbers_in, storage};

struct Prefix(Rc<TestBucket>, String);

impl Site for Prefix {
    fn open(&self) -> Box<dyn Destination> {
        let mut publisher = storage(self.0.port, &[]).publisher();
        publisher.aim(Target::Dir(self.0.url(&self.1).into()));
        publisher.writer().set_encoder(Some(Box::new(ONE_FILE)));
        publisher
    }

    fn numbers(&self) -> Vec<i64> {
        let keys = self.0.keys(&self.1).into_iter().filter(|key| key.ends_with(".txt"));
        keys.flat_map(|key| numbers_in(&self.0.get(&key).unwrap())).collect()
    }
}

#[test]
fn a_bucket_keeps_the_contract() {
    let (bucket, sites) = (Rc::new(Store::shared_bucket()), Cell::new(0));
    // Every character of the prefix is one that a URL or a signature treats specially.
    let prefix = || format!("a b+ü%41&=/{}/", sites.replace(sites.get() + 1));
    check_contract(&|| Box::new(Prefix(bucket.clone(), prefix())));
}
