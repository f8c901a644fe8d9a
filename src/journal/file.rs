//! The journal on disk.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Guard, Medium, Stat, Storage};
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
        // A relative override starts at the common directory, or it would split the journal by worktree.
        let path = match crate::sys::env("KITTYCLAW_JOURNAL") {
            Some(path) => repo.common_dir().join(path),
            None => repo.data_dir().join("journal.jsonl"),
        };
        Self {
            path: canonical(&path),
            sharing: repo.sharing(),
        }
    }

    /// The same, at another path.
    pub fn at(self, path: &Path) -> Self {
        Self {
            path: canonical(path),
            ..self
        }
    }

    /// The absolute path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The path of a lock, log, quarantine or cache of this journal's.
    pub fn beside(&self, name: &str) -> PathBuf {
        let mut path = self.path.clone().into_os_string();
        path.extend([".", name].map(OsStr::new));
        path.into()
    }

    /// Takes a lock beside the journal; `None` if someone else still holds it after `wait`.
    pub fn try_lock(&self, name: &str, wait: Duration) -> Result<Option<Lock>> {
        Lock::within(&self.beside(name), self.sharing, wait)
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
        Ok(Box::new(Lock::acquire(&self.beside("lock"), self.sharing)?))
    }

    fn lock_within(&self, wait: Duration) -> Option<Guard> {
        Some(Box::new(self.try_lock("lock", wait).ok()??))
    }

    fn lock_sync(&self, wait: Duration) -> Result<Option<Guard>> {
        Ok(self
            .try_lock("sync.lock", wait)?
            .map(|lock| Box::new(lock) as Guard))
    }

    fn quarantine(&self, lines: &[u8]) -> Result<()> {
        let path = self.beside("quarantine");
        let keep = || {
            let file = self.sharing.open(&path)?;
            disk::write(&file, lines)?;
            disk::sync(&file)?;
            disk::sync_dir(parent(&path))
        };
        keep().context(|| format!("cannot write {}", path.display()))
    }

    fn load(&self, name: &str) -> Option<Vec<u8>> {
        fs::read(self.beside(name)).ok()
    }

    fn open_cache(&self, name: &str) -> Option<Arc<dyn Medium>> {
        let file = File::open(self.beside(name)).ok()?;
        Some(Arc::new(OpenFile {
            file,
            folder: parent(&self.path).into(),
            is_young: false,
        }))
    }

    fn save(&self, name: &str, bytes: &[u8]) {
        let path = self.beside(name);
        let save = || {
            self.sharing.create_dir(parent(&path))?;
            // What a killed writer left would otherwise pile up.
            disk::sweep(&path);
            let mut file = Replacement::of(&path, self.sharing)?;
            file.write_all(bytes)?;
            file.rename()
        };
        let _ = save();
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) {
        let old = File::options().write(true).open(self.beside(name));
        let is_written = old.and_then(|mut file| {
            let fits = file.metadata()?.len() == bytes.len() as u64;
            Ok(fits && file.write_all(bytes).is_ok())
        });
        if !is_written.unwrap_or(false) {
            self.save(name, bytes);
        }
    }

    fn discard(&self, name: &str) {
        let _ = fs::remove_file(self.beside(name));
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
        // Until the journal is some way along, its folder may itself be new.
        if self.is_young {
            disk::sync_dir(parent(&self.folder))?;
        }
        Ok(())
    }
}
