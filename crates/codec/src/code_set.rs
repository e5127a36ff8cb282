//! The code sets that text can be written in.

use std::fmt;
use std::str::FromStr;

use encoding_rs::{EUC_JP, EncoderResult, Encoding, SHIFT_JIS, UTF_8};

use crate::Error;

/// How characters become bytes. Each keeps ASCII as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodeSet {
    /// UTF-8.
    #[default]
    Utf8,
    /// Shift_JIS as Windows has it: code page 932.
    ShiftJis,
    /// EUC-JP as Windows has it: code page 51932.
    EucJp,
}

/// What was lost in writing text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loss {
    /// The first character that the code set lacks. An `_` stands for each.
    pub lacking: Option<char>,
    /// Whether the text was too long, and was cut between two characters.
    pub cut: bool,
}

impl CodeSet {
    /// Appends as much of `text` as fits in `max_bytes`.
    pub fn encode(self, text: &str, max_bytes: usize, out: &mut Vec<u8>) -> Loss {
        if self == Self::Utf8 || text.is_ascii() {
            let end = text.floor_char_boundary(max_bytes);
            out.extend_from_slice(&text.as_bytes()[..end]);
            return Loss { lacking: None, cut: end < text.len() };
        }
        let (start, mut loss, mut room) = (out.len(), Loss::default(), [0; 4]);
        for character in text.chars() {
            let bytes = self.encode_character(character, &mut room);
            if out.len() - start + bytes.map_or(1, <[u8]>::len) > max_bytes {
                loss.cut = true;
                break;
            }
            loss.lacking = loss.lacking.or(bytes.is_none().then_some(character));
            out.extend_from_slice(bytes.unwrap_or(b"_"));
        }
        loss
    }

    /// Whether it can write this character.
    pub fn has(self, character: char) -> bool {
        self == Self::Utf8 || self.encode_character(character, &mut [0; 4]).is_some()
    }

    /// Appends the text of `bytes`, unless they are not of this code set.
    pub(crate) fn decode(self, bytes: &[u8], out: &mut String) -> Option<()> {
        out.push_str(&self.tables().decode_without_bom_handling_and_without_replacement(bytes)?);
        Some(())
    }

    fn encode_character(self, character: char, room: &mut [u8; 4]) -> Option<&[u8]> {
        let character = match character {
            ascii if ascii.is_ascii() => return Some(ascii.encode_utf8(room).as_bytes()),
            // The tables would turn these into a backslash and a tilde.
            '\u{A5}' | '\u{203E}' => return None,
            // JIS and Windows give different code points to these characters of JIS X 0208.
            '\u{301C}' => '\u{FF5E}',
            '\u{2016}' => '\u{2225}',
            '\u{2014}' => '\u{2015}',
            '\u{A2}' => '\u{FFE0}',
            '\u{A3}' => '\u{FFE1}',
            '\u{AC}' => '\u{FFE2}',
            other => other,
        };
        let (mut encoder, mut utf8) = (self.tables().new_encoder(), [0; 4]);
        let text = character.encode_utf8(&mut utf8);
        match encoder.encode_from_utf8_without_replacement(text, room, true) {
            (EncoderResult::InputEmpty, _, written) => Some(&room[..written]),
            _ => None,
        }
    }

    fn tables(self) -> &'static Encoding {
        match self {
            Self::Utf8 => UTF_8,
            Self::ShiftJis => SHIFT_JIS,
            Self::EucJp => EUC_JP,
        }
    }
}

impl fmt::Display for CodeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Utf8 => "utf-8",
            Self::ShiftJis => "shift_jis",
            Self::EucJp => "euc-jp",
        })
    }
}

impl FromStr for CodeSet {
    type Err = Error;

    /// Takes the usual spellings, in any letter case.
    fn from_str(text: &str) -> Result<Self, Error> {
        match text.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "utf8" => Ok(Self::Utf8),
            "shiftjis" | "sjis" | "cp932" | "ms932" | "windows31j" => Ok(Self::ShiftJis),
            "eucjp" | "cp51932" => Ok(Self::EucJp),
            _ => Err(Error::Setting(format!(
                "{text:?} is not a code set; use utf-8, shift_jis or euc-jp"
            ))),
        }
    }
}
