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

#[test]
fn receipts_stay_within_their_bound() {
    tjnl_testkit::queue_contract::check_receipt_bound(Manager::new(MemoryStore::new()));
}
