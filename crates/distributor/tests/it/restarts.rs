use tjnl_distributor::{Options, UpdateMode};
use tjnl_model::Value::{Int, Text};
use tjnl_model::source::Change;
use tjnl_model::stage::{Stage, Step};

use crate::rig::{Rig, options, table};

#[test]
fn a_distributor_that_dies_after_every_step_sends_the_same_messages() {
    let mut rig = Rig::new();
    rig.insert(&[5, 600, 600, 0, 0, 0, 0, 40, 700]);
    rig.checkpoint("END");
    rig.insert(&[0; 20]);
    let options = options(|o| o.max_message_bytes = 300);
    rig.distribute("STEADY", &options);
    for step_bytes in [1, 400, 1000] {
        let (queue, mut lives) = (format!("Q{step_bytes}"), 0);
        while rig.distributor(&queue, &options).step_bytes(step_bytes).step().unwrap() != Step::Idle
        {
            lives += 1;
        }
        assert!(lives > 3);
        assert_eq!(rig.messages(&queue), rig.messages("STEADY"));
    }
}

#[test]
fn new_options_wait_for_the_end_of_the_transaction() {
    let (mut rig, t) = (Rig::new(), table("t"));
    let update = (&t, Change::Update { old: None, new: &[Int(1), Text("b")] });
    rig.commit(&[update; 2]);
    rig.commit(&[update]);
    let old = options(|o| (o.update, o.pack) = (UpdateMode::DeleteInsert, false));
    rig.distributor("Q", &old).step_bytes(1).step().unwrap();
    assert_eq!(rig.messages("Q").len(), 1);

    rig.distribute("Q", &Options::default());
    let records: Vec<_> = rig.records("Q").iter().map(|line| line[..5].to_owned()).collect();
    assert_eq!(records, ["1.1 d", "1.2 c", "1.3 d", "1.4 c", "2.1 u"]);
    assert_eq!(rig.messages("Q").len(), 5);
}

#[test]
fn a_cap_refuses_a_new_transaction_and_never_the_rest_of_one() {
    let mut rig = Rig::new();
    rig.insert(&[0; 5]);
    rig.checkpoint("END");
    rig.insert(&[0]);
    rig.queues.ensure_local("Q").unwrap();
    rig.queues.alter("Q", |attributes| attributes.max_messages = Some(2)).unwrap();
    let options = options(|o| o.pack = false);
    for _ in 0..2 {
        assert_eq!(rig.distribute("Q", &options), Step::Blocked);
        assert_eq!(rig.messages("Q").len(), 5);
    }
    rig.queues.consumer("Q").unwrap().acknowledge(6, b"").unwrap();
    assert_eq!(rig.distribute("Q", &options), Step::Idle);
    assert_eq!(rig.records("Q"), ["END", "2.1 c t [Int(0), Text(\"\")]"]);
}
