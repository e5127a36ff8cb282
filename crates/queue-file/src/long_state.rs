//! Storing a consumer's long state at the cost of what changes in it.
//!
//! A short state is in the commit itself. A long one is a *chain* of frames in the consumer's log, one
//! before each commit: a [delta](crate::delta) from nothing, and then a delta from each state to the
//! next. Once the later links take as much room as the first, a new chain begins, and the old one goes.

use serde::{Deserialize, Serialize};
use tjnl_log::salvage::{Piece, Salvage};
use tjnl_log::{Log, MAX_FRAME_BYTES, Reader, Writer};

use crate::delta;
use crate::dir::{Failure, Result};
use crate::format::{CHAIN_VERSION, Consumed, Hex, Place, decode, encode, encode_as};

const LONG_BYTES: usize = 4 << 10;
/// Whoever reads the state copies all of it for each link.
const MAX_LINKS: u32 = 128;

/// Where a long state is.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Chain {
    start: Place,
    links: u32,
}

/// The consumer's log, for the one who writes it.
pub(crate) struct ConsumerLog {
    log: Log,
    writer: Writer,
    /// The chain of the last commit, and the state that it gives.
    last: Option<(Chain, Vec<u8>)>,
}

impl ConsumerLog {
    /// Also gives the last commit, with its whole state.
    pub(crate) fn open(log: Log, writer: Writer) -> Result<(Self, Consumed)> {
        let mut consumed: Consumed = decode(writer.state())?;
        let mut last = None;
        if let Some(chain) = consumed.chain.take() {
            consumed.state.0 = chain.read(&mut log.reader_at_end()?)?;
            last = Some((chain, consumed.state.0.clone()));
        }
        Ok((Self { log, writer, last }, consumed))
    }

    /// Commits `consumed` with this state, and deletes what that leaves behind.
    pub(crate) fn save(&mut self, consumed: &Consumed, state: &[u8]) -> Result<()> {
        let (last, here) = (self.last.take(), self.writer.position());
        if !(LONG_BYTES..=MAX_FRAME_BYTES).contains(&state.len()) {
            let state = Hex(state.to_vec());
            self.writer.commit(&encode(&Consumed { state, ..consumed.clone() })?)?;
            return Ok(self.log.release(self.writer.position())?);
        }
        let has_room = |(chain, _): &(Chain, _)| {
            let bytes = here.offset() - chain.start.position().offset();
            chain.links < MAX_LINKS && bytes < 2 * state.len() as u64
        };
        let new_chain = (Chain { start: here.into(), links: 0 }, Vec::new());
        let (mut chain, before) = last.filter(has_room).unwrap_or(new_chain);
        self.writer.append(&[&delta::between(&before, state)])?;
        chain.links += 1;
        let consumed = Consumed { chain: Some(chain), ..consumed.clone() };
        self.writer.commit(&encode_as(CHAIN_VERSION, &consumed)?)?;
        self.last = Some((chain, state.to_vec()));
        Ok(self.log.release(chain.start.position())?)
    }
}

/// The last commit of a consumer's log, with its whole state. It takes no role.
pub(crate) fn read(log: &Log) -> Result<Consumed> {
    let mut reader = log.reader_at_end()?;
    loop {
        let end = reader.end();
        let whole = reader.state().map_err(Failure::from).and_then(|commit| {
            let mut consumed: Consumed = decode(&commit)?;
            if let Some(chain) = consumed.chain.take() {
                consumed.state.0 = chain.read(&mut reader)?;
            }
            Ok(consumed)
        });
        // The consumer may have moved on, and deleted that chain.
        if whole.is_ok() || reader.refresh()? == end {
            return whole;
        }
    }
}

/// `consumed` with its whole state, unless a link of that is lost.
pub(crate) fn salvage(log: &Salvage, mut consumed: Consumed) -> Result<Option<Consumed>> {
    let Some(chain) = consumed.chain.take() else { return Ok(Some(consumed)) };
    let (mut state, mut links) = (Some(Vec::new()), 0);
    log.walk(&mut |piece| {
        if let Piece::Frame(at, link) = piece
            && at.offset() >= chain.start.position().offset()
        {
            state = state.take().and_then(|state| delta::apply(&state, link, MAX_FRAME_BYTES));
            links += 1;
        }
        Ok::<_, Failure>(())
    })?;
    let state = state.filter(|_| links == chain.links);
    Ok(state.map(|state| Consumed { state: Hex(state), ..consumed }))
}

impl Chain {
    fn read(self, reader: &mut Reader) -> Result<Vec<u8>> {
        reader.seek(self.start.position())?;
        let mut state = Vec::new();
        for _ in 0..self.links {
            let link = reader.next_frame()?;
            state = (link.and_then(|link| delta::apply(&state, link, MAX_FRAME_BYTES)))
                .ok_or_else(|| {
                    Failure::Format("the consumer's state does not add up".to_owned())
                })?;
        }
        Ok(state)
    }
}
