//! Tables that somebody else made, with more to them than the source's columns.

use tjnl_apply::target::{Access, Action, WriteError};
use tjnl_model::Value::{Int, Text};

use crate::fixture::{Database, table, write};

const FAMILY: &str = "
    CREATE TABLE parents (id int PRIMARY KEY GENERATED ALWAYS AS IDENTITY, name text UNIQUE,
                          remark text DEFAULT 'new');
    CREATE TABLE children (id int PRIMARY KEY, parent int REFERENCES parents);
    INSERT INTO parents (name, remark) VALUES ('ann', 'kept'), ('bob', 'lost');
    INSERT INTO children VALUES (1, 1), (2, 2)";
const DEFERRABLE: &str = "SELECT FROM pg_constraint WHERE condeferrable";

#[test]
fn a_snapshot_in_any_order_keeps_foreign_keys_and_extra_columns() {
    let parents = table("parents", &["*id integer", "name text"]);
    let parents = (parents, vec![Int(1), Text("anne"), Int(3), Text("bob")]);
    let children = table("children", &["*id integer", "parent integer"]);
    let children = (children, [1, 1, 2, 3].map(Int).to_vec());
    for order in [[&parents, &children], [&children, &parents]] {
        let database = Database::new(FAMILY);
        let mut session = database.begin(Access::Write);
        for (table, rows) in order {
            assert!(session.describe(&table.name).unwrap().unwrap().has_foreign_keys);
            write(&mut *session, table, Action::Stage, rows).unwrap();
            session.replace_with_staged(table).unwrap();
        }
        session.commit().unwrap();
        assert_eq!(database.rows("TABLE parents"), "(1,anne,kept) (3,bob,new)");
        assert_eq!(database.rows("TABLE children"), "(1,1) (2,3)");
        assert_eq!(database.rows(DEFERRABLE), "");
    }
}

#[test]
fn a_foreign_key_that_is_still_broken_at_the_commit_undoes_everything() {
    let database = Database::new(FAMILY);
    let children = table("children", &["*id integer", "parent integer"]);
    match database.commit(&children, Action::Insert, &[Int(3), Int(9)]) {
        Err(WriteError::Fault(fault)) => assert!(fault.to_string().contains("(parent)=(9)")),
        other => panic!("{other:?}"),
    }
    assert_eq!(database.rows("TABLE children"), "(1,1) (2,2)");
    assert_eq!(database.rows(DEFERRABLE), "");
}

#[test]
fn no_write_sets_off_the_action_of_a_foreign_key_and_the_session_goes_on() {
    let database = Database::new(
        "CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE, up int REFERENCES p ON DELETE CASCADE);
         CREATE TABLE c (id int PRIMARY KEY, u int REFERENCES p (u) ON DELETE SET NULL ON UPDATE CASCADE)
             PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF c DEFAULT;
         INSERT INTO p VALUES (1, 1, 1), (2, 2, 2), (3, 3, 2); INSERT INTO c VALUES (10, 1)",
    );
    let p = table("p", &["*id integer", "u integer", "up integer"]);
    let c = table("c", &["*id integer", "u integer"]);
    let referrer = |outcome| match outcome {
        Err(WriteError::Referred { by, .. }) => by.name,
        other => panic!("{other:?}"),
    };
    for staged in [&[][..], &[1, 9, 1].map(Int)] {
        let mut session = database.begin(Access::Write);
        write(&mut *session, &p, Action::Stage, staged).unwrap();
        assert_eq!(referrer(session.replace_with_staged(&p)), "c");
    }
    let mut session = database.begin(Access::Write);
    let session = &mut *session;
    assert_eq!(referrer(session.clear(&p)), "c");
    assert_eq!(referrer(write(session, &p, Action::Delete, &[Int(1)])), "c");
    assert_eq!(referrer(write(session, &p, Action::Delete, &[Int(2)])), "p");
    assert_eq!(referrer(write(session, &p, Action::Update, &[3, 8, 2, 1, 9, 1].map(Int))), "c");
    write(session, &p, Action::Update, &[1, 1, 1].map(Int)).unwrap();
    write(session, &p, Action::Delete, &[Int(3)]).unwrap();
    write(session, &p, Action::Delete, &[Int(2)]).unwrap();
    write(session, &p, Action::Stage, &[5, 5, 5].map(Int)).unwrap();
    assert_eq!(referrer(session.replace_with_staged(&p)), "c");
    write(session, &c, Action::Delete, &[Int(10)]).unwrap();
    session.replace_with_staged(&p).unwrap();
    session.commit().unwrap();
    assert_eq!([database.rows("TABLE p"), database.rows("TABLE c")], ["(5,5,5)", ""]);
}

#[test]
fn another_unique_index_refuses_a_row_and_that_is_no_drift() {
    let database = Database::new(FAMILY);
    let parents = table("parents", &["*id integer", "name text"]);
    let description = database.begin(Access::Read).describe(&parents.name).unwrap().unwrap();
    assert!(description.has_unique_index && !description.has_triggers);
    let outcome = database.commit(&parents, Action::Insert, &[Int(3), Text("ann")]);
    assert!(matches!(outcome, Err(WriteError::Rejected { row: Some(0), .. })), "{outcome:?}");
}

#[test]
fn triggers_fire_on_partitions_and_one_that_skips_a_row_stops_the_write() {
    let database = Database::new(
        "CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
         CREATE TABLE part PARTITION OF t DEFAULT;
         CREATE TABLE audit (n int);
         CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             INSERT INTO audit VALUES (NEW.n);
             RETURN CASE WHEN NEW.n <> 13 THEN NEW END;
         END $$;
         CREATE TRIGGER note BEFORE INSERT OR UPDATE ON part FOR EACH ROW EXECUTE FUNCTION note()",
    );
    let table = table("t", &["*id integer", "n integer"]);
    let description = database.begin(Access::Read).describe(&table.name).unwrap().unwrap();
    assert!(description.has_triggers && !description.has_unique_index);
    database.commit(&table, Action::Insert, &[Int(1), Int(5)]).unwrap();
    database.commit(&table, Action::Update, &[Int(1), Int(6)]).unwrap();
    for (action, id) in [(Action::Update, 1), (Action::Insert, 2)] {
        let outcome = database.commit(&table, action, &[Int(id), Int(13)]);
        assert!(matches!(outcome, Err(WriteError::Rejected { .. })), "{outcome:?}");
    }
    assert_eq!(database.rows("TABLE audit"), "(5) (6)");
}

#[test]
fn the_rows_of_a_table_that_inherits_are_left_alone() {
    let database = Database::new(
        "CREATE TABLE t (n int); CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (1)",
    );
    let table = table("t", &["n integer"]);
    let outcome = database.commit(&table, Action::Delete, &[Int(1)]);
    assert!(matches!(outcome, Err(WriteError::Missing { row: 0 })), "{outcome:?}");
    let mut session = database.begin(Access::Write);
    session.clear(&table).unwrap();
    session.commit().unwrap();
    assert_eq!(database.rows("TABLE heir"), "(1)");
}
