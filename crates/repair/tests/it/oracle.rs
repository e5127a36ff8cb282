//! What must hold of the files once a damaged system has been repaired and has gone on.

use serde_json::Value;
use tjnl_repair::{Loss, Remedy};

use crate::system::{EXTRACTED, ROWS, STORED, System};

/// The lines that each extracted queue has delivered.
pub(crate) type Delivered = [Vec<String>; 2];

pub(crate) fn take(system: &System) -> Delivered {
    EXTRACTED.map(|queue| system.take(queue))
}

/// The id of every row that was ever fed.
pub(crate) fn all_ids() -> Vec<u64> {
    (1..).zip(ROWS).flat_map(|(tx, rows)| tx * 10..tx * 10 + rows).collect()
}

pub(crate) fn ids(lines: &[String]) -> Vec<u64> {
    let id = |line: &String| {
        serde_json::from_str::<Value>(line).unwrap()["after"]["id"].as_u64().unwrap()
    };
    lines.iter().map(id).collect()
}

/// Does what the commands say after a repair, and judges all that comes out. `fed` says whether the
/// last transaction has been. Returns the transactions that each queue has missed.
pub(crate) fn go_on(system: &System, earlier: Delivered, fed: bool) -> [Vec<u64>; 2] {
    let problems = system.stores().verify().unwrap().problems;
    assert!(problems.iter().all(|problem| problem.remedy != Remedy::Repair), "{problems:#?}");
    let last = STORED + 1;
    if problems.iter().any(|problem| problem.remedy == Remedy::Restart) {
        let refused = system.feed(1..=last).unwrap_err().to_string();
        let restart = tjnl_model::Remedy::RestartWithoutSnapshot;
        assert!(refused.contains(&restart.to_string()), "{refused}");
        system.restart_capture().unwrap();
        system.feed(last..=last).unwrap();
    } else {
        system.feed(1..=last).unwrap();
    }

    let mut delivered = earlier.map(|lines| ids(&lines));
    let mut before_a_gap = [None; 2];
    for round in 0.. {
        let errors = system.run();
        for (delivered, lines) in delivered.iter_mut().zip(take(system)) {
            delivered.extend(ids(&lines));
        }
        if errors.is_empty() {
            break;
        }
        assert!(round < 9, "{errors:#?}");
        for error in errors {
            if error.contains("there is no address FAR") {
                system.add_address().unwrap();
                continue;
            }
            let accept = |queue: &str| tjnl_model::Remedy::AcceptQueueGap { queue: queue.into() };
            let names = |queue: &&str| error.contains(&accept(queue).to_string());
            let index = EXTRACTED.iter().position(names).expect(&error);
            before_a_gap[index].get_or_insert(delivered[index].len());
            system.queues().accept_gap(EXTRACTED[index]).unwrap().unwrap();
        }
    }
    assert_eq!(system.stores().verify().unwrap().problems, []);

    [0, 1].map(|index| {
        let (all, found) = (all_ids(), &delivered[index]);
        let missed: Vec<_> = (1..=last).filter(|tx| !found.contains(&(tx * 10))).collect();
        let whole: Vec<_> = all.iter().copied().filter(|id| !missed.contains(&(id / 10))).collect();
        assert_eq!(*found, whole, "rows are doubled, out of order, or part of a transaction");
        let unannounced = &found[..before_a_gap[index].unwrap_or(found.len())];
        assert!(all.starts_with(unannounced), "{found:?} passed a loss with no gap");
        assert!(missed.is_empty() || before_a_gap[index].is_some(), "{missed:?} went with no gap");
        assert!(fed || !missed.contains(&last), "nothing arrives after the repair");
        missed
    })
}

/// A loss must have been reported, and a transaction that the journal lost must have been named.
pub(crate) fn check_told(missed: &[Vec<u64>; 2], losses: &[Loss]) {
    for (missed, route) in missed.iter().zip([&["LOCAL"][..], &["OUT", "IN"]]) {
        let on_route =
            |loss: &&Loss| loss.queue.as_ref().is_some_and(|q| route.contains(&q.as_str()));
        let covers = |loss: &Loss, tx: u64| {
            loss.transactions.is_none_or(|(first, last)| {
                (first.unwrap_or(0)..=last.unwrap_or(u64::MAX)).contains(&tx)
            })
        };
        for &tx in missed {
            assert!(losses.iter().filter(on_route).any(|it| covers(it, tx)), "{tx}: {losses:#?}");
        }
    }
}
