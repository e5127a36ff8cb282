//! Table changes commit by themselves, and a batch with them is still applied once and seen whole.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use tjnl_model::FaultKind;
use tjnl_mysql_connect::Connection;

use crate::rig::{Rig, on_both, query, table, target};

const BEFORE: &str = "1; 1 10; 2 20; 1";
const AFTER: &str = "2; 1 x; 1 y; 3 z; 1; 2; 3";
const FINISHED: &str = "id bigint; n varchar; new longtext; PRIMARY id; PRIMARY n";

/// Sees each statement before the server does, and says whether the client lives to hear the answer.
type Judge = dyn FnMut(&str) -> bool + Send;

/// Points the rig at a proxy, which cuts all its connections once the judge has said no.
fn relay(rig: &mut Rig, judge: impl FnMut(&str) -> bool + Send + 'static) {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), rig.database.port());
    let url = rig.database.url_at(listener.local_addr().unwrap().port());
    rig.settings.target = target(&format!("{url}&ssl-mode=DISABLED"));
    let judge: Arc<Mutex<Box<Judge>>> = Arc::new(Mutex::new(Box::new(judge)));
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let (server, judge) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), judge.clone());
            let [mut to, mut from] = [&client, &server].map(|it| it.try_clone().unwrap());
            [&to, &from].iter().for_each(|it| it.set_nodelay(true).unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                _ = pass_on(&client, &server, &judge);
                _ = server.shutdown(Shutdown::Write);
            });
        }
    });
}

fn pass_on(
    mut client: &TcpStream,
    mut server: &TcpStream,
    judge: &Mutex<Box<Judge>>,
) -> io::Result<()> {
    loop {
        let mut packet = vec![0; 4];
        client.read_exact(&mut packet)?;
        packet.resize(4 + u32::from_le_bytes([packet[0], packet[1], packet[2], 0]) as usize, 0);
        client.read_exact(&mut packet[4..])?;
        if let [_, _, _, 0, 3, sql @ ..] = &packet[..]
            && !judge.lock().unwrap()(&String::from_utf8_lossy(sql))
        {
            client.shutdown(Shutdown::Both)?;
            return server.write_all(&packet);
        }
        server.write_all(&packet)?;
    }
}

/// Leaves a batch waiting in which a table is written, loses a column, gains one, has one retyped, gets
/// another key and is sent anew. Another table is new. The log has no key, so it would show a repeat.
fn prepare(rig: &mut Rig) {
    let (old, log) = (table("t", "id* bigint, n bigint, old bigint"), table("log", "n bigint"));
    rig.queue.script(&[(&old, "c 1 10 0; c 2 20 0"), (&log, "c 1")]);
    rig.apply();
    let new = table("t", "id* bigint, n* varchar(9), new text");
    let added = table("added", "id* bigint, n bigint");
    rig.queue.script(&[
        (&log, "c 2"),
        (&old, "u 1 11 0"),
        (&new, "t; r 1 x a; r 1 y b"),
        (&added, "c 1 1"),
    ]);
    rig.queue.script(&[(&new, "c 3 z c"), (&log, "c 3")]);
}

/// What a reader finds. It reads again if a table is rebuilt under it.
fn look(reader: &mut Connection) -> String {
    let sql = "SELECT batch FROM tjnl_position; SELECT id, n FROM t ORDER BY 1, 2; SELECT n FROM log ORDER BY 1";
    loop {
        reader.execute("START TRANSACTION WITH CONSISTENT SNAPSHOT").unwrap();
        let seen = match reader.query(sql) {
            Err(error) if error.is_transient() => None,
            _ => Some(query(reader, sql)),
        };
        reader.execute("COMMIT").unwrap();
        if let Some(seen) = seen {
            return seen;
        }
    }
}

#[track_caller]
fn assert_finished(rig: &mut Rig) {
    assert_eq!(look(&mut rig.database.connect()), AFTER);
    assert_eq!(rig.definition("t"), FINISHED);
    assert_eq!([rig.rows("t"), rig.rows("added")], ["1 x a; 1 y b; 3 z c", "1 1"]);
    assert_eq!((rig.rows("tjnl_remodeling").as_str(), rig.queue.depth()), ("", 0));
}

#[test]
fn a_reader_between_any_two_statements_sees_all_of_a_batch_or_none() {
    on_both(|mut rig| {
        prepare(&mut rig);
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (views, mut reader) = (seen.clone(), rig.database.connect());
        relay(&mut rig, move |_| {
            views.lock().unwrap().push(look(&mut reader));
            true
        });
        rig.apply();
        let mut views = seen.lock().unwrap().clone();
        views.dedup();
        assert_eq!(views, [BEFORE, AFTER]);
        assert_finished(&mut rig);
    });
}

/// Each applier starts from what the last has left, and dies at the first statement at which none has.
/// The server still runs that. A death at one that only reads would leave nothing new.
#[test]
fn a_death_at_any_statement_around_table_changes_loses_and_doubles_nothing() {
    on_both(|mut rig| {
        prepare(&mut rig);
        let (deaths, mut reader) = (Arc::new(Mutex::new(BTreeSet::new())), rig.database.connect());
        for life in 0.. {
            let (deaths, mut last) = (deaths.clone(), String::new());
            relay(&mut rig, move |sql| {
                if ["SELECT", "SHOW", "SET", "START", "DO"].iter().any(|it| sql.starts_with(it)) {
                    return true;
                }
                // The position has the time in it, and one COMMIT is like another.
                let start: String = sql.chars().take(90).collect();
                let before = std::mem::replace(&mut last, start.clone());
                !deaths.lock().unwrap().insert((start, before))
            });
            let Err(fault) = rig.try_apply() else { break };
            assert!(fault.kind() == FaultKind::Transient && life < 200, "{life}: {fault}");
            let seen = look(&mut reader);
            assert!(seen == BEFORE || seen == AFTER, "{life}: {seen}");
        }
        assert_finished(&mut rig);
        let deaths = deaths.lock().unwrap();
        println!("{} deaths", deaths.len());
        for (statement, after) in [
            ("CREATE TABLE `added`", "`tjnl_remodeling`"),
            ("ALTER TABLE `t` DROP PRIMARY KEY", "`tjnl_remodeling`"),
            ("COMMIT", "UPDATE `tjnl_remodeling`"),
            ("ALTER TABLE `t` DROP INDEX", ""),
        ] {
            let is_it = |it: &(String, String)| it.0.starts_with(statement) && it.1.contains(after);
            assert!(deaths.iter().any(is_it), "none died at {statement}: {deaths:?}");
        }
    });
}

#[test]
fn a_stored_note_of_the_first_version_is_finished_and_a_later_one_is_refused() {
    on_both(|mut rig| {
        rig.send(&table("t", "id* bigint, n bigint, old bigint"), "c 1 2 3");
        rig.apply();
        let note = include_str!("../fixtures/note-1.json");
        rig.execute(&format!("INSERT INTO tjnl_remodeling VALUES ('', 't', 2, '{note}')"));
        assert!(rig.try_apply().unwrap_err().to_string().contains("a newer tjnl"));
        rig.execute("UPDATE tjnl_remodeling SET format_version = 1");
        rig.apply();
        assert_eq!(rig.definition("t"), "id bigint; n smallint; PRIMARY id");
    });
}
