//! A copy as an earlier release left it.

use tjnl_apply::CopyState;
use tjnl_apply::target::Access;
use tjnl_model::{Checkpoint, Operation, Value};

use crate::rig::{on_both, table};

/// The state of a queue that has delivered just what the fixture holds.
const DELIVERED: &[u8] = br#"{"version":2,"batches":2,"records":4,"continues":false,"passed":[]}"#;

#[test]
fn the_tables_and_marks_of_version_1_are_gone_on_with_and_a_newer_version_is_refused() {
    on_both(|mut rig| {
        let collation = rig.database.kind().pick("utf8mb4_0900_bin", "utf8mb4_nopad_bin");
        rig.execute(
            &include_str!("../fixtures/copy-1.sql").replace("utf8mb4_nopad_bin", collation),
        );
        let mut session = rig.settings.target.connect(Access::Read).unwrap();
        session.begin(None).unwrap();
        let state = CopyState::read(&mut *session, &rig.settings.id).unwrap().unwrap();
        let wide = &state.table("SYS", Some("public"), "wide").unwrap().table;
        assert_eq!(session.describe(&wide.name).unwrap().unwrap().key, ["id"]);
        drop(session);
        let position = &state.position;
        assert_eq!((position.batch, position.next_message, position.seq), (2, 3, 4));
        assert_eq!(position.checkpoint, Checkpoint::new("DAYEND", Some("monday")).ok());
        assert_eq!(position.source_time.unwrap().to_string(), "2026-12-31T15:56:49.450266");
        let t = table("t", "id* bigint, v text");
        assert_eq!(state.table("SYS", Some("public"), "t").unwrap().table.source, t);
        rig.holds(&wide.source, &[&[Value::Text("k"), Value::Decimal("7")]]);

        rig.send(&t, "c 1 a");
        rig.queue.checkpoint("DAYEND", Some("monday"));
        rig.queue.queues.consumer("Q").unwrap().acknowledge(3, DELIVERED).unwrap();
        let queue_id = rig.queue.queues.queue("Q").unwrap().id;
        rig.execute(&format!("UPDATE tjnl_position SET queue_id = '{queue_id}'"));

        // Nothing may be adopted, so only the marks let these tables be written.
        rig.send(&t, "u 1 b");
        rig.put(&wide.source, Operation::Update, &[&[Value::Text("k"), Value::Decimal("8")]]);
        rig.apply();
        assert_eq!([rig.rows("t"), rig.rows("wide")], ["1 b", "k 8"]);

        rig.execute("UPDATE tjnl_position SET format_version = 2");
        rig.send(&t, "u 1 c");
        rig.stops("newer tjnl");
    });
}
