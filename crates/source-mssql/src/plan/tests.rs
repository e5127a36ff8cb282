use tjnl_model::OnTableChange;
use tjnl_model::scope::Definition;

use super::*;
use crate::catalog::Trigger;
use crate::discrepancies::OperatorAnswer;
use crate::layout::tests::layout;

const COLUMNS: [(&str, &str, i64); 2] = [("id", "int", 0), ("total", "decimal", 2)];
const SNAPSHOT: &str = "note_statement 1, 8";
const TRUNCATE: &str = "note_statement 1, 7";
const REPORT: &str = "note_statement 3";

/// Follows a change to a table that was captured as layout 7, in which any added column has values.
fn under(policy: OnTableChange, change: impl FnOnce(&mut Vec<UserTable>)) -> Result<String> {
    let (layout, date) = (layout("orders", &COLUMNS), Some("then".to_owned()));
    let mut table = UserTable::new(layout.clone(), true);
    let name = "tjnl_A_7".into();
    table.triggers.push(Trigger { name, is_disabled: false, date: date.clone(), is_first: true });
    let mut review = Review::default();
    review.layouts.push(RecordedLayout { id: 7, is_current: true, trigger_date: date, layout });
    review.tables.push(table);
    change(&mut review.tables);
    let scope = Scope::new([Definition::everything().on_table_change(policy)]);
    let schema = Schema::of_system("A");
    let mut plan = follow(&schema, &scope, &review, false, &mut |_, _| Ok(true))?;
    plan.settle(&schema, &scope, OperatorAnswer::None);
    Ok(plan.script.0.join("\n"))
}

fn after(change: impl FnOnce(&mut Vec<UserTable>)) -> Result<String> {
    under(OnTableChange::Resend, change)
}

#[test]
fn an_unchanged_table_needs_nothing() {
    assert_eq!(after(|_| {}).unwrap(), "");
}

#[test]
fn a_trigger_that_may_have_missed_a_write_is_a_gap() {
    let changes: [fn(&mut Vec<UserTable>); 3] = [
        |tables| tables[0].triggers.clear(),
        |tables| tables[0].triggers[0].is_disabled = true,
        |tables| tables[0].triggers[0].date = Some("since".into()),
    ];
    for change in changes {
        assert!(matches!(after(change), Err(Error::Gap(_))));
    }
}

#[test]
fn only_a_change_that_could_spoil_a_copy_needs_an_empty_backlog() {
    let (id, total) = (COLUMNS[0], COLUMNS[1]);
    for (columns, spoils) in [
        (vec![id, total, ("added", "bit", 0)], false),
        (vec![("id", "bigint", 0), total], false),
        (vec![("number", "int", 0), total], false),
        (vec![id], false),
        (vec![id, ("total", "decimal", 4)], true),
        (vec![total, id], true),
    ] {
        let script = after(|tables| tables[0].layout = layout("orders", &columns)).unwrap();
        assert!(script.contains("CREATE TRIGGER [dbo].[tjnl_A_8]"), "{script}");
        assert!(script.contains("sp_settriggerorder"), "{script}");
        assert_eq!(script.contains(capture::NOT_DRAINED), spoils, "{columns:?}");
    }
}

#[test]
fn only_a_change_to_existing_rows_brings_a_snapshot() {
    let (id, total) = (COLUMNS[0], COLUMNS[1]);
    for (name, columns, is_resent) in [
        ("sales", vec![id, total], true),
        ("orders", vec![id, total, ("added", "bit", 0)], true),
        ("orders", vec![id, ("sum", "decimal", 2)], true),
        ("orders", vec![id, ("total", "decimal", 0)], true),
        ("orders", vec![("id", "bigint", 0), total], false),
        ("orders", vec![id], false),
    ] {
        let script = after(|tables| tables[0].layout = layout(name, &columns)).unwrap();
        assert_eq!([SNAPSHOT, REPORT].map(|sql| script.contains(sql)), [is_resent; 2], "{script}");
        assert_eq!(script.contains(TRUNCATE), name != "orders");
    }
}

#[test]
fn a_dropped_table_is_cleared_reported_or_left_owing() {
    for (policy, expected) in [
        (OnTableChange::Resend, [true, true]),
        (OnTableChange::Notify, [false, true]),
        (OnTableChange::Stop, [false, false]),
    ] {
        let script = under(policy, Vec::clear).unwrap();
        assert!(script.contains("is_current = 0") && !script.contains("CREATE"), "{script}");
        assert_eq!([TRUNCATE, REPORT].map(|sql| script.contains(sql)), expected, "{policy:?}");
    }
}
