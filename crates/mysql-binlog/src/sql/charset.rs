//! The character sets in which clients send statements.

use encoding_rs::Encoding;

/// How a statement's bytes divide into characters, and what the names in it mean.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charset {
    Utf8,
    Encoded(&'static Encoding),
    /// One byte a character, with no table here for those outside ASCII.
    Unmapped,
    /// A text outside ASCII cannot even be divided into characters.
    Unknown,
}

impl Charset {
    /// Events name a character set by the number of one of its collations.
    pub(crate) fn of_collation(collation: u16) -> Charset {
        use encoding_rs::*;

        // MariaDB numbers the NO PAD twin of a collation 1,024 higher.
        let collation =
            if (1024..2048).contains(&collation) { collation - 1024 } else { collation };
        Charset::Encoded(match collation {
            33 | 45 | 46 | 76 | 83 | 192..=247 | 255..=323 | 576..=610 | 2048..=2559 => {
                return Charset::Utf8;
            }
            // The server takes the names in a binary statement for UTF-8.
            63 => return Charset::Utf8,
            5 | 8 | 15 | 31 | 47..=49 | 94 => WINDOWS_1252,
            2 | 9 | 21 | 27 | 77 => ISO_8859_2,
            30 | 78 => WINDOWS_1254,
            20 | 41 | 42 | 79 => ISO_8859_13,
            26 | 34 | 44 | 66 | 99 => WINDOWS_1250,
            14 | 23 | 50..=52 => WINDOWS_1251,
            57 | 67 => WINDOWS_1256,
            29 | 58 | 59 => WINDOWS_1257,
            36 | 68 => IBM866,
            7 | 74 => KOI8_R,
            22 | 75 => KOI8_U,
            25 | 70 => ISO_8859_7,
            16 | 71 => ISO_8859_8,
            18 | 89 => WINDOWS_874,
            39 | 53 => MACINTOSH,
            13 | 88 | 95 | 96 => SHIFT_JIS,
            12 | 91 | 97 | 98 => EUC_JP,
            19 | 85 => EUC_KR,
            24 | 86 | 28 | 87 => GBK,
            248..=250 => GB18030,
            1 | 84 => BIG5,
            3 | 69 | 4 | 80 | 6 | 72 | 10 | 82 | 11 | 65 | 32 | 64 | 37 | 73 | 38 | 43 | 40
            | 81 | 92 | 93 => return Charset::Unmapped,
            _ => return Charset::Unknown,
        })
    }

    /// Two if the text opens with a character whose second byte could pass for a backslash or a
    /// backtick, and otherwise one. Other long characters can be passed over byte by byte.
    pub(super) fn step(self, text: &[u8]) -> usize {
        use encoding_rs::{BIG5, GB18030, GBK, SHIFT_JIS};

        let (Charset::Encoded(encoding), &[lead @ 0x81..=0xFE, trail, ..]) = (self, text) else {
            return 1;
        };
        let is_pair = if encoding == SHIFT_JIS {
            matches!((lead, trail), (0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC))
        } else if encoding == GBK || encoding == GB18030 {
            matches!(trail, 0x40..=0x7E | 0x80..=0xFE)
        } else {
            encoding == BIG5 && matches!((lead, trail), (0xA1..=0xF9, 0x40..=0x7E | 0xA1..=0xFE))
        };
        1 + usize::from(is_pair)
    }

    /// A name as the server keeps it, if that is certain.
    pub(super) fn decode(self, name: &[u8]) -> Option<String> {
        match self {
            Charset::Utf8 => str::from_utf8(name).ok().map(str::to_owned),
            Charset::Encoded(encoding) => {
                let text = encoding.decode_without_bom_handling_and_without_replacement(name)?;
                let has_sign = text.chars().any(|it| is_disputed_sign(encoding, it));
                (!has_sign && !has_disputed_letter(encoding, name)).then(|| text.into_owned())
            }
            Charset::Unmapped | Charset::Unknown => {
                // The Swedish seven-bit set has letters in the place of these signs.
                let is_ascii = |byte: &u8| byte.is_ascii() && !b"@[\\]^`{|}~".contains(byte);
                name.iter().all(is_ascii).then(|| name.iter().copied().map(char::from).collect())
            }
        }
    }
}

/// The servers map many signs in other ways than the Encoding Standard does, so signs are taken only
/// from the two commonest sets. In several sets, a no-break space also ends a bare name.
fn is_disputed_sign(encoding: &'static Encoding, character: char) -> bool {
    if encoding == encoding_rs::WINDOWS_1252 {
        character == '\u{A0}'
    } else if encoding == encoding_rs::SHIFT_JIS {
        "＼～∥－￠￡￢".contains(character)
    } else {
        !character.is_ascii() && !character.is_alphanumeric()
    }
}

/// Whether a name has a letter that the Encoding Standard took from a vendor or a later edition,
/// where the servers have something else. A test tries every character of one and two bytes.
fn has_disputed_letter(encoding: &'static Encoding, name: &[u8]) -> bool {
    use encoding_rs::{BIG5, EUC_JP, GB18030, KOI8_U, WINDOWS_1254};

    let mut bytes = name.iter().copied();
    while let Some(lead) = bytes.find(|byte| !byte.is_ascii()) {
        let trail = if encoding.is_single_byte() { None } else { bytes.next() };
        let is_disputed = match (lead, trail) {
            (0xA1 | 0xA2 | 0xC7 | 0xC8, _) | (0xC6, Some(0xA1..)) if encoding == BIG5 => true,
            (0x8F | 0xF5.., _) if encoding == EUC_JP => true,
            (0xFE, _) if encoding == GB18030 => true,
            (0xAE | 0xBE, _) if encoding == KOI8_U => true,
            (..=0x9F, _) => encoding == WINDOWS_1254,
            _ => false,
        };
        if is_disputed {
            return true;
        }
    }
    false
}
