//! The traits, and what can be built on them alone.

use std::ffi::OsString;
use std::fmt::Debug;
use std::io::ErrorKind;
use std::path::Path;

use crate::Result;

/// A file system. A change to a file is durable after [`File::sync`], and a change to a name after
/// [`Fs::sync_dir`] on its directory. A rename is atomic.
///
/// The methods that sync track their callers, so that a simulation can leave out one sync at a time.
pub trait Fs: Debug + Send + Sync {
    /// Opens a file.
    fn open(&self, path: &Path, how: Open) -> Result<Box<dyn File>>;

    /// Makes a directory, whose parent must exist.
    fn create_dir(&self, path: &Path, access: Access) -> Result<()>;

    /// The names in a directory, in no order.
    fn list(&self, dir: &Path) -> Result<Vec<OsString>>;

    /// What is at `path`, if anything.
    fn kind(&self, path: &Path) -> Result<Option<Kind>>;

    /// Renames, replacing a file at `to`.
    fn rename(&self, from: &Path, to: &Path) -> Result<()>;

    /// Renames, or fails with [`ErrorKind::AlreadyExists`] if anything is at `to`.
    fn rename_new(&self, from: &Path, to: &Path) -> Result<()>;

    /// Removes a file or an empty directory.
    fn remove(&self, path: &Path) -> Result<()>;

    /// Makes the names in a directory durable.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> Result<()>;

    /// Locks the file or directory at `path`, which is made as a private file if it is missing.
    /// Gives `None` if another holds the lock, in this process or not.
    fn try_lock(&self, path: &Path) -> Result<Option<Lock>>;

    /// As [`try_lock`](Self::try_lock), but waits. For locks that are held briefly.
    fn lock(&self, path: &Path) -> Result<Lock>;

    /// A random id for something that is being stored. A simulation draws it from its seed.
    fn random_id(&self) -> Result<u128>;

    /// Whether two paths lead to one place, which need not exist yet.
    fn is_same_place(&self, one: &Path, other: &Path) -> bool;

    /// The disk that holds `path`, if that is known.
    fn space(&self, _path: &Path) -> Option<Space> {
        None
    }

    /// Makes a directory and its missing parents, durably.
    fn create_dirs(&self, path: &Path, access: Access) -> Result<()> {
        let parent = parent_dir(path);
        let missing = self.kind(path)? != Some(Kind::Directory);
        if missing {
            // Even if the parent is there: the last directory that a dead process made is unsynced.
            if parent != path {
                self.create_dirs(parent, access)?;
            }
            if let Err(error) = self.create_dir(path, access)
                && self.kind(path)? != Some(Kind::Directory)
            {
                return Err(error);
            }
        }
        // Whoever made it may have died before syncing. If the parent refuses a sync, we did not.
        let refused =
            [ErrorKind::PermissionDenied, ErrorKind::ReadOnlyFilesystem, ErrorKind::InvalidInput];
        match self.sync_dir(parent) {
            Err(error) if !missing && refused.contains(&error.kind()) => Ok(()),
            result => result,
        }
    }

    /// Removes whatever is at `path`, with all that it holds.
    fn remove_all(&self, path: &Path) -> Result<()> {
        match self.remove(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {
                for name in self.list(path)? {
                    self.remove_all(&path.join(name))?;
                }
                self.remove(path)
            }
            result => result,
        }
    }

    /// A file's length. On a real file system this does not open it, since closing it would drop the
    /// POSIX locks that a library of this process, such as SQLite, holds on it.
    fn size_of(&self, path: &Path) -> Result<u64>;

    /// Reads a whole file.
    fn read(&self, path: &Path) -> Result<Vec<u8>> {
        let file = self.open(path, Open::Read)?;
        let mut content = vec![0; file.size()? as usize];
        let length = file.read_at(0, &mut content)?;
        content.truncate(length);
        Ok(content)
    }

    /// Writes a whole file and syncs its content, but not its name.
    #[track_caller]
    fn write(&self, path: &Path, content: &[u8], access: Access) -> Result<()> {
        let file = self.open(path, Open::Create(access))?;
        file.write_at(0, content)?;
        file.sync()
    }
}

/// An open file.
pub trait File: Send + Sync {
    /// Fills `buffer` from `offset`, or as much of it as the file holds. Returns the count.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<usize>;

    /// Writes all of `bytes` at `offset`. After a failure, any part may have been written.
    fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()>;

    /// Its length in bytes.
    fn size(&self) -> Result<u64>;

    /// Cuts or extends it.
    fn set_size(&self, bytes: u64) -> Result<()>;

    /// Makes its content and length durable. After a failure, what was written since the last sync
    /// may never reach the disk, though it can be read and a later sync succeeds: write it again.
    #[track_caller]
    fn sync(&self) -> Result<()>;

    /// A hint that all that is written from now on will be synced, so that the disk may start on it
    /// early. It promises nothing, and any failure is still [`sync`](Self::sync)'s to report.
    fn will_sync(&mut self) {}
}

/// How to open a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Open {
    /// An existing file, to read.
    Read,
    /// An existing file, to read and write.
    Write,
    /// An empty file, made or emptied, to read and write.
    Create(Access),
    /// A file that must not exist yet, to read and write.
    CreateNew(Access),
}

/// Who may use a new file or directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Its owner alone.
    Private,
    /// Its owner and its group, as far as the umask allows.
    Group,
    /// Whoever the umask allows.
    Umask,
}

/// What a path names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Anything but a directory.
    File,
    /// A directory, or a link to one.
    Directory,
}

/// A disk, and the room on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Space {
    /// Tells it from the machine's other disks.
    pub device: u64,
    /// The bytes that an ordinary user may still write to it.
    pub free_bytes: u64,
}

/// A held lock. It is released when dropped, or when its process dies.
pub struct Lock {
    _guard: Box<dyn Send + Sync>,
}

impl Lock {
    /// Wraps whatever releases the lock when it is dropped.
    pub fn new(guard: impl Send + Sync + 'static) -> Self {
        Self { _guard: Box::new(guard) }
    }
}

/// The directory that holds `path`: `.` for a bare name.
pub fn parent_dir(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        Some(parent) => parent,
        None => path,
    }
}
