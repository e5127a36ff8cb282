//! Any bytes as a record, a journal file or a journaled change: no panic, and what is read can be
//! written and read again to the same values.
#![cfg_attr(fuzzing, no_main)]

use std::sync::LazyLock;

use tjnl_codec::fixed::{FixedBuffer, LayoutSet, Place};
use tjnl_codec::{
    FileReader, Layout, Record, RecordHead, RowBuffer, change, write_record, write_update,
};
use tjnl_model::Operation;

static LAYOUT: LazyLock<Layout> = LazyLock::new(tjnl_fuzz::layout);
static WITH_OLD_ROWS: LazyLock<Layout> = LazyLock::new(|| LAYOUT.clone().with_old_rows().unwrap());
static SET_WITH_OLD_ROWS: LazyLock<LayoutSet> = LazyLock::new(|| {
    let plain = tjnl_fuzz::fixed_set(Default::default(), false);
    let layouts = plain.layouts().map(|(layout, _)| layout.clone().with_old_rows().unwrap());
    LayoutSet::new(layouts.collect(), false).unwrap()
});

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let valid = tjnl_fuzz::record(&LAYOUT);
    check(data);
    check(&tjnl_fuzz::edited(&valid, data));
    check_update(data);
    check_fixed_update(data);
}

fn check_update(edits: &[u8]) {
    let (layout, values, mut valid) = (&*WITH_OLD_ROWS, tjnl_fuzz::row(), Vec::new());
    let head = RecordHead::new(layout.id(), Operation::Update);
    write_update(&mut valid, &head, layout.table(), &values, &values).unwrap();
    let bytes = tjnl_fuzz::edited(&valid, edits);
    let Ok(record) = Record::parse(&bytes) else { return };
    let decoded = RowBuffer::default().decode(&record, layout, 1, |row| {
        let both = [row.values, row.before.unwrap_or_default()].concat();
        assert_eq!(record.values().map(Result::unwrap).collect::<Vec<_>>(), both);
        assert_eq!(row.before.is_some(), row.operation == Operation::Update);
    });
    assert!(bytes != valid || decoded.is_ok());
}

fn check_fixed_update(edits: &[u8]) {
    let (set, values, mut valid) = (&*SET_WITH_OLD_ROWS, tjnl_fuzz::row(), Vec::new());
    let head = RecordHead::new(set.layouts().next().unwrap().0.id(), Operation::Update);
    set.write_update(&mut valid, &head, &values, &values).unwrap();
    let bytes = tjnl_fuzz::edited(&valid, edits);
    let place = Place { seq: 1, in_transaction: 1, merged: false };
    let decoded = FixedBuffer::default().decode(&bytes, set, place, |row| {
        let is_update = row.operation == Operation::Update;
        assert_eq!(row.before.map(<[_]>::len), is_update.then_some(values.len()));
        assert!(row.damaged.iter().chain(row.damaged_before).all(|&column| column < values.len()));
    });
    assert!(bytes != valid || decoded.is_ok());
}

fn check(bytes: &[u8]) {
    if let Ok((rest, change)) = change::parse(bytes) {
        assert!(rest.len() + change.old.len() + change.new.len() < bytes.len());
    }
    let parsed = Record::parse(bytes);
    let is_sound = parsed.as_ref().is_ok_and(|record| record.verify().is_ok());
    assert_eq!(matches!(FileReader::new(bytes).next_record(), Ok(Some(_))), is_sound);

    let Ok(record) = parsed else { return };
    assert!(record.values().take_while(Result::is_ok).count() < bytes.len());
    // An error is a right answer too.
    let _ = RowBuffer::default().decode(&record, &LAYOUT, 1, |row| {
        let mut again = Vec::new();
        write_record(&mut again, record.head(), row.table, row.values).unwrap();
        let again = Record::parse(&again).unwrap();
        again.verify().unwrap();
        assert_eq!(again.head(), record.head());
        assert_eq!(again.values().map(Result::unwrap).collect::<Vec<_>>(), row.values);
    });
}
