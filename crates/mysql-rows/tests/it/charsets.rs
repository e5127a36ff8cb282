//! Every character set and collation that the servers have.

use tjnl_model::Value;
use tjnl_mysql_rows::{Charset, Dialect};

use crate::cases::{Case, check};
use crate::trial::on_both;

/// Queries for all the strings that could be one character of a set, or a sample of them beyond the
/// Basic Multilingual Plane.
fn candidates(name: &str) -> Vec<&'static str> {
    const ONE: &str = "SELECT b AS v FROM bytes";
    const TWO: &str = "SELECT CONCAT(x.b, y.b) AS v FROM bytes x, bytes y WHERE x.b >= x'80'";
    const THIRD_PLANE: &str =
        "SELECT CONCAT(x'8f', x.b, y.b) FROM bytes x, bytes y WHERE x.b >= x'a0' AND y.b >= x'20'";
    const FOUR: &str = "SELECT CONCAT(w.b, x.b, y.b, z.b) FROM bytes w, bytes x, bytes y, bytes z \
        WHERE w.b IN (x'81', x'82', x'83', x'84', x'90', x'e3') AND y.b >= x'80' \
        AND x.b BETWEEN x'30' AND x'39' AND z.b BETWEEN x'30' AND x'39'";
    match name {
        "big5" | "cp932" | "euckr" | "gb2312" | "gbk" | "sjis" => vec![ONE, TWO],
        "eucjpms" | "ujis" => vec![ONE, TWO, THIRD_PLANE],
        "gb18030" => vec![ONE, TWO, FOUR],
        "ucs2" | "utf16" | "utf16le" => {
            vec!["SELECT CONCAT(b, b) AS v FROM bytes", "SELECT CONCAT(x'd8d8', b, b) FROM bytes"]
        }
        "utf32" => vec!["SELECT CONCAT(x'00', b, x'd800') AS v FROM bytes"],
        _ => vec![ONE],
    }
}

#[test]
fn each_character_is_converted_as_the_server_converts_it_and_back() {
    on_both(|trial, _| {
        let bytes: Vec<_> = (0..=255).map(|byte| format!("(x'{byte:02x}')")).collect();
        trial.sql(&format!(
            "CREATE TABLE bytes (b BINARY(1)); INSERT INTO bytes VALUES {}",
            bytes.join(",")
        ));
        let names = trial.texts("SELECT character_set_name FROM information_schema.character_sets");
        assert!(names.len() >= 40);
        for name in names.iter().filter(|&name| name != "binary") {
            let charset = Charset::named(name).expect(name);
            // Between sets that have ASCII the server may copy bytes unseen, so this goes through UTF-32.
            let wide = format!("CONVERT(CONVERT(v USING {name}) USING utf32)");
            let strings = candidates(name).join(" UNION ALL ");
            trial
                .session
                .start_rows(&format!(
                    "SELECT v, CAST(CONVERT({wide} USING utf8mb4) AS BINARY), \
                 CAST(CONVERT({wide} USING {name}) AS BINARY) FROM ({strings}) AS strings"
                ))
                .unwrap();
            let (mut room, mut converted) = (Vec::new(), 0);
            while let Some(mut cells) = trial.session.next_row().unwrap() {
                let [stored, text, back] = [(); 3].map(|()| cells.next().unwrap());
                let text =
                    text.filter(|_| back == stored).and_then(|text| str::from_utf8(text).ok());
                // In big5 and tis620 this stands for each of the bytes that have no character.
                let text = text
                    .filter(|&text| !matches!(&name[..], "big5" | "tis620") || text != "\u{fffd}");
                let stored = stored.unwrap();
                let expected = text.map_or(Value::InvalidText(stored), Value::Text);
                assert_eq!(charset.decode(stored, &mut room), expected, "{stored:x?} in {name}");
                if let Some(text) = text {
                    room.clear();
                    assert!(
                        charset.encode(text, &mut room) && room == stored,
                        "{text:?} in {name}"
                    );
                    converted += 1;
                }
            }
            assert!(converted > 10, "{name}");
            let has_all = ["utf8mb4", "utf16", "utf16le", "utf32", "gb18030"].contains(&&name[..]);
            assert_eq!(charset.encode("😀", &mut room), has_all, "{name}");
        }
    });
}

#[test]
fn each_collation_has_its_character_set() {
    on_both(|trial, rng| {
        let query = match trial.dialect {
            Dialect::MySql => "SELECT collation_name FROM information_schema.collations",
            Dialect::MariaDb => {
                "SELECT full_collation_name FROM information_schema.collation_character_set_applicability"
            }
        };
        let names = trial.texts(query);
        assert!(names.len() > 250);
        let case = |name: &String| Case::new(format!("varchar(2) COLLATE {name}")).keeps("a");
        // A collation takes the server a megabyte or more, and those of UCA 14 share blocks of numbers.
        let is_tried = |name: &&String| {
            *name != "binary"
                && (!name.contains("uca1400")
                    || name.ends_with("1400_ai_ci")
                    || name.ends_with("croatian_nopad_as_cs"))
        };
        check(trial, rng, names.iter().filter(is_tried).map(case).collect());
    });
}
