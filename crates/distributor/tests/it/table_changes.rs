use tjnl_codec::message::{Content, Header};
use tjnl_codec::parse_table_changes;
use tjnl_distributor::Options;
use tjnl_model::Value::{Int, Text};
use tjnl_model::scope::Definition;
use tjnl_model::source::{Change, Commit};
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{OnTableChange, TableChange};

use crate::rig::{Rig, options, table};

const ROW: Change<'static> = Change::Snapshot { row: &[Int(1), Text("x")] };

fn resent(name: &str, by_policy: bool) -> TableChange {
    let mut change = TableChange::new(None, name, "it was rewritten");
    (change.resent, change.by_policy) = (true, by_policy);
    change
}

fn reporting(changes: impl IntoIterator<Item = TableChange>) -> Commit {
    let mut commit = Commit::default();
    commit.table_changes.extend(changes);
    commit
}

fn under(policy: OnTableChange) -> Options {
    options(|o| {
        o.definition = Definition::everything().on_table_change(policy);
        (o.pack, o.max_message_bytes) = (false, 256);
    })
}

/// Each table that the queue's one reporting transaction names, and whether it is sent anew.
fn reported(rig: &Rig, queue: &str) -> Vec<(String, bool)> {
    let mut list = Vec::new();
    for message in rig.messages(queue) {
        let (header, body) = Header::parse(&message).unwrap();
        list.extend(body.iter().filter(|_| header.content == Content::TABLE_CHANGES));
        assert!(message.len() <= 256);
    }
    parse_table_changes(&list).unwrap().into_iter().map(|it| (it.table, it.resent)).collect()
}

fn tables_of_records(rig: &Rig, queue: &str) -> String {
    rig.records(queue).iter().map(|line| line.split(' ').nth(2).unwrap()).collect()
}

#[test]
fn the_policy_decides_who_gets_a_table_anew_in_that_transaction_alone() {
    let (mut rig, [a, b, c]) = (Rig::new(), ["a", "b", "c"].map(table));
    rig.commit(&[(&a, ROW)]);
    let commit = reporting([resent("a", true), resent("b", false)]);
    rig.commit_as(&commit, &[(&a, Change::Truncate), (&a, ROW), (&b, ROW), (&c, ROW)]);
    rig.commit(&[(&a, ROW)]);
    for (queue, policy, tables, is_resent) in [
        ("RESEND", OnTableChange::Resend, "aaabca", true),
        ("STOP", OnTableChange::Stop, "abca", false),
        ("NOTIFY", OnTableChange::Notify, "abca", false),
    ] {
        rig.distribute(queue, &under(policy));
        assert_eq!(tables_of_records(&rig, queue), tables);
        assert_eq!(reported(&rig, queue), [("a".into(), is_resent), ("b".into(), true)]);
    }
}

#[test]
fn a_queue_hears_only_of_its_own_tables_and_transactions() {
    let mut rig = Rig::new();
    rig.commit_as(&reporting([resent("a", true), resent("b", true)]), &[]);
    let mut for_other = reporting([resent("b", true)]);
    for_other.only_queue = Some("OTHER".into());
    rig.commit_as(&for_other, &[]);
    rig.distribute("B", &options(|o| o.definition = Definition::new(["b"])));
    assert_eq!(reported(&rig, "B"), [("b".into(), true)]);
    rig.distribute("C", &options(|o| o.definition = Definition::new(["c"])));
    assert!(rig.messages("C").is_empty());
}

#[test]
fn a_part_sent_transaction_keeps_its_policy_and_reports_once() {
    let (mut rig, [a, b]) = (Rig::new(), ["a", "b"].map(table));
    let many = (0..100).map(|n| resent(&format!("t{n}"), true)).chain([resent("a", true)]);
    rig.commit_as(&reporting(many), &[(&b, ROW), (&a, ROW), (&b, ROW), (&a, ROW), (&b, ROW)]);
    let notify = under(OnTableChange::Notify);
    rig.distribute("STEADY", &notify);

    rig.distributor("Q", &notify).step_bytes(1).step().unwrap();
    assert_eq!(tables_of_records(&rig, "Q"), "b");
    let resend = under(OnTableChange::Resend);
    while rig.distributor("Q", &resend).step_bytes(1).step().unwrap() != Step::Idle {}
    assert_eq!((tables_of_records(&rig, "Q"), reported(&rig, "Q").len()), ("bbb".into(), 101));
    assert_eq!(rig.messages("Q"), rig.messages("STEADY"));
}

#[test]
fn a_transaction_that_cannot_begin_leaves_no_report_behind() {
    let (mut rig, a) = (Rig::new(), table("a"));
    let too_long = Change::Snapshot { row: &[Int(1), Text("too long")] };
    rig.commit_as(&reporting([resent("a", true)]), &[(&a, ROW), (&a, too_long)]);
    let strict = options(|o| {
        let fixed = o.fixed.insert(Default::default());
        fixed.strict = true;
        fixed.widths.insert("*".into(), tjnl_distributor::Width::Length(2));
    });
    assert!(rig.distributor("Q", &strict).step().unwrap_err().to_string().contains("strict"));
    assert!(rig.messages("Q").is_empty());
    rig.distribute("Q", &under(OnTableChange::Resend));
    assert_eq!(reported(&rig, "Q"), [("a".into(), true)]);
}
