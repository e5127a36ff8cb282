//! The id that an application gives an XA transaction.

use std::fmt;
use std::str::FromStr;

use crate::ParseError;
use crate::numbers::{MALFORMED, Parsed, bytes};

const MAX_PART_BYTES: u32 = 64;

/// The id of an XA transaction, written as the servers log it: `X'6162',X'',1`.
///
/// Events hold only the low 32 bits of the format number, so only those are kept from any source.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Xid {
    global: Box<[u8]>,
    branch: Box<[u8]>,
    format: u32,
}

impl Xid {
    /// The id in a row of `XA RECOVER`, whose data is the global part and then the branch.
    pub fn from_recovered(format: i64, gtrid_length: usize, data: &[u8]) -> Xid {
        let (global, branch) = data.split_at(gtrid_length.min(data.len()));
        Xid { global: global.into(), branch: branch.into(), format: format as u32 }
    }

    pub(crate) fn decode(
        input: &[u8],
        format: u32,
        global_bytes: u32,
        branch_bytes: u32,
    ) -> Parsed<'_, Xid> {
        if global_bytes.max(branch_bytes) > MAX_PART_BYTES {
            return Err(MALFORMED);
        }
        let (input, data) = bytes(input, (global_bytes + branch_bytes).into())?;
        Ok((input, Xid::from_recovered(format.into(), global_bytes as usize, data)))
    }

    fn parse(text: &str) -> Option<Xid> {
        let part = |text: &str| {
            let digits = text.trim().strip_prefix(['X', 'x'])?.strip_prefix('\'')?;
            hex::decode(digits.strip_suffix('\'')?).ok().map(Vec::into_boxed_slice)
        };
        let (global, rest) = text.split_once(',')?;
        let (branch, format) = rest.split_once(',')?;
        let format = format.trim().parse::<i128>().ok()? as u32;
        Some(Xid { global: part(global)?, branch: part(branch)?, format })
    }
}

impl FromStr for Xid {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Xid, ParseError> {
        Xid::parse(text).ok_or(ParseError("the id of an XA transaction"))
    }
}

impl fmt::Display for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (global, branch) = (hex::encode(&self.global), hex::encode(&self.branch));
        write!(f, "X'{global}',X'{branch}',{}", self.format)
    }
}

impl fmt::Debug for Xid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Xid({self})")
    }
}
