//! The edges of strings, ENUM and SET.

use tjnl_model::Value::{Binary, Decimal, InvalidText, Text};

use crate::cases::Case;

pub(crate) fn strings() -> Vec<Case> {
    let mut cases = vec![
        Case::new("char(0)").is("char(1)", "char(0) character set utf8mb4").keeps(""),
        Case::new("varbinary(0)").is("binary(1)", "varbinary(0)").gives("''", Binary(b"")),
        Case::new("char(255)").keeps(&"😀".repeat(255)).keeps("a\t").keeps("a\0"),
        Case::new("char(64)").is("char(64)", "char(64) character set utf8mb4").keeps("é"),
        Case::new("varchar(255) charset latin1")
            .keeps(&"€".repeat(255))
            .keeps("\u{81}\u{8d}\u{8f}\u{90}\u{9d}"),
        Case::new("varchar(256) charset latin1").keeps(&"ÿ".repeat(256)),
        Case::new("binary(4)")
            .is("binary(4)", "binary(4)")
            .gives("x'0120'", Binary(b"\x01 \0\0"))
            .gives("''", Binary(&[0; 4]))
            .gives("x'00202020'", Binary(b"\0   ")),
        Case::new("varbinary(300)")
            .is("binary(300)", "varbinary(300)")
            .gives("x'ff2000'", Binary(b"\xff \0")),
        Case::new("varchar(9) charset cp932")
            .keeps("髙≒表")
            .gives("x'eee041'", InvalidText(b"\xee\xe0A")),
        Case::new("varchar(9) charset sjis").keeps("a\\表").gives("x'615c'", InvalidText(b"a\\")),
        Case::new("varchar(9) charset cp1250").gives("x'c581'", InvalidText(b"\xc5\x81")),
        Case::new("varchar(9) charset ucs2").gives("x'd83dde00'", InvalidText(b"\xd8\x3d\xde\0")),
        Case::new("varchar(9) charset swe7").keeps("Ä"),
    ];
    for (charset, text) in [
        ("utf8mb4", "😀é"),
        ("utf8mb3", "日é"),
        ("latin1", "œé"),
        ("ujis", "丂ｱ"),
        ("gbk", "中丂"),
        ("ucs2", "日\u{2000}"),
        ("utf16", "😀\u{120}"),
        ("utf16le", "😀\u{2020}"),
        ("utf32", "😀é"),
    ] {
        let [fixed, varying] = ["char", "varchar"].map(|name| {
            let case = Case::new(format!("{name}(5) charset {charset}")).keeps(text).keeps("");
            case.is(&format!("{name}(5)"), &format!("{name}(5) character set {charset}"))
        });
        cases.extend([fixed.gives("' a  '", Text(" a")), varying.keeps(" a  ")]);
    }
    for (size, length) in [("tiny", 255), ("", 65_535), ("medium", 70_000), ("long", 70_000)] {
        let (sql, long) = (format!("REPEAT('a', {length})"), "a".repeat(length));
        let [text, blob] = ["text", "blob"].map(|name| format!("{size}{name}"));
        cases.push(
            Case::new(&text)
                .is("text", &format!("{text} character set utf8mb4"))
                .gives(&sql, Text(&long))
                .keeps(""),
        );
        cases.push(Case::new(&blob).is("blob", &blob).gives(&sql, Binary(long.as_bytes())));
    }
    cases
}

pub(crate) fn labels() -> Vec<Case> {
    let list = |count: usize| (0..count).map(|n| format!("'m{n}'")).collect::<Vec<_>>().join(",");
    let odd = r#"enum('it''s','a,b','c\\d','x\ny\0z\r"',' (é)')"#;
    let mut cases = vec![
        Case::new(odd)
            .is("text", &format!("{odd} character set utf8mb4"))
            .keeps("it's")
            .keeps("a,b")
            .keeps("c\\d")
            .gives("4", Text("x\ny\0z\r\""))
            .gives("'none'", Text("")),
        Case::new("enum('😀','?') collate utf8mb4_bin")
            .is("text", "varchar(255) character set utf8mb4")
            .keeps("😀")
            .keeps("?"),
        Case::new("set('😀','b')").is("text", "text character set utf8mb4").keeps("😀,b"),
        Case::new("enum('a',x'ff') charset binary")
            .is("blob", "varbinary(255)")
            .gives("2", Binary(b"\xff")),
        Case::new("enum('','a')").keeps("").keeps("a").gives("'none'", Decimal("0")),
        Case::new("enum('a','a')").keeps("a").gives("2", Decimal("2")),
        Case::new("set('','a') charset utf16")
            .gives("0", Text(""))
            .gives("1", Decimal("1"))
            .keeps("a")
            .gives("3", Decimal("3")),
        Case::new(format!("enum({})", list(300))).keeps("m0").keeps("m299"),
        Case::new(format!("set({})", list(64))).keeps("m63").keeps("m0,m32,m63").keeps(""),
        Case::new(format!("set({})", list(17))).keeps("m1,m16"),
        Case::new(format!("set({})", list(33))).keeps("m32"),
    ];
    for (charset, label) in
        [("latin1", "é€"), ("sjis", "表"), ("ucs2", "é"), ("utf16le", "é"), ("utf32", "é")]
    {
        let [one, many] = ["enum", "set"].map(|name| {
            let declared = format!("{name}('a','{label}') character set {charset}");
            Case::new(&declared).is("text", &declared).gives("2", Text(label))
        });
        cases.extend([one, many.gives("3", Text(&format!("a,{label}")))]);
    }
    cases
}
