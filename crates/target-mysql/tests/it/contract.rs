//! What every destination must do.

use std::cell::RefCell;
use std::rc::Rc;

use tjnl_extractor::Destination;
use tjnl_testkit::destination_contract::{Site, check_contract};

use crate::rig::{Rig, on_both};

struct Copy(Rc<RefCell<Rig>>);

impl Site for Copy {
    fn open(&self) -> Box<dyn Destination> {
        Box::new(tjnl_apply::Database::new(self.0.borrow().settings.clone()))
    }

    fn numbers(&self) -> Vec<i64> {
        let mut rig = self.0.borrow_mut();
        if rig.query("SHOW TABLES LIKE 'numbers'").is_empty() {
            return Vec::new();
        }
        rig.query("SELECT n FROM numbers")
            .split_terminator("; ")
            .map(|n| n.parse().unwrap())
            .collect()
    }
}

#[test]
fn a_database_keeps_the_contract() {
    on_both(|rig| {
        let rig = Rc::new(RefCell::new(rig));
        check_contract(&|| {
            let drop = "DROP TABLE IF EXISTS numbers, tjnl_position, tjnl_tables, tjnl_remodeling";
            rig.borrow_mut().execute(drop);
            Box::new(Copy(rig.clone()))
        });
    });
}
