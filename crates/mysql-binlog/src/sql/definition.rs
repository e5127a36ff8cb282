//! The definition of a column, an index or a constraint, in `CREATE TABLE` or after `ADD`.

use super::lexer::Token;
use super::tokens::Tokens;
use crate::Reference;

/// The types that put no value in a new column. `SERIAL` is not one, and `TIMESTAMP` only when the
/// column is declared `NULL`: without that, a setting of the session decides.
const PLAIN_TYPES: &str = "BIT BOOL BOOLEAN TINYINT SMALLINT MEDIUMINT MIDDLEINT INT INTEGER \
    BIGINT INT1 INT2 INT3 INT4 INT8 DECIMAL DEC NUMERIC NUMBER FIXED FLOAT FLOAT4 FLOAT8 DOUBLE \
    REAL DATE TIME DATETIME TIMESTAMP YEAR CHAR CHARACTER NCHAR NATIONAL VARCHAR VARCHAR2 NVARCHAR \
    BINARY VARBINARY LONG TINYBLOB BLOB MEDIUMBLOB LONGBLOB TINYTEXT TEXT MEDIUMTEXT LONGTEXT ENUM \
    SET JSON UUID INET4 INET6 VECTOR GEOMETRY POINT LINESTRING POLYGON MULTIPOINT MULTILINESTRING \
    MULTIPOLYGON GEOMETRYCOLLECTION GEOMCOLLECTION";

/// Attributes of a column that put no value in it, and that take one token or parenthesis.
const PLAIN_WITH_ARGUMENT: &[&str] = &[
    "CHARACTER SET",
    "CHAR SET",
    "CHARSET",
    "COLLATE",
    "COMMENT",
    "AFTER",
    "CHECK",
    "COLUMN_FORMAT",
    "STORAGE",
    "SRID",
];

/// Attributes of a column, and later words of its type, that put no value in it.
const PLAIN: &[&str] = &[
    "DEFAULT NULL",
    "UNSIGNED",
    "SIGNED",
    "ZEROFILL",
    "PRECISION",
    "VARYING",
    "CHAR",
    "CHARACTER",
    "VARCHAR",
    "VARBINARY",
    "BINARY",
    "ASCII",
    "UNICODE",
    "COMPRESSED",
    "VISIBLE",
    "INVISIBLE",
    "UNIQUE KEY",
    "UNIQUE",
    "ENFORCED",
    "NOT ENFORCED",
    "FIRST",
];

const CONSTRAINTS: &[&str] = &["PRIMARY KEY", "FOREIGN KEY", "UNIQUE", "CHECK"];
const INDEXES: &[&str] = &["INDEX", "KEY", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY"];

#[derive(Default)]
pub(super) struct Definition {
    pub(super) column: Option<Column>,
    pub(super) cascades: Vec<Reference>,
    pub(super) is_primary_key: bool,
    /// MariaDB's periods make their columns `NOT NULL`.
    pub(super) is_period: bool,
}

pub(super) struct Column {
    pub(super) name: String,
    /// Whether rows that exist get NULL in it.
    pub(super) is_all_null: bool,
}

/// Reads any definition of a table in this database, up to the end of its item.
pub(super) fn read(tokens: &mut Tokens<'_>, database: &str) -> Option<Definition> {
    let is_constraint = constraint_name(tokens)?;
    let is_period = tokens.is_at_any(&["PERIOD FOR", "PERIOD IF NOT EXISTS"]);
    if !(is_constraint || is_period || tokens.is_at_any(CONSTRAINTS) || tokens.is_at_any(INDEXES)) {
        return column(tokens, database);
    }
    let is_primary_key = tokens.eat("PRIMARY KEY");
    let mut definition = Definition { is_primary_key, is_period, ..Definition::default() };
    while !tokens.is_at_item_end() {
        if tokens.eat("REFERENCES") {
            definition.cascades.extend(reference(tokens, database)?);
        } else {
            tokens.skip()?;
        }
    }
    Some(definition)
}

/// Reads a column's name and definition. Only some servers honour a `REFERENCES` here.
pub(super) fn column(tokens: &mut Tokens<'_>, database: &str) -> Option<Definition> {
    let mut definition = Definition::default();
    let name = tokens.column()?;
    let mut may_be_not_null = tokens.is_at_any(&["TIMESTAMP"]);
    let mut is_plain = matches!(tokens.next()?, Token::Word(word) if is_plain_type(word));
    while !tokens.is_at_item_end() {
        if tokens.eat("REFERENCES") {
            definition.cascades.extend(reference(tokens, database)?);
        } else if tokens.eat("NULL") {
            may_be_not_null = false;
        } else if tokens.eat_any(&["PRIMARY KEY", "KEY"]) {
            definition.is_primary_key = true;
            is_plain = false;
        } else if tokens.eat_any(PLAIN_WITH_ARGUMENT) || tokens.is_at_symbol(b'(') {
            tokens.skip()?;
        } else if !tokens.eat_any(PLAIN) && !constraint_name(tokens)? {
            is_plain = false;
            tokens.skip()?;
        }
    }
    definition.column = Some(Column { name, is_all_null: is_plain && !may_be_not_null });
    Some(definition)
}

/// Takes the choice of an engine if one comes next, and says whether that is InnoDB.
pub(super) fn engine(tokens: &mut Tokens<'_>) -> Option<bool> {
    tokens.eat("ENGINE").then(|| tokens.value_is("InnoDB") == Some(true))
}

fn is_plain_type(word: &[u8]) -> bool {
    PLAIN_TYPES.split(' ').any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// Takes `CONSTRAINT` and the name that may follow it, and says whether it was there.
fn constraint_name(tokens: &mut Tokens<'_>) -> Option<bool> {
    if !tokens.eat("CONSTRAINT") {
        return Some(false);
    }
    tokens.eat("IF NOT EXISTS");
    if !tokens.is_at_any(CONSTRAINTS) && !tokens.is_at_any(&["REFERENCES"]) {
        tokens.next()?;
    }
    Some(true)
}

/// Reads what follows `REFERENCES`, and gives it if it can change the child. A parent without a
/// database is in the child's, whichever the session uses.
fn reference(tokens: &mut Tokens<'_>, database: &str) -> Option<Option<Reference>> {
    let parent = tokens.table_in(database)?;
    let mut parent_columns = Vec::new();
    if tokens.eat_symbol(b'(') {
        parent_columns = tokens.list(Tokens::identifier)?;
        tokens.eat_symbol(b')').then_some(())?;
    }
    tokens.eat_any(&["MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE"]);
    let (mut on_delete, mut on_update) = (false, false);
    loop {
        let changes_child = if tokens.eat("ON DELETE") {
            &mut on_delete
        } else if tokens.eat("ON UPDATE") {
            &mut on_update
        } else {
            break;
        };
        *changes_child = tokens.eat_any(&["CASCADE", "SET NULL", "SET DEFAULT"]);
        (*changes_child || tokens.eat_any(&["RESTRICT", "NO ACTION"])).then_some(())?;
    }
    let reference = Reference { parent, parent_columns, on_delete, on_update };
    Some((on_delete || on_update).then_some(reference))
}
