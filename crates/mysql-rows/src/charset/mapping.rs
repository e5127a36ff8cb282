//! A character set that is not Unicode, told by how the servers differ from the web's nearest encoding.
//!
//! A character's code is its one or two bytes as a big-endian number. One of EUC-JP's three bytes drops
//! the first, and the high bit of the second.

use std::collections::HashMap;
use std::sync::OnceLock;

use encoding_rs::{DecoderResult, Encoding};

/// What precedes the two bytes of JIS X 0212 in EUC-JP.
const THIRD_PLANE: u8 = 0x8f;
/// GB 18030 numbers its codes of four bytes. So many are in the Basic Multilingual Plane.
const GB18030_BASIC: u32 = 39_420;
/// From this number on they are the other planes, in order.
const GB18030_OTHER_PLANES: u32 = 189_000;

/// Which bytes make one character.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    OneByte,
    TwoBytes,
    EucJp,
    Gb18030,
}

pub(super) struct Differences {
    pub(super) framing: Framing,
    /// Without one, it starts from ASCII.
    pub(super) base: Option<&'static Encoding>,
    /// Whether it has the base's characters for private use.
    pub(super) has_private: bool,
    /// The first and last codes of ranges that have no character, or none that converts back.
    pub(super) gaps: &'static [(u16, u16)],
    /// A code, and the characters of the codes from there on.
    pub(super) listed: &'static [(u16, &'static str)],
    /// The first and last codes of ranges whose characters count up from the one given.
    pub(super) counted: &'static [(u16, u16, u16)],
}

/// A character set's tables, each of which is built when it is first needed.
pub(super) struct Mapping {
    differences: Differences,
    table: OnceLock<Table>,
    /// The bytes of each character of the Basic Multilingual Plane, as a big-endian number.
    reverse: OnceLock<HashMap<char, u32>>,
}

struct Table {
    /// The code point of each code. It is 0 for a code with no character, and for NUL.
    points: Vec<u16>,
    /// Whether all of ASCII stands for itself.
    has_ascii: bool,
}

impl Mapping {
    pub(super) const fn new(differences: Differences) -> Self {
        Self { differences, table: OnceLock::new(), reverse: OnceLock::new() }
    }

    /// Whether the bytes are ASCII, and mean that.
    #[inline]
    pub(super) fn is_plain(&self, stored: &[u8]) -> bool {
        stored.is_ascii() && self.table().has_ascii
    }

    pub(super) fn convert(&self, mut stored: &[u8], mut push: impl FnMut(char)) -> Option<()> {
        let points = &self.table().points;
        let find = |high: u8, low: u8| {
            let code = usize::from(u16::from_be_bytes([high, low]));
            char::from_u32((*points.get(code).filter(|&&point| point != 0 || code == 0)?).into())
        };
        while let [first, ref rest @ ..] = *stored {
            let (character, length) = match (find(0, first), self.differences.framing, first, rest)
            {
                (Some(character), ..) => (character, 1),
                (None, Framing::EucJp, THIRD_PLANE, &[high @ 0x81..=0xff, low, ..]) => {
                    (find(high & 0x7f, low)?, 3)
                }
                (None, Framing::Gb18030, 0x81.., &[b'0'..=b'9', _, _, ..]) => {
                    (self.differences.decode(&stored[..4])?, 4)
                }
                (None, _, 0x81.., &[low, ..]) => (find(first, low)?, 2),
                _ => return None,
            };
            push(character);
            stored = &stored[length..];
        }
        Some(())
    }

    /// Appends the bytes of a character, if it has any.
    pub(super) fn encode(&self, character: char, out: &mut Vec<u8>) -> Option<()> {
        let bytes = match (u32::from(character).checked_sub(0x1_0000), self.differences.framing) {
            (Some(beyond), Framing::Gb18030) => four_bytes(GB18030_OTHER_PLANES + beyond),
            _ => self.reverse.get_or_init(|| self.reversed()).get(&character)?.to_be_bytes(),
        };
        out.extend_from_slice(&bytes[bytes.iter().position(|&byte| byte != 0).unwrap_or(3)..]);
        Some(())
    }

    fn reversed(&self) -> HashMap<char, u32> {
        let codes =
            (0u32..).zip(&self.table().points).filter(|&(code, &point)| point != 0 || code == 0);
        let short = codes.filter_map(|(code, &point)| {
            let bytes = match code {
                0x100..0x8000 => u32::from(THIRD_PLANE) << 16 | 0x8000 | code,
                _ => code,
            };
            Some((char::from_u32(point.into())?, bytes))
        });
        let count = if self.differences.framing == Framing::Gb18030 { GB18030_BASIC } else { 0 };
        let long = (0..count).map(four_bytes).filter_map(|bytes| {
            Some((self.differences.decode(&bytes)?, u32::from_be_bytes(bytes)))
        });
        short.chain(long).collect()
    }

    #[inline]
    fn table(&self) -> &Table {
        self.table.get_or_init(|| self.differences.table())
    }
}

impl Differences {
    /// The base as it is.
    pub(super) const fn none(framing: Framing, base: Option<&'static Encoding>) -> Self {
        Self { framing, base, has_private: false, gaps: &[], listed: &[], counted: &[] }
    }

    fn table(&self) -> Table {
        let last = if self.framing == Framing::OneByte { 0xff } else { u16::MAX };
        let mut points: Vec<_> = (0..=last).map(|code| self.in_base(code).unwrap_or(0)).collect();
        for &(first, last) in self.gaps {
            points[usize::from(first)..=usize::from(last)].fill(0);
        }
        for &(first, characters) in self.listed {
            let places = points[usize::from(first)..].iter_mut();
            places.zip(characters.encode_utf16()).for_each(|(place, point)| *place = point);
        }
        for &(first, last, from) in self.counted {
            let places = points[usize::from(first)..=usize::from(last)].iter_mut();
            places.zip(from..).for_each(|(place, point)| *place = point);
        }
        Table { has_ascii: points.iter().copied().take(128).eq(0..128), points }
    }

    fn in_base(&self, code: u16) -> Option<u16> {
        let character = match code.to_be_bytes() {
            [0, ..0x80] => return Some(code),
            [0, byte] => self.decode(&[byte]),
            [high @ 0x80..=0xff, low] => self.decode(&[high, low]),
            [high, low] if self.framing == Framing::EucJp => {
                self.decode(&[THIRD_PLANE, high | 0x80, low])
            }
            _ => None,
        };
        let point = u16::try_from(character?).ok()?;
        (self.has_private || !(0xe000..=0xf8ff).contains(&point)).then_some(point)
    }

    /// The one character that the base has for these bytes.
    fn decode(&self, bytes: &[u8]) -> Option<char> {
        let mut units = [0; 8];
        let mut decoder = self.base?.new_decoder_without_bom_handling();
        let (DecoderResult::InputEmpty, _, written) =
            decoder.decode_to_utf16_without_replacement(bytes, &mut units, true)
        else {
            return None;
        };
        let mut characters = char::decode_utf16(units[..written].iter().copied());
        characters.next()?.ok().filter(|_| characters.next().is_none())
    }
}

/// The code of GB 18030 with this number.
fn four_bytes(number: u32) -> [u8; 4] {
    let digits = [number / 12_600, number / 1260 % 10, number / 10 % 126, number % 10];
    std::array::from_fn(|at| [0x81, b'0'][at % 2] + digits[at] as u8)
}
