//! The character sets of one byte. A test compares every code with each server.

use super::mapping::Differences;
use super::mapping::Framing::OneByte;

#[rustfmt::skip]
pub(super) const ARMSCII8: Differences = Differences {
    listed: &[
        (0xa1, "❁§։"), (0xa6, "»«—"), (0xaa, "՝"), (0xad, "՟…՜՛՞ԱաԲբԳգԴդԵեԶզԷէԸըԹթԺժԻիԼլԽխԾ"),
        (0xcd, "ծԿկՀհՁձՂղՃճՄմՅյՆնՇշՈոՉչՊպՋջՌռՍսՎ"), (0xed, "վՏտՐրՑցՒւՓփՔքՕօՖֆ’"),
    ],
    counted: &[(0x80, 0xa0, 0x80)],
    ..Differences::none(OneByte, None)
};

pub(super) const ASCII: Differences = Differences::none(OneByte, None);

pub(super) const CP1250: Differences = Differences {
    gaps: &[(0x81, 0x81), (0x83, 0x83), (0x88, 0x88), (0x90, 0x90), (0x98, 0x98)],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1250_INIT))
};

pub(super) const CP1251: Differences = Differences {
    gaps: &[(0x98, 0x98)],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1251_INIT))
};

#[rustfmt::skip]
pub(super) const CP1256: Differences = Differences {
    gaps: &[
        (0x8a, 0x8a), (0x8f, 0x8f), (0x98, 0x98), (0x9a, 0x9a), (0x9f, 0x9f), (0xaa, 0xaa),
        (0xc0, 0xc0), (0xff, 0xff),
    ],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1256_INIT))
};

#[rustfmt::skip]
pub(super) const CP1257: Differences = Differences {
    gaps: &[
        (0x81, 0x81), (0x83, 0x83), (0x88, 0x88), (0x8a, 0x8a), (0x8c, 0x8c), (0x90, 0x90),
        (0x98, 0x98), (0x9a, 0x9a), (0x9c, 0x9c), (0x9f, 0x9f),
    ],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1257_INIT))
};

#[rustfmt::skip]
pub(super) const CP850: Differences = Differences {
    listed: &[
        (0x80, "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜø£Ø×ƒ"), (0xa0, "áíóúñÑªº¿®¬½¼¡«»░▒▓│┤ÁÂÀ©╣║╗╝¢¥┐"),
        (0xc0, "└┴┬├─┼ãÃ╚╔╩╦╠═╬¤ðÐÊËÈıÍÎÏ┘┌█▄¦Ì▀"),
        (0xe0, "ÓßÔÒõÕµþÞÚÛÙýÝ¯´\u{ad}±‗¾¶§÷¸°¨·¹³²■\u{a0}"),
    ],
    ..Differences::none(OneByte, None)
};

#[rustfmt::skip]
pub(super) const CP852: Differences = Differences {
    listed: &[
        (0x80, "ÇüéâäůćçłëŐőîŹÄĆÉĹĺôöĽľŚśÖÜŤťŁ×č"), (0xa0, "áíóúĄąŽžĘę¬źČş«»░▒▓│┤ÁÂĚŞ╣║╗╝Żż┐"),
        (0xc0, "└┴┬├─┼Ăă╚╔╩╦╠═╬¤đĐĎËďŇÍÎě┘┌█▄ŢŮ▀"),
        (0xe0, "ÓßÔŃńňŠšŔÚŕŰýÝţ´\u{ad}˝˛ˇ˘§÷¸°¨˙űŘř■\u{a0}"),
    ],
    ..Differences::none(OneByte, None)
};

pub(super) const CP866: Differences = Differences {
    listed: &[(0xfc, "ⁿ²")],
    ..Differences::none(OneByte, Some(&encoding_rs::IBM866_INIT))
};

#[rustfmt::skip]
pub(super) const DEC8: Differences = Differences {
    listed: &[
        (0xa5, "¥"), (0xa7, "§¤©ª«"), (0xb0, "°±²³"), (0xb5, "µ¶·"), (0xb9, "¹º»¼½"),
        (0xd1, "ÑÒÓÔÕÖŒØÙÚÛÜŸ"), (0xf1, "ñòóôõöœøùúûüÿ"),
    ],
    counted: &[(0x80, 0xa3, 0x80), (0xbf, 0xcf, 0xbf), (0xdf, 0xef, 0xdf)],
    ..Differences::none(OneByte, None)
};

#[rustfmt::skip]
pub(super) const GEOSTD8: Differences = Differences {
    listed: &[
        (0x80, "€"), (0x82, "‚"), (0x84, "„…†‡"), (0x89, "‰"), (0x8b, "‹"), (0x91, "‘’“”•–—"),
        (0x9b, "›"), (0xc0, "აბგდევზჱთიკლმნჲოპჟრსტჳუფქღყშჩცძწ"), (0xe0, "ჭხჴჯჰჵ"), (0xfd, "№"),
    ],
    counted: &[(0xa0, 0xbf, 0xa0)],
    ..Differences::none(OneByte, None)
};

pub(super) const GREEK: Differences = Differences {
    gaps: &[(0xa4, 0xa5), (0xaa, 0xaa)],
    listed: &[(0xa1, "ʽʼ")],
    ..Differences::none(OneByte, Some(&encoding_rs::ISO_8859_7_INIT))
};

pub(super) const HEBREW: Differences = Differences {
    listed: &[(0xaf, "‾")],
    ..Differences::none(OneByte, Some(&encoding_rs::ISO_8859_8_INIT))
};

#[rustfmt::skip]
pub(super) const HP8: Differences = Differences {
    listed: &[
        (0xa1, "ÀÂÈÊËÎÏ´ˋˆ¨˜ÙÛ₤¯Ýý°ÇçÑñ¡¿¤£¥§ƒ¢â"), (0xc1, "êôûáéóúàèòùäëöüÅîØÆåíøæÄìÖÜÉïßÔÁ"),
        (0xe1, "ÃãÐðÍÌÓÒÕõŠšÚŸÿÞþ·µ¶¾—¼½ªº«■»±"),
    ],
    counted: &[(0x80, 0xa0, 0x80)],
    ..Differences::none(OneByte, None)
};

#[rustfmt::skip]
pub(super) const KEYBCS2: Differences = Differences {
    listed: &[
        (0x80, "ČüéďäĎŤčěĚĹÍľĺÄÁÉžŽôöÓůÚýÖÜŠĽÝŘť"), (0xa0, "áíóúňŇŮÔšřŕŔ¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐"),
        (0xc0, "└┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀"),
        (0xe0, "αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}"),
    ],
    ..Differences::none(OneByte, None)
};

pub(super) const KOI8R: Differences = Differences::none(OneByte, Some(&encoding_rs::KOI8_R_INIT));

pub(super) const KOI8U: Differences = Differences {
    listed: &[(0x95, "•"), (0xae, "╝"), (0xbe, "╬")],
    ..Differences::none(OneByte, Some(&encoding_rs::KOI8_U_INIT))
};

pub(super) const LATIN1: Differences =
    Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1252_INIT));

pub(super) const LATIN2: Differences =
    Differences::none(OneByte, Some(&encoding_rs::ISO_8859_2_INIT));

#[rustfmt::skip]
pub(super) const LATIN5: Differences = Differences {
    listed: &[
        (0x80, "\u{80}"), (0x82, "\u{82}\u{83}\u{84}\u{85}\u{86}\u{87}\u{88}\u{89}\u{8a}\u{8b}"),
        (0x8c, "\u{8c}"), (0x91, "\u{91}\u{92}\u{93}\u{94}\u{95}\u{96}\u{97}\u{98}\u{99}\u{9a}"),
        (0x9b, "\u{9b}\u{9c}"), (0x9f, "\u{9f}"),
    ],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_1254_INIT))
};

pub(super) const LATIN7: Differences =
    Differences::none(OneByte, Some(&encoding_rs::ISO_8859_13_INIT));

#[rustfmt::skip]
pub(super) const MACCE: Differences = Differences {
    listed: &[
        (0x80, "ÄĀāÉĄÖÜáąČäčĆćéŹźĎíďĒēĖóėôöõúĚěü"), (0xa0, "†°Ę£§•¶ß®©™ę¨≠ģĮįĪ≤≥īĶ∂∑łĻļĽľĹĺŅ"),
        (0xc0, "ņŃ¬√ńŇ∆«»…\u{a0}ňŐÕőŌ–—“”‘’÷◊ōŔŕŘ‹›řŖ"),
        (0xe0, "ŗŠ‚„šŚśÁŤťÍŽžŪÓÔūŮÚůŰűŲųÝýķŻŁżĢˇ"),
    ],
    ..Differences::none(OneByte, None)
};

pub(super) const MACROMAN: Differences = Differences {
    listed: &[(0xf0, "\u{f8ff}")],
    ..Differences::none(OneByte, Some(&encoding_rs::MACINTOSH_INIT))
};

pub(super) const SWE7: Differences = Differences {
    gaps: &[(0x7f, 0x7f)],
    listed: &[(0x40, "É"), (0x5b, "ÄÖÅÜ"), (0x60, "é"), (0x7b, "äöåü")],
    ..Differences::none(OneByte, None)
};

#[rustfmt::skip]
pub(super) const TIS620: Differences = Differences {
    gaps: &[(0xa0, 0xa0)],
    listed: &[
        (0x80, "\u{80}"), (0x85, "\u{85}"), (0x91, "\u{91}\u{92}\u{93}\u{94}\u{95}\u{96}\u{97}"),
    ],
    ..Differences::none(OneByte, Some(&encoding_rs::WINDOWS_874_INIT))
};
