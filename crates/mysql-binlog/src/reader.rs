//! Cuts a stream of bytes into events.

use std::io::BufRead;

use crate::decode::Decoder;
use crate::header::{HEADER_BYTES, Header, kind};
use crate::payload::{Payload, Workspace};
use crate::{Error, Event, buffer};

/// Reads events that lie end to end, as they do in a log file after its four magic bytes.
///
/// An event that the input's buffer holds whole is not copied. Memory is bounded by the longest
/// single event, also inside a compressed transaction of any size.
pub struct EventReader<R> {
    input: R,
    /// The length of the last event, if that still lies in the input's buffer.
    borrowed_bytes: usize,
    /// The last event, if it came in pieces.
    gathered: Vec<u8>,
    payload: Option<Payload>,
    workspace: Workspace,
    decoder: Decoder,
    has_failed: bool,
}

impl<R: BufRead> EventReader<R> {
    /// Starts before a format event, or before the rotation that a server sends ahead of one.
    pub fn new(input: R) -> Self {
        Self {
            input,
            borrowed_bytes: 0,
            gathered: Vec::new(),
            payload: None,
            workspace: Workspace::default(),
            decoder: Decoder::default(),
            has_failed: false,
        }
    }

    /// Waits for the next event. After an error, every later call fails too.
    ///
    /// The checksum of a compressed transaction covers the whole of it. It is verified before the
    /// last event inside is given, so the earlier ones must not take effect until then.
    pub fn next_event(&mut self) -> Result<Event<'_>, Error> {
        if std::mem::replace(&mut self.has_failed, true) {
            return Err(Error::Stopped);
        }
        self.release();
        let outer = if self.payload.is_none() { self.read_outer()? } else { None };
        let event = match (outer, &mut self.payload) {
            (Some(header), _) => {
                let bytes = match self.borrowed_bytes {
                    0 => &self.gathered,
                    length => &self.input.fill_buf()?[..length],
                };
                let body = self.decoder.outer(&header, bytes)?;
                let (end, length) = (header.end(), header.length);
                Event { seconds: header.seconds, end, length, bytes, body }
            }
            (None, Some(payload)) => {
                let inner = payload.next(&mut self.workspace, &mut self.input)?;
                let end = payload.header.end().filter(|_| inner.is_last);
                let length = payload.header.length;
                if inner.is_last {
                    self.payload = None;
                }
                let bytes = self.workspace.bytes(inner.range);
                let body = self.decoder.inner(&inner.header, bytes)?;
                Event { seconds: inner.header.seconds, end, length, bytes, body }
            }
            (None, None) => unreachable!("an outer event is either given or opened"),
        };
        self.has_failed = false;
        Ok(event)
    }

    /// The input, just past the last event, unless that was inside a compressed transaction.
    pub fn input(&mut self) -> &mut R {
        self.release();
        &mut self.input
    }

    /// Whether more events of a compressed transaction are to come, even if the input is silent.
    pub fn is_inside_payload(&self) -> bool {
        self.payload.is_some()
    }

    /// Whether the input has ended between two events, as a file does. It waits to find out.
    pub fn has_ended(&mut self) -> Result<bool, Error> {
        Ok(!self.is_inside_payload() && !buffer::has_more(self.input())?)
    }

    /// Lets go of the last event.
    fn release(&mut self) {
        if self.borrowed_bytes > 0 {
            self.input.consume(std::mem::take(&mut self.borrowed_bytes));
        }
        buffer::reset(&mut self.gathered);
        self.workspace.shrink();
        self.decoder.release();
    }

    /// Makes the next event ready and gives its header, or opens it if it holds other events.
    fn read_outer(&mut self) -> Result<Option<Header>, Error> {
        let available = buffer::available(&mut self.input)?;
        if let Some(header) = available.first_chunk().map(Header::new)
            && header.kind != kind::PAYLOAD
            && header.held_length()? <= available.len()
        {
            self.borrowed_bytes = header.length as usize;
            return Ok(Some(header));
        }
        let mut header_bytes = [0; HEADER_BYTES];
        self.input.read_exact(&mut header_bytes)?;
        let header = Header::new(&header_bytes);
        if header.kind == kind::PAYLOAD {
            let has_checksum = self.decoder.format()?.has_checksums;
            self.payload = Some(Payload::open(&header_bytes, has_checksum, &mut self.input)?);
            return Ok(None);
        }
        self.gathered.extend_from_slice(&header_bytes);
        buffer::fill(&mut self.gathered, &mut self.input, header.held_length()?)?;
        Ok(Some(header))
    }
}
