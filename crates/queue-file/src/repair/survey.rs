//! Reading all of one queue, and deciding what can be kept.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use tjnl_fs::{Fs, Lock};
use tjnl_log::Log;
use tjnl_log::salvage::{self, Damage, Piece, Salvage};
use tjnl_queue::store::{Role, busy};
use tjnl_queue::{Kind, Queue};

use super::{Condition, Loss};
use crate::dir::{Failure, QueueDir, Result, STATE_SEGMENT_BYTES};
use crate::format::{Consumed, Head, Hex, MAX_COUNT, Staged, decode, decode_message};
use crate::{long_state, receipts};

/// A message with no payload takes this much of a log.
const LEAST_MESSAGE_BYTES: u64 = 34;
const MAX_GAPS: usize = 16;

/// One of a queue's logs, and its last state if that can be read.
pub(super) struct Part<T> {
    pub(super) log: Salvage,
    pub(super) state: Option<T>,
}

pub(super) struct Survey {
    pub(super) condition: Condition,
    pub(super) messages: Part<Head>,
    pub(super) attachments: Part<usize>,
    pub(super) receipts: Option<Salvage>,
    pub(super) stages: Vec<Stage>,
    /// The direct senders in the last commit that can be read.
    pub(super) senders: BTreeMap<String, Hex>,
    /// `None` if it is not known how far the queue was consumed, or filled: nothing can be kept.
    pub(super) plan: Option<Plan>,
}

pub(super) struct Plan {
    pub(super) consumed: Consumed,
    /// How many messages there have been, at most.
    pub(super) total: u64,
    /// They are of no use without their attachments.
    pub(super) keeps_messages: bool,
}

pub(super) struct Stage {
    pub(super) sender: String,
    pub(super) part: Part<Staged>,
    /// The offset of the frames that the queue does not have yet, or `None` if they are given up.
    pub(super) pending: Option<u64>,
}

/// What a walk through the messages found after the cursor.
#[derive(Default)]
struct Tally {
    readable: u64,
    last: u64,
    missing: Vec<Range<u64>>,
    notes: Vec<String>,
    /// Whether some of what lies before the cursor cannot be read.
    lacks_delivered: bool,
    /// The offset from which there may have been further messages.
    unread_from: Option<u64>,
    latest_state: Vec<u8>,
}

impl<T: DeserializeOwned + Default> Part<T> {
    pub(super) fn open(fs: &Arc<dyn Fs>, dir: &Path, segment_bytes: u64) -> Result<Self> {
        let log = Salvage::open(fs.clone(), dir, segment_bytes)?;
        Ok(Self { state: log.state().map(decode).transpose()?, log })
    }

    fn damage(&self) -> Result<Vec<Damage>> {
        self.log.walk(&mut |_| Ok(()))
    }
}

impl Survey {
    /// Each part is read before those that a running process writes before it.
    pub(super) fn of(dir: &QueueDir, queue: &Queue) -> Result<Self> {
        let (fs, path, bytes) = (&dir.fs, &dir.path, dir.segment_bytes);
        let mut found = Condition { queue: Some(dir.name.clone()), ..Condition::default() };
        let definition = Part::<Option<Queue>>::open(fs, &path.join("definition"), bytes)?;
        found.damage = definition.damage()?;
        let consumer = survey_consumer(dir, &mut found)?;
        let messages = Part::<Head>::open(fs, &path.join("messages"), bytes)?;
        let mut tally = tally(&messages, consumer.state.as_ref(), &mut found.damage)?;
        let attachments = Part::open(fs, &path.join("attachments"), bytes)?;
        let keeps_messages = is_whole(&attachments, &path.join("attachments"), &mut found.damage)?;

        let total = messages.state.as_ref().map(|head| head.messages).or_else(|| {
            let commit = messages.log.last_commit()?.start;
            let unread = commit.saturating_sub(tally.unread_from.unwrap_or(commit));
            // The consumer passes over the numbers of a gap that it has accepted, whatever gets them.
            let accepted = consumer.state.as_ref().map_or(0, |it| it.skip.end.saturating_sub(1));
            Some(accepted.min(MAX_COUNT).max(tally.last) + unread / LEAST_MESSAGE_BYTES)
        });
        let mut plan = (consumer.state.zip(total).filter(|_| queue.id.0 != 0))
            .map(|(consumed, total)| Plan { consumed, total, keeps_messages });
        if plan.take_if(|plan| plan.total < plan.consumed.messages).is_some() {
            let problem = "it ends before the consumer's cursor, so it is an older copy";
            found.damage.push(Damage::new(path.join("messages"), 0, problem));
        }
        let head = messages.state.as_ref().filter(|_| plan.is_some() && keeps_messages);
        let stages = stages(dir, head, &mut found)?;
        let senders = decode::<Head>(&tally.latest_state)?.positions;
        if messages.state.is_some() {
            found.senders.extend(senders.iter().map(|(name, at)| (name.clone(), at.0.clone())));
        }
        found.messages = tally.readable;
        if let Some(plan) = &plan {
            tally.missing.push(tally.last + 1..plan.total + 1);
        }
        let receipts = survey_receipts(dir, &mut found)?;
        let mut survey =
            Self { condition: found, messages, attachments, receipts, stages, senders, plan };
        match (survey.condition.damage.is_empty(), &queue.kind) {
            // It passes its gaps on by itself.
            (true, Kind::Transmit { .. }) => {}
            (true, _) => survey.list_gaps(tally),
            (false, _) => survey.list_losses(&tally),
        }
        Ok(survey)
    }

    fn list_gaps(&mut self, tally: Tally) {
        let Some(Plan { consumed, .. }) = &self.plan else { return };
        let taken = consumed.taken_from.map(|from| from..consumed.messages + 1);
        let missing = taken.into_iter().chain(tally.missing);
        let missing = missing.filter(|it| !it.is_empty() && !consumed.skip.contains(&it.start));
        let gaps = missing.map(|numbers| format!("{} missing", name_messages(&numbers, true)));
        self.condition.gaps = gaps.chain(tally.notes).take(MAX_GAPS).collect();
    }

    fn list_losses(&mut self, tally: &Tally) {
        let (head_lost, mut losses) = (self.messages.state.is_none(), Vec::new());
        let lost = |numbers: &Range<u64>, why: &str| Loss {
            lost: format!("{}, {why}", name_messages(numbers, false)),
            messages: Some((numbers.start, numbers.end - 1)),
        };
        match &self.plan {
            None => losses.push(Loss::of(
                "every message that it held, since it is not known which had been delivered; it \
                 becomes a new queue, whose batches are numbered from 1",
            )),
            Some(Plan { consumed, total, keeps_messages: false }) => {
                losses.push(Loss::of("attachments, such as the layouts of its records"));
                let all = Some(consumed.messages + 1..total + 1).filter(|all| !all.is_empty());
                losses.extend(all.map(|all| lost(&all, "which may need those")));
            }
            Some(Plan { total, .. }) => {
                for numbers in tally.missing.iter().filter(|numbers| !numbers.is_empty()) {
                    losses.push(match head_lost && numbers.end > *total {
                        true => lost(numbers, "if there were so many"),
                        false => lost(numbers, "with the rest of any unit that this breaks"),
                    });
                }
            }
        }
        if tally.lacks_delivered {
            losses.push(Loss::of("the chance to read some delivered messages again"));
        }
        if head_lost {
            losses.push(Loss::of("the record of how far its senders had come"));
        }
        self.condition.losses.splice(..0, losses);
    }
}

fn name_messages(numbers: &Range<u64>, with_verb: bool) -> String {
    let (name, verb) = match numbers.end - numbers.start {
        1 => (format!("message {}", numbers.start), " is"),
        _ => (format!("messages {} to {}", numbers.start, numbers.end - 1), " are"),
    };
    name + if with_verb { verb } else { "" }
}

fn tally(
    part: &Part<Head>,
    consumed: Option<&Consumed>,
    damage: &mut Vec<Damage>,
) -> Result<Tally> {
    let at = consumed.and_then(|consumed| consumed.at).map_or(0, |at| at.position().offset());
    let (last, skip) = consumed.map_or((0, 0..0), |it| (it.messages, it.skip.clone()));
    let unread_from = (part.log.start() > at).then_some(at);
    let mut tally = Tally { last, unread_from, ..Tally::default() };
    damage.extend(part.log.walk(&mut |piece| {
        match piece {
            Piece::Hole(offset) => {
                tally.lacks_delivered |= offset < at;
                tally.unread_from = tally.unread_from.or(Some(offset.max(at)));
            }
            Piece::Commit(_, state) => state.clone_into(&mut tally.latest_state),
            Piece::Frame(_, frame) => {
                let (entry, _, payload) = decode_message(frame)?;
                if entry.number > tally.last + 1 {
                    tally.missing.push(tally.last + 1..entry.number);
                }
                if entry.number > tally.last {
                    (tally.last, tally.unread_from) = (entry.number, None);
                    tally.readable += 1;
                    if entry.stamp.is_gap() && !skip.contains(&entry.number) {
                        tally.notes.push(String::from_utf8_lossy(payload).into_owned());
                    }
                }
            }
        }
        Ok::<_, Failure>(())
    })?);
    Ok(tally)
}

fn survey_consumer(dir: &QueueDir, found: &mut Condition) -> Result<Part<Consumed>> {
    let (path, bytes) = (dir.path.join("consumer"), STATE_SEGMENT_BYTES.min(dir.segment_bytes));
    let mut part = Part::<Consumed>::open(&dir.fs, &path, bytes)?;
    let mut damage = part.damage()?;
    if let Some(consumed) = part.state.take() {
        part.state = long_state::salvage(&part.log, consumed)?;
        if part.state.is_none() && damage.is_empty() {
            damage.push(Damage::new(path, 0, "its oldest file is missing"));
        }
    }
    found.damage.extend(damage);
    Ok(part)
}

fn survey_receipts(dir: &QueueDir, found: &mut Condition) -> Result<Option<Salvage>> {
    let Some(log) = receipts::salvage(dir)? else { return Ok(None) };
    let damage = log.walk(&mut |_| Ok::<_, Failure>(()))?;
    if !damage.is_empty() {
        found.losses.push(Loss::of("the record of some batches that it has delivered"));
    }
    found.damage.extend(damage);
    Ok(Some(log))
}

/// Whether every attachment can be read.
fn is_whole(part: &Part<usize>, dir: &Path, damage: &mut Vec<Damage>) -> Result<bool> {
    let (mut count, mut first_hole) = (0, None);
    let found = part.log.walk(&mut |piece| {
        match piece {
            Piece::Frame(..) => count += 1,
            Piece::Hole(offset) => first_hole = first_hole.or(Some(offset)),
            Piece::Commit(..) => {}
        }
        Ok::<_, Failure>(())
    })?;
    let only_the_commit = part.log.last_commit().map(|commit| commit.start) == first_hole;
    let whole = part.state.map_or(only_the_commit && part.log.start() == 0, |all| all == count);
    if !whole && found.is_empty() {
        damage.push(Damage::new(dir, 0, "its oldest file is missing"));
    }
    damage.extend(found);
    Ok(whole)
}

/// Without `head` it is not known what the queue has taken from them, and all they hold is given up.
fn stages(dir: &QueueDir, head: Option<&Head>, found: &mut Condition) -> Result<Vec<Stage>> {
    let mut stages = Vec::new();
    // No command removes a stage, so one that the queue has taken from must be there.
    let mut senders = BTreeSet::from_iter(stage_names(&dir.fs, &dir.path)?);
    senders.extend(head.into_iter().flat_map(|head| head.promoted.keys().cloned()));
    for sender in senders {
        let path = dir.path.join("staged").join(&sender);
        let part = Part::<Staged>::open(&dir.fs, &path, dir.segment_bytes)?;
        let end = part.log.last_commit().map_or(0, |commit| commit.start);
        let pending = part.state.as_ref().and_then(|staged| {
            let Some(whole) = &staged.whole else { return Some(end) };
            let [start, whole_end] = [whole.start, whole.end].map(|at| at.position().offset());
            let promoted =
                |head: &Head| head.promoted.get(&sender) == Some(&(part.log.id(), whole_end));
            match start == whole_end || promoted(head?) {
                true => Some(if staged.mid_unit { whole_end } else { end }),
                false => Some(start),
            }
        });
        let (mut sound_from, mut in_hole) = (part.log.start(), false);
        let mut damage = part.log.walk(&mut |piece| {
            match piece {
                Piece::Hole(_) => in_hole = true,
                Piece::Frame(at, _) | Piece::Commit(at, _) if in_hole => {
                    (sound_from, in_hole) = (at.offset(), false);
                }
                _ => {}
            }
            Ok::<_, Failure>(())
        })?;
        if damage.is_empty() && pending.is_some_and(|pending| pending < sound_from) {
            damage.push(Damage::new(&path, 0, "its oldest file is missing"));
        }
        found.damage.extend(damage);
        let pending = pending.filter(|&pending| pending >= sound_from && head.is_some());
        stages.push(Stage { sender, part, pending });
    }
    for Stage { sender, part, pending } in &stages {
        let position = part.state.as_ref().and_then(|staged| staged.position.as_ref());
        found.senders.extend(position.map(|position| (sender.clone(), position.0.clone())));
        let what = match (&part.state, pending) {
            (None, _) => format!("the record of how far sender {sender} had come"),
            (_, None) => format!("any units that sender {sender} had staged"),
            _ => continue,
        };
        found.losses.push(Loss::of(what));
    }
    Ok(stages)
}

/// The staged senders, but for one whose log was never completely made.
pub(super) fn stage_names(fs: &Arc<dyn Fs>, queue_dir: &Path) -> Result<Vec<String>> {
    let dir = queue_dir.join("staged");
    let mut names = if fs.kind(&dir)?.is_some() { fs.list(&dir)? } else { Vec::new() };
    names.retain(|name| {
        !matches!(Log::open(fs.clone(), &dir.join(name)), Err(tjnl_log::Error::NotFound(_)))
    });
    names.sort();
    Ok(names.iter().map(|name| name.to_string_lossy().into_owned()).collect())
}

/// Takes every role on the queue.
pub(super) fn exclude(dir: &QueueDir) -> Result<Vec<Lock>> {
    let staged = stage_names(&dir.fs, &dir.path)?.into_iter().map(|name| format!("staged/{name}"));
    let logs = staged.chain(["messages".into()]).map(|log| (log, Role::Producer));
    let mut locks = Vec::new();
    for (log, role) in logs.chain([("consumer".into(), Role::Consumer)]) {
        match salvage::exclude(&*dir.fs, &dir.path.join(log)) {
            Err(tjnl_log::Error::Locked(_)) => return Err(busy(&dir.name, role).into()),
            lock => locks.extend(lock?),
        }
    }
    Ok(locks)
}
