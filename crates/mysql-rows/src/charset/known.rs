//! The character sets, by their names and by the numbers of their collations.

use std::ops::RangeInclusive;

use super::Scheme::{Binary, Mapped, Units, Utf8, Utf16};
use super::mapping::{Differences, Mapping};
use super::one_byte::*;
use super::several_bytes::*;
use super::{Charset, Scheme};
use crate::Dialect;

/// MySQL has no collation of its own from here on, and users may define theirs in any character set.
const FIRST_OF_MARIADB: u16 = 576;

#[rustfmt::skip]
static KNOWN: [Charset; 41] = [
    plain("binary", 1, Binary, &[63..=63]),
    plain("utf8mb4", 4, Utf8, &[
        45..=46, 224..=247, 255..=323, 608..=611, 1069..=1070, 1248..=1248, 1270..=1270,
        2304..=2559,
    ]),
    plain("ucs2", 2, Units(2), &[
        35..=35, 90..=90, 128..=151, 159..=159, 640..=643, 1059..=1059, 1114..=1114, 1152..=1152,
        1174..=1174, 2560..=2815,
    ]),
    plain("utf16", 4, Utf16 { is_big_endian: true }, &[
        54..=55, 101..=124, 672..=675, 1078..=1079, 1125..=1125, 1147..=1147, 2816..=3071,
    ]),
    plain("utf16le", 4, Utf16 { is_big_endian: false }, &[
        56..=56, 62..=62, 1080..=1080, 1086..=1086,
    ]),
    plain("utf32", 4, Units(4), &[
        60..=61, 160..=183, 736..=739, 1084..=1085, 1184..=1184, 1206..=1206, 3072..=3327,
    ]),
    plain("utf8mb3", 3, Utf8, &[
        33..=33, 76..=76, 83..=83, 192..=215, 223..=223, 576..=579, 1057..=1057, 1107..=1107,
        1216..=1216, 1238..=1238, 2048..=2303,
    ]),
    mapped("armscii8", 1, ARMSCII8, &[32..=32, 64..=64, 1056..=1056, 1088..=1088]),
    mapped("ascii", 1, ASCII, &[11..=11, 65..=65, 1035..=1035, 1089..=1089]),
    mapped("big5", 2, BIG5, &[1..=1, 84..=84, 1025..=1025, 1108..=1108]),
    mapped("cp1250", 1, CP1250, &[
        26..=26, 34..=34, 44..=44, 66..=66, 99..=99, 1050..=1050, 1090..=1090,
    ]),
    mapped("cp1251", 1, CP1251, &[14..=14, 23..=23, 50..=52, 1074..=1075]),
    mapped("cp1256", 1, CP1256, &[57..=57, 67..=67, 1081..=1081, 1091..=1091]),
    mapped("cp1257", 1, CP1257, &[29..=29, 58..=59, 1082..=1083]),
    mapped("cp850", 1, CP850, &[4..=4, 80..=80, 1028..=1028, 1104..=1104]),
    mapped("cp852", 1, CP852, &[40..=40, 81..=81, 1064..=1064, 1105..=1105]),
    mapped("cp866", 1, CP866, &[36..=36, 68..=68, 1060..=1060, 1092..=1092]),
    mapped("cp932", 2, CP932, &[95..=96, 1119..=1120]),
    mapped("dec8", 1, DEC8, &[3..=3, 69..=69, 1027..=1027, 1093..=1093]),
    mapped("eucjpms", 3, EUCJPMS, &[97..=98, 1121..=1122]),
    mapped("euckr", 2, EUCKR, &[19..=19, 85..=85, 1043..=1043, 1109..=1109]),
    mapped("gb18030", 4, GB18030, &[248..=250]),
    mapped("gb2312", 2, GB2312, &[24..=24, 86..=86, 1048..=1048, 1110..=1110]),
    mapped("gbk", 2, GBK, &[28..=28, 87..=87, 1052..=1052, 1111..=1111]),
    mapped("geostd8", 1, GEOSTD8, &[92..=93, 1116..=1117]),
    mapped("greek", 1, GREEK, &[25..=25, 70..=70, 1049..=1049, 1094..=1094]),
    mapped("hebrew", 1, HEBREW, &[16..=16, 71..=71, 1040..=1040, 1095..=1095]),
    mapped("hp8", 1, HP8, &[6..=6, 72..=72, 1030..=1030, 1096..=1096]),
    mapped("keybcs2", 1, KEYBCS2, &[37..=37, 73..=73, 1061..=1061, 1097..=1097]),
    mapped("koi8r", 1, KOI8R, &[7..=7, 74..=74, 1031..=1031, 1098..=1098]),
    mapped("koi8u", 1, KOI8U, &[22..=22, 75..=75, 1046..=1046, 1099..=1099]),
    mapped("latin1", 1, LATIN1, &[
        5..=5, 8..=8, 15..=15, 31..=31, 47..=49, 94..=94, 1032..=1032, 1071..=1071,
    ]),
    mapped("latin2", 1, LATIN2, &[
        2..=2, 9..=9, 21..=21, 27..=27, 77..=77, 1033..=1033, 1101..=1101,
    ]),
    mapped("latin5", 1, LATIN5, &[30..=30, 78..=78, 1054..=1054, 1102..=1102]),
    mapped("latin7", 1, LATIN7, &[20..=20, 41..=42, 79..=79, 1065..=1065, 1103..=1103]),
    mapped("macce", 1, MACCE, &[38..=38, 43..=43, 1062..=1062, 1067..=1067]),
    mapped("macroman", 1, MACROMAN, &[39..=39, 53..=53, 1063..=1063, 1077..=1077]),
    mapped("sjis", 2, SJIS, &[13..=13, 88..=88, 1037..=1037, 1112..=1112]),
    mapped("swe7", 1, SWE7, &[10..=10, 82..=82, 1034..=1034, 1106..=1106]),
    mapped("tis620", 1, TIS620, &[18..=18, 89..=89, 1042..=1042, 1113..=1113]),
    mapped("ujis", 3, UJIS, &[12..=12, 91..=91, 1036..=1036, 1115..=1115]),
];

type Collations = &'static [RangeInclusive<u16>];

const fn plain(
    name: &'static str,
    max_bytes: u8,
    scheme: Scheme,
    collations: Collations,
) -> Charset {
    Charset { name, max_bytes, scheme, collations }
}

const fn mapped(
    name: &'static str,
    max_bytes: u8,
    differences: Differences,
    collations: Collations,
) -> Charset {
    plain(name, max_bytes, Mapped(Mapping::new(differences)), collations)
}

impl Charset {
    /// The set that the servers call so, such as `latin1`.
    pub fn named(name: &str) -> Option<&'static Self> {
        // MySQL's catalog had the shorter name before 8.0.30.
        let name = if name == "utf8" { "utf8mb3" } else { name };
        KNOWN.iter().find(|charset| charset.name == name)
    }

    pub(crate) fn of_collation(dialect: Dialect, id: u64) -> Option<&'static Self> {
        let id = u16::try_from(id)
            .ok()
            .filter(|&id| dialect == Dialect::MariaDb || id < FIRST_OF_MARIADB)?;
        KNOWN.iter().find(|charset| charset.collations.iter().any(|range| range.contains(&id)))
    }
}
