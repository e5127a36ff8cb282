//! Reads statements with no server.

use tjnl_mysql_binlog::{Body, Query, Statement};

use crate::{forge, summary};

/// How a statement is logged.
#[derive(Clone, Copy)]
pub(crate) struct Logged {
    pub(crate) is_mariadb: bool,
    pub(crate) mode: u64,
    pub(crate) collation: u16,
    pub(crate) flags: u16,
    pub(crate) error_code: u16,
    /// Status variables that come before the mode and the character set.
    pub(crate) variables: &'static [u8],
}

impl Logged {
    pub(crate) const MYSQL: Logged = Logged {
        is_mariadb: false,
        mode: 0,
        collation: 45,
        flags: 0,
        error_code: 0,
        variables: &[],
    };

    pub(crate) fn statement(&self, text: &[u8]) -> Statement {
        self.with(text, |query| query.statement())
    }

    fn words(&self, text: &[u8]) -> String {
        summary::statement(&self.statement(text), "shop")
    }

    fn with<T>(&self, text: &[u8], visit: impl Fn(Query<'_>) -> T) -> T {
        self.each([text.to_vec()], visit).remove(0)
    }

    pub(crate) fn each<T>(
        &self,
        texts: impl IntoIterator<Item = Vec<u8>>,
        visit: impl Fn(Query<'_>) -> T,
    ) -> Vec<T> {
        let (mode, collation) = (self.mode.to_le_bytes(), self.collation.to_le_bytes());
        let variables = [self.variables, &[1], &mode, &[4], &collation, &[0; 4]].concat();
        let mut log = forge::format(self.is_mariadb, false);
        for text in texts {
            let query = forge::query(&variables, self.error_code, &text);
            log.extend(forge::event(forge::QUERY, self.flags, &query));
        }
        let visited = summary::read(&log[..], |event| match event.body {
            Body::Query(query) => Some(visit(query)),
            _ => None,
        });
        visited.unwrap()
    }
}

#[test]
fn texts_are_read_for_what_they_do() {
    let cases = summary::cases(include_str!("cases/texts.txt"), false);
    summary::assert_all(&cases, cases.iter().map(|case| Logged::MYSQL.words(case.sql.as_bytes())));
}

#[test]
fn a_statement_that_failed_may_have_had_any_part_of_its_effect() {
    let failed = Logged { error_code: 1317, ..Logged::MYSQL };
    let doubt = "alter t, (a statement that changes it failed part of the way)";
    assert_eq!(failed.words(b"TRUNCATE t"), doubt);
    assert_eq!(failed.words(b"ALTER TABLE t FORCE"), doubt);
    assert_eq!(failed.words(b"DROP TABLE t, u"), "unclear t u");
    assert_eq!(failed.words(b"RENAME TABLE t TO u"), "unclear t u");
    assert_eq!(failed.words(b"CREATE OR REPLACE TABLE t (a INT)"), "unclear t");
    assert_eq!(failed.words(b"DROP DATABASE shop"), "unclear");
    assert_eq!(failed.words(b"CREATE TABLE t SELECT 1"), "writes t");
    assert_eq!(failed.words(b"GRANT ALL ON *.* TO a"), "harmless");
}

#[test]
fn a_renamed_table_may_be_temporary_if_it_is_marked_or_on_mariadb() {
    let marked = Logged { flags: 4, ..Logged::MYSQL };
    let mariadb = Logged { is_mariadb: true, ..Logged::MYSQL };
    let doubts = |logged: Logged, text| logged.with(text, |query| query.may_name_temporary_table());
    assert!(!doubts(Logged::MYSQL, b"RENAME TABLE t TO u"));
    assert!(doubts(mariadb, b"RENAME TABLE t TO u"));
    assert!(!doubts(mariadb, b"ALTER TABLE t RENAME u"));
    assert!(doubts(marked, b"ALTER TABLE t RENAME u"));
}

#[test]
fn without_the_sessions_settings_only_what_they_cannot_alter_is_read() {
    let unknown_variable = Logged { variables: &[99], ..Logged::MYSQL };
    assert_eq!(unknown_variable.words(b"ALTER TABLE t DROP a, COMMENT 'x'"), "alter t, drop a");
    assert_eq!(unknown_variable.words(br"ALTER TABLE t COMMENT '\', DROP a # '"), "unclear");
    assert_eq!(unknown_variable.words("TRUNCATE é".as_bytes()), "unclear");
    let unknown_collation = Logged { collation: 9999, ..Logged::MYSQL };
    assert_eq!(unknown_collation.words(b"ALTER TABLE t COMMENT '\x95\\', DROP a # '"), "unclear");
    let latin1 = Logged { collation: 8, ..Logged::MYSQL };
    assert_eq!(latin1.words(b"TRUNCATE t\xa0"), "unclear");
    assert_eq!(
        Query::new("", b"TRUNCATE t").statement(),
        Statement::Unclear { names: vec![], may_rename_columns: false }
    );
}

#[test]
fn a_name_that_the_server_garbles_is_not_understood() {
    let mysql = Logged { collation: 28, ..Logged::MYSQL };
    let mariadb = Logged { is_mariadb: true, ..mysql };
    assert_eq!(mysql.words(b"TRUNCATE `a\x81\x60bc`"), "truncate a乣bc");
    assert_eq!(mysql.words(b"TRUNCATE `a\x81\x60b``c`"), "unclear");
    assert_eq!(mariadb.words(b"TRUNCATE `a\x81\x60bc`"), "unclear");
    assert_eq!(mariadb.words(b"TRUNCATE a\x81\x60bc"), "truncate a乣bc");
}

#[test]
fn updated_databases_are_given_only_when_all_are_listed() {
    let listed = |variables| {
        let names = |query: Query<'_>| query.updated_databases().map(|names| names.join(" "));
        Logged { variables, ..Logged::MYSQL }.with(b"DO f()", names)
    };
    assert_eq!(listed(b"\x0b\x04root\x01%\x0c\x02shop\0mysql\0").as_deref(), Some("shop mysql"));
    assert_eq!(listed(b"\x0c\xfe"), None);
    assert_eq!(listed(b"\x0c\x01\0"), None);
    assert_eq!(listed(b""), None);
}

#[test]
fn no_value_of_a_statement_is_printed() {
    for text in [
        "CREATE USER a IDENTIFIED BY 'hunter2'",
        "INSERT INTO t VALUES ('hunter2')",
        "ALTER TABLE t ADD a TEXT DEFAULT 'hunter2', PASSWORD 'hunter2', hunter2, ENGINE hunter2",
    ] {
        let query = Query::new("shop", text.as_bytes());
        for printed in [format!("{query:?}"), format!("{:?}", query.statement())] {
            assert!(!printed.contains("hunter2") && !printed.contains("104, 117"), "{printed}");
        }
    }
}

#[test]
fn deep_and_long_statements_are_read() {
    let deep = format!("ALTER TABLE t ADD CHECK {}1{}", "(".repeat(100_000), ")".repeat(100_000));
    assert_eq!(Logged::MYSQL.words(deep.as_bytes()), "alter t");
    let many = format!("DROP TABLE t{}", ", t".repeat(9_999));
    let dropped = Logged::MYSQL.statement(many.as_bytes());
    assert!(matches!(dropped, Statement::Drop(names) if names.len() == 10_000));
}
