//! Finding a gap, and all that is lost with it.

use std::ops::{ControlFlow, Range};

use crate::store::{Entry, Reader, Want};
use crate::{Error, ErrorKind, Name, Remedy, Result};

/// A gap keeps no more causes than this, however ragged it is.
const MAX_CAUSES: usize = 16;

/// A place where messages are lost, widened to whole units.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gap {
    /// The numbers that a consumer passes over once it is accepted.
    pub numbers: Range<u64>,
    /// What was lost, in sentences without a full stop.
    pub causes: Vec<String>,
    /// How many messages are still there, and go too, since their units are no longer whole.
    pub remnants: u64,
    /// Whether the last of those units has ended.
    pub(crate) closed: bool,
}

/// The first gap from message `from` on. Those from `taken_from` up to it count as removed.
pub(crate) fn find(
    reader: &mut dyn Reader,
    taken_from: Option<u64>,
    from: u64,
) -> Result<Option<Gap>> {
    let end = reader.end()?;
    let start = taken_from.unwrap_or(from);
    let mut search = Search { next: start, unit_start: start, gap: None, notes: Vec::new() };
    let mut flow = ControlFlow::Continue(());
    reader.read(from..end, Want::CheckedHeaders, &mut |entry, _| {
        flow = search.see(entry);
        flow
    })?;
    if flow.is_continue() {
        search.skip_to(end);
    }
    let Search { gap: Some(mut gap), notes, .. } = search else { return Ok(None) };
    for number in notes {
        reader.read(number..number + 1, Want::Payloads, &mut |_, text| {
            gap.causes.push(String::from_utf8_lossy(text).replace(char::is_control, " "));
            ControlFlow::Break(())
        })?;
    }
    Ok(Some(gap))
}

pub(crate) fn removed(numbers: Range<u64>) -> String {
    match numbers.end - numbers.start {
        1 => format!("message {} was removed", numbers.start),
        _ => format!("messages {} to {} were removed", numbers.start, numbers.end - 1),
    }
}

pub(crate) fn error(queue: &Name, gap: Option<Gap>) -> Error {
    let causes = gap.map_or("messages are missing".to_owned(), |gap| gap.causes.join("; "));
    let accept = Remedy::AcceptQueueGap { queue: queue.to_string() };
    let text = format!(
        "queue {queue} has a gap: {causes}. Nothing is taken past it. To go on without what is \
         lost, run {accept}, then reload what the queue feeds"
    );
    Error::new(ErrorKind::Gap, text).with_remedies([accept])
}

struct Search {
    next: u64,
    unit_start: u64,
    gap: Option<Gap>,
    /// The numbers of the notes in the gap.
    notes: Vec<u64>,
}

impl Search {
    fn see(&mut self, Entry { number, stamp, .. }: Entry) -> ControlFlow<()> {
        self.skip_to(number);
        if stamp.is_gap() {
            self.widen(number + 1).closed = true;
            if self.notes.len() < MAX_CAUSES {
                self.notes.push(number);
            }
        } else if let Some(gap) = &mut self.gap {
            if stamp.is_first() {
                gap.closed = true;
                return ControlFlow::Break(());
            }
            (gap.numbers.end, gap.closed) = (number + 1, stamp.is_last());
            gap.remnants += 1;
        } else if stamp.is_last() {
            self.unit_start = number + 1;
        }
        self.next = number + 1;
        ControlFlow::Continue(())
    }

    fn skip_to(&mut self, number: u64) {
        let missing = self.next..number;
        if !missing.is_empty() {
            let gap = self.widen(number);
            gap.closed = false;
            if gap.causes.len() < MAX_CAUSES {
                gap.causes.push(removed(missing));
            }
        }
    }

    fn widen(&mut self, end: u64) -> &mut Gap {
        let (start, remnants) = (self.unit_start, self.next - self.unit_start);
        let new = || Gap { numbers: start..end, causes: Vec::new(), remnants, closed: false };
        let gap = self.gap.get_or_insert_with(new);
        gap.numbers.end = end;
        gap
    }
}
