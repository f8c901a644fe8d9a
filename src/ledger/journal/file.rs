//! The journal on disk.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Cache, Guard, LockFile, Medium, Note, SideFile, Stat, Storage};
use crate::error::{Context, Result};
use crate::git::Repo;
use crate::sys::disk::{self, Replacement};
use crate::sys::lock::Lock;
use crate::sys::path::{canonical, parent};
use crate::sys::sharing::Sharing;

/// Where a repository's journal is, and who may use the files there.
#[derive(Debug, Clone)]
pub struct Journal {
    pub(crate) path: PathBuf,
    /// The folder for the side files that belong to the clone. It stays the same if the journal is kept elsewhere.
    pub(crate) folder: PathBuf,
    pub sharing: Sharing,
}

struct OpenFile {
    file: File,
    folder: PathBuf,
    /// Whether the file was nearly empty when it was opened.
    is_young: bool,
}

impl Journal {
    /// The journal of `repo`, which is the same from every worktree.
    pub fn of(repo: &Repo) -> Self {
        // A relative path is resolved from the common directory, or else each worktree would get its own journal.
        match crate::sys::env("KITTYCLAW_JOURNAL") {
            Some(path) => Self::at(repo, &repo.common_dir().join(path)),
            None => Self::usual(repo),
        }
    }

    /// The default journal of `repo`, ignoring `KITTYCLAW_JOURNAL`.
    pub fn usual(repo: &Repo) -> Self {
        Self::at(repo, &repo.data_dir().join("journal.jsonl"))
    }

    /// The journal of `repo` that is at `path`.
    pub fn at(repo: &Repo, path: &Path) -> Self {
        Self {
            path: canonical(path),
            folder: repo.data_dir(),
            sharing: repo.sharing(),
        }
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a lock, a cache or a note.
    pub fn beside(&self, file: &SideFile) -> PathBuf {
        if file.is_of_clone {
            return self.folder.join(&file.name);
        }
        let mut path = self.path.clone().into_os_string();
        path.extend([".", &file.name].map(OsStr::new));
        path.into()
    }

    /// Takes a lock beside the journal; `None` if another process still holds the lock after `wait`.
    pub fn try_lock(&self, file: &LockFile, wait: Duration) -> Result<Option<Lock>> {
        Lock::within(&self.beside(file), self.sharing, wait)
    }

    fn opened(&self, file: File) -> io::Result<(Arc<dyn Medium>, u64)> {
        let len = file.metadata()?.len();
        Ok((
            Arc::new(OpenFile {
                file,
                folder: parent(&self.path).into(),
                is_young: len < 4096,
            }),
            len,
        ))
    }
}

impl Storage for Journal {
    fn name(&self) -> String {
        self.path.display().to_string()
    }

    fn open(&self) -> Result<Option<(Arc<dyn Medium>, u64)>> {
        match File::open(&self.path).and_then(|file| self.opened(file)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened
                .map(Some)
                .context(|| format!("cannot read {}", self.name())),
        }
    }

    fn create(&self) -> Result<(Arc<dyn Medium>, u64)> {
        let opened = self
            .sharing
            .open(&self.path)
            .and_then(|file| self.opened(file));
        opened.context(|| format!("cannot open {}", self.name()))
    }

    fn lock(&self) -> Result<Guard> {
        Ok(Box::new(Lock::acquire(
            &self.beside(&LockFile::journal()),
            self.sharing,
        )?))
    }

    fn lock_within(&self, wait: Duration) -> Option<Guard> {
        Some(Box::new(self.try_lock(&LockFile::journal(), wait).ok()??))
    }

    fn lock_sync(&self, wait: Duration) -> Result<Option<Guard>> {
        Ok(self
            .try_lock(&LockFile::sync(), wait)?
            .map(|lock| Box::new(lock) as Guard))
    }

    fn quarantine(&self, lines: &[u8]) -> Result<()> {
        let path = self.beside(&Note::quarantine());
        let keep = || {
            let file = self.sharing.open(&path)?;
            disk::write(&file, lines)?;
            disk::sync(&file)?;
            disk::sync_dir(parent(&path))
        };
        keep().context(|| format!("cannot write {}", path.display()))
    }

    fn load(&self, file: &SideFile) -> Option<Vec<u8>> {
        fs::read(self.beside(file)).ok()
    }

    fn open_cache(&self, cache: &Cache) -> Option<Arc<dyn Medium>> {
        let file = File::open(self.beside(cache)).ok()?;
        Some(Arc::new(OpenFile {
            file,
            folder: parent(&self.path).into(),
            is_young: false,
        }))
    }

    fn save(&self, file: &SideFile, bytes: &[u8]) {
        let path = self.beside(file);
        let save = || {
            self.sharing.create_dir(parent(&path))?;
            // Temporary files from killed writers would otherwise accumulate.
            disk::sweep(&path);
            let mut new = Replacement::of(&path, self.sharing)?;
            file.mode.map(|mode| new.set_mode(mode)).transpose()?;
            new.write_all(bytes)?;
            // The clone's own notes change rarely, so they are worth an fsync.
            if file.is_of_clone {
                new.commit()
            } else {
                new.rename()
            }
        };
        let _ = save();
    }

    fn overwrite(&self, cache: &Cache, bytes: &[u8]) {
        let old = File::options().write(true).open(self.beside(cache));
        let is_written = old.and_then(|mut file| {
            let fits = file.metadata()?.len() == bytes.len() as u64;
            Ok(fits && file.write_all(bytes).is_ok())
        });
        if !is_written.unwrap_or(false) {
            self.save(cache, bytes);
        }
    }

    fn discard(&self, file: &SideFile) {
        let _ = fs::remove_file(self.beside(file));
    }
}

impl Medium for OpenFile {
    fn stat(&self) -> io::Result<Stat> {
        let metadata = self.file.metadata()?;
        Ok(Stat {
            len: metadata.len(),
            inode: metadata.ino(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        disk::read_at(&self.file, offset, len)
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        disk::write(&self.file, bytes)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        disk::truncate(&self.file, len)
    }

    fn sync(&self) -> io::Result<()> {
        disk::sync(&self.file)?;
        disk::sync_dir(&self.folder)?;
        // A nearly empty journal may be in a newly created folder, whose own directory entry needs syncing too.
        if self.is_young {
            disk::sync_dir(parent(&self.folder))?;
        }
        Ok(())
    }
}
