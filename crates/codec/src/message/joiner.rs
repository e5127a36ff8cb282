//! From messages back to records.

use super::{Content, HEADER_BYTES, Header};
use crate::record::PREFIX_BYTES;
use crate::{Error, MAX_RECORD_BYTES, Result};

/// Takes a queue's messages in order, and gives each record as a journal file holds it: rejoined if it
/// was split, and without its checkpoint item.
#[derive(Debug, Default)]
pub struct Joiner {
    record: Vec<u8>,
    inside_record: bool,
}

impl Joiner {
    /// Whether the last message ended in the middle of a record.
    pub fn inside_record(&self) -> bool {
        self.inside_record
    }

    /// Calls `visit` for each record that this message completes.
    pub fn push<E: From<Error>>(
        &mut self,
        header: &Header,
        body: &[u8],
        mut visit: impl FnMut(&[u8]) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let continued = matches!(header.content, Content::MiddlePiece | Content::LastPiece);
        if continued != self.inside_record {
            return Err(damaged(0, "the pieces of a split record are out of order").into());
        }
        match header.content {
            Content::Checkpoint | Content::TABLE_CHANGES => Ok(()),
            Content::Records(count) => {
                let mut rest = body;
                for _ in 0..count {
                    let record;
                    (record, rest) = declared_length(header, rest)
                        .and_then(|length| rest.split_at_checked(length))
                        .ok_or_else(|| damaged(body.len() - rest.len(), WRONG_LENGTH))?;
                    if header.checkpoint_item {
                        record.clone_into(&mut self.record);
                        header.framing().strip_checkpoint_item(&mut self.record)?;
                        visit(&self.record)?;
                    } else {
                        visit(record)?;
                    }
                }
                match rest {
                    [] => Ok(()),
                    _ => Err(damaged(body.len() - rest.len(), "the record count is wrong").into()),
                }
            }
            Content::FirstPiece | Content::MiddlePiece | Content::LastPiece => {
                self.add_piece(header, body)?;
                if self.inside_record { Ok(()) } else { visit(&self.record) }
            }
        }
    }

    fn add_piece(&mut self, header: &Header, piece: &[u8]) -> Result<()> {
        if header.content == Content::FirstPiece {
            self.record.clear();
        }
        self.record.extend_from_slice(piece);
        self.inside_record = header.content != Content::LastPiece;
        match declared_length(header, &self.record) {
            Some(length) if self.inside_record && self.record.len() < length => Ok(()),
            Some(length) if !self.inside_record && self.record.len() == length => {
                if header.checkpoint_item {
                    header.framing().strip_checkpoint_item(&mut self.record)
                } else {
                    Ok(())
                }
            }
            _ => Err(damaged(0, WRONG_LENGTH)),
        }
    }
}

const WRONG_LENGTH: &str = "a record has a wrong length";

#[inline]
fn declared_length(header: &Header, record: &[u8]) -> Option<usize> {
    let length = header.framing().length(record)?;
    (PREFIX_BYTES..=MAX_RECORD_BYTES + 64).contains(&length).then_some(length)
}

fn damaged(body_offset: usize, problem: &'static str) -> Error {
    Error::damaged(HEADER_BYTES + body_offset, problem)
}
