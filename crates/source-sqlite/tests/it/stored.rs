//! Format 2, as a database once held it. Format 1 is among the CLI's fixtures.

use tjnl_model::scope::{Definition, Scope};

use crate::support::Rig;

/// The table `t` has gained a column, and was then written to by a migration that was killed. Its
/// excluded column has been renamed.
const FORMAT_2: &str = include_str!("../fixtures/format-2.sql");
const POSITION: &str = include_str!("../fixtures/format-2.position");

#[test]
fn format_2_opens_whole() {
    let mut rig = Rig::bare(FORMAT_2);
    rig.scope(Scope::new([Definition::everything().exclude_columns(["t.pin"])]));
    rig.journal.position = Some(hex::decode(POSITION.trim()).unwrap());
    assert_eq!(rig.entries(), ["t t; r t(1,8)"]);
}
