//! Any bytes as a layout, a set of them or a table, and any text as a type, a time or a number: no
//! panic, and what is read can be written and read again.
#![cfg_attr(fuzzing, no_main)]

use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

use tjnl_codec::fixed::{ItemType, LayoutSet};
use tjnl_codec::{CodeSet, Error, Layout, convert, parse_table, write_table};
use tjnl_fuzz::edited;
use tjnl_model::time::{Date, Time, Timestamp};
use tjnl_model::{ColumnType, Value};

static VARIABLE: LazyLock<Layout> = LazyLock::new(tjnl_fuzz::layout);
static SET: LazyLock<LayoutSet> = LazyLock::new(|| tjnl_fuzz::fixed_set(Default::default(), false));

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let Some((kind, data)) = data.split_first() else { return };
    match kind % 5 {
        0 => check_bytes(data),
        1 => check_bytes(&edited(VARIABLE.as_bytes(), data)),
        2 => check_bytes(&edited(SET.layouts().next().unwrap().0.as_bytes(), data)),
        3 => check_bytes(&edited(SET.as_bytes(), data)),
        _ => check_text(&String::from_utf8_lossy(data)),
    }
}

fn check_bytes(bytes: &[u8]) {
    if let Ok(layout) = Layout::parse(bytes) {
        let (origin, table) = (layout.origin(), layout.table().clone());
        let written = match layout.form() {
            Some(form) => Layout::fixed(origin, table, form.clone()),
            None => Layout::new(origin, table),
        };
        let written = match layout.has_old_rows() {
            true => written.and_then(Layout::with_old_rows),
            false => written,
        };
        let again = Layout::parse(written.unwrap().as_bytes()).unwrap();
        assert_eq!(again.has_old_rows(), layout.has_old_rows());
        assert_eq!(again.origin(), origin);
        assert_eq!((again.table(), again.form()), (layout.table(), layout.form()));
    }
    let find = |id| SET.layouts().map(|(layout, _)| layout).find(|l| l.id() == id).cloned();
    if let Ok(set) = LayoutSet::parse(bytes, |id| find(id).ok_or(Error::NoLayout(id))) {
        assert_eq!(set.as_bytes(), bytes);
    }
    if let Ok(table) = parse_table(bytes) {
        let mut again = Vec::new();
        write_table(&mut again, &table);
        assert_eq!(parse_table(&again).unwrap(), table);
    }
}

fn check_text(text: &str) {
    prints_back::<ColumnType>(text);
    prints_back::<ItemType>(text);
    prints_back::<CodeSet>(text);
    moments(text).into_iter().enumerate().for_each(|(kind, value)| {
        let Some(value) = value else { return };
        let mut printed = Vec::new();
        convert::write_text(&mut printed, &value);
        assert_eq!(moments(str::from_utf8(&printed).unwrap())[kind], Some(value));
    });
    let number = Value::Decimal(text);
    if let Some(float) = convert::double(&number).filter(|float| float.is_finite()) {
        let [direct, through] = [number, Value::Double(float)].map(|n| convert::scaled(&n, 38, 9));
        assert!(direct.is_none() || direct == through, "{direct:?} and {through:?}");
    }
}

fn prints_back<T: FromStr + Display + Debug + PartialEq>(text: &str) {
    if let Ok(value) = text.parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

fn moments(text: &str) -> [Option<Value<'static>>; 4] {
    [
        Date::from_str(text).ok().map(Value::Date),
        Time::from_str(text).ok().map(Value::Time),
        Timestamp::from_str(text).ok().map(Value::Timestamp),
        Timestamp::parse_zoned(text).ok().map(|(time, offset)| Value::TimestampTz(time, offset)),
    ]
}
