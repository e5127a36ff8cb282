//! Transaction ids and their sets.

use std::collections::BTreeSet;

use tjnl_mysql_binlog::{Body, Gtid, Gtids, Xid};

use crate::{forge, summary};

const A: &str = "3e11fa47-71ca-11e1-9e33-c80aa9429562";
const B: &str = "ffffffff-0000-0000-0000-000000000001";

fn set(text: &str) -> Gtids {
    text.replace('A', A).replace('B', B).parse().unwrap()
}

#[test]
fn sets_are_printed_as_the_servers_print_them() {
    for (text, printed) in [
        (" ", ""),
        ("B:5,\nA:7-9:1-3:4:11", "A:1-4:7-9:11,B:5"),
        ("A:z:1:Tg_1:2-3, A:1, A:tg_1:4", "A:1:tg_1:2-4:z:1"),
        ("A:1-9223372036854775806", "A:1-9223372036854775806"),
        ("1-9-4, 0-7-10,0-2-11,0-5-12", "0-2-11,0-7-10,0-5-12,1-9-4"),
    ] {
        assert_eq!(set(text).to_string().replace(A, "A").replace(B, "B"), printed);
        assert_eq!(set(printed), set(text));
        assert_eq!(set(text).is_empty(), printed.is_empty());
    }
    for text in [format!("{A}:1"), format!("{B}:tag:9"), "4294967295-0-18446744073709551615".into()]
    {
        assert_eq!(text.parse::<Gtid>().unwrap().to_string(), text);
    }
}

#[test]
fn other_texts_are_refused() {
    let long_tag = format!("A:{}:1", "t".repeat(33));
    for text in
        ["x", "A", "A:", "A:0", "A:3-2", "A:9223372036854775807", "A:1t:1", "0-1", &long_tag]
    {
        let text = text.replace('A', A);
        assert!(text.parse::<Gtids>().is_err() && text.parse::<Gtid>().is_err(), "{text}");
    }
    for text in ["", "X'6',X'',1", "'a','b',1", "X'61',X''", "X'61',X'',one"] {
        assert!(text.parse::<Xid>().is_err(), "{text}");
    }
}

#[test]
fn a_mariadb_set_knows_each_server_and_the_latest_of_each_domain() {
    let mut ours = set("0-1-10,0-2-12,3-1-5");
    assert!(ours.contains(&"0-1-9".parse().unwrap()) && !ours.contains(&"0-1-11".parse().unwrap()));
    assert_eq!(ours.to_mariadb_state(), "0-2-12,3-1-5");
    assert!(set("0-1-10,0-2-12,0-3-20,3-1-6").covers(&ours));
    // A replica that was promoted too early has passed our number, but not with our transactions.
    assert!(!set("0-1-10,0-2-11,0-3-20,3-1-6").covers(&ours));
    assert!(!set("0-1-10,0-2-12").covers(&ours));
    ours.add(&"0-1-13".parse().unwrap());
    assert_eq!(ours.to_mariadb_state(), "0-1-13,3-1-5");
}

#[test]
fn a_mysql_set_is_the_set_of_its_transactions() {
    let sources = [A.to_owned(), format!("{A}:tag"), B.to_owned()];
    let gtid = |(source, number): (usize, u64)| format!("{}:{number}", sources[source]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut earlier = (Gtids::default(), BTreeSet::new());
    for _ in 0..300 {
        let (mut runs, mut model) = (Vec::new(), BTreeSet::new());
        for _ in 0..random.usize(..12) {
            let (source, first) = (random.usize(..3), random.u64(1..12));
            let last = first + random.u64(..5);
            runs.push(format!("{}-{last}", gtid((source, first))));
            model.extend((first..=last).map(|number| (source, number)));
        }
        let parsed: Gtids = runs.join(",").parse().unwrap();
        let mut added = Gtids::default();
        model.iter().rev().for_each(|&id| added.add(&gtid(id).parse().unwrap()));
        assert_eq!(added, parsed);
        for id in (0..3).flat_map(|source| (1..17).map(move |number| (source, number))) {
            assert_eq!(parsed.contains(&gtid(id).parse().unwrap()), model.contains(&id));
        }
        assert_eq!(parsed.covers(&earlier.0), model.is_superset(&earlier.1));

        let log = [forge::format(false, false), forge::event(35, 0, &parsed.to_mysql_wire())];
        let is_same = |body: Body<'_>| body == Body::Earlier(parsed.clone());
        let same = summary::read(&log.concat()[..], |event| Some(is_same(event.body))).unwrap();
        assert_eq!(same, [false, true]);
        earlier = (parsed, model);
    }
}
