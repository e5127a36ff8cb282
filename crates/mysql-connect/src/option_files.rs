//! Reads `my.cnf` and its kin, as MySQL's and MariaDB's clients do.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::Error;
use crate::options::{self, Given, Options, Rank};

const CLIENT_GROUPS: [&str; 3] = ["client", "client-server", "client-mariadb"];
const OWN_GROUP: &str = "tjnl";
const MAX_DEPTH: usize = 10;
const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: u64 = 16 << 20;

/// An option file to read.
#[derive(Clone)]
pub(crate) struct OptionFile {
    pub(crate) path: PathBuf,
    /// A file that the URL names must be usable. Others are passed over if they are not.
    pub(crate) is_named: bool,
}

/// What the option files hold for us.
#[derive(Default)]
pub(crate) struct Found {
    /// The options in the groups of all clients.
    pub(crate) client: Options,
    /// Those in our own group.
    pub(crate) own: Options,
    /// The files that were passed over, because anyone may have written them.
    pub(crate) untrusted: Vec<PathBuf>,
    files: usize,
    lines: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Group {
    Client,
    Own,
    Foreign,
}

pub(crate) fn read(files: &[OptionFile]) -> Result<Found, Error> {
    let mut found = Found::default();
    files.iter().try_for_each(|file| found.read_file(&file.path, file.is_named, 0))?;
    Ok(found)
}

impl Found {
    fn read_file(&mut self, path: &Path, is_named: bool, depth: usize) -> Result<(), Error> {
        self.files += 1;
        if depth > MAX_DEPTH || self.files > MAX_FILES {
            let why = "the includes go too deep; check that no file includes itself";
            return Err(unusable(path, why));
        }
        let bytes = match contents(path) {
            Ok(Some(bytes)) => bytes,
            Ok(None) if is_named => {
                return Err(unusable(path, "anyone may write to it; run `chmod o-w` on it"));
            }
            Ok(None) => {
                self.untrusted.push(path.to_owned());
                return Ok(());
            }
            Err(error) if !is_named && is_out_of_reach(&error) => return Ok(()),
            Err(error) => return Err(unusable(path, error)),
        };
        // Comments and other programs' options may be in any encoding that ASCII is part of.
        if bytes.contains(&0) {
            tjnl_text::decode(&bytes).map_err(|error| unusable(path, error))?;
        }
        self.read_lines(path, &String::from_utf8_lossy(tjnl_text::without_bom(&bytes)), depth)
    }

    fn read_lines(&mut self, path: &Path, text: &str, depth: usize) -> Result<(), Error> {
        let base = path.parent().unwrap_or(path);
        let mut group = None;
        for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
            let place = || format!("line {number} of {path:?}");
            let mistake = |what: &str| Error::settings(format!("{} {what}", place()));
            let line = line.trim_ascii();
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            if let Some(directive) = line.strip_prefix('!') {
                match directive.trim_ascii().split_once([' ', '\t']) {
                    Some(("include", file)) => {
                        self.read_file(&base.join(file.trim_ascii()), false, depth + 1)?;
                    }
                    Some(("includedir", directory)) => {
                        self.read_directory(&base.join(directory.trim_ascii()), depth + 1)?;
                    }
                    _ => return Err(mistake("must be `!include FILE` or `!includedir DIRECTORY`")),
                }
            } else if let Some(heading) = line.strip_prefix('[') {
                let (name, _) = heading.split_once(']').ok_or_else(|| mistake("lacks its `]`"))?;
                group = Some(Group::named(name));
            } else {
                self.lines += 1;
                let rank = match group {
                    None => return Err(mistake("is in no group; put `[client]` above it")),
                    Some(Group::Foreign) => continue,
                    Some(Group::Client) => Rank::ClientGroup(self.lines),
                    Some(Group::Own) => Rank::OwnGroup(self.lines),
                };
                self.read_option(line, place(), base, rank)?;
            }
        }
        Ok(())
    }

    fn read_directory(&mut self, directory: &Path, depth: usize) -> Result<(), Error> {
        let entries = match fs::read_dir(directory) {
            Err(error) if is_out_of_reach(&error) => return Ok(()),
            entries => entries.map_err(|error| unusable(directory, error))?,
        };
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        files.retain(|file| file.extension().is_some_and(|extension| extension == "cnf"));
        files.sort();
        files.iter().try_for_each(|file| self.read_file(file, false, depth))
    }

    fn read_option(
        &mut self,
        line: &str,
        origin: String,
        base: &Path,
        rank: Rank,
    ) -> Result<(), Error> {
        let (line, is_own) = (without_comment(line), matches!(rank, Rank::OwnGroup(_)));
        let (name, value) = match line.split_once('=') {
            Some((name, value)) => (name, Some(unquoted(value.trim_ascii()))),
            None => (line, None),
        };
        let name = name.trim_ascii().to_ascii_lowercase().replace('_', "-");
        let loose = name.strip_prefix("loose-");
        let name = loose.unwrap_or(&name);
        let negated = name.strip_prefix("skip-").or_else(|| name.strip_prefix("disable-"));
        let bare = negated.or_else(|| name.strip_prefix("enable-")).unwrap_or(name);
        let Some(name) = options::known(bare, rank) else {
            // The groups of all clients hold options that mean nothing to us.
            let is_mistake = is_own && loose.is_none();
            return if is_mistake { Err(options::unknown(bare, &origin, rank)) } else { Ok(()) };
        };
        let is_switch = matches!(name, "ssl" | "ssl-verify-server-cert" | "get-server-public-key");
        let value = match value {
            _ if negated.is_some() => if is_switch { "false" } else { "" }.to_owned(),
            Some(value) => value,
            None if is_switch => "true".to_owned(),
            // It tells a client to prompt, which we never do.
            None if name == "password" => return Ok(()),
            None => return Err(Error::settings(format!("{name} in {origin} needs a value"))),
        };
        if value.contains(char::REPLACEMENT_CHARACTER) {
            let message = format!("{name} in {origin} is not UTF-8 text; save the file as UTF-8");
            return Err(Error::settings(message));
        }
        let options = if is_own { &mut self.own } else { &mut self.client };
        options.set(name, Given { value: value.into(), origin, base: base.to_owned(), rank });
        Ok(())
    }
}

impl Group {
    fn named(name: &str) -> Self {
        match name.trim_ascii().to_ascii_lowercase().as_str() {
            OWN_GROUP => Self::Own,
            name if CLIENT_GROUPS.contains(&name) => Self::Client,
            _ => Self::Foreign,
        }
    }
}

/// A file's bytes, unless anyone may have written them.
fn contents(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.permissions().mode() & 0o002 != 0 {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("it is longer than 16 MiB"));
    }
    Ok(Some(bytes))
}

fn is_out_of_reach(error: &io::Error) -> bool {
    use ErrorKind::{IsADirectory, NotADirectory, NotFound, PermissionDenied};
    matches!(error.kind(), NotFound | PermissionDenied | NotADirectory | IsADirectory)
}

/// A `#` outside quotes starts a comment.
fn without_comment(line: &str) -> &str {
    let (mut quote, mut is_escaped) = (None, false);
    for (at, character) in line.char_indices() {
        match (character, quote) {
            ('#', None) => return &line[..at],
            ('"' | '\'', None) => quote = Some(character),
            (_, Some(open)) if character == open && !is_escaped => quote = None,
            _ => {}
        }
        is_escaped = quote.is_some() && character == '\\' && !is_escaped;
    }
    line
}

/// Escapes count with or without quotes. A backslash that starts none stays.
fn unquoted(value: &str) -> String {
    let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    let mut characters = inside('"').or_else(|| inside('\'')).unwrap_or(value).chars();
    let mut text = String::new();
    while let Some(character) = characters.next() {
        let escaped = match (character, characters.clone().next()) {
            ('\\', Some('b')) => '\x08',
            ('\\', Some('n')) => '\n',
            ('\\', Some('r')) => '\r',
            ('\\', Some('s')) => ' ',
            ('\\', Some('t')) => '\t',
            ('\\', Some(same @ ('\\' | '"' | '\''))) => same,
            _ => {
                text.push(character);
                continue;
            }
        };
        text.push(escaped);
        characters.next();
    }
    text
}

fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::settings(format!("cannot use the option file {path:?}: {why}"))
}
