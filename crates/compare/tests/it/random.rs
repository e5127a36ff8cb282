//! Seeded histories, with the copy and the source read at random places.

use tjnl_compare::Timing;
use tjnl_model::{Operation, Value};

use crate::{Row, compare, comparison, counts, ints, table};

/// The table after each change, from before the first, and the changes.
fn history(random: &mut fastrand::Rng, has_key: bool) -> (Vec<Vec<Row>>, Vec<(Operation, Row)>) {
    let (mut states, mut changes, mut rows) = (vec![Vec::new()], Vec::new(), Vec::<Row>::new());
    for _ in 0..60 {
        let row = ints(&[random.i64(0..6), random.i64(0..2)]);
        let place = rows.iter().position(|old| old[0] == row[0]);
        changes.push(match (place, random.u8(..40)) {
            (_, 0) => {
                rows.clear();
                (Operation::Truncate, Vec::new())
            }
            (Some(place), ..15) => (Operation::Delete, rows.remove(place)),
            (Some(place), _) if has_key => {
                rows[place] = row.clone();
                (Operation::Update, row)
            }
            _ => {
                rows.push(row.clone());
                (Operation::Insert, row)
            }
        });
        states.push(rows.clone());
    }
    (states, changes)
}

#[test]
fn a_true_copy_is_equal_wherever_it_is_read_and_a_stray_row_is_found() {
    for seed in 0..400 {
        let (mut random, has_key) = (fastrand::Rng::with_seed(seed), seed % 2 == 0);
        let t = &table(if has_key { &["id", "n"] } else { &["a", "n"] });
        let (states, changes) = history(&mut random, has_key);
        let mut places = [(); 3].map(|()| random.usize(..states.len()));
        places.sort_unstable();
        let [copied, begun, read] = places;
        let mut comparison = comparison();
        for (index, (operation, row)) in changes.iter().enumerate().skip(copied) {
            let timing = if index < begun { Timing::Before } else { Timing::During };
            comparison.add_change(t, *operation, row, timing).unwrap();
        }
        let report = compare(&comparison, (t, &states[read]), (t, &states[copied]));
        let at_end = states[changes.len()].len() as u64;
        assert!(report.is_equal(), "seed {seed}: {report:?}");
        assert_eq!((report.source_rows, report.copy_rows), (at_end, at_end), "seed {seed}");

        let source = [&states[read][..], &[vec![Value::Int(99), Value::Null]]].concat();
        let report = compare(&comparison, (t, &source), (t, &states[copied]));
        assert_eq!(counts(&report), [1, 0, 0], "seed {seed}");
    }
}
