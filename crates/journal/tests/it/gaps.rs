//! The stored gap: its words and remedies come back, and damage never makes it easier to close.

use std::path::Path;

use tjnl_fs::{Access, Fs, SimFs};
use tjnl_model::journal::JournalWrite;
use tjnl_model::{Fault, FaultKind, Gap, Remedy};

use crate::open;

const FILE: &str = "/journal/gap";
const VERSION_2: &[u8] = include_bytes!("../fixtures/gap-2");

fn gap_with(remedies: &[Remedy]) -> Gap {
    let fault = Fault::new(FaultKind::Gap, "table \"é\" lost its trigger");
    let mut gap = Gap::from(&fault.with_advice("; send it anew"));
    gap.remedies = remedies.to_vec();
    gap
}

fn gap_in(content: &[u8]) -> Result<Gap, Fault> {
    let fs = SimFs::new(1);
    let journal = open(&fs)?;
    fs.write(Path::new(FILE), content, Access::Private).unwrap();
    Ok(journal.gap()?.unwrap())
}

#[test]
fn a_gap_keeps_its_cause_and_remedies_through_a_power_loss() {
    for remedy in [Remedy::Recheck, Remedy::Snapshot, Remedy::Detach] {
        let fs = SimFs::new(1);
        let gap = gap_with(&[Remedy::Restart, remedy]);
        open(&fs).unwrap().writer().unwrap().note_gap(&gap).unwrap();
        fs.power_loss();
        let journal = open(&fs).unwrap();
        assert_eq!(journal.gap().unwrap().as_ref(), Some(&gap));
        let refusal = journal.writer().err().unwrap();
        assert_eq!((refusal.kind(), Gap::from(&refusal)), (FaultKind::Gap, gap));
    }
}

#[test]
fn each_stored_version_is_read() {
    assert_eq!(gap_in(VERSION_2).unwrap(), gap_with(&[Remedy::Restart, Remedy::Snapshot]));
    let first = gap_in(b"\x01the log is gone").unwrap();
    assert_eq!((first.cause.as_str(), first.remedies), ("the log is gone", vec![Remedy::Restart]));
    assert!(gap_in(b"\x03").unwrap_err().to_string().contains("newer"));
}

#[test]
fn only_a_restart_closes_a_damaged_gap() {
    for length in 0..VERSION_2.len() {
        assert_eq!(gap_in(&VERSION_2[..length]).unwrap().remedies, [Remedy::Restart]);
    }
    for bit in 8..VERSION_2.len() * 8 {
        let mut content = VERSION_2.to_vec();
        content[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(gap_in(&content).unwrap().remedies, [Remedy::Restart], "bit {bit}");
    }
}
