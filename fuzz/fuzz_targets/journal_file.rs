//! A journal file, variable or fixed, and its manifest, both damaged, as `tjnl cat` and `tjnl verify`
//! read them: no panic, every line is JSON, and a changed file never passes verification. A fixed
//! record that is read can be written again to the same values.
#![cfg_attr(fuzzing, no_main)]

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tjnl_codec::fixed::{ByteOrder, Encoding, FixedBuffer, Framing, LayoutSet, Place};
use tjnl_codec::{CodeSet, RecordHead, RowReader};
use tjnl_distributor::{Fixed, Options, Width};
use tjnl_extractor::{Manifest, Target};
use tjnl_formats::{Grid, JsonLines};
use tjnl_fs::{Fs, SimFs};
use tjnl_fuzz::Input;
use tjnl_model::stage::{Stage, Step};
use tjnl_model::{Operation, Value};
use tjnl_queue::{Manager, MemoryStore};

const FILE: &str = "/out/a.jnl";
const MANIFEST: &str = "/out/a.jnl.manifest.json";
const RECORDS: usize = 6;

/// A file and its manifest: variable, then fixed in each of [`encodings`].
static BATCHES: LazyLock<Vec<[Vec<u8>; 2]>> =
    LazyLock::new(|| [None].into_iter().chain(encodings().map(Some)).map(batch).collect());
static SETS: LazyLock<[LayoutSet; 3]> = LazyLock::new(|| {
    encodings().map(|encoding| tjnl_fuzz::fixed_set(encoding, encoding.framing.tags))
});

tjnl_fuzz::target!(run);

fn run(data: &[u8]) {
    let mut input = Input(data);
    match input.below(3) {
        0 => with_manifest(&mut input),
        kind => without_manifest(&mut input, kind == 1),
    }
}

fn with_manifest(input: &mut Input<'_>) {
    let original = &BATCHES[input.below(BATCHES.len())];
    let [mut file, mut manifest] = original.clone();
    for _ in 0..8 {
        match input.is_empty() {
            true => break,
            false if input.flag() => input.edit(&mut file),
            false => input.edit_json(&mut manifest),
        }
    }
    let rows = Manifest::parse(MANIFEST.as_ref(), &manifest).and_then(|m| m.rows(&file[..]));
    let printed = rows.ok().and_then(print);
    let (same_file, same_manifest) = (file == original[0], manifest == original[1]);
    let fs = tjnl_fuzz::restore(&[(FILE.into(), file), (MANIFEST.into(), manifest)]);
    let passes = |path: &str| {
        tjnl_extractor::verify(&tjnl_extractor::Disk(&fs), path.as_ref())
            .is_ok_and(|found| found.problems.is_empty())
    };
    let passes = passes(FILE) & passes("/out");
    assert!(same_file || !passes);
    assert!(!(same_file && same_manifest) || passes && printed == Some(RECORDS));
}

fn without_manifest(input: &mut Input<'_>, truncates: bool) {
    let (set, mut record) = (&SETS[input.below(SETS.len())], Vec::new());
    let id = set.layouts().nth(input.below(2)).unwrap().0.id();
    if truncates {
        set.write_record(&mut record, &RecordHead::new(id, Operation::Truncate), &[]).unwrap();
    }
    let (start, head) = (record.len(), RecordHead::new(id, Operation::Insert));
    set.write_record(&mut record, &head, &tjnl_fuzz::row()).unwrap();
    let file = tjnl_fuzz::edited(&record, input.0);
    let printed = print(RowReader::new(&file[..], [], 1).candidates(SETS.clone(), &[id]));
    assert!(file != record || printed == Some(1 + usize::from(truncates)));
    write_again(set, file.get(start..).unwrap_or_default());
}

/// How many rows there are, unless reading fails.
fn print(mut rows: RowReader<impl Read>) -> Option<usize> {
    let (mut json, mut grid, mut count) = (JsonLines::new(), Grid::new(), 0);
    loop {
        let read = rows.next_row(|row| {
            let mut line = Vec::new();
            json.write_line(row, &mut line);
            assert_eq!(line.iter().position(|&byte| byte == b'\n'), Some(line.len() - 1));
            serde_json::from_slice::<&serde_json::value::RawValue>(&line).unwrap();
            grid.push(row, &mut line);
        });
        match read {
            Ok(Some(())) => count += 1,
            end => {
                grid.finish(&mut Vec::new());
                return end.map_err(|error| error.to_string()).ok().map(|_| count);
            }
        }
    }
}

fn write_again(set: &LayoutSet, record: &[u8]) {
    let place = Place { seq: 1, in_transaction: 1, merged: false };
    // An error is a right answer too.
    let _ = FixedBuffer::default().decode(record, set, place, |row| {
        let mut head = RecordHead::new(set.layout_of(record).unwrap().id(), row.operation);
        (head.time, head.transaction_id) = (row.time, row.transaction_id);
        let mut again = Vec::new();
        let damage = set.write_record(&mut again, &head, row.values).unwrap();
        let decoded = FixedBuffer::default().decode(&again, set, place, |second| {
            assert_eq!((second.time, second.transaction_id), (row.time, row.transaction_id));
            // A validity can say NaN in any item, and a damaged item is read as plain text.
            let odd = |value: &Value<'_>| matches!(value, Value::Decimal(text) if text.ends_with(['N', 'y']));
            if damage.is_none() && row.damaged.is_empty() && !row.values.iter().any(odd) {
                assert_eq!(second.values, row.values);
            }
        });
        decoded.unwrap();
    });
}

fn encodings() -> [Encoding; 3] {
    let choices = [
        (true, ByteOrder::Little, CodeSet::Utf8),
        (false, ByteOrder::Big, CodeSet::ShiftJis),
        (true, ByteOrder::Big, CodeSet::EucJp),
    ];
    choices.map(|(tags, byte_order, code_set)| {
        let mut encoding = Encoding::default();
        (encoding.framing, encoding.code_set) = (Framing { tags, byte_order }, code_set);
        encoding.zone_minutes = if tags { 0 } else { 540 };
        encoding
    })
}

fn batch(encoding: Option<Encoding>) -> [Vec<u8>; 2] {
    let (fs, queues) = (SimFs::new(1), Manager::new(MemoryStore::new()));
    let mut options = Options::default();
    options.fixed = encoding.map(|encoding| {
        let mut fixed = Fixed::default();
        (fixed.encoding, options.omit_invalid) = (encoding, encoding.framing.tags);
        fixed.strict = false;
        fixed.widths.insert("*".to_owned(), Width::Length(8));
        fixed
    });
    let journal = tjnl_fuzz::populated(&fs);
    let mut distributor = tjnl_fuzz::distributor(&journal, &queues, &options).unwrap();
    while distributor.step().unwrap() == Step::Progress {}
    fs.create_dirs("/out".as_ref(), tjnl_fs::Access::Private).unwrap();
    let target = Target::File(PathBuf::from(FILE));
    tjnl_fuzz::extractor(&queues, &fs).unwrap().extract(&target).unwrap();
    [FILE, MANIFEST].map(|path| fs.read(Path::new(path)).unwrap())
}
