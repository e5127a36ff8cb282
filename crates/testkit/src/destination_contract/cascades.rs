//! What the foreign keys of any target must do where the source leaves their actions' rows out.

use super::queue::TestQueue;
use super::script::mysql_table;

/// A case for the tables `p (id, u)` and `c (id, up)`, which start with parents 1 and 2 and a child of each.
pub struct Cascading {
    reference: &'static str,
    /// One transaction, as each table's name and its changes.
    changes: &'static [(&'static str, &'static str)],
    /// The rows of `c` afterwards, with `-` for NULL, or else the words with which the copy stops.
    outcome: Result<&'static str, &'static str>,
}

const IN_DOUBT: &str = "id = 1 in table";

/// Every case.
pub const CASCADES: &[Cascading] = &[
    // As net changes, the first two would be an update, and those to parent 3 nothing.
    Cascading {
        reference: "p (id) ON DELETE CASCADE",
        changes: &[
            ("p", "d 1 1; c 1 1; c 3 3"),
            ("c", "c 30 3"),
            ("p", "d 3 3; c 4 4"),
            ("c", "c 30 1"),
        ],
        outcome: Ok("20 2; 30 1"),
    },
    Cascading {
        reference: "p (u) ON DELETE SET NULL ON UPDATE CASCADE",
        changes: &[("p", "u 1 7; d 2 2")],
        outcome: Ok("10 7; 20 -"),
    },
    // Each of these may be a change of key, after which the child stays.
    Cascading {
        reference: "p (u) ON DELETE CASCADE",
        changes: &[("p", "d 1 1; c 5 1")],
        outcome: Err(IN_DOUBT),
    },
    Cascading {
        reference: "p (id) ON UPDATE CASCADE",
        changes: &[("p", "d 1 1; c 3 1; d 2 2; c 1 2; d 3 1; c 2 1")],
        outcome: Err(IN_DOUBT),
    },
];

impl Cascading {
    /// The statements that make the tables, in any database.
    pub fn tables(&self) -> String {
        format!(
            "CREATE TABLE p (id int PRIMARY KEY, u int UNIQUE);
             CREATE TABLE c (id int PRIMARY KEY, up int, FOREIGN KEY (up) REFERENCES {});
             INSERT INTO p VALUES (1, 1), (2, 2); INSERT INTO c VALUES (10, 1), (20, 2)",
            self.reference
        )
    }

    /// Puts its transaction.
    pub fn send(&self, queue: &mut TestQueue) {
        let (p, c) =
            (mysql_table("p", "id* bigint, u bigint"), mysql_table("c", "id* bigint, up bigint"));
        let changes =
            self.changes.iter().map(|&(name, text)| (if name == "p" { &p } else { &c }, text));
        queue.script(&changes.collect::<Vec<_>>());
    }

    /// Asserts that applying came to these rows of `c`, or to this error.
    #[track_caller]
    pub fn check(&self, found: Result<String, String>) {
        let is_right = match (self.outcome, &found) {
            (Ok(expected), Ok(rows)) => rows == expected,
            (Err(words), Err(text)) => {
                text.contains(words) && text.contains("or given another key")
            }
            _ => false,
        };
        assert!(is_right, "{}: {found:?}", self.reference);
    }
}
