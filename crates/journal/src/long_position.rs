//! Storing a long position at the cost of what changes in it.
//!
//! All of its lines but the last are its *head*. Each commit stores the head as a [delta](crate::delta)
//! from a *base*. Once much of that delta is the same from one commit to the next, the head becomes the
//! next base: the delta goes to the catalog, which is synced before the commit that names it. So what
//! changes at every commit never reaches the catalog, which is kept for good.
//!
//! Base 0 is empty. A catalog frame is `base number u64 | is first piece u8 | piece of the delta from the
//! base before`. A crash may leave a base that no commit names, and the next of its number replaces it.

use bytes::{Buf, BufMut};
use tjnl_log::Log;

use crate::catalog::POSITION_BASE;
use crate::delta;
use crate::error::{Error, Result};
use crate::format::State;

/// A shorter head is stored as it is.
const LONG_HEAD_BYTES: usize = 2 << 10;
/// How much of a delta may be written again with each commit. A new base costs a sync.
const REPEATED_BYTES: usize = 512;
/// The catalog's other readers pass over these frames, and hold one at a time.
const PIECE_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct BaseId {
    pub(crate) number: u64,
    pub(crate) checksum: u32,
}

/// The stored form of a head.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub(crate) base: BaseId,
    pub(crate) delta: Vec<u8>,
}

#[derive(Debug, Default)]
pub(crate) struct Base {
    id: BaseId,
    text: Vec<u8>,
}

/// Gathers one base from the catalog's frames.
pub(crate) struct BaseReader {
    wanted: BaseId,
    deltas: Vec<Vec<u8>>,
}

/// The position of a writer's last commit.
pub(crate) struct LastPosition {
    whole: Vec<u8>,
    head_bytes: usize,
    base: Base,
}

impl Base {
    /// The whole position that `state` stores. This becomes its base, which is read from `catalog`
    /// unless it is that already.
    pub(crate) fn position(&mut self, catalog: &Log, state: &State) -> Result<Vec<u8>> {
        let Some(head) = &state.position_head else {
            return Ok(state.source_position.clone());
        };
        if self.id != head.base {
            let (mut frames, mut reader) = (catalog.reader()?, BaseReader::new(head.base));
            while let Some(frame) = frames.next_frame()? {
                reader.add(frame);
            }
            *self = reader.finish().ok_or(Error::Catalog)?;
        }
        let base: Vec<_> = delta::lines(&self.text).collect();
        let mut lines = delta::apply(&base, &head.delta).ok_or(Error::Malformed("commit"))?;
        lines.push(&state.source_position);
        Ok(lines.concat())
    }

    fn new(number: u64, text: Vec<u8>) -> Self {
        Self { id: BaseId { number, checksum: crc_fast::crc32_iscsi(&text) }, text }
    }
}

impl BaseReader {
    pub(crate) fn new(wanted: BaseId) -> Self {
        Self { wanted, deltas: Vec::new() }
    }

    /// Takes the catalog's next frame, of any kind.
    pub(crate) fn add(&mut self, frame: &[u8]) {
        let [POSITION_BASE, fields @ ..] = frame else { return };
        let mut piece = fields;
        let (Ok(number), Ok(is_first)) = (piece.try_get_u64_le(), piece.try_get_u8()) else {
            return;
        };
        if !(1..=self.wanted.number).contains(&number) {
            return;
        }
        if is_first != 0 {
            self.deltas.truncate(number as usize - 1);
            self.deltas.push(Vec::new());
        }
        if let Some(delta) = self.deltas.last_mut() {
            delta.extend_from_slice(piece);
        }
    }

    /// `None` if the frames do not make the base.
    pub(crate) fn finish(self) -> Option<Base> {
        let lines =
            self.deltas.iter().try_fold(Vec::new(), |old, next| delta::apply(&old, next))?;
        Some(Base::new(self.deltas.len() as u64, lines.concat())).filter(|it| it.id == self.wanted)
    }
}

impl LastPosition {
    pub(crate) fn read(catalog: &Log, state: &State) -> Result<Self> {
        let mut base = Base::default();
        let whole = base.position(catalog, state)?;
        Ok(Self { head_bytes: whole.len() - state.source_position.len(), whole, base })
    }

    pub(crate) fn whole(&self) -> &[u8] {
        &self.whole
    }

    /// Puts `position` into `state`. Returns the frames that the catalog must have before that is
    /// committed.
    pub(crate) fn advance(&mut self, position: &[u8], state: &mut State) -> Vec<Vec<u8>> {
        let (mut head, mut tail) = position.split_at(head_bytes(position));
        let (last_head, mut new_bytes) = (&self.whole[..self.head_bytes], 0);
        if head != last_head {
            // What has a NUL is not lines, and its line feeds fall by chance.
            if head.is_empty() || head.contains(&0) {
                (head, tail) = (&[], position);
                (state.position_head, self.base) = Default::default();
            } else {
                let delta = delta::between(&self.base.text, head);
                if delta.len() > REPEATED_BYTES {
                    new_bytes = delta::between(last_head, head).len();
                }
                state.position_head = Some(Head { base: self.base.id, delta });
                state.is_extended = true;
            }
            head.clone_into(&mut self.whole);
            self.head_bytes = head.len();
        }
        self.whole.truncate(head.len());
        self.whole.extend_from_slice(tail);
        tail.clone_into(&mut state.source_position);
        match &mut state.position_head {
            Some(stored) if stored.delta.len() > new_bytes + REPEATED_BYTES => {
                self.base = Base::new(self.base.id.number + 1, head.to_vec());
                let frames = frames(self.base.id.number, &stored.delta);
                *stored = Head { base: self.base.id, delta: delta::between(head, head) };
                frames
            }
            _ => Vec::new(),
        }
    }
}

/// The length of a position's head, or 0 if that is short.
fn head_bytes(position: &[u8]) -> usize {
    let unended = position.strip_suffix(b"\n").unwrap_or(position);
    let end = unended.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1);
    if end < LONG_HEAD_BYTES { 0 } else { end }
}

fn frames(number: u64, delta: &[u8]) -> Vec<Vec<u8>> {
    let frame = |(index, piece): (usize, &[u8])| {
        let mut frame = vec![POSITION_BASE];
        frame.put_u64_le(number);
        frame.put_u8((index == 0).into());
        frame.put_slice(piece);
        frame
    };
    delta.chunks(PIECE_BYTES).enumerate().map(frame).collect()
}
