use tjnl_distributor::{Options, UpdateMode};
use tjnl_model::Value::{Int, Text};
use tjnl_model::scope::Definition;
use tjnl_model::source::{Change, Commit};

use crate::rig::{Rig, options, table};

#[test]
fn an_update_is_one_record_or_two() {
    let (mut rig, t) = (Rig::new(), table("t"));
    rig.commit(&[
        (&t, Change::Update { old: Some(&[Int(1), Text("a")]), new: &[Int(1), Text("b")] }),
        (&t, Change::Update { old: None, new: &[Int(2), Text("c")] }),
        (&t, Change::Truncate),
    ]);
    rig.distribute("ONE", &Options::default());
    assert_eq!(
        rig.records("ONE"),
        ["1.1 u t [Int(1), Text(\"b\")]", "1.2 u t [Int(2), Text(\"c\")]", "1.3 t t []"]
    );
    rig.distribute("TWO", &options(|o| o.update = UpdateMode::DeleteInsert));
    assert_eq!(
        rig.records("TWO"),
        [
            "1.1 d t [Int(1), Text(\"a\")]",
            "1.2 c t [Int(1), Text(\"b\")]",
            "1.3 d t [Int(2), NotSupplied]",
            "1.4 c t [Int(2), Text(\"c\")]",
            "1.5 t t []",
        ]
    );
}

#[test]
fn each_queue_gets_what_its_own_definition_lists() {
    let (mut rig, a, b) = (Rig::new(), table("a"), table("b"));
    let insert = Change::Insert { new: &[Int(1), Text("x")] };
    rig.commit(&[(&a, insert), (&b, insert)]);
    rig.checkpoint("DAYEND");
    rig.commit(&[(&a, insert)]);
    rig.checkpoint("NOON");
    let mut only = Commit::default();
    only.only_queue = Some("narrow".to_owned());
    rig.commit_as(&only, &[(&b, Change::Truncate)]);

    let narrow = Definition::new(["b"]).exclude_columns(["v"]).checkpoints(["DAY*"]);
    rig.distribute("NARROW", &options(|o| o.definition = narrow));
    assert_eq!(rig.records("NARROW"), ["1.1 c b [Int(1)]", "DAYEND", "3.1 t b []"]);
    rig.distribute("WIDE", &options(|o| o.definition = Definition::new(["*"])));
    let wide: Vec<_> = rig.records("WIDE").iter().map(|line| line[..7].to_owned()).collect();
    assert_eq!(wide, ["1.1 c a", "1.2 c b", "2.1 c a"]);
}

#[test]
fn without_omit_invalid_a_record_holds_every_table_and_the_checkpoint_item() {
    let mut rig = Rig::new();
    let insert = Change::Insert { new: &[Int(1), Text("x")] };
    for name in ["a", "b", "c", "unlisted"] {
        rig.commit(&[(&table(name), insert)]);
    }
    let distribute = |queue, omit_invalid, checkpoints: &[&str]| {
        let definition = Definition::new(["a", "b", "c"]).checkpoints(checkpoints.to_vec());
        rig.distribute(
            queue,
            &options(|o| (o.definition, o.omit_invalid) = (definition, omit_invalid)),
        );
        // The columns of `b`, after the journal header and the system items.
        rig.messages(queue)[1][32 + 73..].to_vec()
    };
    let own = distribute("OMIT", true, &["*"]);
    let other = [0x80, 0, 0, 0xFE, 0x90, 0, 0, 0xFE];
    let all = [&other[..], &own, &other].concat();
    assert_eq!(distribute("ALL", false, &[]), all);
    assert_eq!(
        distribute("ITEM", false, &["*"]),
        [&all[..], &[1, 32, 0, 0xFE], &[b' '; 32]].concat()
    );
    assert_eq!(rig.records("ITEM"), rig.records("OMIT"));
}
