//! An installation of format 1, which the first release printed for `users` less `pin`.

use crate::exclusions::{RENAME, USERS, excluding};
use crate::rig::Rig;

tjnl_testkit::mssql_cases![
    an_installation_of_format_1_goes_on,
    a_column_that_format_1_did_not_capture_holds_capture,
];

/// It has been taken over at its first position, and a change waits.
fn released(pattern: &str) -> Rig {
    let mut rig = Rig::new(USERS);
    rig.other(include_str!("../fixtures/install-1.sql"));
    rig.sql(&format!("UPDATE tjnl_T.control SET journal_id = '{:032x}'", 1));
    rig.journal.position = Some([&[1][..], &[0; 32]].concat());
    rig.configure([excluding(&[pattern])]);
    rig.sql("INSERT INTO users VALUES (1, 1234, 0)");
    rig
}

fn an_installation_of_format_1_goes_on() {
    let mut rig = released("users.pin");
    assert!(rig.status().contains("601"));
    assert_eq!(rig.capture(), ["+1,0"]);
    assert!(!rig.status().contains("601"));
    let state = "SELECT format_version FROM tjnl_T.control; SELECT MAX(id) FROM tjnl_T.layouts";
    assert_eq!(rig.sql(state), [2, 1]);
    rig.sql(RENAME);
    rig.sql("INSERT INTO users VALUES (2, 5678, 0)");
    assert_eq!(rig.capture(), ["+2,0"]);
}

fn a_column_that_format_1_did_not_capture_holds_capture() {
    let mut rig = released("*.pin");
    rig.sql(RENAME);
    rig.assert_held("before tjnl was upgraded");
    rig.assert_held("\"code\"");
    rig.configure([excluding(&["code"])]);
    assert_eq!(rig.capture(), ["+1,0"]);
}
