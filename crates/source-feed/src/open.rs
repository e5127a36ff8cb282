//! The ways to open an input.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use tjnl_model::scope::Scope;
use tjnl_model::{Checkpoint, Fault, printable};

use crate::exclusions::Exclusions;
use crate::fed::Identity;
use crate::input::Input;
use crate::position::FeedPosition;
use crate::recognise::Candidate;
use crate::source::io_fault;
use crate::{FeedError, FeedSource};

/// How to open a [`FeedSource`].
#[derive(Clone, Debug, Default)]
pub struct FeedOptions {
    id: Option<String>,
    skip: Option<u64>,
    scope: Scope,
}

/// What an input is known by if it has no id, and its earliest time if that is known.
type Whereabouts = (Identity, Option<u64>);

impl FeedOptions {
    /// Has the input known by `id` instead of its path. A stream is remembered only with one.
    #[must_use]
    pub fn id(self, id: &str) -> Self {
        Self { id: Some(id.to_owned()), ..self }
    }

    /// Goes on after [`FeedError::Different`], [`FeedError::Copy`] or [`FeedError::FedWithoutId`], on the
    /// caller's word that the input's first `lines`, as many as the error gave, are those that were fed.
    #[must_use]
    pub fn skip(self, lines: u64) -> Self {
        Self { skip: Some(lines), ..self }
    }

    /// Gives it the capture's scope. The feed is then held at a line that may bring a value which
    /// the scope is meant to exclude, and would not.
    #[must_use]
    pub fn scope(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Opens as [`FeedSource::file`] does.
    pub fn file(
        self,
        path: impl AsRef<Path>,
        position: Option<&[u8]>,
    ) -> Result<FeedSource, Fault> {
        let path = path.as_ref();
        let name = printable(&path.to_string_lossy());
        // Without NONBLOCK, opening a FIFO would wait for its writer, deaf to a request to stop.
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let opened = rustix::fs::open(path, flags, Mode::empty());
        let file = File::from(opened.map_err(|error| io_fault(&name, error.into()))?);
        self.descriptor(name, file, path, position)
    }

    /// Opens as [`FeedSource::stdin`] does.
    pub fn stdin(self, position: Option<&[u8]>) -> Result<FeedSource, Fault> {
        let name = "standard input".to_owned();
        let file = io::stdin().as_fd().try_clone_to_owned().map_err(|e| io_fault(&name, e))?;
        self.descriptor(name, file.into(), Path::new("/proc/self/fd/0"), position)
    }

    /// Opens as [`FeedSource::reader`] does.
    pub fn reader(
        self,
        name: &str,
        reader: impl Read + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<FeedSource, Fault> {
        self.open(printable(name), Input::Reader(Box::new(reader)), None, position)
    }

    /// Opens as [`FeedSource::seekable`] does.
    pub fn seekable(
        self,
        name: &str,
        reader: impl Read + Seek + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<FeedSource, Fault> {
        let whereabouts = (Identity::named(name.as_bytes()), Some(u64::MAX));
        let name = printable(name);
        let input = Input::stored(Box::new(reader)).map_err(|error| io_fault(&name, error))?;
        self.open(name, input, Some(whereabouts), position)
    }

    fn descriptor(
        self,
        name: String,
        mut file: File,
        path: &Path,
        position: Option<&[u8]>,
    ) -> Result<FeedSource, Fault> {
        let failed = |error| io_fault(&name, error);
        let metadata = file.metadata().map_err(failed)?;
        // A here-document has no path, and what a shell has begun to read is not the whole file.
        let is_whole_file = metadata.is_file()
            && metadata.nlink() > 0
            && file.stream_position().map_err(failed)? == 0;
        if !is_whole_file {
            return self.open(name, Input::Pipe(file), None, position);
        }
        // The length is fixed first, so that nothing is fed that has not been compared.
        let input = Input::stored(Box::new(file)).map_err(failed)?;
        self.open(name, input, Some(Identity::of(path, &metadata)), position)
    }

    fn open(
        self,
        name: String,
        mut input: Input,
        whereabouts: Option<Whereabouts>,
        position: Option<&[u8]>,
    ) -> Result<FeedSource, Fault> {
        let mut position = FeedPosition::decode(position)?;
        let by_id = self.id.map(|id| (Identity::of_id(&id), Some(u64::MAX)));
        let start = match (by_id.or(whereabouts), self.skip) {
            (Some((identity, earliest)), skip) => {
                let horizon = position.horizon;
                let is_old = horizon > 0 && earliest.is_none_or(|time| time <= horizon);
                let without_id = whereabouts.map(|(identity, _)| identity);
                let candidate = Candidate { name: &name, identity, without_id, is_old, skip };
                Some(candidate.recognise(&mut input, &mut position)?)
            }
            (None, Some(lines)) => return Err(FeedError::Skip { input: name, lines }.into()),
            (None, None) => None,
        };
        let mut exclusions = Exclusions::new(self.scope, &position);
        if let Some(exclusions) = &mut exclusions {
            exclusions.look_ahead(&mut input).map_err(|error| io_fault(&name, error))?;
        }
        Ok(FeedSource::new(name, input, position, start, exclusions))
    }
}

impl FeedSource {
    /// Feeds what is new in a file. This reads the file once to compare it.
    ///
    /// A FIFO or a device is a stream, all of which is taken to be new.
    pub fn file(path: impl AsRef<Path>, position: Option<&[u8]>) -> Result<Self, Fault> {
        FeedOptions::default().file(path, position)
    }

    /// Feeds standard input: as the file that it is redirected from, or else as a stream.
    pub fn stdin(position: Option<&[u8]>) -> Result<Self, Fault> {
        FeedOptions::default().stdin(position)
    }

    /// Feeds a reader as a stream. `name` stands for it in messages.
    ///
    /// A reader that has nothing just now may block, or fail with [`io::ErrorKind::WouldBlock`].
    pub fn reader(
        name: &str,
        reader: impl Read + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        FeedOptions::default().reader(name, reader, position)
    }

    /// Feeds what is new in a reader, from its start, as if it were a file called `name`.
    pub fn seekable(
        name: &str,
        reader: impl Read + Seek + Send + 'static,
        position: Option<&[u8]>,
    ) -> Result<Self, Fault> {
        FeedOptions::default().seekable(name, reader, position)
    }

    /// Feeds one checkpoint.
    pub fn checkpoint(checkpoint: Checkpoint, position: Option<&[u8]>) -> Result<Self, Fault> {
        let mut source = Self::reader("", io::empty(), position)?;
        source.checkpoint = Some(checkpoint);
        Ok(source)
    }
}
