//! The links of the README and the pages under `docs/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::shell::root;

/// The README and all that its links lead to, directly or through other pages, relative to the root.
/// Fails if a link leads nowhere, or if no link leads to a page.
pub(crate) fn manual() -> Result<BTreeSet<PathBuf>> {
    let (files, faults) = follow(&root().canonicalize()?)?;
    ensure!(faults.is_empty(), "in the documentation:\n{}", faults.join("\n"));
    Ok(files)
}

pub(crate) fn check() -> Result<()> {
    eprintln!("The links of the documentation lead to its {} files.", manual()?.len());
    Ok(())
}

fn follow(root: &Path) -> Result<(BTreeSet<PathBuf>, Vec<String>)> {
    let mut unread = vec![PathBuf::from("README.md")];
    let (mut files, mut faults) = (BTreeSet::from_iter(unread.clone()), Vec::new());
    while let Some(page) = unread.pop() {
        let here = root.join(&page);
        for link in links(&fs::read_to_string(&here)?) {
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if name.is_empty() { here.clone() } else { here.with_file_name(name) };
            let Some(target) = target.canonicalize().ok().filter(|path| path.is_file()) else {
                faults.push(format!("{}: {link} is no file", page.display()));
                continue;
            };
            if !anchor.is_empty() && !anchors(&fs::read_to_string(&target)?).any(|a| a == anchor) {
                faults.push(format!("{}: {link} is no heading", page.display()));
            }
            let target = target.strip_prefix(root)?;
            if files.insert(target.to_owned()) && is_page(target) {
                unread.push(target.to_owned());
            }
        }
    }
    for page in pages_under(root, Path::new("docs"))?.difference(&files) {
        faults.push(format!("no link leads to {}", page.display()));
    }
    Ok((files, faults))
}

/// The pages in `dir` and in the directories below it. All these paths are relative to `root`.
fn pages_under(root: &Path, dir: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut pages = BTreeSet::new();
    for entry in root.join(dir).read_dir()? {
        let entry = entry?;
        let path = dir.join(entry.file_name());
        if entry.file_type()?.is_dir() {
            pages.extend(pages_under(root, &path)?);
        } else if is_page(&path) {
            pages.insert(path);
        }
    }
    Ok(pages)
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The lines outside fenced blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("\n```").step_by(2).flat_map(str::lines)
}

fn links(page: &str) -> impl Iterator<Item = &str> {
    let targets = prose(page).flat_map(|line| line.split("](").skip(1));
    targets.filter_map(|rest| Some(rest.split_once(')')?.0)).filter(|link| !link.contains("://"))
}

/// Headings, as GitHub names them in links.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    prose(page).filter_map(|line| line.strip_prefix('#')).map(|heading| {
        let words = heading.trim_start_matches(['#', ' ']).to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_files_and_headings_and_lone_pages_are_found() -> Result<()> {
        let dir = tempfile::tempdir()?;
        let root = dir.path().canonicalize()?;
        fs::create_dir_all(root.join("docs/guide/deep"))?;
        fs::write(root.join("README.md"), "# Top\n[a](docs/a.md#the-run-key) [b](docs/b.md)")?;
        let page = "## The `[[run]]` key\n```sh\n# fenced [c](c.md)\n```\n\
                    [up](../README.md#top), [in](#fenced-ccmd), [out](https://example.com/x), \
                    [down](guide/d.md)";
        fs::write(root.join("docs/a.md"), page)?;
        fs::write(root.join("docs/guide/d.md"), "[up](../a.md)")?;
        fs::write(root.join("docs/guide/deep/lone.md"), "")?;
        fs::write(root.join("docs/lone.md"), "")?;

        let (files, faults) = follow(&root)?;
        assert_eq!(files, ["README.md", "docs/a.md", "docs/guide/d.md"].map(PathBuf::from).into());
        let expected = [
            "README.md: docs/b.md is no file",
            "docs/a.md: #fenced-ccmd is no heading",
            "no link leads to docs/guide/deep/lone.md",
            "no link leads to docs/lone.md",
        ];
        assert_eq!(faults, expected);
        Ok(())
    }
}
