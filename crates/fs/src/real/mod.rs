//! The Linux file system.

mod file;

use std::ffi::OsString;
use std::fs::{self, DirBuilder, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{CWD, OFlags, RenameFlags, renameat_with};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::file::RealFile;
use crate::{Access, Error, File, Fs, Kind, Lock, Open, Result, Space};

/// The machine's own file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct RealFs;

impl RealFs {
    /// The bytes that an ordinary user may still write to the file system that holds `path`.
    pub fn free_bytes(self, path: &Path) -> Result<u64> {
        let found = rustix::fs::statvfs(path).map_err(io::Error::from);
        let found = found.map_err(failed("look at", path))?;
        Ok(found.f_bavail.saturating_mul(found.f_frsize))
    }

    /// Lets this process open as many files as its hard limit allows, and says how many that is.
    pub fn raise_open_file_limit(self) -> u64 {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        raised.map_or(current, |()| maximum).unwrap_or(u64::MAX)
    }
}

impl Fs for RealFs {
    fn open(&self, path: &Path, how: Open) -> Result<Box<dyn File>> {
        let mut options = OpenOptions::new();
        options.read(true).write(how != Open::Read);
        let mut action = "open";
        if let Open::Create(access) | Open::CreateNew(access) = how {
            action = "create";
            // Output directories are shared, and a planted link must not redirect a write.
            options.custom_flags(OFlags::NOFOLLOW.bits() as i32);
            options.create(true).truncate(true).mode(mode(access) & 0o666);
            options.create_new(how == Open::CreateNew(access));
        }
        let file = options.open(path).map_err(failed(action, path))?;
        Ok(Box::new(RealFile::new(file, path.to_owned())))
    }

    fn create_dir(&self, path: &Path, access: Access) -> Result<()> {
        DirBuilder::new().mode(mode(access)).create(path).map_err(failed("create", path))
    }

    fn list(&self, dir: &Path) -> Result<Vec<OsString>> {
        fs::read_dir(dir)
            .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect())
            .map_err(failed("list", dir))
    }

    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        match fs::metadata(path).or_else(|_| fs::symlink_metadata(path)) {
            Ok(found) => Ok(Some(if found.is_dir() { Kind::Directory } else { Kind::File })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::new("look at", path, error)),
        }
    }

    fn size_of(&self, path: &Path) -> Result<u64> {
        fs::metadata(path).map(|found| found.len()).map_err(failed("look at", path))
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        fs::rename(from, to).map_err(failed("rename a file to", to))
    }

    fn rename_new(&self, from: &Path, to: &Path) -> Result<()> {
        match renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE) {
            // NFS and some others lack the flag. A hard link would be exact, but a crash could leave
            // both names, and a watcher that took one would get the batch again.
            Err(Errno::INVAL | Errno::NOSYS) if self.kind(to)?.is_none() => fs::rename(from, to),
            Err(Errno::INVAL | Errno::NOSYS) => Err(ErrorKind::AlreadyExists.into()),
            result => result.map_err(io::Error::from),
        }
        .map_err(failed("rename a file to", to))
    }

    fn remove(&self, path: &Path) -> Result<()> {
        match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => fs::remove_dir(path),
            result => result,
        }
        .map_err(failed("remove", path))
    }

    fn sync_dir(&self, dir: &Path) -> Result<()> {
        fs::File::open(dir).and_then(|dir| dir.sync_all()).map_err(failed("sync", dir))
    }

    fn try_lock(&self, path: &Path) -> Result<Option<Lock>> {
        let file = open_lock(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Lock::new(Locked(file)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::new("lock", path, error)),
        }
    }

    fn lock(&self, path: &Path) -> Result<Lock> {
        let file = open_lock(path)?;
        file.lock().map_err(failed("lock", path))?;
        Ok(Lock::new(Locked(file)))
    }

    fn is_same_place(&self, one: &Path, other: &Path) -> bool {
        let resolved =
            |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let inode = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
        resolved(one) == resolved(other) || inode(one).is_some() && inode(one) == inode(other)
    }

    fn random_id(&self) -> Result<u128> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|error| {
            Error::new("read", Path::new("/dev/urandom"), io::Error::other(error.to_string()))
        })?;
        Ok(u128::from_le_bytes(bytes))
    }

    fn space(&self, path: &Path) -> Option<Space> {
        // Some file systems in user space report no size at all.
        let found = rustix::fs::statvfs(path).ok().filter(|found| found.f_blocks > 0)?;
        let free_bytes = found.f_bavail.saturating_mul(found.f_frsize);
        Some(Space { device: fs::metadata(path).ok()?.dev(), free_bytes })
    }
}

struct Locked(fs::File);

impl Drop for Locked {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked still shares the file.
        let _ = self.0.unlock();
    }
}

fn open_lock(path: &Path) -> Result<fs::File> {
    match OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path) {
        Err(error) if error.kind() == ErrorKind::IsADirectory => fs::File::open(path),
        result => result,
    }
    .map_err(failed("lock", path))
}

fn mode(access: Access) -> u32 {
    match access {
        Access::Private => 0o700,
        Access::Group => 0o770,
        Access::Umask => 0o777,
    }
}

fn failed<'a>(action: &'static str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |error| Error::new(action, path, error)
}
