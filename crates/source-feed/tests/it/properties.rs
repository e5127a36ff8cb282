//! Random inputs against independent answers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tjnl_model::Value;
use tjnl_source_feed::FeedOptions;

use crate::values::convert;
use crate::{Journal, script};

/// A script of interleaved transactions, with ids from `first_id` up.
fn words(first_id: usize) -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec("[ABC]|[ABC][+]|[ABC][+-]|[ABC]||!", 0..30).prop_map(move |words| {
        let number = |(id, word): (usize, String)| match word.ends_with(['+', '-', '!']) {
            true => word,
            false => format!("{word}{id}"),
        };
        (first_id..).zip(words).map(number).collect()
    })
}

/// The entries that a script commits, each with the index of its last change.
fn committed(words: &[String]) -> Vec<(String, Option<usize>)> {
    let mut open = std::collections::HashMap::<&str, (Vec<&str>, usize)>::new();
    let mut entries = Vec::new();
    for (index, word) in words.iter().enumerate() {
        match word.split_at(1) {
            ("!", _) => entries.push(("DAYEND".to_owned(), None)),
            (tx, "+") => entries.extend(open.remove(tx).map(|(ids, at)| (ids.join(","), Some(at)))),
            (tx, "-") => drop(open.remove(tx)),
            (tx @ ("A" | "B" | "C"), id) => {
                let (ids, last) = open.entry(tx).or_default();
                ids.push(id);
                *last = index;
            }
            _ => entries.push((word.clone(), Some(index))),
        }
    }
    entries
}

fn names(entries: &[(String, Option<usize>)]) -> String {
    entries.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" ")
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_file_fed_as_it_grows_gives_each_commit_once_under_its_last_change(
        words in words(1),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 0..8),
    ) {
        let text = script(&words.join(" "));
        let mut lengths: Vec<_> = cuts.iter().map(|cut| cut.index(text.len() + 1)).collect();
        lengths.push(text.len());
        lengths.sort_unstable();
        let mut journal = Journal::default();
        for length in lengths {
            journal.named("a", &text[..length]).unwrap();
        }
        let expected = committed(&words);
        prop_assert_eq!(journal.summary(), names(&expected));
        let keys: Vec<_> = expected.iter().filter_map(|&(_, at)| Some(at? as u64 + 1)).collect();
        prop_assert_eq!(journal.order_keys(), keys);
    }

    #[test]
    fn files_that_grow_in_turns_do_not_disturb_each_other(a in words(1), b in words(100)) {
        let mut journal = Journal::default();
        for length in (3..=30).step_by(3) {
            for (name, words) in [("a", &a), ("b", &b)] {
                let upto = |length: usize| &words[..length.min(words.len())];
                // Two inputs cannot have a transaction of one name open at once.
                let text = script(&upto(length).join(" ")).replace(r#""tx":""#, &format!(r#""tx":"{name}"#));
                let added = journal.named_with(FeedOptions::default().id(name), "file", text).unwrap();
                let known = committed(upto(length - 3)).len();
                prop_assert_eq!(added, names(&committed(upto(length))[known..]));
            }
        }
    }

    #[test]
    fn the_scanner_agrees_with_serde_json(
        text in r#"([\[\]{}:,"\\ ]|"a"|"k":|-?[01]\.?5?(e-?1)?|true|null|\\u00e9|\\ud83d|\\ude00|é){1,7}"#,
    ) {
        // The brackets keep it from closing the row.
        let json = format!("[{text}]");
        let is_json = serde_json::from_str::<serde_json::Value>(&json).is_ok();
        prop_assert_eq!(convert("json", &json).is_ok(), is_json);
    }

    #[test]
    fn strings_floats_and_decimals_survive(text: String, bits: u64, cents: i64) {
        let json = serde_json::to_string(&text).unwrap();
        prop_assert_eq!(convert("text", &json).unwrap(), Value::Text(&text));
        let float = Some(f64::from_bits(bits)).filter(|float| float.is_finite()).unwrap_or(0.0);
        for json in [format!("{float:e}"), format!("{float:.16e}"), float.to_string()] {
            prop_assert_eq!(convert("double", &json).unwrap(), Value::Double(float));
        }
        let (sign, size) = (if cents < 0 { "-" } else { "" }, cents.unsigned_abs());
        let decimal = format!("{sign}{}.{:02}", size / 100, size % 100);
        prop_assert_eq!(convert("decimal(19,2)", &format!("{cents}e-2")).unwrap(), Value::Decimal(&decimal));
    }
}
