//! The shared `config` and `credentials` files.
//!
//! They look like INI files, but a setting may have settings of its own on indented lines, and a `#`
//! inside a key is no comment. General INI readers get both wrong.

use std::collections::BTreeMap;

/// The settings of one section. A nested one is named like `s3.endpoint_url`.
pub(super) type Section = BTreeMap<String, String>;

/// The sections of a file by their titles, or the number of its first bad line.
pub(super) fn parse(text: &str) -> Result<BTreeMap<String, Section>, usize> {
    let mut sections = BTreeMap::<String, Section>::new();
    let mut title = None;
    // The setting with no value that deeper lines belong to, and how far it is indented.
    let mut parent: Option<(String, usize)> = None;
    for (number, line) in (1_usize..).zip(text.lines()) {
        let indent = line.len() - line.trim_start().len();
        let line = line.trim();
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        if let Some(rest) = line.strip_prefix('[') {
            let words = rest.split_once(']').ok_or(number)?.0.split_whitespace();
            let name = words.collect::<Vec<_>>().join(" ").replace('"', "");
            sections.entry(name.clone()).or_default();
            (title, parent) = (Some(name), None);
            continue;
        }
        let (name, value) = line.split_once('=').ok_or(number)?;
        let (mut name, value) = (name.trim().to_ascii_lowercase(), without_comment(value).trim());
        parent = parent.filter(|&(_, depth)| indent > depth);
        match &parent {
            Some((parent, _)) => name = format!("{parent}.{name}"),
            None if value.is_empty() => parent = Some((name.clone(), indent)),
            None => {}
        }
        let section = title.as_ref().and_then(|title| sections.get_mut(title)).ok_or(number)?;
        if !value.is_empty() {
            section.insert(name, value.to_owned());
        }
    }
    Ok(sections)
}

fn without_comment(value: &str) -> &str {
    let starts = [" #", " ;", "\t#", "\t;"].iter().filter_map(|mark| value.find(mark));
    &value[..starts.min().unwrap_or(value.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_read_as_people_write_them() {
        let text = "; mine\r\n[ profile  a ] # work\r\n  Region = x # near\r\n  key=a#b=\r\n\r\n\
                    [services s]\ns3 =\n  endpoint_url = u\nsts =\n\tendpoint_url = v\nplain = w\n";
        let sections = parse(text).unwrap();
        let pairs = |title: &str| -> Vec<_> {
            sections[title].iter().map(|(name, value)| format!("{name}:{value}")).collect()
        };
        assert_eq!(pairs("profile a"), ["key:a#b=", "region:x"]);
        assert_eq!(pairs("services s"), ["plain:w", "s3.endpoint_url:u", "sts.endpoint_url:v"]);
    }

    #[test]
    fn a_bad_line_is_named_by_its_number() {
        assert_eq!(parse("a = b"), Err(1));
        assert_eq!(parse("[a]\n\nsecret"), Err(3));
        assert_eq!(parse("[a]\n[b"), Err(2));
    }
}
