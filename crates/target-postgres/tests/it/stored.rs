//! A copy as an earlier release left it.

use tjnl_apply::target::{Access, TableName};
use tjnl_apply::{Applier, CopyId, CopyState, Settings};
use tjnl_model::Checkpoint;
use tjnl_testkit::destination_contract::{TestQueue, table};

use crate::fixture::Database;

/// The state of a queue that has delivered just what the fixture holds.
const DELIVERED: &[u8] = br#"{"version":2,"batches":2,"records":4,"continues":false,"passed":[]}"#;

#[test]
fn the_tables_and_marks_of_version_1_are_gone_on_with_and_a_newer_version_is_refused() {
    let database = Database::new(include_str!("../fixtures/copy-1.sql"));
    let id = CopyId { system: "SYS".into(), queue: "Q".into(), schema: None };
    let state = CopyState::read(&mut *database.begin(Access::Read), &id).unwrap().unwrap();
    let position = &state.position;
    assert_eq!((position.batch, position.next_message, position.seq), (2, 3, 4));
    assert_eq!(position.checkpoint, Checkpoint::new("DAYEND", Some("monday")).ok());
    assert_eq!(position.source_time.unwrap().to_string(), "2026-12-31T15:56:49.450266");
    let t = table("t", "id* bigint, v text");
    assert_eq!(state.table("SYS", Some("public"), "t").unwrap().table.source, t);

    let mut queue = TestQueue::default();
    queue.script(&[(&t, "c 1 a")]);
    queue.checkpoint("DAYEND", Some("monday"));
    queue.queues.consumer("Q").unwrap().acknowledge(3, DELIVERED).unwrap();
    let queue_id = queue.queues.queue("Q").unwrap().id;
    database.sql(&format!("UPDATE tjnl_position SET queue_id = '{queue_id}'"));

    // Nothing may be adopted, so only the marks let these tables be written.
    queue.script(&[(&t, "u 1 b"), (&table("waiting", "id* bigint"), "c 7")]);
    let settings = Settings::new(database.target(), id);
    Applier::open(queue.deliverer(), settings.clone()).unwrap().apply_batch().unwrap();
    assert_eq!([database.rows("TABLE t"), database.rows("TABLE waiting")], ["(1,b)", "(7)"]);
    let waiting = TableName { schema: Some("public".into()), name: "waiting".into() };
    assert_eq!(database.begin(Access::Read).describe(&waiting).unwrap().unwrap().key, ["id"]);
    assert_eq!(database.rows("SELECT FROM pg_constraint WHERE conname = 'tjnl_key_16400'"), "()");

    database.sql("UPDATE tjnl_position SET format_version = 2");
    queue.script(&[(&t, "u 1 c")]);
    let applied = Applier::open(queue.deliverer(), settings).and_then(|mut it| it.apply_batch());
    assert!(applied.unwrap_err().to_string().contains("newer tjnl"));
}
