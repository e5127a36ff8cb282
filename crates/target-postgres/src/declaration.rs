//! The type that a new column gets.

use tjnl_model::{Column, ColumnType, Table};

use crate::kind::Kind;

/// The built-in types that travel as text, as the server spells them. Those that name an object of
/// the source's catalog, such as `regclass`, are left out: the target need not have that object.
const TRAVEL_AS_TEXT: &str = "\"char\",bit,\"bit\",bit varying,box,bpchar,character varying,cid,\
    cidr,circle,datemultirange,daterange,inet,int2vector,int4multirange,int4range,int8multirange,\
    int8range,interval,jsonpath,line,lseg,macaddr,macaddr8,money,name,nummultirange,numrange,\
    oidvector,path,pg_lsn,pg_snapshot,point,polygon,refcursor,text,tid,time with time zone,\
    tsmultirange,tsquery,tsrange,tstzmultirange,tstzrange,tsvector,txid_snapshot,xid,xid8,xml";
const INTERVAL_FIELDS: [&str; 7] = ["year", "month", "day", "hour", "minute", "second", "to"];

/// The source's own type if that is one of PostgreSQL's, and otherwise one that holds all its values.
///
/// The result is safe in SQL: it is made of the words above, digits and brackets.
pub(crate) fn type_for<'a>(table: &Table, column: &'a Column) -> &'a str {
    match keeps_own_type(table, column) {
        true => &column.source_type,
        false => Kind::nearest(column.column_type).name(),
    }
}

/// SQLite has no schemas, and lets a column be declared as anything.
pub(crate) fn keeps_own_type(table: &Table, column: &Column) -> bool {
    table.schema().is_some() && is_built_in(column)
}

/// Whether a PostgreSQL source would describe a column of a built-in type so. Other databases use
/// some of the same names, such as `money` and `bit`, for values of another kind.
fn is_built_in(column: &Column) -> bool {
    let element = column.source_type.strip_suffix("[]");
    let Some(name) = without_modifier(element.unwrap_or(&column.source_type)) else {
        return false;
    };
    let travels_as = match (name.as_str(), column.column_type) {
        ("character", ColumnType::Char(_))
        | ("character varying", ColumnType::VarChar(_))
        | ("numeric", ColumnType::Decimal(..)) => return element.is_none(),
        ("character", _) => ColumnType::Text,
        ("oid", _) => ColumnType::BigInt,
        ("jsonb", _) => ColumnType::Json,
        ("bytea", _) => ColumnType::Blob,
        (name, _) if is_interval(name) || TRAVEL_AS_TEXT.split(',').any(|known| known == name) => {
            ColumnType::Text
        }
        (name, _) => match name.parse() {
            Ok(parsed) if Kind::nearest(parsed).name() == name => parsed,
            _ => return false,
        },
    };
    column.column_type == if element.is_some() { ColumnType::Text } else { travels_as }
}

fn is_interval(name: &str) -> bool {
    let fields = name.strip_prefix("interval ");
    fields.is_some_and(|fields| fields.split(' ').all(|word| INTERVAL_FIELDS.contains(&word)))
}

/// `time(3) with time zone` without its `(3)`. `None` if the brackets hold anything but numbers.
fn without_modifier(name: &str) -> Option<String> {
    let Some((before, rest)) = name.split_once('(') else { return Some(name.to_owned()) };
    let (modifier, after) = rest.split_once(')')?;
    let is_numbers = modifier.split(',').all(|number| number.parse::<i32>().is_ok());
    is_numbers.then(|| format!("{before}{after}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_built_in_type_of_a_postgres_source_is_kept() {
        let cases = [
            (Some("public"), "text", "numeric(5,-2)[]", "numeric(5,-2)[]"),
            (Some("public"), "text", "interval day to second(3)", "interval day to second(3)"),
            (Some("public"), "time", "time(3) without time zone", "time(3) without time zone"),
            (Some("public"), "text", "public.mood", "text"),
            (Some("public"), "integer", "public.age", "integer"),
            (Some("public"), "text", "regclass", "text"),
            (Some("public"), "text", "bit(1); DROP TABLE t; --)", "text"),
            (Some("dbo"), "decimal(19,4)", "money", "numeric"),
            (Some("dbo"), "boolean", "bit", "boolean"),
            (None, "decimal(10,2)", "numeric(10,2)", "numeric"),
            (None, "any", "", "jsonb"),
        ];
        for (schema, column_type, source_type, expected) in cases {
            let column = Column::new("c", column_type.parse().unwrap()).source_type(source_type);
            let table = Table::new(schema, "t", vec![column.clone()]).unwrap();
            assert_eq!(type_for(&table, &column), expected);
        }
    }
}
