//! Keeps the names of the program's commands and options out of the libraries' messages.
//!
//! A program that embeds a library has no `tjnl` command, so a library names a `Remedy` instead.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::shell::root;

const NOT_LIBRARIES: [&str; 2] = ["cli", "testkit"];

/// The files, and words in them, that may name a command or an option.
const ALLOWED: [(&str, &str); 3] = [
    // These two are installed in users' databases, where a change of bytes would be an upgrade.
    ("source-postgres/src/sql/mod.rs", "tjnl made this schema, and `tjnl detach` removes it."),
    ("source-mssql/src/sql/capture.rs", "start tjnl run, or raise the cap"),
    // The option is another program's.
    ("source-sqlite/src/tools.rs", "`alembic revision --autogenerate`"),
];

pub(crate) fn check() -> Result<()> {
    let crates = root().join("crates");
    let commands = names_in(&crates.join("cli/src/commands"))?;
    let mut found = Vec::new();
    for name in names_in(&crates)?.iter().filter(|name| !NOT_LIBRARIES.contains(&name.as_str())) {
        let mut files = vec![crates.join(name).join("src/lib.rs")];
        while let Some(file) = files.pop() {
            let code = Code::read(&file).with_context(|| format!("cannot read {file:?}"))?;
            files.extend(code.modules.iter().map(|module| file_of(&file, module)));
            for mut text in code.strings {
                for (_, words) in ALLOWED.iter().filter(|(path, _)| file.ends_with(path)) {
                    text = text.replace(words, "");
                }
                let place = file.strip_prefix(root())?.display();
                found.extend(mention(&text, &commands).map(|it| format!("{place}: {it}")));
            }
        }
    }
    ensure!(
        found.is_empty(),
        "a library names a command or an option; use a `Remedy`, and word it in \
         crates/cli/src/remedies.rs:\n{}",
        found.join("\n")
    );
    Ok(())
}

/// The names in a directory, without their extensions.
fn names_in(directory: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in directory.read_dir()? {
        names.extend(entry?.path().file_stem().map(|stem| stem.to_string_lossy().into_owned()));
    }
    names.sort();
    Ok(names)
}

/// The file of a module that `parent` declares.
fn file_of(parent: &Path, module: &str) -> PathBuf {
    let is_index = parent.ends_with("lib.rs") || parent.ends_with("mod.rs");
    let directory = if is_index { parent.with_file_name("") } else { parent.with_extension("") };
    let plain = directory.join(format!("{module}.rs"));
    if plain.exists() { plain } else { directory.join(module).join("mod.rs") }
}

/// The first command or option that a text names.
fn mention(text: &str, commands: &[String]) -> Option<String> {
    let word = |rest: &str| rest.chars().take_while(char::is_ascii_lowercase).collect::<String>();
    let command = text.match_indices("tjnl ").find_map(|(at, program)| {
        let word = word(&text[at + program.len()..]);
        let is_quoted = text[..at].ends_with('`');
        (is_quoted || commands.contains(&word)).then(|| format!("tjnl {word}"))
    });
    let mut options = text.match_indices("--").map(|(at, _)| word(&text[at + 2..]));
    command.or_else(|| options.find(|word| !word.is_empty()).map(|word| format!("--{word}")))
}

/// What a file holds outside its documentation and its tests.
#[derive(Default)]
struct Code {
    strings: Vec<String>,
    /// The modules that have files of their own.
    modules: Vec<String>,
}

impl Code {
    fn read(file: &Path) -> Result<Self> {
        Self::parse(&std::fs::read_to_string(file)?)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut code = Self::default();
        code.scan(text.parse().map_err(|error| anyhow!("{error}"))?);
        Ok(code)
    }

    fn scan(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident, Literal, Punct};
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = tokens.as_slice();
        while let [first, after @ ..] = rest {
            rest = after;
            match (first, after) {
                (Group(group), _) if group.delimiter() == Delimiter::Bracket => {
                    match group.stream().to_string().replace(' ', "") {
                        attribute if attribute.starts_with("doc=") => {}
                        attribute if attribute == "cfg(test)" => rest = past_item(after),
                        _ => self.scan(group.stream()),
                    }
                }
                (Group(group), _) => self.scan(group.stream()),
                (Literal(literal), _) => self.strings.push(join_lines(&literal.to_string())),
                (Ident(keyword), [Ident(name), Punct(_), ..]) if keyword == "mod" => {
                    self.modules.push(name.to_string());
                }
                _ => {}
            }
        }
    }
}

/// What follows the item that `tokens` start with.
fn past_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let is_end = |token: &TokenTree| match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(punct) => punct.as_char() == ';',
        _ => false,
    };
    tokens.iter().position(is_end).map_or(&[], |end| &tokens[end + 1..])
}

/// Takes out the line breaks that a backslash escapes, as the compiler does.
fn join_lines(literal: &str) -> String {
    literal.split("\\\n").map(str::trim_start).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mentions(source: &str) -> Vec<String> {
        let strings = Code::parse(source).unwrap().strings;
        strings.iter().filter_map(|text| mention(text, &["run".to_owned()])).collect()
    }

    #[test]
    fn a_command_or_an_option_is_found_in_any_string() {
        for (source, expected) in [
            (r#"fn f() { g("tjnl run --once") }"#, "tjnl run"),
            (r#"#[error("see `tjnl new`")] struct E;"#, "tjnl new"),
            ("const C: &str = \"start tjnl \\\n    run\";", "tjnl run"),
            (r##"const C: [&str; 1] = [r#"add --force"#];"##, "--force"),
            (r#"#[cfg(test)] mod tests; #[cfg(test)] fn t() {} const C: &str = "--id";"#, "--id"),
        ] {
            assert_eq!(mentions(source), [expected], "{source}");
        }
    }

    #[test]
    fn comments_tests_and_plain_words_are_passed_over() {
        let source = r#"
            //! `tjnl run`
            /// `tjnl run`
            const C: &str = "start tjnl again, or tjnl runs on -- a comment"; // `tjnl run`
            #[cfg(test)]
            mod tests { const C: &str = "tjnl run"; }
            #[cfg(test)]
            mod simulation;
            mod real;
        "#;
        assert_eq!(mentions(source), [""; 0]);
        assert_eq!(Code::parse(source).unwrap().modules, ["real"]);
    }
}
