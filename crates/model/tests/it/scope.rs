use tjnl_model::scope::{Definition, Scope, table_matches};
use tjnl_model::{Checkpoint, Column, ColumnType, FaultKind, Table};

#[test]
fn table_patterns() {
    for (pattern, expected) in [
        ("*", true),
        ("orders", true),
        ("PUBLIC.ORDERS", true),
        ("public.*", true),
        ("o*d*s", true),
        ("\"Orders\"", true),
        ("\"public.Orders\"", true),
        ("\"orders\"", false),
        ("p*", false),
        ("order", false),
        ("orders*s", false),
        ("sales.*", false),
    ] {
        assert_eq!(table_matches(pattern, Some("public"), "Orders"), expected, "{pattern}");
    }
}

#[test]
fn a_column_is_captured_if_any_definition_takes_it() {
    let names = ["id", "password", "email", "plan"];
    let columns = names.map(|name| Column::new(name, ColumnType::Text).key(name == "id"));
    let users = Table::new(Some("app"), "users", columns.to_vec()).unwrap();
    let keep = |definitions: &[&[&str]]| {
        let each = |excluded: &&[&str]| Definition::new(["*"]).exclude_columns(excluded.to_vec());
        Scope::new(definitions.iter().map(each)).project(&users).map(|p| p.unwrap().keep)
    };
    assert_eq!(
        keep(&[&["pass*", "app.users.email"]]).unwrap().unwrap(),
        [true, false, false, true]
    );
    assert_eq!(
        keep(&[&["password", "email"], &["*.password"]]).unwrap().unwrap()[1..3],
        [false, true]
    );
    assert_eq!(keep(&[&["user*", "orders.email"]]).unwrap(), None);
    assert_eq!(keep(&[&["id"]]).unwrap_err().kind(), FaultKind::Config);
}

#[test]
fn a_listed_checkpoint_may_end_in_a_star() {
    let definition = Definition::new(["*"]).checkpoints(["DAY*", "CLOSE"]);
    let listed = |name| definition.has_checkpoint(&Checkpoint::new(name, None).unwrap());
    assert_eq!(
        ["DAY", "DAYEND", "CLOSE", "CLOSED", "XDAY"].map(listed),
        [true, true, true, false, false]
    );
}
