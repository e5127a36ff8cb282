//! A checkpoint's batch sums up its period, whatever has happened on the way.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use tjnl_codec::Layout;
use tjnl_fs::{Failure, Fs, SimFs};
use tjnl_queue::Manager;
use tjnl_queue_file::FileStore;

use crate::rig::{OUT, Rig, layout, problems};

fn orders() -> Layout {
    layout("SYS", "orders", &[("total", "numeric")])
}

/// The sum of the inserts of a period's first table.
fn inserted(manifest: &Json) -> &Json {
    &manifest["period"]["tables"][0]["sums"]["total"]["inserts"]
}

#[test]
fn names_interleave_and_a_new_one_starts_at_the_first_batch() {
    let (mut rig, mut random) = (Rig::in_memory(), fastrand::Rng::with_seed(19));
    let names = ["HOUR", "HOUR", "HOUR", "DAY", "DAY", "MONTH", "YEAR"];
    let (mut amounts, mut starts) = (Vec::new(), std::collections::HashMap::new());
    for batch in 1..=80 {
        amounts.push(random.i64(-1000..1000));
        rig.insert(&orders(), &amounts[batch - 1].to_string());
        let name = random.bool().then(|| names[random.usize(..names.len().min(batch / 9 + 1))]);
        name.inspect(|name| rig.checkpoint(name, &batch.to_string()));
        let manifest = rig.extract("journal", &["total"]);
        let Some(name) = name else {
            assert_eq!(manifest["period"], Json::Null);
            continue;
        };
        let first = starts.insert(name, batch + 1).unwrap_or(1);
        let period = &manifest["period"];
        assert_eq!([&period["first_batch"], &period["first_seq"]], [first, first]);
        assert_eq!(
            (&period["complete"], &period["inserts"]),
            (&json!(true), &json!(batch + 1 - first))
        );
        assert_eq!(
            inserted(&manifest)["sum"],
            amounts[first - 1..].iter().sum::<i64>().to_string()
        );
        assert_eq!(problems(&rig.period(name, &batch.to_string())), [""; 0]);
    }
    assert_eq!(starts.len(), 4);
}

#[test]
fn a_change_of_patterns_is_said_and_its_rows_are_left_out() {
    let mut rig = Rig::in_memory();
    rig.insert(&orders(), "1");
    rig.extract("journal", &[]);
    for (id, first_batch, left_out) in [("1", 1, 1), ("2", 3, 0)] {
        rig.insert(&orders(), "20");
        rig.checkpoint("DAY", id);
        let manifest = rig.extract("journal", &["total"]);
        let period = &manifest["period"];
        assert_eq!(period["complete"], left_out == 0);
        assert_eq!(
            [&period["first_batch"], &period["totals_from_batch"]],
            [first_batch, first_batch + left_out]
        );
        assert_eq!(
            (&inserted(&manifest)["sum"], &inserted(&manifest)["left_out"]),
            (&json!("20"), &json!(left_out))
        );
        assert_eq!(problems(&rig.period("DAY", id)), [""; 0]);
    }
}

#[test]
fn no_failure_loses_or_doubles_a_batch_or_breaks_the_chain() {
    let filled = |seed| {
        let fs = SimFs::new(seed);
        let mut rig = Rig::new(fs.clone(), Manager::new(FileStore::new(Arc::new(fs), "/queues")));
        for (amount, name) in [("0.01", "HOUR"), ("0.20", "DAY")] {
            rig.insert(&orders(), amount);
            rig.checkpoint(name, "1");
        }
        rig.commit();
        rig
    };
    let clean = filled(0);
    let before = clean.fs.operations();
    clean.drain("journal", &["total"]).unwrap();
    for at in 0..clean.fs.operations() - before {
        for has_power_loss in [false, true] {
            let rig = filled(at);
            rig.fs.fail_after(at, Failure::Stop);
            let _ = rig.drain("journal", &["total"]);
            rig.fs.heal();
            if has_power_loss {
                rig.fs.power_loss();
            }
            // A batch that is done again gets another checksum.
            rig.drain("jsonl", &["total"]).unwrap();
            let found = rig.period("DAY", "1");
            assert_eq!(problems(&found), [""; 0], "operation {at}");
            let totals = found.periods[0].totals.as_ref().unwrap();
            assert_eq!((totals.complete, totals.records), (true, 2), "operation {at}");
            assert_eq!(totals.tables[0].sums["total"].inserts.sum.as_str(), "0.21");
        }
    }
}

#[test]
fn ten_thousand_tables_leave_the_state_small_and_are_all_verified() {
    for (totals, listed, tables) in [("t7.total", "summed", 1), ("total", "none", 0)] {
        let mut rig = Rig::in_memory();
        for table in 0..10_000 {
            rig.insert(&layout("SYS", &format!("t{table}"), &[("total", "numeric")]), "1.5");
        }
        rig.checkpoint("DAY", "1");
        let period = rig.extract("journal", &[totals])["period"].take();
        assert!(rig.state().len() < 300_000, "{}", rig.state().len());
        assert_eq!(
            (&period["tables_listed"], &period["inserts"]),
            (&json!(listed), &json!(10_000))
        );
        assert_eq!(period["tables"].as_array().unwrap().len(), tables);
        assert_eq!(period["complete"], tables > 0);
        let found = rig.period("DAY", "1").periods.remove(0).totals.unwrap();
        assert_eq!((found.complete, found.tables.len()), (true, 10_000));
    }
}

#[test]
fn what_a_watcher_has_taken_is_named() {
    let mut rig = Rig::in_memory();
    for batch in 1..=8 {
        rig.insert(&orders(), "1");
        if let 1 | 7 = batch {
            rig.checkpoint("DAY", &batch.to_string());
        }
        rig.extract("journal", &[]);
    }
    rig.take(1);
    assert_eq!(problems(&rig.period("DAY", "7")), [""; 0]);
    [2, 3, 5].into_iter().for_each(|batch| rig.take(batch));
    rig.fs.remove(format!("{OUT}/Q-0000000006.jnl").as_ref()).unwrap();
    let found = rig.period("DAY", "7");
    let expected = [
        "is missing, though its manifest is there",
        "ends a period that lacks its start: batches 2 to 3 of Q are missing",
        "follows a gap: batch 5 of Q is missing",
    ];
    assert_eq!(problems(&found), expected);
    assert_eq!(
        (&found.periods[0].missing[..], &found.periods[0].totals),
        (&[(2, 3), (5, 5)][..], &None)
    );
    rig.take(7);
    let [lack] = &problems(&rig.period("DAY", "7"))[..] else { panic!("there is one problem") };
    assert!(lack.contains("DAY with the id \"7\"") && lack.ends_with("there: 4, 6, 8"), "{lack}");
}

#[test]
fn stored_running_totals_are_read() {
    let mut rig = Rig::in_memory();
    let mut consumer = rig.queues.consumer("Q").unwrap();
    consumer.acknowledge(consumer.cursor(), include_bytes!("running_totals.json")).unwrap();
    drop(consumer);
    rig.insert(&orders(), "0.001");
    rig.checkpoint("MONTH", "1");
    let manifest = rig.extract("journal", &["total"]);
    assert_eq!(
        (&manifest["period"]["complete"], &manifest["period"]["records"]),
        (&json!(true), &json!(5))
    );
    assert_eq!(
        *inserted(&manifest),
        json!({"sum": "11.501", "values": 3, "nulls": 0, "left_out": 1, "reasons": {"not_finite": 1}})
    );
    assert_eq!(manifest["period"]["tables"][1]["deletes"], 1);
}
