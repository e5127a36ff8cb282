//! Fixed records, read by programs that are compiled with what `tjnl layout` prints.

use super::*;

/// Each option in both its states, and tags with each byte order.
const VARIANTS: [&str; 4] = [
    "",
    "tags = false\ndecimal = \"zoned\"\nomit_invalid = false",
    "byte_order = \"big\"\nomit_invalid = false\nmax_message = 256",
    "byte_order = \"big\"\ntags = false\ndecimal = \"zoned\"\npack = false",
];

/// A site with the file `b.jnl`, of [`THINGS`] and a table whose names suit neither language.
fn extracted(variant: &str) -> Site {
    let (name, column) = ("受注明細の履歴と記録", "*/\n??/ \\");
    let other = table(name, &[(column, "char(2)"), ("a b", "real"), ("A_B", "decimal(3,3)")]);
    let row = inserts([(name, json!({column: "ok", "a b": 1, "A_B": "0.125"}))]);
    let lines = format!("{THINGS}{other}{}\n{row}", json!({"op": "truncate", "table": "things"}));
    let site = distributed(&format!("layout = \"fixed\"\n{THINGS_WIDTHS}\n{variant}"), &lines);
    site.ok("tjnl extract Q -f b.jnl");
    site
}

#[test]
fn a_cobol_program_gets_the_values() {
    for variant in VARIANTS {
        let site = extracted(variant);
        site.write("layout.cpy", site.ok("tjnl layout Q --as cobol").stdout);
        site.write("reader.cob", include_str!("reader.cob"));
        let printed = shell(&site, "cobc -x -fnotrunc reader.cob && ./reader");
        // COBOL's floats have the byte order of the machine.
        let native = variant.contains("big") == cfg!(target_endian = "big");
        let expected = format!(
            "1.0000 -32768.0000 2147483647.0000 -1234.5000 12345678901234567890123456.7891 \
             ab  |表 \"x\", y|2026-01-31    |00112233-4455-6677-8899-aabbccddeeff\nbytes\n{}\
             9223372036854775807.0000 no number\n3.0000 null\nother ok\n",
            if native { "floats\n" } else { "" }
        );
        assert_eq!(printed, expected, "{variant}");
    }
}

#[test]
fn a_c_program_gets_the_values() {
    for variant in VARIANTS {
        let site = extracted(variant);
        site.write("layout.h", site.ok("tjnl layout Q --as c").stdout);
        site.write("reader.c", include_str!("reader.c"));
        let decimal = if variant.contains("zoned") { "TJNL_ZONED" } else { "TJNL_PACKED" };
        let flags = format!("-std=c11 -Wall -Wextra -pedantic -Werror -DDECIMAL={decimal}");
        let printed = shell(&site, &format!("cc {flags} -o reader reader.c && ./reader < b.jnl"));
        let expected = "1 -32768 2147483647 1.5 -0.25 -1234.50 12345678901234567890123456.7891 \
             ab  |表 \"x\", y|2026-01-31    |00ff\n9223372036854775807 no number\n3 null\nother ok\n";
        assert_eq!(printed, expected, "{variant}");
    }
}
