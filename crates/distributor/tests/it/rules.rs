//! Masks and filters that change while a transaction is part-way sent, and old rows.

use tjnl_distributor::{Options, UpdateMode};
use tjnl_mask::Audience;
use tjnl_model::Value::{Int, Text};
use tjnl_model::rules::{Condition, Literal, Mask, MaskKey, MaskRule};
use tjnl_model::scope::Scope;
use tjnl_model::source::Change;
use tjnl_model::stage::Stage;

use crate::rig::{Rig, options, table};

/// Takes the rows with these ids, or all, and hashes `v` if there is a key.
fn rules(ids: &[i64], key: Option<&str>) -> Options {
    options(|options| {
        options.pack = false;
        let rules = &mut options.definition.rules;
        let ids: Vec<_> = ids.iter().map(|id| Literal::Number(id.to_string())).collect();
        rules.rows.extend((!ids.is_empty()).then(|| Condition::new("t", "id", ids)));
        rules.masks.extend(key.map(|_| MaskRule::new("v", Mask::Hash)));
        rules.key = key.map(|key| MaskKey::new(key.repeat(16)).unwrap());
    })
}

/// Journals six inserts as capture would under these options, beside a queue that has no rules.
fn capture(rig: &mut Rig, options: &Options) {
    let (t, plain) = (table("t"), Options::default().definition);
    let audience = Audience::new(&Scope::new([plain]), [("Q", &options.definition)]).unwrap();
    let rows: Vec<_> = (1..=6).map(|id| [Int(id), Text("SECRET")]).collect();
    let Some(family) = audience.family(&t, &t, |_| false).unwrap() else {
        return rig
            .commit(&rows.iter().map(|new| (&t, Change::Insert { new })).collect::<Vec<_>>());
    };
    let mut rendered = Vec::new();
    for (new, member) in rows.iter().flat_map(|row| family.members.iter().map(move |it| (row, it)))
    {
        let own = |change: Change<'_>| match change {
            Change::Insert { new: [Int(id), Text(v)] } => (member, *id, (*v).to_owned()),
            other => panic!("{other:?}"),
        };
        rendered.extend(
            member.rendering.apply(Change::Insert { new }, &mut String::new(), own).unwrap(),
        );
    }
    let rows: Vec<_> =
        rendered.iter().map(|(it, id, v)| (&it.table, [Int(*id), Text(v)])).collect();
    rig.commit(
        &rows.iter().map(|(table, new)| (*table, Change::Insert { new })).collect::<Vec<_>>(),
    );
}

/// The records of a transaction that was captured, begun and finished under three sets of options.
fn resumed([captured, begun, finished]: [&Options; 3]) -> Vec<String> {
    let mut rig = Rig::new();
    capture(&mut rig, captured);
    rig.distributor("Q", begun).step_bytes(1).step().unwrap();
    // A second restart reads the position that the first one wrote.
    rig.distributor("Q", finished).step_bytes(1).step().unwrap();
    assert!(rig.records("Q").len() < 3, "it is still part-way sent");
    rig.distribute("Q", finished);
    rig.records("Q")
}

#[test]
fn a_part_sent_transaction_ends_as_it_began_under_another_key_and_filter() {
    let (old, new) = (rules(&[2, 3, 5, 6], Some("a")), rules(&[1], Some("b")));
    let whole = resumed([&old, &old, &old]);
    assert_eq!(whole.len(), 4);
    assert!(whole.iter().all(|record| !record.contains("SECRET")), "{whole:?}");
    assert_eq!(resumed([&old, &old, &new]), whole);
    assert_eq!(resumed([&old, &old, &rules(&[], None)]), whole);
}

#[test]
fn the_rest_of_a_transaction_that_was_captured_in_the_clear_gets_a_new_mask() {
    let (plain, begun) = (rules(&[], None), rules(&[2, 3, 5, 6], None));
    let records = resumed([&plain, &begun, &rules(&[1], Some("b"))]);
    let starts: Vec<_> = records.iter().map(|record| record.split(',').next().unwrap()).collect();
    assert_eq!(
        starts,
        ["1.1 c t [Int(2)", "1.2 c t [Int(3)", "1.3 c t [Int(5)", "1.4 c t [Int(6)"]
    );
    let is_clear: Vec<_> = records.iter().map(|record| record.contains("SECRET")).collect();
    assert_eq!(is_clear, [true, false, false, false]);
}

#[test]
fn before_after_has_the_old_row_masked_too() {
    let (mut rig, t) = (Rig::new(), table("t"));
    let (old, new) = ([Int(1), Text("old-a")], [Int(1), Text("new-b")]);
    rig.commit(&[
        (&t, Change::Update { old: Some(&old), new: &new }),
        (&t, Change::Update { old: None, new: &new }),
    ]);
    let masked = options(|options| {
        options.update = UpdateMode::BeforeAfter;
        options.definition.rules.masks.push(MaskRule::new("v", "last:1".parse().unwrap()));
    });
    rig.distribute("Q", &masked);
    assert_eq!(
        rig.records("Q"),
        [
            r#"1.1 u t [Int(1), Text("b")] from [Int(1), Text("a")]"#,
            r#"1.2 u t [Int(1), Text("b")] from [Int(1), NotSupplied]"#
        ]
    );
}
