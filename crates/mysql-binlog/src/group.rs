//! The events that open a transaction.

use nom::Parser;
use nom::bytes::complete::take;
use nom::combinator::{cond, opt};
use nom::number::complete::{le_u8, le_u32, le_u64};

use crate::gtid::{Source, Tag};
use crate::numbers::{MALFORMED, Parsed, little, varying};
use crate::{Gtid, Xid};

/// What is known of a transaction as it starts.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    /// Its id. MySQL gives none while `gtid_mode` is off.
    pub gtid: Option<Gtid>,
    /// When it committed on the server that first ran it, in microseconds since 1970. Only MySQL
    /// logs this.
    pub committed_micros: Option<i64>,
    /// Whether MariaDB says that it is one statement with no commit after it. MySQL never says so.
    pub is_standalone: bool,
    /// The XA transaction that MariaDB prepares, commits or rolls back here.
    pub xa: Option<Xid>,
}

/// MariaDB can log an `ALTER TABLE` when it starts, and again when it commits or fails.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum AlterPhase {
    #[default]
    TakesEffect,
    StartsOrRollsBack,
}

pub(crate) fn mysql(input: &[u8], is_named: bool) -> Parsed<'_, Group> {
    const HAS_ORIGINAL: u64 = 1 << 55;

    let (input, (_flags, uuid, number)) = (le_u8, Source::decode_uuid, le_u64).parse(input)?;
    let source = Source { uuid, tag: Tag::NONE };
    let gtid = if is_named { Some(Gtid::mysql(source, number).ok_or(MALFORMED)?) } else { None };
    // The logical clock, which serves parallel replicas, comes before the times.
    let (input, times) = opt((take(17_usize), |input| little(input, 7))).parse(input)?;
    let (input, micros) = match times {
        Some((_, immediate)) if immediate & HAS_ORIGINAL != 0 => little(input, 7)?,
        Some((_, immediate)) => (input, immediate),
        None => (input, 0),
    };
    Ok((input, Group { gtid, committed_micros: known_time(micros), ..Group::default() }))
}

/// Each field follows its number, in rising order, and one that has its default may be left out.
pub(crate) fn mysql_tagged(input: &[u8]) -> Parsed<'_, Group> {
    const UUID: u64 = 1;
    const NUMBER: u64 = 2;
    const TAG: u64 = 3;
    const IMMEDIATE_TIME: u64 = 6;
    const ORIGINAL_TIME: u64 = 7;
    const LAST_KNOWN: u64 = 11;

    let (mut input, (_version, _size, last_needed)) = (varying, varying, varying).parse(input)?;
    if last_needed > LAST_KNOWN {
        return Err(MALFORMED);
    }
    let (mut uuid, mut number, mut tag, mut micros) = (None, 0, Tag::NONE, 0);
    while let Ok((rest, field @ ..=ORIGINAL_TIME)) = varying(input) {
        input = rest;
        match field {
            UUID => {
                for byte in uuid.insert([0; 16]) {
                    let (rest, value) = varying(input)?;
                    *byte = u8::try_from(value).map_err(|_| MALFORMED)?;
                    input = rest;
                }
            }
            NUMBER => (input, number) = varying(input)?,
            TAG => (input, tag) = Tag::decode(input)?,
            IMMEDIATE_TIME | ORIGINAL_TIME => (input, micros) = varying(input)?,
            _ => (input, _) = varying(input)?,
        }
    }
    // The number is signed, and its lowest bit is the sign.
    let source = Source { uuid: uuid.ok_or(MALFORMED)?, tag };
    let gtid = Gtid::mysql(source, number >> 1).filter(|_| number & 1 == 0).ok_or(MALFORMED)?;
    let committed_micros = known_time(micros);
    Ok((input, Group { gtid: Some(gtid), committed_micros, ..Group::default() }))
}

pub(crate) fn mariadb(input: &[u8], server: u32) -> Parsed<'_, (Group, AlterPhase)> {
    const STANDALONE: u8 = 0x01;
    const HAS_COMMIT_ID: u8 = 0x02;
    const PREPARES_OR_ENDS_XA: u8 = 0x40 | 0x80;
    const STARTS_OR_ROLLS_BACK_ALTER: u8 = 0x02 | 0x08;

    let (input, (sequence, domain, flags)) = (le_u64, le_u32, le_u8).parse(input)?;
    let (input, _commit_id) = cond(flags & HAS_COMMIT_ID != 0, le_u64).parse(input)?;
    let xid = |input| {
        let (input, (format, global_bytes, branch_bytes)) = (le_u32, le_u8, le_u8).parse(input)?;
        Xid::decode(input, format, global_bytes.into(), branch_bytes.into())
    };
    let (input, xa) = cond(flags & PREPARES_OR_ENDS_XA != 0, xid).parse(input)?;
    let (input, more_flags) = opt(le_u8).parse(input)?;
    let phase = match more_flags.unwrap_or(0) & STARTS_OR_ROLLS_BACK_ALTER {
        0 => AlterPhase::TakesEffect,
        _ => AlterPhase::StartsOrRollsBack,
    };
    let gtid = Some(Gtid::mariadb(domain, server, sequence));
    let group = Group { gtid, committed_micros: None, is_standalone: flags & STANDALONE != 0, xa };
    Ok((input, (group, phase)))
}

/// A replica logs zero for a transaction from a server that gave no time.
fn known_time(micros: u64) -> Option<i64> {
    i64::try_from(micros).ok().filter(|&micros| micros != 0)
}
