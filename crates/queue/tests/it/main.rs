//! The memory store against the contract and the model.

use tjnl_queue::{Manager, MemoryStore};
use tjnl_testkit::queue_contract::{check_contract, check_model};

#[test]
fn keeps_the_contract() {
    check_contract(&|| Manager::new(MemoryStore::new()));
}

#[test]
fn follows_the_model() {
    check_model(&Manager::new(MemoryStore::new()), 256);
}
