//! What one file of Rust names in its own crate.
//!
//! It reads tokens, not a syntax tree, so that it also sees the paths in a macro's arguments.

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenTree::{self, Group, Ident, Punct};
use proc_macro2::{LexError, TokenStream};

/// The segments of a path after `crate`.
pub(crate) type ItemPath = Vec<String>;

#[derive(Default)]
pub(crate) struct Imports {
    /// Every path into the crate.
    pub(crate) paths: BTreeSet<ItemPath>,
    /// The modules that are imported with `*`.
    pub(crate) globs: BTreeSet<ItemPath>,
    /// The names that a `use` at the top of the file brings in, and their origin if it is this crate.
    pub(crate) names: BTreeMap<String, Option<ItemPath>>,
}

/// Where some tokens stand.
struct Scope<'a> {
    module: &'a [String],
    /// The modules that the file declares.
    children: &'a [String],
    is_top: bool,
}

/// One of the paths that `a::{b, c as d}` stands for, and the name that it goes by.
struct Leaf {
    written: Vec<String>,
    name: String,
}

impl Imports {
    pub(crate) fn read(text: &str, module: &[String]) -> Result<Self, LexError> {
        let tokens = list(text.parse()?);
        let children: Vec<_> = tokens.windows(2).filter_map(declared_module).collect();
        let mut imports = Self::default();
        imports.scan(&tokens, &Scope { module, children: &children, is_top: true });
        Ok(imports)
    }

    fn scan(&mut self, tokens: &[TokenTree], scope: &Scope<'_>) {
        let mut at = 0;
        while let Some(token) = tokens.get(at) {
            let before = &tokens[at.saturating_sub(2)..at];
            if let Group(group) = token {
                let module = [scope.module, declared_module(before).as_slice()].concat();
                self.scan(
                    &list(group.stream()),
                    &Scope { module: &module, is_top: false, ..*scope },
                );
                at += 1;
            } else if matches!(token, Ident(_)) && starts_with_colons(&tokens[at + 1..]) {
                let is_use = matches!(before, [.., Ident(word)] if word == "use");
                let mut leaves = Vec::new();
                at += read_tree(&tokens[at..], Vec::new(), &mut leaves);
                leaves.into_iter().for_each(|leaf| self.add(leaf, scope, is_use));
            } else {
                at += 1;
            }
        }
    }

    fn add(&mut self, Leaf { written, name }: Leaf, scope: &Scope<'_>, is_use: bool) {
        let path = scope.resolve(&written);
        self.paths.extend(path.clone());
        if name == "*" {
            self.globs.extend(path);
        } else if is_use && scope.is_top {
            self.names.insert(name, path);
        }
    }
}

impl Scope<'_> {
    /// The path from the crate's root, unless it leads to another crate or starts at a local name.
    fn resolve(&self, written: &[String]) -> Option<ItemPath> {
        let first = written.first()?;
        if !matches!(first.as_str(), "crate" | "self" | "super") && !self.children.contains(first) {
            return None;
        }
        let mut path = self.module.to_vec();
        for segment in written {
            match segment.as_str() {
                "crate" => path.clear(),
                "self" => {}
                "super" => _ = path.pop(),
                _ => path.push(segment.clone()),
            }
        }
        Some(path)
    }
}

/// Reads the path that `tokens` start with, which continues `written`. Returns its length in tokens.
fn read_tree(tokens: &[TokenTree], mut written: Vec<String>, leaves: &mut Vec<Leaf>) -> usize {
    let (name, length) = match tokens {
        [Ident(segment), rest @ ..] => {
            written.push(segment.to_string());
            match rest {
                _ if starts_with_colons(rest) => return 3 + read_tree(&rest[2..], written, leaves),
                [Ident(word), Ident(alias), ..] if word == "as" => (alias.to_string(), 1),
                _ => (written.iter().rfind(|&name| name != "self").cloned().unwrap_or_default(), 1),
            }
        }
        [Group(branches), ..] => {
            let branches = list(branches.stream());
            for branch in branches.split(|token| is(token, ',')).filter(|it| !it.is_empty()) {
                read_tree(branch, written.clone(), leaves);
            }
            return 1;
        }
        [star, ..] if is(star, '*') => ("*".to_owned(), 1),
        // Type arguments follow.
        _ => (String::new(), 0),
    };
    leaves.push(Leaf { written, name });
    length
}

fn declared_module(tokens: &[TokenTree]) -> Option<String> {
    match tokens {
        [Ident(word), Ident(name)] if word == "mod" => Some(name.to_string()),
        _ => None,
    }
}

fn starts_with_colons(tokens: &[TokenTree]) -> bool {
    matches!(tokens, [first, second, ..] if is(first, ':') && is(second, ':'))
}

fn is(token: &TokenTree, character: char) -> bool {
    matches!(token, Punct(punct) if punct.as_char() == character)
}

fn list(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}
