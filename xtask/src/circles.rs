//! Finds files of one crate that import each other in a circle.
//!
//! A file imports another if it names that file's module, or an item of it, in a `use` or in any
//! other path. A name that a module only passes on counts for the file that it comes from.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use crate::imports::{Imports, ItemPath};
use crate::shell::root;

/// Whether the crate in this directory of `crates` is held to the rule.
fn is_checked(name: &str) -> bool {
    matches!(name, "apply" | "cli" | "compare" | "system") || name.starts_with("target-")
}

/// The files of a crate, by the paths of their modules.
type Files = BTreeMap<ItemPath, Imports>;
/// The files that each file imports.
type Graph<'a> = BTreeMap<&'a [String], BTreeSet<&'a [String]>>;

pub(crate) fn check() -> Result<()> {
    let mut found = Vec::new();
    for entry in root().join("crates").read_dir()? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if is_checked(&name) {
            let mut files = Files::new();
            read_files(&entry.path().join("src"), &[], &mut files)?;
            found.extend(circles(&files).iter().map(|circle| format!("crates/{name}: {circle}")));
        }
    }
    ensure!(
        found.is_empty(),
        "files import each other in a circle; move what they share to a file of its own:\n{}",
        found.join("\n")
    );
    eprintln!("No files import each other in a circle.");
    Ok(())
}

fn read_files(dir: &Path, parent: &[String], files: &mut Files) -> Result<()> {
    for entry in dir.read_dir()? {
        let path = entry?.path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let module = match stem.as_str() {
            // Each of these is a crate of its own.
            "bin" | "main" if parent.is_empty() => continue,
            "lib" | "mod" => parent.to_vec(),
            _ => [parent, &[stem]].concat(),
        };
        if path.is_dir() {
            read_files(&path, &module, files)?;
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let imports = Imports::read(&fs::read_to_string(&path)?, &module);
            files.insert(module, imports.map_err(|error| anyhow!("{path:?}: {error}"))?);
        }
    }
    Ok(())
}

/// Enough circles to show each knot, as `a -> b -> a`.
fn circles(files: &Files) -> Vec<String> {
    let mut graph = Graph::new();
    for (module, imports) in files {
        let mut imported: BTreeSet<_> = BTreeSet::new();
        imported.extend(imports.paths.iter().filter_map(|path| home(files, path.clone())));
        for glob in imports.globs.iter().filter(|&glob| glob != module) {
            let is_child = |child: &&ItemPath| child.split_last().is_some_and(|(_, up)| up == glob);
            imported.extend(files.keys().filter(is_child).map(Vec::as_slice));
        }
        imported.remove(module.as_slice());
        graph.insert(module, imported);
    }
    let (mut finished, mut found) = (BTreeSet::new(), Vec::new());
    for &start in graph.keys() {
        search(&graph, &mut vec![start], &mut finished, &mut found);
    }
    found
}

/// The file that defines what `path` names.
fn home(files: &Files, mut path: ItemPath) -> Option<&[String]> {
    let mut followed = BTreeSet::new();
    loop {
        let (module, imports) =
            (0..=path.len()).rev().find_map(|length| files.get_key_value(&path[..length]))?;
        let Some((name, rest)) = path[module.len()..].split_first() else { return Some(module) };
        match imports.names.get(name) {
            Some(origin) if followed.insert(origin) => path = [origin.as_ref()?, rest].concat(),
            _ => return Some(module),
        }
    }
}

/// Goes on from the last file of `trail`, and notes each import that leads back into the trail.
fn search<'a>(
    graph: &Graph<'a>,
    trail: &mut Vec<&'a [String]>,
    finished: &mut BTreeSet<&'a [String]>,
    found: &mut Vec<String>,
) {
    let file = trail[trail.len() - 1];
    if finished.contains(file) {
        return;
    }
    for &next in &graph[file] {
        let earlier = trail.iter().position(|&earlier| earlier == next);
        trail.push(next);
        match earlier {
            Some(start) => {
                let names: Vec<_> = trail[start..].iter().map(|module| shown(module)).collect();
                found.push(names.join(" -> "));
            }
            None => search(graph, trail, finished, found),
        }
        trail.pop();
    }
    finished.insert(file);
}

fn shown(module: &[String]) -> String {
    if module.is_empty() { "lib.rs".to_owned() } else { module.join("::") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn circles_in(sources: &[(&str, &str)]) -> Vec<String> {
        let file = |&(module, text): &(&str, &str)| {
            let module: ItemPath = module.split_terminator("::").map(str::to_owned).collect();
            (module.clone(), Imports::read(text, &module).unwrap())
        };
        circles(&sources.iter().map(file).collect())
    }

    #[test]
    fn a_circle_is_found_however_the_import_is_written() {
        for import in [
            "use crate::a::A;",
            "use super::a;",
            "use crate::{c, a::{self as other, A}};",
            "use crate::Renamed;",
            "use crate::*;",
            "fn f() { println!(\"{}\", crate::a::name::<u8>()) }",
            "struct B { a: super::a::A }",
            "mod tests { use super::super::a::*; }",
        ] {
            let lib = "mod a; mod b; mod c; pub use a::A as Renamed;";
            let files = [("", lib), ("a", "use crate::b::B;"), ("b", import), ("c", "")];
            assert!(circles_in(&files).contains(&"a -> b -> a".to_owned()), "{import}");
        }
    }

    #[test]
    fn a_child_may_not_use_the_parent_that_uses_it() {
        let parent = "mod b; fn f() { b::g() }";
        let files = [("a", parent), ("a::b", "use crate::c::C;"), ("c", "use crate::a::f;")];
        assert_eq!(circles_in(&files), ["a -> a::b -> c -> a"]);
    }

    #[test]
    fn comments_strings_and_names_that_are_passed_on_make_no_circle() {
        let lib = "mod a; mod b; pub use a::A; pub use b::B; pub use other::Foreign;";
        let b = "/// [`crate::a::A`]
                 pub(crate) const B: &str = \"crate::a::A\"; // crate::a::A
                 use crate::Foreign; use other::a::A;
                 mod tests { use super::*; }";
        assert_eq!(circles_in(&[("", lib), ("a", "use crate::B;"), ("b", b)]), [""; 0]);
    }
}
