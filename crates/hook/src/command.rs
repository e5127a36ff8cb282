//! A program and its arguments, and putting a batch's facts into them.

use std::path::{Path, PathBuf};
use std::process::Command;

use tjnl_model::{Fault, FaultKind, near_miss};

const PLACEHOLDERS: [&str; 5] = ["path", "queue", "batch", "checkpoint", "checkpoint_id"];

/// A program to run for batches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hook {
    program: String,
    arguments: Vec<String>,
    dir: PathBuf,
}

/// What stands for `{path}` and the other placeholders of these names.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Where the batch was published.
    pub path: String,
    /// Its queue.
    pub queue: String,
    /// Its number.
    pub batch: String,
    /// The checkpoint that it ends at, or nothing.
    pub checkpoint: String,
    /// That checkpoint's id, or nothing.
    pub checkpoint_id: String,
}

impl Hook {
    /// `words` are the program and its arguments. It runs in `dir`, and a program whose name has a
    /// slash is taken from there. Any other is looked for in `PATH`.
    pub fn new(
        words: impl IntoIterator<Item = impl Into<String>>,
        dir: impl AsRef<Path>,
    ) -> Result<Self, Fault> {
        let wrong = |problem: String| Fault::new(FaultKind::Config, problem);
        let mut words = words.into_iter().map(Into::into);
        let program: String = words.next().unwrap_or_default();
        let arguments: Vec<String> = words.collect();
        if program.is_empty() {
            return Err(wrong("a hook's first word must name a program".to_owned()));
        }
        if program.contains('\0') || arguments.iter().any(|word| word.contains('\0')) {
            return Err(wrong("a hook's words cannot hold a NUL".to_owned()));
        }
        // Other braces are text, since programs such as awk and jq have a use for them.
        let braced = arguments.iter().flat_map(|word| braced_names(word));
        for name in braced.filter(|name| !PLACEHOLDERS.contains(name)) {
            if let Some(meant) = near_miss(&name.to_ascii_lowercase(), &PLACEHOLDERS) {
                return Err(wrong(format!(
                    "{name:?} is no placeholder; did you mean {{{meant}}}?"
                )));
            }
        }
        let dir = std::path::absolute(dir.as_ref().join(".")).map_err(|error| {
            Fault::new(FaultKind::Failed, format!("cannot find a hook's directory: {error}"))
        })?;
        Ok(Self { program, arguments, dir })
    }

    /// The program as it was named. Its arguments are kept out of messages, as they may hold a secret.
    pub fn program(&self) -> &str {
        &self.program
    }

    pub(crate) fn command(&self, facts: &Facts) -> Command {
        let mut command = match self.program.contains('/') {
            true => Command::new(self.dir.join(&self.program)),
            false => Command::new(&self.program),
        };
        command.args(self.arguments.iter().map(|word| facts.fill(word))).current_dir(&self.dir);
        command
    }
}

impl Facts {
    /// One pass, so that a placeholder inside a fact stays text.
    fn fill(&self, word: &str) -> String {
        let values = [&self.path, &self.queue, &self.batch, &self.checkpoint, &self.checkpoint_id];
        let mut pieces = word.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let known = piece.split_once('}').and_then(|(name, rest)| {
                Some((PLACEHOLDERS.iter().position(|it| *it == name)?, rest))
            });
            match known {
                Some((at, rest)) => filled.extend([values[at], rest]),
                None => filled.extend(["{", piece]),
            }
        }
        filled
    }
}

/// What stands between braces in `word`, but for a shell's `${NAME}`.
fn braced_names(word: &str) -> impl Iterator<Item = &str> {
    let openings = word.match_indices('{').filter(|(at, _)| !word[..*at].ends_with('$'));
    openings.filter_map(|(at, _)| Some(word[at + 1..].split_once('}')?.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled_and_only_once() {
        let (path, checkpoint_id) = ("/a b/{batch}".to_owned(), "$(id); {".to_owned());
        let facts = Facts { path, checkpoint_id, batch: "7".into(), ..Facts::default() };
        for (word, filled) in [
            ("--in={path}", "--in=/a b/{batch}"),
            ("{batch}{checkpoint}{checkpoint_id}", "7$(id); {"),
            ("{print $1}{{batch}} {", "{print $1}{7} {"),
        ] {
            assert_eq!(facts.fill(word), filled);
        }
    }

    #[test]
    fn a_slip_in_a_placeholder_is_refused_and_other_braces_are_not() {
        for slip in ["{PATH}", "x={pth}"] {
            let refusal = Hook::new(["load", slip], ".").unwrap_err().to_string();
            assert!(refusal.contains("did you mean {path}?"), "{refusal}");
        }
        assert!(Hook::new(["sh", "-c", "awk '{print}' ${PATH} {}"], ".").is_ok());
        assert!(Hook::new([""; 0], ".").is_err());
    }
}
