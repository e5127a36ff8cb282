//! The selector against a model of a locking server, in which writers act between any two rows of a
//! scan, and the reader crashes between journaling and deleting.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

const WRITERS: usize = 4;
const USER_ROWS: u8 = 6;

#[derive(Default)]
struct Open {
    statements: Vec<i64>,
    locks: BTreeSet<u8>,
    /// The transactions that last wrote the rows that it wrote.
    follows: BTreeSet<Tx>,
    /// For a checkpoint, what had committed when it last began to stamp.
    covers: Option<BTreeSet<Tx>>,
    stamps: Vec<(i64, i64)>,
}

struct Server {
    random: fastrand::Rng,
    /// Whether a scan reads the versions of its start, rather than passing over locks.
    row_versions: bool,
    busy: bool,
    sequence: i64,
    next_tx: Tx,
    statements: BTreeMap<i64, Tx>,
    stamps: BTreeMap<i64, i64>,
    open: BTreeMap<Tx, Open>,
    /// Transactions that are in the midst of a statement, and that no other step may move.
    stamping: Option<Tx>,
    last_writer: BTreeMap<u8, Tx>,
    committed: Vec<(Tx, Open)>,
}

impl Server {
    fn new(seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            row_versions: seed.is_multiple_of(4),
            busy: true,
            sequence: 0,
            next_tx: Tx { boot: 0, id: 0 },
            statements: BTreeMap::new(),
            stamps: BTreeMap::new(),
            open: BTreeMap::new(),
            stamping: None,
            last_writer: BTreeMap::new(),
            committed: Vec::new(),
        }
    }

    /// Lets the writers act: mostly not at all, and now and then for a good while.
    fn meanwhile(&mut self) {
        let most = if self.random.u8(..12) == 0 { 14 } else { 1 };
        for _ in 0..self.random.usize(..=most) {
            if self.busy && self.sequence < 150 {
                self.act();
            }
        }
    }

    fn act(&mut self) {
        let Some(&tx) = self.open.keys().nth(self.random.usize(..WRITERS)) else {
            self.next_tx.id += 1;
            self.open.insert(self.next_tx, Open::default());
            return;
        };
        match self.random.u8(..100) {
            _ if self.stamping == Some(tx) => {}
            0..50 => self.write(tx),
            50..84 => self.commit(tx),
            84..89 => self.roll_back(tx),
            89..93 => self.undo_last_statement(tx),
            93..99 => self.checkpoint(tx),
            _ if self.stamping.is_none() => self.restart(),
            _ => {}
        }
    }

    fn write(&mut self, tx: Tx) {
        let row = self.random.u8(..USER_ROWS);
        if self.open.iter().all(|(&other, open)| other == tx || !open.locks.contains(&row)) {
            let open = self.open.get_mut(&tx).unwrap();
            open.locks.insert(row);
            open.follows.extend(self.last_writer.get(&row));
            self.note_statement(tx);
        }
    }

    fn checkpoint(&mut self, tx: Tx) {
        if self.open.iter().all(|(&other, open)| other == tx || open.covers.is_none()) {
            self.open.get_mut(&tx).unwrap().covers = Some(BTreeSet::new());
            self.note_statement(tx);
        }
    }

    fn note_statement(&mut self, tx: Tx) {
        self.sequence += 1;
        let id = self.sequence;
        self.statements.insert(id, tx);
        let open = self.open.get_mut(&tx).unwrap();
        open.statements.push(id);
        if let Some(covers) = &mut open.covers {
            covers.extend(self.committed.iter().map(|(tx, _)| *tx));
            self.stamping = Some(tx);
            let found = self.unlocked(0, id - 1, usize::MAX);
            self.stamping = None;
            self.open.get_mut(&tx).unwrap().stamps.extend(found.iter().map(|s| (s.id, id)));
        }
    }

    /// A rollback to a savepoint, which keeps the locks.
    fn undo_last_statement(&mut self, tx: Tx) {
        let open = self.open.get_mut(&tx).unwrap();
        if open.covers.is_none()
            && let Some(id) = open.statements.pop()
        {
            // What is left of it need no longer follow anything, nor be followed.
            (open.follows, open.locks) = Default::default();
            self.statements.remove(&id);
        }
    }

    fn commit(&mut self, tx: Tx) {
        let open = self.open.remove(&tx).unwrap();
        for &(statement, by) in &open.stamps {
            self.stamps.entry(statement).or_insert(by);
        }
        if !open.statements.is_empty() {
            self.last_writer.extend(open.locks.iter().map(|&row| (row, tx)));
            self.committed.push((tx, open));
        }
    }

    fn roll_back(&mut self, tx: Tx) {
        self.open.remove(&tx);
        self.statements.retain(|_, owner| *owner != tx);
    }

    fn restart(&mut self) {
        while let Some(&tx) = self.open.keys().next() {
            self.roll_back(tx);
        }
        self.next_tx = Tx { boot: self.next_tx.boot + 1, id: 0 };
    }

    fn unlocked(&mut self, mut after: i64, through: i64, limit: usize) -> Vec<UnlockedStatement> {
        let mut seen = Vec::new();
        while seen.len() < limit
            && let Some((&id, &tx)) = self.statements.range(after + 1..).next()
            && id <= through
        {
            if !self.open.contains_key(&tx) {
                seen.push(UnlockedStatement { id, tx, stamp: self.stamps.get(&id).copied() });
            }
            after = id;
            if !self.row_versions {
                self.meanwhile();
            }
        }
        seen
    }

    fn is_checkpoint(&self, tx: Tx) -> bool {
        self.committed.iter().any(|(done, open)| *done == tx && open.covers.is_some())
    }
}

impl Backlog for Server {
    fn highest(&mut self) -> Result<Option<i64>> {
        self.meanwhile();
        let visible = |(_, tx): &(&i64, &Tx)| !self.row_versions || !self.open.contains_key(tx);
        Ok(self.statements.iter().rfind(visible).map(|(&id, _)| id))
    }

    fn scan(&mut self, after: i64, through: i64, limit: usize) -> Result<Vec<UnlockedStatement>> {
        self.meanwhile();
        Ok(self.unlocked(after, through, limit))
    }

    fn extents(&mut self, txs: &[Tx]) -> Result<Vec<Extent>> {
        self.meanwhile();
        let extent = |&tx: &Tx| {
            let ids = || self.statements.iter().filter(|(_, t)| **t == tx).map(|(&id, _)| id);
            Some(Extent { tx, last: ids().max()?, statements: ids().count() })
        };
        Ok(txs.iter().filter_map(extent).collect())
    }

    fn next_checkpoint(&mut self, after: i64) -> Result<Option<Tx>> {
        self.meanwhile();
        Ok(self.statements.range(after + 1..).map(|(_, &tx)| tx).find(|&tx| self.is_checkpoint(tx)))
    }
}

/// Runs a reader against busy writers, then drains. Returns the server and the journal.
fn run(seed: u64) -> (Server, Vec<Extent>) {
    let mut server = Server::new(seed);
    let page = 1 + seed as usize % 7;
    let (mut selector, mut journal) = (Selector::new(page), Vec::<Extent>::new());
    let (mut deleted, mut committed_at_open) = (0, 0);
    for round in 0.. {
        assert!(round < 20_000, "seed {seed}: the reader makes no progress");
        if round == 150 {
            server.busy = false;
            server
                .open
                .keys()
                .copied()
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|tx| server.commit(tx));
        }
        if round == 150 || round < 150 && server.random.u8(..25) == 0 {
            (0..server.random.u8(..40)).for_each(|_| server.meanwhile());
            (selector, committed_at_open) = (Selector::new(page), server.committed.len());
        }
        let is_taken = |tx| journal[deleted..].iter().any(|extent| extent.tx == tx);
        let selection = selector.step(&mut server, is_taken).unwrap();
        journal.extend(selection.ready);
        if selector.caught_up() {
            let is_read = |(tx, _): &(Tx, Open)| journal.iter().any(|extent| extent.tx == *tx);
            assert!(server.committed[..committed_at_open].iter().all(is_read), "seed {seed}");
        }
        if server.random.bool() {
            server.statements.retain(|_, tx| journal[deleted..].iter().all(|e| e.tx != *tx));
            deleted = journal.len();
        }
        if round >= 150 && selection.drained {
            break;
        }
    }
    (server, journal)
}

#[test]
fn every_transaction_is_read_once_whole_and_in_a_safe_order() {
    let (mut checkpoints, mut overtaken) = (0, 0);
    for seed in 0..600 {
        let (server, journal) = run(seed);
        let place: BTreeMap<_, _> = journal.iter().enumerate().map(|(i, e)| (e.tx, i)).collect();
        assert_eq!((journal.len(), place.len()), (place.len(), server.committed.len()), "{seed}");
        for (index, (tx, done)) in server.committed.iter().enumerate() {
            let (last, statements) = (*done.statements.last().unwrap(), done.statements.len());
            assert_eq!(journal[place[tx]], Extent { tx: *tx, last, statements }, "seed {seed}");
            for earlier in &done.follows {
                assert!(place[earlier] < place[tx], "seed {seed}: it overtook what it waited for");
                assert!(journal[place[earlier]].last < last, "seed {seed}: it sorts too early");
            }
            if let Some(covers) = &done.covers {
                checkpoints += 1;
                let later = &server.committed[index + 1..];
                assert!(covers.iter().all(|c| place[c] < place[tx]), "seed {seed}: one is late");
                assert!(
                    later.iter().all(|(l, _)| place[l] > place[tx]),
                    "seed {seed}: one is early"
                );
            }
        }
        overtaken += journal.windows(2).filter(|pair| pair[0].last > pair[1].last).count();
    }
    assert!(checkpoints > 500 && overtaken > 500, "too tame: {checkpoints}, {overtaken}");
}
