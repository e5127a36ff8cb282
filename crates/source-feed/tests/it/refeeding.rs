//! Feeding a file again, and telling files apart.

use std::fs;
use std::io::{self, Cursor, Read, Seek, SeekFrom};

use tjnl_model::Checkpoint;
use tjnl_source_feed::{FeedOptions, FeedSource};

use crate::{Journal, assert_refused, check, script, warnings};

#[test]
fn a_grown_file_adds_what_has_committed_since() {
    check(&[
        ("a", "1 A2 B3 B+ ! A4", "1 3 DAYEND"),
        ("a", "1 A2 B3 B+ ! A4", ""),
        ("a", "1 A2 B3 B+ ! A4 B5 A+ B+ !", "2,4 5 DAYEND"),
        ("a", "1 A2 B3 B+ ! A4 B5 A+ B+ !", ""),
    ]);
}

#[test]
fn other_inputs_in_between_change_nothing_and_keys_keep_rising() {
    let mut journal = check(&[("a", "1 A2 3", "1 3"), ("b", "B4 B+", "4")]);
    journal.stream(script("5")).unwrap();
    let checkpoint = Checkpoint::new("DAYEND", Some("1")).unwrap();
    journal.run(|position| FeedSource::checkpoint(checkpoint, position)).unwrap();
    journal.named("a", script("1 A2 3 A6 A+ 7")).unwrap();
    journal.named("b", script("B4 B+ 8")).unwrap();
    assert_eq!(journal.summary(), "1 3 4 5 DAYEND (1) 2,6 7 8");
    assert!(journal.order_keys().is_sorted_by(|a, b| a < b));
}

#[test]
fn a_known_file_that_differs_is_refused_however_little_it_has_in_common() {
    for other in ["1 9", "9 2", "1", "", "7 8 9", "# 1 2", "9 1 2"] {
        check(&[
            ("a", "1 2", "1 2"),
            ("a", other, "refused: does not start with the 2 lines that were fed"),
            ("a", "1 2 3", "3"),
        ]);
    }
}

#[test]
fn an_id_tells_inputs_apart_whatever_their_path_and_content() {
    check(&[
        ("a id=mon", "# 1 !", "truncate 1 DAYEND"),
        ("a id=tue", "# 1 !", "truncate 1 DAYEND"),
        ("b id=mon", "# 1 ! 2", "2"),
        ("a id=tue", "# 1 !", ""),
        ("a id=tue", "# 9 !", "refused: with an id that has not been used"),
        ("mon", "7", "7"),
    ]);
}

#[test]
fn an_unknown_file_that_starts_with_all_of_another_input_needs_an_id() {
    let refused = "refused: starts with the 1 line that was fed of another input";
    for (monday, first) in [("mon", "1"), ("mon", "!"), ("- id=mon", "1")] {
        let added = first.replace('!', "DAYEND");
        let longer = format!("{first} 3");
        check(&[
            (monday, first, &added),
            ("tue", "2", "2"),
            ("wed", first, refused),
            ("wed", &longer, refused),
            ("wed id=wed", &longer, &format!("{added} 3")),
            ("wed id=wed", &longer, ""),
        ]);
    }
}

#[test]
fn a_stream_with_an_id_is_safe_to_feed_again() {
    check(&[
        ("- id=x", "1 A2 3", "1 3"),
        ("- id=x", "1 A2 3", ""),
        ("- id=x", "1 A2", "refused: does not start with the 3 lines"),
        ("- id=x", "1 A2 9 A+ 4", "refused: does not start with the 3 lines"),
        ("- id=x", "1 A2 3 A4 A+", "2,4"),
        ("file id=x", "1 A2 3 A4 A+ 5", "5"),
        ("- id=x skip=6", "1 A2 9 A4 A+ 5 6", "6"),
        ("- id=x", "1 A2 9 A4 A+ 5 6 7", "7"),
    ]);
}

#[test]
fn a_stream_that_is_refused_leaves_no_declaration() {
    let mut journal = check(&[("- id=x", "1 2", "1 2")]);
    let position = journal.0.position.clone();
    let table = r#"{"op":"table","table":"t","columns":[{"name":"id","type":"double"}]}"#;
    let outcome =
        journal.stream_with(FeedOptions::default().id("x"), format!("{table}\n{}", script("1")));
    assert_refused(outcome, "does not start with");
    assert_eq!(journal.0.position, position);
}

#[test]
fn a_respaced_file_goes_on_after_the_lines_that_the_refusal_gave() {
    let mut journal = Journal::default();
    let spaced = script("1 A2 3 B4 ? A+ B+").replace(',', ", ");
    assert_refused(journal.named("a", spaced), "line 5");
    let mended = "1 A2 3 B4 A5 A+ B+";
    journal.check(&[
        ("a", mended, "refused: add a skip of 3"),
        ("a skip=2", mended, "refused: a skip of 2 does not fit"),
        ("a skip=3", "1 A2", "refused: a skip of 3 does not fit"),
        ("a skip=3", "A2 1 3 A+", "refused: a skip of 3 does not fit"),
        ("other skip=3", "7 8 9 10", "refused: a skip of 3 does not fit"),
        ("- skip=3", mended, "refused: a skip of 3 does not fit"),
        ("a skip=3", mended, "2,5 4"),
        ("a skip=3", mended, ""),
        ("a", mended, ""),
        ("c", "A6 A+ B7 B+", "6 7"),
    ]);
    check(&[("a", "1 2", "1 2"), ("a skip=2", "1 9", ""), ("a", "1 9 3", "3")]);
}

#[test]
fn a_file_cut_at_any_byte_doubles_nothing() {
    let whole = script("1 A2 3 A4 A+ ! 5 6 B7 8 B+ 9 10 11 12 13 14 15 16 17");
    let mut journal = Journal::default();
    let fed = journal.named("a", &whole).unwrap();
    for length in 0..whole.len() - 1 {
        assert_refused(journal.named("a", &whole[..length]), "does not start with the 20 lines");
    }
    assert_eq!(journal.named("a", whole + &script("18")).unwrap(), "18");
    assert_eq!(journal.summary(), fed + " 18");
}

#[test]
fn a_file_that_is_filled_as_it_is_opened_is_not_fed_unseen() {
    /// Has nothing to read until it has been read once.
    struct Late(Cursor<String>, Option<String>);
    impl Read for Late {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let count = self.0.read(buffer);
            self.0.get_mut().extend(self.1.take());
            count
        }
    }
    impl Seek for Late {
        fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
            self.0.seek(to)
        }
    }
    let mut journal = check(&[("a", "1 2", "1 2")]);
    let late = Late(Cursor::default(), Some(script("1 2")));
    journal.run(|position| FeedSource::seekable("a", late, position)).unwrap_err();
    assert_eq!(journal.summary(), "1 2");
}

#[test]
fn a_copy_adds_only_its_growth_and_its_original_stays_known() {
    check(&[
        ("a", "1", "1"),
        ("b", "1 2", "refused: add a skip of 1"),
        ("b skip=1", "1 2", "2"),
        ("a", "1", ""),
        ("a", "1 2 3", "refused: add a skip of 2"),
        ("a skip=2", "1 2 3", "3"),
        ("a", "1 2 3 4", "4"),
    ]);
}

#[test]
fn links_and_rotation_do_not_double_rows() {
    let dir = tempfile::tempdir().unwrap();
    let [log, link, rotated] = ["app.log", "link", "app.log.1"].map(|name| dir.path().join(name));
    let mut journal = Journal::default();
    fs::write(&log, script("!")).unwrap();
    std::os::unix::fs::symlink(&log, &link).unwrap();
    journal.file(&log).unwrap();
    journal.file(&link).unwrap();
    fs::write(&log, script("! 1 A2")).unwrap();
    journal.file(&log).unwrap();
    fs::write(&log, script("! 1 A2 A+")).unwrap();
    fs::rename(&log, &rotated).unwrap();
    fs::write(&log, script("3")).unwrap();
    for path in [&rotated, &log, &rotated, &link] {
        journal.file(path).unwrap();
    }
    assert_eq!(journal.summary(), "DAYEND 1 2 3");

    // The log takes the path of one that is known, and has gained nothing.
    fs::rename(&log, &rotated).unwrap();
    fs::write(&log, script("4")).unwrap();
    assert_refused(journal.file(&log), "does not start with the 1 line");
    assert_eq!(journal.file(&rotated).unwrap(), "");
    assert_eq!(journal.file(&log).unwrap(), "4");
}

#[test]
fn a_renamed_file_that_differs_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| dir.path().join(name));
    let mut journal = Journal::default();
    fs::write(&old, script("1 2")).unwrap();
    journal.file(&old).unwrap();
    fs::rename(&old, &new).unwrap();
    fs::write(&new, script("1 9")).unwrap();
    assert_refused(journal.file(&new), "does not start with the 2 lines");
}

#[test]
fn a_mended_file_goes_on_even_if_the_editor_reformatted_it() {
    let mut journal = Journal::default();
    assert_refused(journal.named("a", script("1 A2 3 ? A+")), "a, line 4: this is not JSON");
    assert_refused(journal.named("a", script("1 A2 3 ? A+")), "line 4");
    assert_eq!(journal.summary(), "1 3");
    let saved = format!("\u{feff}{}", script("1 A2 3 A4 A+").replace('\n', " \r\n\r\n"));
    assert_eq!(journal.named("a", saved).unwrap(), "2,4");
}

#[test]
fn a_table_line_in_the_fed_part_may_be_mended() {
    let file = |kind: &str| {
        let columns = format!(r#"[{{"name":"id","type":"{kind}"}}]"#);
        format!(r#"{{"op":"table","table":"t","columns":{columns}}}"#) + "\n" + &script("1 70000")
    };
    let mut journal = Journal::default();
    assert_refused(journal.named("a", file("smallint")), "line 3");
    assert_eq!(journal.named("a", file("bigint")).unwrap(), "70000");
    assert_eq!(journal.stream(script("70001")).unwrap(), "70001");
}

#[test]
fn a_cut_last_line_waits_and_open_transactions_are_named() {
    let (mut journal, whole) = (Journal::default(), script("1 A2 A+"));
    let log = warnings(|| assert_eq!(journal.named("a", &whole[..whole.len() - 5]).unwrap(), "1"));
    assert!(log.contains("line 3: the last line is unfinished"), "{log}");
    assert!(log.contains(r#"not journaled: "A" (line 2)"#), "{log}");
    assert_eq!(warnings(|| assert_eq!(journal.named("a", &whole).unwrap(), "2")), "");
}

#[test]
fn appending_to_a_line_without_its_newline_doubles_nothing() {
    let (mut journal, unended) = (Journal::default(), script("1 2").trim_end().to_owned());
    assert_eq!(journal.named("a", &unended).unwrap(), "1 2");
    assert_refused(journal.named("a", unended + &script("3")), "line 2: `{");
    journal.named("a", script("1 2 3")).unwrap();
    assert_eq!(journal.summary(), "1 2 3");
}

#[test]
fn a_file_rewritten_under_the_reader_is_noticed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut journal = Journal::default();
    fs::write(&file, script("1 2")).unwrap();
    journal.file(file.path()).unwrap();
    for rewritten in ["7 8 9", "1"] {
        fs::write(&file, script("1 2 3")).unwrap();
        let open_then_rewrite = |position: Option<&[u8]>| {
            FeedSource::file(&file, position)
                .inspect(|_| fs::write(&file, script(rewritten)).unwrap())
        };
        assert_refused(journal.run(open_then_rewrite), "rewritten while it was being read");
    }
    assert_eq!(journal.summary(), "1 2");
}

#[test]
fn a_missing_file_and_a_directory_are_named() {
    let dir = tempfile::tempdir().unwrap();
    assert_refused(
        Journal::default().file(&dir.path().join("no\x1bne")),
        r"no\u{1b}ne: No such file",
    );
    assert_refused(Journal::default().file(dir.path()), "Is a directory");
}
