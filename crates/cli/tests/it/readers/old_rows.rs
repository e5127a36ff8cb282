//! `update = "before-after"` in each format, and in the programs that read them.

use serde_json::{Value, json};

use super::{BEFORE_AFTER, lines};
use crate::formats::{csv, distributed, shell, table};
use crate::harness::{Site, json_lines};

const FIXED: &str = "layout = \"fixed\"";

/// An insert, an update with its old row, and one without.
fn site(keys: &str) -> Site {
    let (old, new) = (json!({"id": 1, "total": "1.50"}), json!({"id": 1, "total": "2.00"}));
    let changes = lines([
        json!({"op": "insert", "table": "t", "row": old}),
        json!({"op": "update", "table": "t", "old": old, "row": new}),
        json!({"op": "update", "table": "t", "row": {"id": 1, "total": "3.00"}}),
    ]);
    let declared = table("t", &[("id", "integer"), ("total", "decimal(5,2)")]);
    distributed(&format!("{BEFORE_AFTER}\n{keys}"), &(declared + &changes))
}

#[track_caller]
fn assert_are_the_changes(lines: &[Value]) {
    let found =
        lines.iter().map(|line| json!([line["op"], line["before"], line["after"]["total"]]));
    let expected = json!([
        ["c", null, "1.50"], ["u", {"id": 1, "total": "1.50"}, "2.00"], ["u", {"id": 1}, "3.00"]
    ]);
    assert_eq!(Value::from_iter(found), expected);
}

#[test]
fn json_lines_and_cat_fill_before() {
    for keys in ["", "omit_invalid = false", FIXED] {
        let (one, other) = (site(keys), site(keys));
        one.ok("tjnl extract Q -f b.jsonl");
        assert_are_the_changes(&json_lines(&one.read("b.jsonl")));
        other.ok("tjnl extract Q -f b.jnl");
        assert_are_the_changes(&other.ok("tjnl cat b.jnl").json());
        std::fs::remove_file(other.path("b.jnl.manifest.json")).unwrap();
        let grid = other.ok("tjnl cat b.jnl --table").stdout;
        assert!(
            grid.contains("before  1   1.50\n") && grid.contains("update  1   2.00\n"),
            "{grid}"
        );
    }
}

/// They were written by the first release that had old rows, and never change.
#[test]
fn stored_files_with_old_rows_are_read() {
    for name in ["variable", "fixed"] {
        let mut cat = Site::new().command("tjnl cat");
        let dir = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/readers/stored");
        let printed = cat.current_dir(dir).arg(format!("{name}.jnl")).output().unwrap();
        assert!(printed.status.success(), "{printed:?}");
        assert_are_the_changes(&json_lines(str::from_utf8(&printed.stdout).unwrap()));
    }
}

#[test]
fn what_is_amiss_in_an_old_row_is_said_apart() {
    let update = json!({"op": "update", "table": "t", "old": {"id": 1, "s": "long"}, "row": {"id": 1, "s": "a"}});
    let keys = format!("{BEFORE_AFTER}\n{FIXED}\nstrict = false\nwidths = {{ s = 2 }}");
    let site =
        distributed(&keys, &(table("t", &[("id", "integer"), ("s", "text")]) + &lines([update])));
    site.ok("tjnl extract Q -f b.jnl");
    let line = &site.ok("tjnl cat b.jnl").json()[0];
    assert_eq!(
        json!([line["before"]["s"], line["before_damaged"], line["damaged"]]),
        json!(["lo", ["s"], null])
    );
}

#[test]
fn csv_has_columns_for_the_old_row_and_loads() {
    let site = site("");
    site.ok("tjnl extract Q -f b.csv");
    assert_eq!(site.files("b.csv", "-old.csv").len(), 1);
    let query = "SELECT concat_ws(' ', _tjnl_op, total, _tjnl_old_id, _tjnl_old_total,
        _tjnl_not_supplied) FROM t_changes ORDER BY _tjnl_seq";
    let expected = ["c 1.50", "u 2.00 1 1.50", "u 3.00 1 [\"_tjnl_old_total\"]"];
    assert_eq!(csv::loaded(&site, "Q", "t_changes", " match", query), expected);
}

#[test]
fn c_and_cobol_programs_find_both_rows_where_the_json_says() {
    let c = r#"#include <stdio.h>
        #include "layout.h"
        int main(void) {
            struct tjnl_t_t row;
            char new[TJNL_DECIMAL_TEXT], old[TJNL_DECIMAL_TEXT];
            while (fread(&row, sizeof row, 1, stdin) == 1)
                printf("%s %s %X %zu\n", TJNL_PACKED(new, row.c_total.value, 2),
                       TJNL_PACKED(old, row.o_total.value, 2), row.o_total.validity,
                       offsetof(struct tjnl_t_t, o_total.value));
        }"#;
    let cobol =
        "IDENTIFICATION DIVISION. PROGRAM-ID. R. ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION.
        FILE-CONTROL. SELECT F ASSIGN \"b.jnl\" ORGANIZATION SEQUENTIAL.
        DATA DIVISION. FILE SECTION. FD F. COPY \"layout.cpy\".
        PROCEDURE DIVISION. OPEN INPUT F.
        PERFORM 3 TIMES READ F
            IF OK-TOTAL OF O-T AND C-TOTAL OF O-T = 1.5 AND C-TOTAL OF T-T = 2 DISPLAY \"both\" END-IF
        END-PERFORM. CLOSE F. STOP RUN.\n";
    for keys in ["", "omit_invalid = false"] {
        let site = site(&format!("{FIXED}\n{keys}"));
        site.ok("tjnl extract Q -f b.jnl");
        site.write("layout.h", site.ok("tjnl layout Q --as c").stdout);
        site.write("layout.cpy", site.ok("tjnl layout Q --as cobol").stdout);
        site.write("r.c", c);
        site.write("r.cob", cobol);
        let described: Value = serde_json::from_str(&site.ok("tjnl layout Q").stdout).unwrap();
        let at = &described["tables"][0]["columns"][1]["old"]["offset"];
        let script = "cc -o c r.c && ./c < b.jnl && cobc -x -free -fnotrunc r.cob && ./r";
        let expected = format!("1.50 0.00 FE {at}\n2.00 1.50 0 {at}\n3.00 0.00 FB {at}\nboth\n");
        assert_eq!(shell(&site, script), expected, "{keys}");
    }
}

#[cfg(feature = "sqlite")]
#[test]
fn a_copy_takes_the_new_rows() {
    let site = site("");
    site.ok("tjnl apply Q --to sqlite:copy.db");
    assert_eq!(shell(&site, "sqlite3 copy.db 'SELECT * FROM t'"), "1|3.00\n");
}
