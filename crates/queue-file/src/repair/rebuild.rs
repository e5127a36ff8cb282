//! Writing a queue's directory anew, from what a survey found.

use tjnl_log::Writer;
use tjnl_log::salvage::Piece;
use tjnl_queue::Queue;
use tjnl_queue::store::{Boundary, Stamp, lost_position};

use super::survey::{Plan, Stage, Survey};
use crate::dir::{Failure, QueueDir, Result};
use crate::format::{Consumed, Head, Hex, Staged, decode_message, encode, encode_stamp};
use crate::receipts;

/// `senders` are direct ones that the queue may have had, whether or not it still shows them.
pub(super) fn queue(old: &Survey, new: &QueueDir, queue: &Queue, senders: &[String]) -> Result<()> {
    new.create(queue, None)?;
    attachments(old, new)?;
    for stage in &old.stages {
        restage(stage, new)?;
    }
    let Some(consumed) = messages(old, new, senders)? else { return Ok(()) };
    new.consumer()?.writer()?.commit(&encode(&consumed)?)?;
    old.receipts.as_ref().map_or(Ok(()), |old| receipts::rebuild(old, new))
}

fn attachments(old: &Survey, new: &QueueDir) -> Result<()> {
    let (mut writer, mut count) = (new.attachments()?.writer()?, 0_usize);
    old.attachments.log.walk(&mut |piece| {
        if let Piece::Frame(_, frame) = piece {
            count += 1;
            writer.append(&[frame])?;
        }
        Ok::<_, Failure>(())
    })?;
    Ok(writer.commit(&encode(&count)?)?)
}

/// Returns the consumer's state, with its places moved to the new log.
fn messages(old: &Survey, new: &QueueDir, senders: &[String]) -> Result<Option<Consumed>> {
    let (mut writer, proven) = (new.messages()?.writer()?, old.messages.state.as_ref());
    let mut head = Head { positions: old.senders.clone(), ..Head::default() };
    let mut consumed = None;
    if let Some(plan) = &old.plan {
        (head.messages, head.bytes) = (plan.total, plan.consumed.bytes);
        consumed = Some(copy_messages(old, plan, &mut writer, &mut head)?);
        head.bytes = proven.map_or(head.bytes, |proven| proven.bytes);
    }
    match proven {
        Some(proven) => head.open_unit.clone_from(&proven.open_unit),
        None => {
            // A sender with an empty position never relied on it.
            head.positions.retain(|_, position| !position.0.is_empty());
            let direct =
                senders.iter().filter(|name| old.stages.iter().all(|s| s.sender != **name));
            head.positions.extend(direct.map(|name| (name.clone(), Hex::default())));
            head.positions.values_mut().for_each(|position| position.0 = lost_position());
        }
    }
    // Missing numbers are a gap by themselves. Any other loss needs a note.
    let staged_lost = old.stages.iter().any(|stage| stage.pending.is_none());
    if old.plan.is_none() || proven.is_none() || staged_lost {
        let lost: Vec<_> = old.condition.losses.iter().map(|loss| loss.lost.as_str()).collect();
        let note = format!("queue {} was damaged, and lost {}", new.name, lost.join(", and "));
        writer.append(&[&head.admit(Stamp::gap(), note.as_bytes()), note.as_bytes()])?;
        // The sender of an open unit goes on with it. A missing number keeps the gap open until then.
        head.messages += u64::from(head.open_unit.is_some());
    }
    writer.commit(&encode(&head)?)?;
    Ok(consumed)
}

/// Copies the messages that can be read, the retained ones too, and counts their bytes in `head`.
fn copy_messages(
    old: &Survey,
    plan: &Plan,
    writer: &mut Writer,
    head: &mut Head,
) -> Result<Consumed> {
    let (mut consumed, mut next) = (plan.consumed.clone(), 0);
    let mut cursor = writer.position();
    old.messages.log.walk(&mut |piece| {
        if let Piece::Frame(_, frame) = piece
            && let (entry, bytes_before, payload) = decode_message(frame)?
            && plan.keeps_messages
        {
            let offset = writer.position().offset();
            writer.append(&[frame])?;
            if entry.number > consumed.messages {
                head.bytes = bytes_before + payload.len() as u64;
            } else {
                consumed.deliveries.relocate(next, Boundary { number: entry.number, offset });
                (next, cursor) = (entry.number + 1, writer.position());
            }
        }
        Ok::<_, Failure>(())
    })?;
    consumed.at = Some(cursor.into());
    consumed.deliveries.relocate(next, consumed.cursor());
    Ok(consumed)
}

fn restage(old: &Stage, new: &QueueDir) -> Result<()> {
    let mut writer = new.stage(&old.sender)?.writer()?;
    let mut whole = writer.position()..writer.position();
    let (position, mid_unit) = match &old.part.state {
        Some(staged) => (staged.position.clone(), staged.mid_unit),
        None => (Some(Hex(lost_position())), false),
    };
    if let Some(pending) = old.pending {
        let old_whole = old.part.state.as_ref().and_then(|staged| staged.whole.as_ref());
        let whole_end = old_whole.map_or(0, |whole| whole.end.position().offset());
        old.part.log.walk(&mut |piece| {
            if let Piece::Frame(at, frame) = piece
                && at.offset() >= pending
            {
                writer.append(&[frame])?;
                if at.offset() < whole_end {
                    whole.end = writer.position();
                }
            }
            Ok::<_, Failure>(())
        })?;
    } else if mid_unit {
        // It takes its place with the rest of the unit, which is then dropped with the gap.
        let note = format!("the start of a unit of sender {} was lost to damage", old.sender);
        writer.append(&[&encode_stamp(Stamp::gap()), note.as_bytes()])?;
    }
    let whole = Some(whole.start.into()..whole.end.into());
    Ok(writer.commit(&encode(&Staged { position, mid_unit, whole })?)?)
}
